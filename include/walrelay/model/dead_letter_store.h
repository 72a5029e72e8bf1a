/* The interface through which the core stores and redelivers undeliverable events. Loop thread only. One operation
 * runs at a time, and is polled with the same arguments until it is done or has failed (see base/poll_result.h). The
 * store works only while the source holds leadership.
 *
 * A dead letter either has a failure reason of its own, or waits behind an earlier dead letter with the same order
 * key. It is due for redelivery when it and every earlier dead letter of its key have no reason or are flagged for a
 * retry. */
#pragma once

#include "walrelay/base/poll_result.h"
#include "walrelay/model/event.h"

struct dead_letter {
    uint64_t number;      /* The primary key in the store; never 0. */
    struct change change; /* Has the position at which the dead letter is stored. */
    bool has_reason;
};

/* The result of redelivering one dead letter. */
struct redelivery_result {
    uint64_t number;
    bool is_delivered;
    const struct error *error; /* Why the redelivery failed, or nullptr. */
};

/* What operators have requested through the store. */
struct dead_letter_requests {
    bool has_changes;          /* A dead letter was flagged for a retry, or discarded. */
    bool is_parking_requested; /* `dead-letters park` was run for the blocked event. */
};

struct dead_letter_store_ops {
    /* Stores `events` durably, each with its error as the reason. An event that is already stored stays unchanged. */
    enum poll_result (*store_events)(void *self, const struct event *const *events, size_t count, struct error *error);
    /* Fills `requests`. `blocked_event` is the event that blocks delivery, or nullptr. */
    enum poll_result (*poll_requests)(void *self, const struct event *blocked_event,
                                      struct dead_letter_requests *requests, struct error *error);
    /* Fetches a bounded number of the oldest dead letters that are due. */
    enum poll_result (*fetch_due)(void *self, struct error *error);
    /* Yields the next fetched dead letter, in order and borrowed until the next call. Returns false at the end. */
    bool (*read_due)(void *self, struct dead_letter *dead_letter);
    /* Removes the delivered dead letters. Those that failed get their new reason, and their retry flag is cleared. */
    enum poll_result (*store_results)(void *self, const struct redelivery_result *results, size_t count,
                                      struct error *error);
    /* Fetches the order keys that have dead letters. */
    enum poll_result (*fetch_keys)(void *self, struct error *error);
    /* Yields the next fetched key, borrowed until the next call, and the position of its oldest dead letter. A null key
     * represents the dead letters that have no key. Returns false at the end. */
    bool (*read_key)(void *self, struct slice *key, struct position *oldest_position);
    /* Discards the pending operation. Requires that the source has released leadership. */
    void (*reset_store)(void *self);
    /* Frees the store. */
    void (*destroy)(void *self);
};

struct dead_letter_store {
    void *self;
    const struct dead_letter_store_ops *ops;
    /* The store discards its events and receives no requests, so hints do not suggest `dead-letters park`. */
    bool is_discarding;
};
