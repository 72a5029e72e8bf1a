#include "walrelay/cli/help_text.h"

const char *help_text_format_usage(const struct command_definition *command, struct buffer *text) {
    buffer_reset(text);
    buffer_append_string(text, command->name);
    if (command->operand_name) buffer_printf(text, " %s", command->operand_name);
    return buffer_get_string(text);
}

const char *help_text_format_flag(const struct option_definition *option, struct buffer *text) {
    buffer_reset(text);
    if (option->short_name) buffer_printf(text, "-%c, ", option->short_name);
    buffer_printf(text, "--%s", option->name);
    if (option->value_name) buffer_printf(text, " %s", option->value_name);
    return buffer_get_string(text);
}

/* Appends a sentence that lists the commands that accept `option`. */
static void append_command_list(const struct option_definition *option, struct buffer *text) {
    size_t remaining_count = 0;
    for (size_t i = 0; i < command_count; i++)
        if (command_accepts_option(&command_table[i], option)) remaining_count++;

    buffer_append_string(text, " Only for ");
    for (size_t i = 0; i < command_count; i++) {
        if (!command_accepts_option(&command_table[i], option)) continue;
        buffer_printf(text, "`%s`", command_table[i].name);
        remaining_count--;
        if (remaining_count > 0) buffer_append_string(text, remaining_count > 1 ? ", " : " and ");
    }
    buffer_append_char(text, '.');
}

const char *help_text_format_description(const struct option_definition *option, struct buffer *text) {
    buffer_reset(text);
    buffer_append_string(text, option->help);
    if (option_is_repeatable(option)) buffer_append_string(text, " Repeatable.");
    if (option->commands != ALL_COMMANDS) append_command_list(option, text);
    return buffer_get_string(text);
}

const char *help_text_get_default(const struct option_definition *option) {
    return option->default_value ? option->default_value : option->default_description;
}
