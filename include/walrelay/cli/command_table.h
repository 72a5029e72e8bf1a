/* The command table, from which dispatch, --help, the man page and shell completion are derived. It is constant. */
#pragma once

#include "walrelay/cli/commands.h"
#include "walrelay/config/options.h"

struct command_definition {
    const char *name;         /* one word, or two separated by a space */
    const char *operand_name; /* as the usage line shows it; nullptr when the command accepts no operand */
    enum command_bit bit;
    command_function *run;
    const char *summary;
};

extern const struct command_definition command_table[];
extern const size_t command_count;

/* Returns the command that the first one or two of `arguments` name, or nullptr. `arguments` ends with nullptr. */
[[nodiscard]] const struct command_definition *command_find_by_arguments(char *const *arguments);
/* Returns the length of the first word of the command's name. */
[[nodiscard]] int command_get_first_word_length(const struct command_definition *command);
/* Returns the second word of the command's name, or nullptr for a name of one word. */
[[nodiscard]] const char *command_get_second_word(const struct command_definition *command);
/* Returns the number of words in the command's name. */
[[nodiscard]] int command_get_word_count(const struct command_definition *command);
/* True when `option` can be passed to `command`. */
[[nodiscard]] bool command_accepts_option(const struct command_definition *command,
                                          const struct option_definition *option);
