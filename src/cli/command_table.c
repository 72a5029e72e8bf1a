#include "walrelay/cli/command_table.h"

const struct command_definition command_table[] = {
    {.name = "run", .bit = COMMAND_BIT_RUN, .run = cmd_run, .summary = "Relay events from the outbox to Kafka."},
    {.name = "check",
     .bit = COMMAND_BIT_CHECK,
     .run = cmd_check,
     .summary = "Check PostgreSQL and Kafka without changing them, and print each finding with its fix."},
    {.name = "tail",
     .bit = COMMAND_BIT_TAIL,
     .run = cmd_tail,
     .summary = "Print the records that would be sent, without using Kafka or the slot."},
    {.name = "status",
     .bit = COMMAND_BIT_STATUS,
     .run = cmd_status,
     .summary = "Show the slot's holder, lag and WAL headroom, with or without a running relay."},
    {.name = "find",
     .operand_name = "ID",
     .bit = COMMAND_BIT_FIND,
     .run = cmd_find,
     .summary = "Show the status of one event: delivered, pending, parked or missing."},
    {.name = "verify",
     .bit = COMMAND_BIT_VERIFY,
     .run = cmd_verify,
     .summary = "Compare the table's rows with the records in their topics."},
    {.name = "replay",
     .bit = COMMAND_BIT_REPLAY,
     .run = cmd_replay,
     .summary = "Send selected rows of the table again."},
    {.name = "sql",
     .bit = COMMAND_BIT_SQL,
     .run = cmd_sql,
     .summary = "Print the least-privilege setup script for a database administrator."},
    {.name = "probe",
     .bit = COMMAND_BIT_PROBE,
     .run = cmd_probe,
     .summary = "Query the readiness of the relay at --http, for a container's health check."},
    {.name = "slot create",
     .bit = COMMAND_BIT_SLOT_CREATE,
     .run = cmd_slot_create,
     .summary = "Create the slot and a new checkpoint, after a backfill."},
    {.name = "slot recover",
     .bit = COMMAND_BIT_SLOT_RECOVER,
     .run = cmd_slot_recover,
     .summary = "Repair a gap: restore the slot and the publication, and send the rows that may have been missed."},
    {.name = "slot drop",
     .bit = COMMAND_BIT_SLOT_DROP,
     .run = cmd_slot_drop,
     .summary = "Drop the slot and its checkpoint, unless events are undelivered."},
    {.name = "dead-letters list",
     .bit = COMMAND_BIT_DEAD_LETTERS_OTHER,
     .run = cmd_dead_letters_list,
     .summary = "List dead letters, with the reason and the number of events queued behind each."},
    {.name = "dead-letters show",
     .operand_name = "ID",
     .bit = COMMAND_BIT_DEAD_LETTERS_OTHER,
     .run = cmd_dead_letters_show,
     .summary = "Print a dead letter in full, as JSON."},
    {.name = "dead-letters retry",
     .operand_name = "[ID]",
     .bit = COMMAND_BIT_DEAD_LETTERS_RETRY,
     .run = cmd_dead_letters_retry,
     .summary = "Request redelivery of a dead letter and of the events queued behind it."},
    {.name = "dead-letters discard",
     .operand_name = "ID",
     .bit = COMMAND_BIT_DEAD_LETTERS_OTHER,
     .run = cmd_dead_letters_discard,
     .summary = "Delete a dead letter; the events queued behind it are sent."},
    {.name = "dead-letters park",
     .operand_name = "ID",
     .bit = COMMAND_BIT_DEAD_LETTERS_OTHER,
     .run = cmd_dead_letters_park,
     .summary = "Unblock the relay by dead-lettering the event that blocks it."},
};

const size_t command_count = COUNT_OF(command_table);

int command_get_first_word_length(const struct command_definition *command) {
    return (int)strcspn(command->name, " ");
}

const char *command_get_second_word(const struct command_definition *command) {
    const char *space = strchr(command->name, ' ');
    return space ? space + 1 : nullptr;
}

int command_get_word_count(const struct command_definition *command) {
    return command_get_second_word(command) ? 2 : 1;
}

bool command_accepts_option(const struct command_definition *command, const struct option_definition *option) {
    return (option->commands & command->bit) != 0;
}

static bool matches_arguments(const struct command_definition *command, char *const *arguments) {
    struct slice first_word = {.ptr = command->name, .len = (size_t)command_get_first_word_length(command)};
    if (!slice_equals(slice_from_string(arguments[0]), first_word)) return false;
    const char *second_word = command_get_second_word(command);
    return !second_word || (arguments[1] && strcmp(arguments[1], second_word) == 0);
}

const struct command_definition *command_find_by_arguments(char *const *arguments) {
    for (size_t i = 0; i < command_count; i++)
        if (matches_arguments(&command_table[i], arguments)) return &command_table[i];
    return nullptr;
}
