/* The columns that a new outbox needs for a relay with a given configuration to accept it. No I/O; any thread. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/outbox/setup_script.h"

/* Every new outbox has this column, and a partitioned one is partitioned by it. */
#define INSERT_TIME_COLUMN "created_at"

struct column_definition {
    const char *name;
    const char *sql_definition; /* the type and constraints */
};

struct mark_definition {
    const char *name;
    const char *sql_type;
    const char *value; /* the configured value, or nullptr */
};

struct table_definition {
    struct column_definition *columns; /* the first is the id */
    size_t column_count;
    /* The remaining fields name some of `columns`. */
    const char *key_column;
    const char *time_column;
    struct mark_definition *marks; /* the first decides whether a row is published */
    size_t mark_count;
};

/* The result borrows from `config` and `arena`. */
[[nodiscard]] struct table_definition table_definition_build(const struct setup_script_config *config,
                                                             struct arena *arena);
