/* Reads one chunk of a table's rows into a batch, and adapts the number of rows in a chunk to their size. The functions
 * block; one thread at a time. */
#pragma once

#include "walrelay/snapshot/key_list.h"
#include "walrelay/snapshot/row_batch.h"

/* A zeroed reader is at the start of its table. */
struct chunk_reader {
    struct buffer after; /* the sort key up to which the table has been read */
    uint64_t row_count;  /* for the next chunk; 0 before the first */
};

/* Appends the first rows of `range` to the empty `batch`, and advances `reader->after`. Stores whether `range` has no
 * further row. */
[[nodiscard]] bool chunk_reader_read_range(struct chunk_reader *reader, struct table_session *session,
                                           const struct key_range *range, bool should_force_index,
                                           struct row_batch *batch, bool *is_exhausted, struct error *error);

enum lookup_outcome {
    LOOKUP_READ,
    LOOKUP_STALE_KEY, /* the next key's row is not at its ctid: it was updated, deleted or rewritten */
    LOOKUP_END,       /* the list has no further key */
};

/* Appends the rows of the next keys in `list` to the empty `batch`, and advances `list` and `reader->after`. With
 * `should_stop_at_stale_key` it stops at the first key that has no row, and otherwise skips such keys. */
[[nodiscard]] bool chunk_reader_read_listed(struct chunk_reader *reader, struct table_session *session,
                                            struct key_list *list, enum row_locator locator,
                                            bool should_stop_at_stale_key, struct row_batch *batch,
                                            enum lookup_outcome *outcome, struct error *error);
