/* The precedence of options over configuration files: a flag or variable overrides a file's key, and a file's key
 * overrides the option's default. An option is identified by its flag without the dashes, such as "route-by".
 *
 * Borrows the program_config. Used only while the configuration is loaded, on one thread. */
#pragma once

#include "walrelay/base/property_scope.h"
#include "walrelay/config/program_config.h"

struct option_overrides {
    struct program_config *config;
    bool *is_set; /* indexed like option_table; true once a flag, a variable or a file has set the option */
};

/* True when a flag, a variable or an earlier option_overrides_set_from_file has set `option_name`. */
[[nodiscard]] bool option_overrides_is_set(const struct option_overrides *overrides, const char *option_name);
/* Sets `option_name` to `value`, unless the option is set or reading `scope` has failed. A nullptr `value` only
 * suppresses the option's default. An invalid `value` fails the reader of `scope`. */
void option_overrides_set_from_file(struct option_overrides *overrides, struct property_scope scope,
                                    const char *option_name, const char *value);
/* Returns the effect to report for a key that `option_name` overrides: "is overridden by --<option_name>". */
[[nodiscard]] const char *option_overrides_format_effect(const struct option_overrides *overrides,
                                                         const char *option_name);
