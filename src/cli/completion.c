#include "walrelay/cli/completion.h"

#include <ctype.h>
#include <stdio.h>

#include "walrelay/cli/command_table.h"

static bool is_file_option(const struct option_definition *option) {
    return option->value_name && strcmp(option->value_name, "FILE") == 0;
}

/* Prints the literal values that `option` accepts, each after a space. They are the lowercase alternatives of its
 * value name: "all|none|AGE" yields "all" and "none". */
static void print_literal_values(const struct option_definition *option) {
    for (const char *value = option->value_name; *value;) {
        int length = (int)strcspn(value, "|");
        if (islower((unsigned char)*value)) printf(" %.*s", length, value);
        value += length;
        if (*value == '|') value++;
    }
}

/* Prints the first sentence of `text` for use between single quotes, with a backslash before each character that is
 * in `escaped_characters`. */
static void print_first_sentence(const char *text, const char *escaped_characters) {
    for (; *text; text++) {
        if (*text == '.' && (!text[1] || text[1] == ' ')) return;
        if (*text == '\'') {
            fputs("'\\''", stdout);
            continue;
        }
        if (strchr(escaped_characters, *text)) putchar('\\');
        putchar(*text);
    }
}

/* Prints bash and zsh code that sets the array `next` to the command words that can follow the words in `typed`. */
static void print_command_words(void) {
    fputs("    [[ -z $typed ]] && next=(", stdout);
    for (size_t i = 0; i < command_count; i++) {
        const char *name = command_table[i].name;
        int length = command_get_first_word_length(&command_table[i]);
        bool repeats_previous_word = i > 0 && strncmp(command_table[i - 1].name, name, (size_t)length + 1) == 0;
        if (!repeats_previous_word) printf(" %.*s", length, name);
    }
    puts(" )");
    for (size_t i = 0; i < command_count; i++) {
        const struct command_definition *command = &command_table[i];
        const char *second_word = command_get_second_word(command);
        if (second_word)
            printf("    [[ $typed == %.*s ]] && next+=(%s)\n", command_get_first_word_length(command), command->name,
                   second_word);
    }
}

static void print_bash_command(const struct command_definition *command) {
    printf("    '%s '*) next=(--help", command->name);
    for (size_t i = 0; i < option_count; i++)
        if (command_accepts_option(command, &option_table[i])) printf(" --%s", option_table[i].name);
    puts(") ;;");
}

static void print_bash_option_values(const struct option_definition *option) {
    printf("    --%s", option->name);
    if (option->short_name) printf(" | -%c", option->short_name);
    fputs(") next=(", stdout);
    print_literal_values(option);
    puts(is_file_option(option) ? " ); compopt -o default ;;" : " ) ;;");
}

void completion_print_bash(void) {
    puts("_walrelay() {\n"
         "    local word=$2 flag=$3 typed=${COMP_WORDS[*]:1:COMP_CWORD-1} next=()\n"
         "    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}");
    print_command_words();
    puts("    case \"$typed \" in");
    for (size_t i = 0; i < command_count; i++) print_bash_command(&command_table[i]);
    puts("    esac\n    case $flag in");
    for (size_t i = 0; i < option_count; i++)
        if (option_table[i].value_name) print_bash_option_values(&option_table[i]);
    puts("    esac\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"${next[*]}\" -- \"$word\")\n"
         "}\n"
         "complete -F _walrelay walrelay");
}

static void print_zsh_option(const struct option_definition *option) {
    printf(" \\\n        '%s--%s%s[", option_is_repeatable(option) ? "*" : "", option->name,
           option->value_name ? "=" : "");
    print_first_sentence(option->help, "[]:\\");
    putchar(']');
    if (is_file_option(option)) {
        fputs(":file:_files", stdout);
    } else if (option->value_name) {
        fputs(":value:(", stdout);
        print_literal_values(option);
        fputs(" )", stdout);
    }
    putchar('\'');
}

static void print_zsh_command(const struct command_definition *command) {
    int word_count = command_get_word_count(command);
    printf("    '%s '*)\n        shift %d words\n        ((CURRENT -= %d))\n", command->name, word_count, word_count);
    printf("        _arguments '--help[Print the help]'%s", command->operand_name ? " ':ID:( )'" : "");
    for (size_t i = 0; i < option_count; i++)
        if (command_accepts_option(command, &option_table[i])) print_zsh_option(&option_table[i]);
    puts(" ;;");
}

void completion_print_zsh(void) {
    puts("#compdef walrelay\n() {\n    local typed=${(j: :)words[2,CURRENT-1]} next=()");
    print_command_words();
    puts("    case \"$typed \" in");
    for (size_t i = 0; i < command_count; i++) print_zsh_command(&command_table[i]);
    puts("    *) compadd -a next ;;\n    esac\n}");
}

static void print_fish_command(const struct command_definition *command) {
    int length = command_get_first_word_length(command);
    const char *second_word = command_get_second_word(command);
    printf("complete -c walrelay -n '__walrelay_typed \"\"' -a %.*s", length, command->name);
    if (second_word)
        printf("\ncomplete -c walrelay -n '__walrelay_typed %.*s' -a %s", length, command->name, second_word);
    fputs(" -d '", stdout);
    print_first_sentence(command->summary, "\\");
    printf("'\ncomplete -c walrelay -n '__walrelay_typed \"%s( .*)?\"' -l help -d 'Print the help'\n", command->name);
}

static void print_fish_option(const struct option_definition *option) {
    const char *separator = "";
    fputs("complete -c walrelay -n '__walrelay_typed \"(", stdout);
    for (size_t i = 0; i < command_count; i++) {
        if (!command_accepts_option(&command_table[i], option)) continue;
        printf("%s%s", separator, command_table[i].name);
        separator = "|";
    }
    printf(")( .*)?\"' -l %s", option->name);
    if (option->short_name) printf(" -s %c", option->short_name);
    if (option->value_name) {
        fputs(is_file_option(option) ? " -r -F -a '" : " -x -a '", stdout);
        print_literal_values(option);
        putchar('\'');
    }
    fputs(" -d '", stdout);
    print_first_sentence(option->help, "\\");
    puts("'");
}

void completion_print_fish(void) {
    puts("function __walrelay_typed --argument-names pattern\n"
         "    set -l words (commandline -opc)\n"
         "    string match -qr -- \"^$pattern\\$\" \"$words[2..]\"\n"
         "end\n"
         "complete -c walrelay -f");
    for (size_t i = 0; i < command_count; i++) print_fish_command(&command_table[i]);
    for (size_t i = 0; i < option_count; i++) print_fish_option(&option_table[i]);
}
