/* Runs the statements that read one table, each in a short read-only transaction, and follows changes to the types of
 * its columns. The functions block; one thread at a time. */
#pragma once

#include "walrelay/postgres/copy.h"
#include "walrelay/snapshot/row_query.h"

#define SNAPSHOT_OPERATION "read the table"

/* A zeroed session is closed. */
struct table_session {
    struct connection *connection;
    struct row_query query;
    struct relation *declared_columns; /* all columns, with the types that they had in the last statement */
    /* Each definition that rows were read with, the current one last. Another thread may be using any of them. */
    struct relation **relations;
    size_t relation_count;
};

/* Determines the order of `table`, an element of `catalog`, and validates `filter` and the SELECT privilege. Borrows
 * `connection` and `table`. The caller closes `session` in either case. */
[[nodiscard]] bool table_session_open(struct table_session *session, struct connection *connection,
                                      const struct catalog *catalog, const struct outbox_table *table,
                                      const struct row_filter *filter, const struct snapshot_origin *origin,
                                      struct error *error);
/* Frees the contents of `session`. Does no I/O. */
void table_session_close(struct table_session *session);

/* The definition of the rows that table_session_copy_rows read last. */
[[nodiscard]] const struct relation *table_session_get_relation(const struct table_session *session);

/* Runs the SQL in `statements` without a timeout, and returns the last result, or nullptr on failure. */
[[nodiscard]] struct result *table_session_query(struct table_session *session, const struct buffer *statements,
                                                 struct error *error);
/* Passes the rows of the query `select` to `handler`. With `should_force_index`, the server avoids sorting. Fails with
 * ERROR_TRANSIENT when the table has changed in a way that requires a new catalog. */
[[nodiscard]] bool table_session_copy_rows(struct table_session *session, const struct buffer *select,
                                           bool should_force_index, const struct copy_handler *handler,
                                           struct error *error);
