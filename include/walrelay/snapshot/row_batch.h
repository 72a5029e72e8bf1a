/* Rows of one table, copied into one buffer, and their sort keys.
 *
 * The caller owns the struct, and may pass it between threads. */
#pragma once

#include "walrelay/model/change.h"

/* A zeroed batch is empty. */
struct row_batch {
    const struct relation *relation; /* borrowed from the caller of row_batch_reset */
    size_t table_index;              /* in the catalog */
    bool is_second_pass;             /* the rows were changed during the snapshot; see table_scan.h */
    size_t row_count;                /* the rows that have not been taken yet */
    /* For each row its xmin, and then for each value its length as a uint32_t (UINT32_MAX for NULL) and its bytes. */
    struct buffer data;
    struct buffer keys;   /* for each row the length of its sort key as a uint32_t, then the key */
    size_t read_offset;   /* in `data` */
    struct slice *values; /* of the row that was taken last */
    size_t value_capacity;
};

/* Removes all rows, and sets the relation of the rows that will be appended. */
void row_batch_reset(struct row_batch *batch, const struct relation *relation);
/* Copies a row. `values` has one element for each column of the batch's relation. */
void row_batch_append_row(struct row_batch *batch, struct slice key, uint32_t xmin, const struct slice *values);
/* Takes the next row, which must exist, as a CHANGE_READ. The result borrows from the batch until the next call. */
[[nodiscard]] struct change row_batch_take_change(struct row_batch *batch, enum change_origin origin,
                                                  uint64_t row_sequence);

/* The arguments are valid during the call. */
typedef bool row_predicate(void *context, const struct change *row, struct slice key);
/* Removes the rows for which `should_remove` returns true. No row may have been taken. */
void row_batch_remove_rows(struct row_batch *batch, row_predicate *should_remove, void *context);

/* Gives every row the empty sort key. */
void row_batch_clear_keys(struct row_batch *batch);
/* Returns the sort key of row `row_index`, which must exist, from a batch's `keys`. Takes linear time. */
[[nodiscard]] struct slice row_batch_find_key(const struct buffer *keys, size_t row_index);
/* Frees the contents of `batch` and leaves it empty. */
void row_batch_free(struct row_batch *batch);
