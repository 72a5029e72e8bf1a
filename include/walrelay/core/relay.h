/* The state machine of one pipeline: acquires leadership, reads changes, delivers them, confirms their position,
 * retries after failures, and stops. It does no I/O and reads no clock (see base/poll_result.h). Loop thread only. */
#pragma once

#include "walrelay/base/backoff.h"
#include "walrelay/model/dead_letter_store.h"
#include "walrelay/model/delivery_listener.h"
#include "walrelay/model/row_marker.h"
#include "walrelay/model/sink.h"
#include "walrelay/model/source.h"

/* The caller owns these objects, and destroys them after the relay. */
struct relay_dependencies {
    struct source source;
    struct processor processor;
    struct sink sink;
    struct dead_letter_store dead_letter_store;
    struct row_marker row_marker;      /* Optional. */
    struct delivery_listener listener; /* Optional. */
};

struct relay_config {
    bool should_dead_letter_automatically; /* Undeliverable events are dead-lettered without an operator's request. */
    bool is_exactly_once;                  /* The sink is transactional. */
    bool should_store_checkpoints;         /* If the source has get_checkpoint_state. Implied by `is_exactly_once`. */
    struct retry_config retry;
    size_t memory_limit_bytes; /* Reading pauses while the pending events use this much memory. */
    /* The relay ends after this long without progress, and at once on an error that requires action. With 0 it ends
     * only on ERROR_USAGE, and otherwise retries. */
    uint64_t give_up_after_ms;
};

struct relay_status {
    const struct error *active_error; /* What prevents progress, or nullptr. Valid until the next step. */
    enum error_cause cause;           /* The component that `active_error` is attributed to. */
    bool is_leader;
    bool is_relaying; /* The relay is reading from the source. */
    bool is_stopping;
    bool is_stopped;
    bool is_complete;                   /* The source reached its end, and everything is confirmed. */
    bool has_undelivered_events;        /* The last term ended with pending events. */
    bool has_given_up;                  /* The relay stops because of `active_error`. */
    uint64_t delivered_count;           /* Events delivered since the relay was created. */
    size_t pending_count;               /* Events that have been read and are not complete. */
    uint64_t oldest_commit_time_us;     /* The listener's commit time for the oldest pending event, or 0. */
    struct position completed_position; /* Every event up to this position is complete. */
};

struct relay;

/* Copies `dependencies` and `config`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct relay *relay_create(const struct relay_dependencies *dependencies,
                                                                  const struct relay_config *config);

/* Frees `relay` and its pending events, and resets the dead-letter store and the row marker. Accepts nullptr. */
void relay_destroy(struct relay *relay);

/* Does all the work that is possible at `now_ms`, a monotonic time. Call it whenever a dependency may have made
 * progress, and several times a second. */
void relay_run_step(struct relay *relay, uint64_t now_ms);

/* Requests a clean stop: the relay finishes reading the current transaction, delivers it and confirms it. */
void relay_request_stop(struct relay *relay, uint64_t now_ms);

/* While `is_paused`, the relay reads nothing beyond the end of the current transaction. It keeps leadership, and
 * continues to deliver and confirm what it has read. */
void relay_set_paused(struct relay *relay, bool is_paused);

/* Returns the current status of `relay`. */
struct relay_status relay_get_status(const struct relay *relay);
