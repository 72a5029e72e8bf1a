/* Writes undeliverable events to the dead-letter store, followed by the later events of their keys, and redelivers dead
 * letters when they are due. Loop thread only.
 *
 * Redelivery happens in a pass: reading pauses, the acknowledgement tracker drains, the due dead letters go through the
 * tracker in batches, and the blocked keys are reloaded. A new event therefore cannot overtake a dead letter, and even
 * the backlog of a busy key ends. Every leader term begins with a pass. */
#pragma once

#include "walrelay/base/backoff.h"
#include "walrelay/base/containers.h"
#include "walrelay/core/ack_tracker.h"
#include "walrelay/core/blocked_keys.h"
#include "walrelay/model/dead_letter_store.h"

/* The operations of dead_letter_store_ops that are polled. */
enum store_operation {
    STORE_OPERATION_NONE,
    STORE_OPERATION_STORE_EVENTS,
    STORE_OPERATION_POLL_REQUESTS,
    STORE_OPERATION_FETCH_DUE,
    STORE_OPERATION_STORE_RESULTS,
    STORE_OPERATION_FETCH_KEYS,
};

enum redelivery_state { REDELIVERY_FETCHING_DUE, REDELIVERY_FETCHING_KEYS, REDELIVERY_IDLE };

/* The pointers are borrowed, and outlive the queue. */
struct dead_letter_queue_config {
    struct dead_letter_store store;
    struct processor processor;
    struct ack_tracker *tracker;
    const struct retry_config *retry;
    bool is_automatic;        /* Undeliverable events are dead-lettered without an operator's request. */
    unsigned initial_actions; /* The pending actions of every event that is to be sent. */
};

struct dead_letter_queue {
    struct dead_letter_queue_config config;
    struct blocked_keys blocked_keys;
    bool has_dead_letters;
    size_t unstored_count;                    /* The tracked events with PENDING_DEAD_LETTER. */
    struct position oldest_unstored_position; /* Valid if `unstored_count` is not 0. */

    enum redelivery_state redelivery_state;
    bool needs_redelivery_pass; /* The next poll starts a pass, whatever requests it finds. */
    bool is_redelivering;       /* The tracker holds a batch of dead letters. */

    enum store_operation operation; /* The operation that is pending. */
    UT_array event_batch;           /* The `const struct event *` elements for store_events. */
    UT_array result_batch;          /* The `struct redelivery_result` elements for store_results. */
    struct backoff backoff;
    struct error active_error; /* The failure of the last operation, or ERROR_NONE. */

    uint64_t next_poll_ms;
    struct position polling_position;   /* The blocking event that the pending poll is for, or zero. */
    struct position polled_position;    /* The last blocking event for which a poll has completed. */
    struct position requested_position; /* The last event for which `dead-letters park` was run. */
};

/* Initializes `queue` with a copy of `config`. */
void dead_letter_queue_init(struct dead_letter_queue *queue, const struct dead_letter_queue_config *config);

/* Frees the contents of `queue`, resets its store, and initializes it again. Requires that the source has released
 * leadership. */
void dead_letter_queue_reset(struct dead_letter_queue *queue);

/* Starts and polls store operations until one is pending or none is due. With `is_stopping`, no further dead letters
 * are fetched. */
void dead_letter_queue_run_step(struct dead_letter_queue *queue, bool is_stopping, uint64_t now_ms);

/* Takes `tracked` out of delivery if its error or its blocked key makes it a dead letter. Returns whether it did. */
[[nodiscard]] bool dead_letter_queue_try_enqueue(struct dead_letter_queue *queue, struct tracked_event *tracked);

/* Returns whether `tracked`, whose event must have an error, is to be dead-lettered because of that error. */
bool dead_letter_queue_accepts_error(const struct dead_letter_queue *queue, const struct tracked_event *tracked);

/* Returns whether an operator must act on the error of `tracked`: the event is not dead-lettered automatically, and a
 * poll has found no request for it. */
bool dead_letter_queue_requires_action(const struct dead_letter_queue *queue, const struct tracked_event *tracked);

/* Returns whether an event before `tracked` is waiting to be written to the store. */
bool dead_letter_queue_has_unstored_before(const struct dead_letter_queue *queue, const struct tracked_event *tracked);
