/* The progress of a snapshot, and its JSON form. No I/O; any thread.
 *
 *     {"xmin": 7310, "xmax": 7315, "running": "{7310}",
 *      "min_time": "2027-01-30 14:00:00+00", "rows": 5000, "total": 80000,
 *      "tables": {"16402": {"order": "\"id\":20", "max": "80000", "after": ["5000"]}, "16417": {"done": true}}}
 *
 * Tables are identified by oid. Whatever is missing, malformed or cannot be stored makes rows be read again. */
#pragma once

#include <jansson.h>

#include "walrelay/snapshot/row_query.h"

/* A zeroed table has not been started. */
struct table_progress {
    bool is_done;
    bool is_scanned;     /* only the pass over the changed rows remains */
    char *max;           /* the largest value of the first order column at the start, or nullptr; owned */
    struct buffer after; /* the sort key of the last row that was read; empty before the first */
};

/* Frees the contents and zeroes `progress`. */
void table_progress_free(struct table_progress *progress);

struct snapshot_totals {
    struct snapshot_origin origin;
    uint64_t row_count;       /* the rows that were read */
    uint64_t total_row_count; /* an estimate */
};

/* Returns a new token without tables. */
[[nodiscard]] json_t *snapshot_token_create(const struct snapshot_totals *totals);
/* Adds the table of `query` to `token`, with `after` in place of `progress->after`. */
void snapshot_token_add_table(json_t *token, const struct row_query *query, const struct table_progress *progress,
                              struct slice after);

/* Fills `totals`, whose `origin` the caller frees. Returns false, and leaves `totals` zeroed, if `token` is
 * nullptr or not a token. */
[[nodiscard]] bool snapshot_token_read_totals(const json_t *token, struct snapshot_totals *totals);
/* Returns the progress of the table of `query`; zeroed if `token` is nullptr, lacks it or has it in another order. */
[[nodiscard]] struct table_progress snapshot_token_read_table(const json_t *token, const struct row_query *query);
