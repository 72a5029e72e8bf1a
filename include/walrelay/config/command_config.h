/* The options that configure a command rather than the pipeline. A member is zero or nullptr when its option is absent.
 *
 * Immutable once loaded. The program_config that contains it owns its strings and lists. */
#pragma once

#include "walrelay/base/strings.h"

/* Selects the table rows that `verify` and `replay` read. */
struct row_selection_config {
    const char *since; /* --since: an age or a timestamp, not yet parsed */
    const char *until; /* --until: an age or a timestamp, not yet parsed */
    struct string_list ids;
    struct string_list keys;
    const char *where; /* --where: a SQL condition */
};

struct replay_config {
    const char *to_topic;         /* --to-topic */
    bool uses_original_topics;    /* --to-original */
    uint64_t max_rate_per_second; /* --rate, in events; 0 means unlimited */
    bool is_dry_run;              /* --dry-run, which `slot recover` reads from its copy in source_config */
};

/* The options of `sql`. */
struct sql_config {
    const char *role;
    bool is_partitioned;
    uint64_t shard_count; /* 0 means that the outbox is not sharded */
};

struct command_config {
    const char *operand;     /* the positional argument, which is an event id */
    bool is_json_output;     /* --json */
    bool selects_all;        /* --all of `dead-letters retry` */
    uint64_t last_row_count; /* --last of `tail`; 0 follows the stream */
    struct row_selection_config selection;
    struct replay_config replay;
    struct sql_config sql;
};
