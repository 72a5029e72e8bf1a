/* A table name as a user types it: outbox, app.outbox, app."OutboxEvent". Any thread. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/model/source.h"
#include "walrelay/postgres/connection.h"

struct name_part {
    char typed[NAME_SIZE];  /* without quotes, in the user's letter case */
    char folded[NAME_SIZE]; /* as SQL reads it: lower case unless quoted. A lookup prefers this form. */
};

struct table_name {
    struct name_part schema; /* empty: the table is looked up in the search path */
    struct name_part table;
};

/* Parses TABLE or SCHEMA.TABLE. Fails with ERROR_USAGE; the caller adds the flag that supplied `text`. No I/O. */
[[nodiscard]] bool table_name_parse(const char *text, struct table_name *name, struct error *error);

/* Appends the folded form of `name`, quoted, and qualified if it has a schema. */
void table_name_append_quoted(struct buffer *sql, const struct table_name *name);

struct resolved_table {
    uint32_t oid; /* 0 if there is no such table */
    const char *schema;
    const char *name;
    const char *sql_name; /* qualified and quoted */
    const char *comment;  /* empty if there is none */
};

/* Looks up the table that `text` names, and allocates the strings of `table` in `arena`. Blocks. */
[[nodiscard]] bool table_name_resolve(struct connection *connection, const char *text, struct arena *arena,
                                      struct resolved_table *table, struct error *error);
