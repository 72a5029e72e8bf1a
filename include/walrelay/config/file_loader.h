/* Loads the files that --config and --worker-config name into a program_config.
 *
 * Everything is allocated in the configuration's arena. Blocks while it reads files. Used on one thread. */
#pragma once

#include "walrelay/config/option_overrides.h"
#include "walrelay/config/placeholders.h"

/* Reads, parses and applies both files; does nothing when neither option is set. The files set only the options that
 * `overrides` does not mark as set, and mark those. */
[[nodiscard]] bool file_loader_load(struct option_overrides *overrides, char *const *environment, struct error *error);
/* Detects the syntax of `text` and parses it into `properties`. May modify `text`. */
[[nodiscard]] bool file_loader_parse(struct properties *properties, char *text, struct error *error);
/* Applies parsed files to `overrides->config`. A file that was not given has no keys and a nullptr path. */
[[nodiscard]] bool file_loader_apply(struct option_overrides *overrides, struct properties *connector,
                                     struct properties *worker, struct placeholder_context *placeholders,
                                     struct error *error);
