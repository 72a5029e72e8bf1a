#include "walrelay/cli/help.h"

#include <stdio.h>

#include "walrelay/cli/completion.h"
#include "walrelay/cli/help_text.h"
#include "walrelay/cli/man_page.h"

enum { HELP_COLUMN = 34, PAGE_WIDTH = 100 };

static void print_wrapped(const char *term, const char *text) {
    int column = printf("  %-*s", HELP_COLUMN - 3, term);
    bool overlong = column >= HELP_COLUMN;
    for (int length; *text; text += length + (text[length] == ' '), overlong = false) {
        length = (int)strcspn(text, " ");
        if (column + length >= PAGE_WIDTH || overlong) column = printf("\n%*s", HELP_COLUMN - 1, "") - 1;
        column += printf(" %.*s", length, text);
    }
    putchar('\n');
}

void help_print(const struct command *command) {
    struct buffer flag = {0}, meaning = {0};
    if (command) {
        printf("Usage: walrelay %s [options]\n\n%s\n", wording_usage(command, &flag), command->summary);
    } else {
        puts("Usage: walrelay COMMAND [options]\n\nCarries events from a PostgreSQL outbox table to "
             "Kafka.\n\nCommands:");
        for (size_t i = 0; i < command_count; i++)
            print_wrapped(wording_usage(&commands[i], &flag), commands[i].summary);
        print_wrapped(WORDING_HELP_USAGE, WORDING_HELP_SUMMARY);
    }
    puts("\nOptions:");
    for (const struct option *option = options; option < options + option_count; option++) {
        if (command && !(option->commands & command->bit)) continue;
        wording_flag(option, &flag);
        wording_meaning(option, &meaning);
        if (wording_default(option)) buffer_printf(&meaning, " Default: %s", wording_default(option));
        print_wrapped(buffer_get_string(&flag), buffer_get_string(&meaning));
    }
    print_wrapped("-h, --help", "Print this help.");
    print_wrapped("--version", "Print the version.");
    printf("\n" WORDING_VARIABLES WORDING_EXIT_CODES);
    buffer_free(&flag);
    buffer_free(&meaning);
}

static void print_code_cell(const char *text) {
    fputs(*text ? " `" : "", stdout);
    for (const char *at = text; *at; at++) printf("%s%c", *at == '|' ? "\\" : "", *at);
    fputs(*text ? "` |" : " |", stdout);
}

static void print_markdown(void) {
    struct buffer text = {0};
    puts("<!-- Written by `make docs` from src/config/options.c. -->\n# Commands and options\n");
    puts("| Command | What it does |\n|---|---|");
    for (size_t i = 0; i < command_count; i++)
        printf("| `walrelay %s` | %s |\n", wording_usage(&commands[i], &text), commands[i].summary);
    puts("\n" WORDING_EXIT_CODES "\n| Flag | Variable | Default | Meaning |\n|---|---|---|---|");
    for (const struct option *option = options; option < options + option_count; option++) {
        char variable[VARIABLE_NAME_SIZE];
        option_variable(option, variable);
        wording_flag(option, &text);
        putchar('|');
        print_code_cell(buffer_get_string(&text));
        print_code_cell(variable);
        print_code_cell(wording_default(option) ? wording_default(option) : "");
        wording_meaning(option, &text);
        printf(" %s |\n", buffer_get_string(&text));
    }
    printf("\n" WORDING_VARIABLES);
    buffer_free(&text);
}

bool help_print_document(const char *name) {
    static const struct {
        const char *name;
        void (*print)(void);
    } documents[] = {{"markdown", print_markdown},
                     {"man", man_page_print},
                     {"bash", completion_print_bash},
                     {"zsh", completion_print_zsh},
                     {"fish", completion_print_fish}};
    for (size_t i = 0; name && i < COUNT_OF(documents); i++) {
        if (strcmp(name, documents[i].name) != 0) continue;
        documents[i].print();
        return true;
    }
    return false;
}
