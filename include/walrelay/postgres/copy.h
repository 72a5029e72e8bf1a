/* Reads rows with COPY ... TO STDOUT in text format, which needs no result object for each row. */
#pragma once

#include "walrelay/postgres/connection.h"

struct copy_handler {
    size_t column_count; /* at least 1 */
    /* `values` has `column_count` elements, which are valid during the call. A null slice is SQL NULL. */
    void (*handle_row)(void *context, const struct slice *values);
    void *context;
    uint64_t expected_row_count; /* 0 if unknown. While many rows are outstanding, the socket is read in bursts. */
};

/* Runs `statement`, several statements of which exactly one is a COPY, and passes its rows to `handler`. Returns the
 * result of the last statement, or nullptr on failure. Blocks. */
[[nodiscard]] struct result *copy_read_rows(struct connection *connection, const char *operation,
                                            struct sql_statement statement, const struct copy_handler *handler,
                                            struct error *error);

/* Unescapes the `length` bytes of `row` in place, and points the `column_count` elements of `values` into it. Returns
 * false unless `row` is one line with that many columns, as the server writes it. No I/O; any thread. */
[[nodiscard]] bool copy_parse_row(char *row, size_t length, struct slice *values, size_t column_count);
