/* Reads the source's changes into the acknowledgement tracker, up to the memory limit. Loop thread only. */
#pragma once

#include "walrelay/core/delivery.h"

/* Set the fields before `is_in_transaction`, and zero the others. */
struct source_reader {
    struct source source;
    struct delivery *delivery; /* Borrowed. */
    size_t memory_limit_bytes;

    bool is_in_transaction; /* A change has been read whose transaction boundary has not. */
    uint64_t next_reread_ms;
};

/* Reads until the source has no item or the memory limit is reached. With `should_stop_at_boundary`, reads no further
 * than the end of the current transaction. Returns ITEM_NONE, ITEM_END, or ITEM_FAILED with `error`. */
[[nodiscard]] enum item_kind source_reader_read_items(struct source_reader *reader, bool should_stop_at_boundary,
                                                      uint64_t now_ms, struct error *error);

/* If a table row blocks delivery, periodically reads that row again: unlike a change in the WAL, an operator can
 * correct or delete it. */
void source_reader_reread_blocking_row(struct source_reader *reader, uint64_t now_ms);
