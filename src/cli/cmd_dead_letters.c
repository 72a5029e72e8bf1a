#include <stdio.h>

#include "walrelay/cli/commands.h"
#include "walrelay/command/dead_letters.h"
#include "walrelay/config/validation.h"

/* Every action except `list` requires exactly one of the ID and --all; only `retry` accepts --all. */
static bool validate_operand(const struct command_config *command, enum dead_letters_action action,
                             struct error *error) {
    bool has_event_id = command->operand != nullptr;
    if (action == DEAD_LETTERS_LIST || has_event_id != command->selects_all) return true;
    error_set(error, ERROR_USAGE, "%s",
              action == DEAD_LETTERS_RETRY ? "give either an event's ID or --all" : "the event's ID is missing");
    return error_set_hint(error, "The relay's log and `walrelay dead-letters list` show IDs.");
}

static enum exit_code run_action(const struct program_config *config, enum dead_letters_action action) {
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, false, &error)) return exit_code_report_usage_error(&error);
    if (!validate_operand(&config->command, action, &error)) return exit_code_report_usage_error(&error);
    struct buffer output = {};
    bool ok = dead_letters_run_action(&config->pipeline, action, config->command.operand, &output, &error);
    fputs(buffer_get_string(&output), stdout);
    buffer_free(&output);
    return ok ? EXIT_CODE_SUCCESS : exit_code_report_error(&error);
}

enum exit_code cmd_dead_letters_list(const struct program_config *config) {
    return run_action(config, DEAD_LETTERS_LIST);
}

enum exit_code cmd_dead_letters_show(const struct program_config *config) {
    return run_action(config, DEAD_LETTERS_SHOW);
}

enum exit_code cmd_dead_letters_retry(const struct program_config *config) {
    return run_action(config, DEAD_LETTERS_RETRY);
}

enum exit_code cmd_dead_letters_discard(const struct program_config *config) {
    return run_action(config, DEAD_LETTERS_DISCARD);
}

enum exit_code cmd_dead_letters_park(const struct program_config *config) {
    return run_action(config, DEAD_LETTERS_PARK);
}
