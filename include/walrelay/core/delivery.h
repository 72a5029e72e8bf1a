/* Sends the tracked events to the sink, in order. At the first failure it stops sending, reopens the sink with a new
 * producer, and sends every unacknowledged record again. A broker rejects a batch, not a record, so the events of a
 * rejected batch are retried one at a time, and only an event that is rejected in isolation gets the error.
 *
 * All records of an event are enqueued together, so a transaction never commits part of an event. This module handles
 * the sink's life cycle and its reports; core/dispatcher.h decides which events are enqueued. Loop thread only. */
#pragma once

#include "walrelay/base/backoff.h"
#include "walrelay/core/dead_letter_queue.h"
#include "walrelay/core/partition_queues.h"
#include "walrelay/core/transaction_committer.h"

enum delivery_state {
    DELIVERY_OPENING,
    DELIVERY_OPEN,
    DELIVERY_FAILING, /* Nothing is sent, and the reports of the records in flight are awaited. */
    DELIVERY_CLOSING,
};

/* Set the fields before `state`, whose pointers are borrowed, and zero the others. */
struct delivery {
    struct sink sink;
    struct processor processor;
    struct ack_tracker *tracker;
    struct dead_letter_queue *dead_letter_queue;
    struct checkpoint_writer *checkpoint_writer;
    const struct source_identity *identity;
    const struct retry_config *retry;
    struct transaction_committer committer;

    enum delivery_state state;
    uint64_t state_start_ms;
    struct backoff reopen_backoff;
    struct partition_queues queues;
    const struct tracked_event *isolated_event; /* The event that is being retried in isolation, or nullptr. */
    uint64_t next_isolated_retry_ms;            /* When an event that was rejected in isolation may be sent again. */
    uint64_t next_reprocess_ms; /* When an event with RETRY_AFTER_OPERATOR_FIX may be processed again. */

    uint64_t last_completed_count; /* The tracker's `completed_count` when progress was last observed. */
    uint64_t last_progress_ms;
    unsigned stall_count;      /* The producers that were replaced for lack of progress, since the last progress. */
    struct error active_error; /* The sink's failure or delay, or ERROR_NONE. */
};

/* Handles the sink's reports, advances the tracker's position, and opens or reopens the sink as needed. */
void delivery_poll_sink(struct delivery *delivery, uint64_t now_ms);

/* Passes the queued records to the sink, and commits or stores a checkpoint if that is due. Requires
 * delivery_can_enqueue. With `should_flush`, a checkpoint is stored as soon as its position is reached. */
void delivery_send_queued(struct delivery *delivery, bool should_flush, uint64_t now_ms);

/* Abandons the records in flight. Returns true once the sink is closed; delivery_poll_sink then opens it again. */
[[nodiscard]] bool delivery_close_sink(struct delivery *delivery, uint64_t now_ms);

/* Processes `change` into an event. If the event is undeliverable, its hint says how to dead-letter it. */
[[nodiscard]] struct event *delivery_create_event(const struct delivery *delivery, const struct change *change);

/* Makes `event` undeliverable because of `cause`, with a hint that says how to dead-letter it. */
void delivery_reject_event(const struct delivery *delivery, struct event *event, const struct error *cause);

/* Returns the error that prevents delivery, or nullptr. */
const struct error *delivery_get_active_error(const struct delivery *delivery);

/* Returns whether the sink is open and no commit is pending. */
static inline bool delivery_can_enqueue(const struct delivery *delivery) {
    return delivery->state == DELIVERY_OPEN && !delivery->committer.is_committing;
}
