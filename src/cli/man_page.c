#include "walrelay/cli/man_page.h"

#include <stdio.h>

#include "walrelay/cli/help_text.h"

/* Hyphenation is disabled, so that flags and variables can be searched for and copied. */
constexpr char OPENING_SECTIONS[] =
    ".TH WALRELAY 1 \"\" \"walrelay " WALRELAY_VERSION "\"\n.nr HY 0\n.nh\n.ds AD l\n.ad l\n"
    ".SH NAME\nwalrelay \\- relay events from a PostgreSQL outbox table to Kafka\n"
    ".SH SYNOPSIS\n.B walrelay\n.I command\n.RI [ options ]\n"
    ".SH DESCRIPTION\n"
    "walrelay reads an outbox table's inserts from a replication slot, sends each to Kafka, and advances the slot\n"
    "only after Kafka has acknowledged them.\n"
    "Relays that use the same slot run as one leader and its standbys.\n"
    "Logs go to standard error, and data to standard output.\n";

constexpr char CLOSING_SECTIONS[] =
    ".SH SIGNALS\n"
    "On the first SIGINT or SIGTERM, walrelay delivers and confirms the transaction being read, then exits.\n"
    "On the second, it exits immediately.\n"
    ".SH FILES\n.TP\n.IB /etc/walrelay/ NAME .env\nThe variables of the systemd service\n.BI walrelay@ NAME\\fR.\n"
    ".SH EXAMPLES\n.EX\n"
    "export WALRELAY_DATABASE=postgresql://relay@db/shop\n"
    "walrelay check \\-\\-brokers kafka:9092\n"
    "walrelay run \\-\\-brokers kafka:9092\n.EE\n"
    ".SH SEE ALSO\n.BR psql (1),\n.BR kcat (1),\nand the manual in\n.IR share/doc/walrelay .\n";

/* Prints `text` escaped for roff, with exactly one final line break. Text between backquotes is set in bold. */
static void print_roff_text(const char *text) {
    bool is_bold = false;
    fputs("\\&", stdout); /* The zero-width character keeps a leading dot from starting a roff request. */
    for (; *text; text++) {
        if (*text == '`') {
            is_bold = !is_bold;
            fputs(is_bold ? "\\fB" : "\\fR", stdout);
        } else if (*text == '-') {
            fputs("\\-", stdout);
        } else if (*text == '\\') {
            fputs("\\e", stdout);
        } else if (*text != '\n' || text[1]) {
            putchar(*text);
        }
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *description) {
    fputs(".TP\n.B ", stdout);
    print_roff_text(term);
    print_roff_text(description);
}

static void print_option(const struct option_definition *option) {
    struct buffer flag = {};
    struct buffer description = {};
    print_entry(help_text_format_flag(option, &flag), help_text_format_description(option, &description));
    buffer_free(&flag);
    buffer_free(&description);

    const char *default_text = help_text_get_default(option);
    if (default_text) {
        fputs(".br\nDefault: ", stdout);
        print_roff_text(default_text);
    }
    char variable_name[VARIABLE_NAME_SIZE];
    option_format_variable_name(option, variable_name);
    printf(".br\nVariable: %s\n", variable_name);
}

void man_page_print(void) {
    struct buffer usage = {};
    printf("%s.SH COMMANDS\n", OPENING_SECTIONS);
    for (size_t i = 0; i < command_count; i++)
        print_entry(help_text_format_usage(&command_table[i], &usage), command_table[i].summary);
    buffer_free(&usage);
    print_entry(HELP_TEXT_HELP_USAGE, HELP_TEXT_HELP_SUMMARY);
    puts(".SH OPTIONS");
    for (size_t i = 0; i < option_count; i++) print_option(&option_table[i]);
    puts(".SH ENVIRONMENT");
    print_roff_text(HELP_TEXT_VARIABLES);
    puts(".SH EXIT STATUS");
    print_roff_text(HELP_TEXT_EXIT_CODES);
    fputs(CLOSING_SECTIONS, stdout);
}
