/* One FIFO queue of records for each of the sink's partition handles. The queues borrow their records from the
 * acknowledgement tracker. Loop thread only.
 *
 * A broker that has no state for a producer on a partition accepts any sequence number, so a second batch could
 * overtake a first one that was rejected. A partition therefore has one record in flight until a report has given it an
 * offset, and again after an idle period in which the broker may have expired the producer's state. */
#pragma once

#include "walrelay/core/ack_tracker.h"
#include "walrelay/model/sink.h"

/* A zeroed set of queues is empty. */
struct partition_queues {
    struct partition_queue *queues; /* Indexed by partition handle. */
    size_t capacity;                /* The length of `queues` and of `nonempty_ids`. */
    uint32_t *nonempty_ids;         /* The partition handles whose queue has records. */
    size_t nonempty_count;
    size_t queued_count;    /* The records that have not been passed to the sink. */
    size_t in_flight_count; /* The records whose report is outstanding. */
};

/* Appends `record` to the queue of its `partition_handle`. */
void partition_queues_enqueue(struct partition_queues *queues, struct tracked_record *record);

/* Passes to `sink` the records that may be sent, one partition after another, so that the sink fills its batches
 * without lingering. The opaque value of each is its tracked_record. Returns false and sets `error` if a send fails. */
[[nodiscard]] bool partition_queues_flush(struct partition_queues *queues, const struct sink *sink, uint64_t now_ms,
                                          struct error *error);

/* Records the delivery report of `record`. Returns true if the report is the first failure of its partition. */
bool partition_queues_handle_report(struct partition_queues *queues, struct tracked_record *record, bool is_stored,
                                    uint64_t now_ms);

/* Empties all queues and frees their memory. */
void partition_queues_clear(struct partition_queues *queues);

/* Returns whether no record is queued or in flight. */
static inline bool partition_queues_is_idle(const struct partition_queues *queues) {
    return queues->queued_count == 0 && queues->in_flight_count == 0;
}
