/* The entry point: selects the command, loads its configuration and runs it. */
#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "walrelay/base/log.h"
#include "walrelay/base/suggestion.h"
#include "walrelay/cli/help.h"
#include "walrelay/config/arguments.h"

constexpr size_t MAX_COMMAND_NAME_SIZE = 64;

/* True when `flag` is one of the `arguments` before "--". */
static bool has_flag(char *const *arguments, const char *flag) {
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
        if (strcmp(*arguments, flag) == 0) return true;
    return false;
}

/* Configuration errors must be reported in the requested log format, so the format is found before parsing. */
static bool is_json_log_requested(char *const *arguments) {
    const char *log_format = environment_find_variable(environ, "WALRELAY_LOG_FORMAT");
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
        if (strcmp(*arguments, "--log-format") == 0) log_format = arguments[1];
        if (string_starts_with(*arguments, "--log-format=")) log_format = strchr(*arguments, '=') + 1;
    }
    return log_format && strcasestr(log_format, "json");
}

/* An error message quotes only arguments that pass this check, because any other may be a URI with a password. */
static bool is_command_word(const char *argument) {
    if (!argument || *argument == '-') return false;
    while (isalpha((unsigned char)*argument) || *argument == '-' || *argument == '_') argument++;
    return !*argument;
}

static enum exit_code report_unknown_command(char *const *arguments) {
    struct error error;
    if (!is_command_word(arguments[0])) {
        error_set(&error, ERROR_USAGE, "a command must come first");
        error_set_hint(&error, "Write `walrelay run [options]`, or see `walrelay --help`.");
        return exit_code_report_usage_error(&error);
    }
    char name[MAX_COMMAND_NAME_SIZE];
    if (is_command_word(arguments[1]))
        snprintf(name, sizeof name, "%s %s", arguments[0], arguments[1]);
    else
        snprintf(name, sizeof name, "%s", arguments[0]);

    struct suggestion suggestion = {.input = name};
    for (size_t i = 0; i < command_count; i++) suggestion_add_candidate(&suggestion, command_table[i].name);
    error_set(&error, ERROR_USAGE, "unknown command \"%s\"", name);
    if (suggestion.best_candidate)
        error_set_hint(&error, "Did you mean `walrelay %s`? See `walrelay --help`.", suggestion.best_candidate);
    else
        error_set_hint(&error, "See `walrelay --help`.");
    return exit_code_report_usage_error(&error);
}

static enum exit_code run_command(const struct command_definition *command, char *const *arguments) {
    struct error error;
    if (arguments_find_misspelled_variable(environ, &error)) log_error(LOG_LEVEL_WARNING, "", &error);

    struct invocation invocation = {
        .command_name = command->name,
        .command_bit = command->bit,
        .accepts_operand = command->operand_name != nullptr,
        .arguments = arguments + command_get_word_count(command),
        .environment = environ,
    };
    struct program_config config;
    bool is_parsed = arguments_parse(&invocation, &config, &error);
    for (size_t i = 0; i < config.warnings.count; i++) log_message(LOG_LEVEL_WARNING, "%s", config.warnings.items[i]);
    enum exit_code code = is_parsed ? command->run(&config) : exit_code_report_usage_error(&error);
    program_config_free(&config);
    return code;
}

int main(int argc, char **argv) {
    char *const *arguments = argc > 0 ? argv + 1 : argv;
    if (is_json_log_requested(arguments)) log_use_json();

    if (arguments[0] && strcmp(arguments[0], "help") == 0) {
        if (!help_print_topic(arguments[1])) help_print_usage(command_find_by_arguments(arguments + 1));
        return EXIT_CODE_SUCCESS;
    }
    const struct command_definition *command = command_find_by_arguments(arguments);
    if (has_flag(arguments, "--help") || has_flag(arguments, "-h")) {
        help_print_usage(command);
        return EXIT_CODE_SUCCESS;
    }
    if (has_flag(arguments, "--version")) {
        puts("walrelay " WALRELAY_VERSION);
        return EXIT_CODE_SUCCESS;
    }
    return (int)(command ? run_command(command, arguments) : report_unknown_command(arguments));
}
