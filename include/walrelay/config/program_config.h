/* Everything that flags, variables and configuration files set for one run of the program.
 *
 * arguments_parse fills it. It must not be copied or moved, and is immutable afterwards, so any thread may read it. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/config/command_config.h"
#include "walrelay/config/pipeline_config.h"

enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* The effect of one key of a configuration file. It never contains the value, which may be a secret. */
struct key_report {
    const char *text; /* "<path>, line <n>: <key> <effect>" */
    bool is_warning;  /* the key also produced an entry in `warnings` */
};

struct program_config {
    struct pipeline_config pipeline;
    struct command_config command;
    enum log_format log_format;

    const char *config_path;        /* --config, or nullptr */
    const char *worker_config_path; /* --worker-config, or nullptr */
    struct key_report *key_reports; /* each key of the connector file, then each worker key that was read */
    size_t key_report_count;
    struct string_list warnings; /* about the keys of the two files */

    struct arena arena; /* owns everything above, except the string lists */
};

/* Completes `config` after every option has been set: points the modules' configurations to each other, and sets the
 * members that copy, or are derived from, another module's. Borrows `environment`. */
void program_config_link_modules(struct program_config *config, char *const *environment);
/* Frees the contents of `config` and zeroes it. */
void program_config_free(struct program_config *config);
