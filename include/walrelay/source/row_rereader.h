/* Reads one table row again by its event id, on the auxiliary connection, for the reread_row of source_ops.
 *
 * The caller owns the struct, and keeps it at a stable address. Loop thread only. */
#pragma once

#include "walrelay/postgres/auxiliary_connection.h"
#include "walrelay/record/record_config.h"
#include "walrelay/snapshot/row_batch.h"

/* Set `auxiliary` and `record_config`, which are borrowed, and zero the other fields. */
struct row_rereader {
    struct auxiliary_connection *auxiliary;
    const struct record_config *record_config;

    /* While `task` is pending, the worker owns the fields below it. */
    struct task *task;
    const struct relation *relation; /* retained */
    struct position position;
    char *id; /* nullptr for SQL NULL */
    struct row_batch rows;
};

/* Has the contract of reread_row. `current` borrows from `rereader` until the next call. */
[[nodiscard]] enum poll_result row_rereader_poll_row(struct row_rereader *rereader, const struct change *original,
                                                     struct slice event_id, struct change *current);
/* Frees what the last read left. Call it after auxiliary_connection_reset has returned true. */
void row_rereader_reset(struct row_rereader *rereader);
