/* Measures the time range of outbox rows that may not have been sent. Blocks. */
#pragma once

#include "walrelay/checkpoint/unsent_ranges.h"

/* The rows to measure. Every field is borrowed. */
struct range_measurement {
    struct connection *connection; /* outside a transaction */
    const struct catalog *catalog;
    const struct outbox_table *table;
    const char *member_oids; /* `table` and its descendants, as the text of an oid[] */
    uint32_t partition_oid;  /* the only descendant to measure, or 0 for the whole table */
    const char *condition;   /* SQL that the rows meet, or nullptr */
    const char *slot;        /* rows whose inserts this slot still holds are left out; may be nullptr */
    /* A transaction that is still open may have inserted a row before the table was published. */
    bool should_wait_for_writers;
};

enum measurement_result {
    MEASUREMENT_DONE,
    MEASUREMENT_DEFERRED,   /* a lock or an open transaction prevents it for now */
    MEASUREMENT_IMPOSSIBLE, /* the table has rows but no time column, or the role may not read it */
    MEASUREMENT_FAILED,     /* the connection is lost; only this result sets the error */
};

/* Adds the rows' ranges to `entry`, and sets its time column if it has none. */
[[nodiscard]] enum measurement_result range_measurement_run(const struct range_measurement *measurement,
                                                            struct unsent_table *entry, struct error *error);
