/* How the rows of one outbox are marked: its primary key, and the SQL for its mark columns. One thread at a time. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/dead_letter/table.h"
#include "walrelay/outbox/mark_config.h"

/* Column names, terminated by nullptr. */
extern const char *const DEFAULT_PUBLISHED_COLUMNS[];
extern const char *const DEFAULT_FAILED_COLUMNS[];

struct key_column {
    const char *name;
    const char *sql_type;
};

/* A zeroed plan has no table. */
struct mark_plan {
    struct arena arena;
    const char *table; /* the partition root, qualified and quoted; nullptr if there is no such table */
    struct key_column *keys;
    size_t key_count;
    struct string_list column_names; /* every column that a mark assigns, unquoted */
    struct relation *other_columns;  /* the names of the table's remaining columns */
    /* Assignment lists for UPDATE, comma-separated; the last two may be empty. `failed_assignments` reads the reason
     * from a column called walrelay_reason. */
    struct buffer delivered_assignments;
    struct buffer failed_assignments;
    struct buffer clear_failed;
    struct buffer unmarked_condition;
    struct buffer not_failed_condition; /* empty if no column says that a row has failed */
};

/* Loads the plan for the table `sql_name`, or for its root if it is a partition. Fails if the table has no primary key
 * that covers every row, no column for the mark, or a mark column that the role may not update. The caller frees `plan`
 * in either case. Blocks. */
[[nodiscard]] bool mark_plan_load(struct connection *connection, const struct mark_config *config, const char *sql_name,
                                  struct mark_plan *plan, struct error *error);
/* Frees the contents and zeroes `plan`. */
void mark_plan_free(struct mark_plan *plan);

enum row_state {
    ROW_UNPUBLISHED, /* not marked as published */
    ROW_UNMARKED,    /* marked neither as published nor as failed */
    ROW_PUBLISHED,
};

/* Selects outbox rows by their marks and dead letters. */
struct row_condition {
    const struct mark_plan *plan; /* nullptr: marks are not tested. A plan without a table matches no row. */
    enum row_state state;
    /* Unless it is nullptr, rows whose `id_column` has a dead letter are excluded. `source` is the table from which the
     * dead letter must come, or nullptr for any. */
    const struct dead_letter_table *dead_letters;
    const char *id_column;
    const struct relation *source;
};

/* Appends each term of `condition`, preceded by " AND ". */
void row_condition_append(struct buffer *sql, const struct row_condition *condition);
