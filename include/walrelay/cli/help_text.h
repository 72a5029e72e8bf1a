/* The text that --help, docs/options.md and the man page share.
 *
 * Each help_text_format_* function replaces the contents of `text` and returns its string. Any thread. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/cli/command_table.h"

constexpr char HELP_TEXT_VARIABLES[] =
    "Each option is also a variable: --route-by is WALRELAY_ROUTE_BY. A flag overrides its variable.\n"
    "In a variable, the values of a repeatable option are separated by commas or line breaks.\n"
    "A default column name is matched ignoring case and underscores; an explicit one is matched exactly.\n";
constexpr char HELP_TEXT_EXIT_CODES[] =
    "Exit codes: 0 success; 1 problems found; 2 invalid usage or configuration; 3 action required.\n";
constexpr char HELP_TEXT_HELP_USAGE[] = "help man|bash|zsh|fish";
constexpr char HELP_TEXT_HELP_SUMMARY[] = "Print the man page, or a shell's completion script.";

/* Formats the command's name and operand, such as "dead-letters show ID". */
const char *help_text_format_usage(const struct command_definition *command, struct buffer *text);
/* Formats the option's flags and value name, such as "-X, --kafka-property KEY=VALUE". */
const char *help_text_format_flag(const struct option_definition *option, struct buffer *text);
/* Formats the option's help, whether it is repeatable, and which commands accept it. */
const char *help_text_format_description(const struct option_definition *option, struct buffer *text);
/* Returns the option's default value or the description of its default; nullptr when it has neither. */
[[nodiscard]] const char *help_text_get_default(const struct option_definition *option);
