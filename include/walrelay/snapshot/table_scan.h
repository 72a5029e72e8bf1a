/* Reads the selected rows of one table in order, by the cheapest method that its indexes allow:
 *
 * - Few rows, or an order without an index: one key_list for the whole table. Each row is then looked up by its ctid,
 *   or by its primary key if it has moved.
 * - A unique index on the order: keyset pagination, with no list.
 * - Another index on the first order column: one key_list after another, each for a range of that column.
 *
 * An update can move an unread row out of the scan, unless one list has all keys and a primary key finds every row. A
 * second pass then reads the rows that have changed since the snapshot started, except for the versions that this scan
 * has read. Its rows have the empty sort key, so it is resumed from its start.
 *
 * A list that exceeds temp_file_limit is replaced by several that fit in memory, at the cost of one scan each. The
 * functions block; one thread at a time. */
#pragma once

#include "walrelay/snapshot/chunk_reader.h"
#include "walrelay/snapshot/snapshot_token.h"

enum scan_state {
    SCAN_DONE,
    SCAN_KEYSET,
    SCAN_SELECTING_RANGE,
    SCAN_LISTING_KEYS,
    SCAN_READING_LIST,
    /* A row of a table without a primary key has moved, and is not left to the second pass. One chunk is read without a
     * list, so that the scan advances however often that happens, and then the keys are listed again. */
    SCAN_BYPASSING_LIST,
};

/* A zeroed scan is closed. */
struct table_scan {
    struct table_session session;
    struct table_progress start; /* immutable after table_scan_start */
    bool has_row_count;          /* the start listed all keys, or there are none */
    uint64_t row_count;          /* with `has_row_count` */

    /* The caller sets these two before table_scan_start. */
    const struct snapshot_origin *origin; /* borrowed; nullptr for a scan that has no second pass */
    bool is_resumed;

    bool needs_second_pass;
    bool is_second_pass;
    json_t *changed_row_keys; /* a set: the sort keys of the changed rows that were read; may be nullptr */
    struct buffer filenodes;  /* of a table without a primary key, when the list was opened */
    bool skips_stale_keys;    /* of this list, which leaves their rows to the second pass */
    enum scan_state state;
    struct chunk_reader chunks;
    struct key_list list;
    enum row_locator locator;
    bool is_sample;           /* the newest rows are read, so their keys cannot be listed again */
    uint64_t max_list_size;   /* 0 until a list has exceeded temp_file_limit */
    struct key_range range;   /* that is being read; its `after` is `chunks.after`, and is not stored here */
    char *range_end;          /* `range.max` if a further range of values follows, otherwise nullptr; owned */
    struct buffer list_start; /* `chunks.after` when the list was opened */
};

/* Continues from `scan->start`, and completes that with the table's key range. `scan->session` must be open. */
[[nodiscard]] bool table_scan_start(struct table_scan *scan, const struct row_filter *filter, struct error *error);
/* Stores the number of rows that a scan without `has_row_count` will read. Unless `*is_exact` is true, it may use the
 * planner's statistics. Stores in `*is_exact` whether it has counted. Call it before the first batch. */
[[nodiscard]] bool table_scan_count_rows(struct table_scan *scan, bool *is_exact, uint64_t *row_count,
                                         struct error *error);
/* Replaces the contents of `batch` with the next rows. It is empty after the last row. */
[[nodiscard]] bool table_scan_read_batch(struct table_scan *scan, struct row_batch *batch, struct error *error);
/* Frees the contents of `scan`, including its session. Does no I/O. */
void table_scan_close(struct table_scan *scan);
