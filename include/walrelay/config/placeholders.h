/* Expands ${VAR}, ${env:VAR}, ${file:path:key} and ${directory:path:file} in the values of a configuration file.
 *
 * A value is expanded only when it is read, so a password that a flag overrides does not need to be available. Blocks
 * while it reads a file. Used on one thread. */
#pragma once

#include "walrelay/base/properties.h"

/* Borrows all of its members. */
struct placeholder_context {
    struct arena *arena;             /* receives the results */
    char *const *environment;        /* NAME=value entries, terminated by nullptr */
    const struct properties *worker; /* defines the aliases of config providers */
    /* Reads the file that a placeholder names. It has the contract of file_read_text. */
    char *(*read_text)(struct arena *arena, const char *path, struct error *error);
};

/* Implements property_reader.expand_placeholders; `context` is a placeholder_context. Returns the trimmed value of
 * `property`, or nullptr when a placeholder cannot be resolved. */
[[nodiscard]] const char *placeholders_expand(void *context, const struct properties *properties,
                                              const struct property *property, struct error *error);
