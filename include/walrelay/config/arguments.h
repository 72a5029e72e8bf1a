/* Builds a program_config from the command line. In descending precedence, values come from flags, variables,
 * configuration files and defaults. Keeps no state, so any thread may call it. */
#pragma once

#include "walrelay/config/options.h"

struct invocation {
    const char *command_name; /* such as "slot create" */
    enum command_bit command_bit;
    bool accepts_operand;
    char *const *arguments;   /* those after the command's name, terminated by nullptr */
    char *const *environment; /* NAME=value entries, terminated by nullptr; must outlive the configuration */
};

/* Initialises `config`, and reads the files that --config and --worker-config name. The caller must call
 * program_config_free after a failure too; `config->warnings` is valid in both cases. */
[[nodiscard]] bool arguments_parse(const struct invocation *invocation, struct program_config *config,
                                   struct error *error);
/* Returns true and sets `warning` when a WALRELAY_* variable looks like a misspelling of an option's variable. Other
 * unknown WALRELAY_* variables are ignored, because Kubernetes defines some for a service named walrelay. */
[[nodiscard]] bool arguments_find_misspelled_variable(char *const *environment, struct error *warning);
