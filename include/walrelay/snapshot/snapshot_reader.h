/* Reads the rows of the outbox tables in insertion order, one table after another. Every command that reads whole
 * tables uses it.
 *
 * Each chunk of rows is one short transaction, so no database snapshot or lock is held between calls, and the server
 * stores at most a sorted list of keys. A row that was committed before snapshot_reader_open and is not deleted is read
 * in its current version; one that is updated meanwhile may be read twice, or last (see table_scan.h). A row that is
 * committed later may be read too. The functions block; one thread at a time. */
#pragma once

#include <jansson.h>

#include "walrelay/model/source.h"
#include "walrelay/postgres/catalog.h"
#include "walrelay/snapshot/row_batch.h"
#include "walrelay/snapshot/row_filter.h"

struct snapshot_reader;

/* Validates the order, `filter` and the SELECT privilege, and reads no row. */
[[nodiscard]] bool snapshot_reader_check_tables(struct connection *connection, const struct catalog *catalog,
                                                const struct row_filter *filter, struct error *error);

/* Validates like snapshot_reader_check_tables, and determines the key range of each table, which may scan it. With a
 * `token` from snapshot_reader_create_token, continues that snapshot, whose `filter` must have been the same; a table
 * that the token does not describe is read from its start. Borrows `connection`, an ordinary or replication connection
 * outside a transaction, and `catalog`. Copies `filter` and `token`. Returns nullptr on failure. */
[[nodiscard]] struct snapshot_reader *snapshot_reader_open(struct connection *connection, const struct catalog *catalog,
                                                           const struct row_filter *filter, const json_t *token,
                                                           struct error *error);
/* Opens a reader without a token, for a command that holds no leader lock. It first disables the session's idle
 * timeout, so that the caller may pause between reads, and it counts the rows exactly. It makes no second pass. */
[[nodiscard]] struct snapshot_reader *snapshot_reader_open_for_command(struct connection *connection,
                                                                       const struct catalog *catalog,
                                                                       const struct row_filter *filter,
                                                                       struct error *error);
/* Does no I/O, so an unread list of keys stays on the server until the connection is closed or another reader is
 * opened on it. Accepts nullptr. */
void snapshot_reader_destroy(struct snapshot_reader *reader);

struct snapshot_size {
    uint64_t resumed_row_count;   /* the rows before the token */
    uint64_t remaining_row_count; /* the rows after it; 0 only if there is none */
    bool is_estimate;             /* `remaining_row_count` comes from the planner's statistics, for a large table */
};

/* The size as of snapshot_reader_open. Does not block; any thread. */
[[nodiscard]] struct snapshot_size snapshot_reader_get_size(const struct snapshot_reader *reader);
/* The time before which `max_age_ms` excludes rows, as the text of a timestamptz; nullptr without `max_age_ms`. Valid
 * as long as `reader`. Does not block; any thread. */
[[nodiscard]] const char *snapshot_reader_get_min_time(const struct snapshot_reader *reader);

/* Replaces the contents of `batch` with the next rows: a few megabytes, plus at most one row. The batch is empty after
 * the last row. Its relation belongs to `reader`, which does not modify it again, so another thread may use it. */
[[nodiscard]] bool snapshot_reader_read_batch(struct snapshot_reader *reader, struct row_batch *batch,
                                              struct error *error);
/* Reads one row at a time; do not combine it with snapshot_reader_read_batch. Returns ITEM_CHANGE, ITEM_END or
 * ITEM_FAILED. `change` is borrowed until the next call, and its row_sequence counts from 1. */
[[nodiscard]] enum item_kind snapshot_reader_read_item(struct snapshot_reader *reader, struct change *change,
                                                       struct error *error);

/* Returns a new JSON object with which a reader continues after the row that has the sort key `key` in table
 * `table_index` (see struct row_batch), and that is number `row_count` of this reader. With a `row_count` of 0, it
 * continues where this reader started. Does not block; any thread, also during snapshot_reader_read_batch. */
[[nodiscard]] json_t *snapshot_reader_create_token(const struct snapshot_reader *reader, size_t table_index,
                                                   struct slice key, uint64_t row_count);
