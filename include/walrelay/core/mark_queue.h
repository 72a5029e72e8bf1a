/* Marks the outbox row of each event whose other actions are complete, in order and in batches. Loop thread only. */
#pragma once

#include "walrelay/base/backoff.h"
#include "walrelay/base/containers.h"
#include "walrelay/core/ack_tracker.h"
#include "walrelay/model/row_marker.h"

struct mark_queue {
    struct row_marker marker; /* Zeroed if rows are not marked. */
    struct ack_tracker *tracker;
    const struct retry_config *retry;

    UT_array batch; /* The `struct mark` elements that are being written. */
    uint64_t next_batch_ms;
    struct backoff backoff;
    struct error active_error; /* The failure of the last write, or ERROR_NONE. */
};

/* Initializes `queue`, which borrows `tracker` and `retry`. */
void mark_queue_init(struct mark_queue *queue, struct row_marker marker, struct ack_tracker *tracker,
                     const struct retry_config *retry);

/* Frees the contents of `queue`, resets its marker, and initializes it again. Requires that the source has released
 * leadership. */
void mark_queue_reset(struct mark_queue *queue);

/* Writes the marks that are due. With `should_flush`, a batch starts without waiting for the batch interval. */
void mark_queue_run_step(struct mark_queue *queue, bool should_flush, uint64_t now_ms);
