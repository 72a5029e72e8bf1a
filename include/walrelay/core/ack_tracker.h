/* The acknowledgement tracker keeps the events that have been read, in order, until their pending actions are complete.
 * `completed_position` passes an event only when that event and all earlier ones are complete, and no other position is
 * ever confirmed. The tracker owns its events. Loop thread only. */
#pragma once

#include "walrelay/model/checkpoint.h"
#include "walrelay/model/delivery_listener.h"

/* The bits of tracked_event.pending_actions. */
enum pending_action : uint8_t {
    PENDING_DELIVERY = 1 << 0,          /* The sink must acknowledge every record. */
    PENDING_COMMIT = 1 << 1,            /* The sink's transaction must commit. */
    PENDING_DEAD_LETTER = 1 << 2,       /* The event must be written to the dead-letter store. */
    PENDING_REDELIVERY_RESULT = 1 << 3, /* The dead-letter store must be told the result of the redelivery. */
    PENDING_MARK = 1 << 4,              /* The outbox row must be marked. */
};

/* The delivery state of one record of an event. */
struct tracked_record {
    struct tracked_record *next_in_queue; /* The next record in the partition queue. */
    uint32_t partition_handle;
    uint8_t index;        /* The record's index in its event. */
    bool is_in_flight;    /* The sink has borrowed the record, and its report is outstanding. */
    bool is_acknowledged; /* The record is not sent again, unless its transaction is aborted. */
};

struct tracked_event {
    struct tracked_event *next;
    struct event *event; /* nullptr after ack_tracker_free_if_complete. */
    /* The completed position once this event and all earlier ones are complete. Later boundaries advance it. */
    struct position end_position;
    struct commit_identity commit; /* Zeroed for a table row or a redelivery. It outlasts `event`. */
    union {
        uint64_t commit_time_us;     /* From the delivery_listener. Not valid if `is_redelivery`. */
        uint64_t dead_letter_number; /* If `is_redelivery`. */
    };
    uint32_t freed_bytes; /* The size of `event`, once that is freed. */
    uint8_t pending_actions;
    uint8_t record_capacity;       /* The length of `records`: at least 1, and at least the event's record count. */
    bool is_redelivery : 1;        /* The event came from the dead-letter store, not from the source. */
    bool is_topic_prefetched : 1;  /* The event has been considered for sink_ops.prefetch_topic. */
    bool needs_isolated_retry : 1; /* The event was in a rejected batch, so it is sent with no other event in flight. */
    bool is_skipped : 1;           /* The event is dead-lettered, filtered out or already committed, and is not sent. */
    bool is_dead_lettered : 1;
    bool is_already_committed : 1; /* An earlier term handled the event, but may not have marked its row. */
    struct tracked_record records[];
};

/* Set `listener` and `max_freed_bytes`, and zero the other fields. */
struct ack_tracker {
    struct delivery_listener listener;
    /* The limit for `freed_bytes`. An event that completes before an earlier one cannot be confirmed yet, and is sent
     * again after a crash, so this limit also bounds the number of duplicates. */
    size_t max_freed_bytes;

    struct tracked_event *head;
    struct tracked_event *tail;
    struct tracked_event *next_unsent; /* The event at which dispatching continues, or nullptr. */
    struct position completed_position;
    /* The latest transaction with a completed event. Set it after ack_tracker_reset to continue an earlier term. */
    struct commit_identity last_commit;
    size_t event_count;       /* The events that have not been freed. */
    size_t used_bytes;        /* The memory of those events, and of all tracked_event structs. */
    size_t freed_bytes;       /* The size of the events that were freed while an earlier one is incomplete. */
    uint64_t completed_count; /* The events that `completed_position` has passed, over all terms. */
    uint64_t delivered_count; /* The part of `completed_count` that was not skipped. */
};

/* Frees all events without completing them, sets the completed position to `start`, and zeroes `last_commit`. */
void ack_tracker_reset(struct ack_tracker *tracker, struct position start);

/* Appends `event`, whose position must be after the read position, and takes ownership of it. */
struct tracked_event *ack_tracker_add_event(struct ack_tracker *tracker, struct event *event, unsigned pending_actions);

/* Appends the `event` of a dead letter, which does not advance the read position, and takes ownership of it. */
struct tracked_event *ack_tracker_add_redelivery(struct ack_tracker *tracker, struct event *event,
                                                 unsigned pending_actions, uint64_t dead_letter_number);

/* Records that every change before `position` has been read. Ignores a `position` before the read position. */
void ack_tracker_add_boundary(struct ack_tracker *tracker, struct position position);

/* Destroys the event of `tracked`, which must have no record in flight, and replaces it with `event`, which the tracker
 * then owns. */
void ack_tracker_replace_event(struct ack_tracker *tracker, struct tracked_event *tracked, struct event *event);

/* Frees the event of `tracked` if it has no pending action, even while earlier events are incomplete. The freed memory
 * no longer counts in `used_bytes`, so one slow partition does not pause reading for the other partitions. Does nothing
 * once `freed_bytes` has reached `max_freed_bytes`. */
void ack_tracker_free_if_complete(struct ack_tracker *tracker, struct tracked_event *tracked);

/* Removes the complete events at the head, and advances `completed_position` past them. */
void ack_tracker_advance_position(struct ack_tracker *tracker);

/* Advances `next_unsent` to the first event that awaits delivery and returns that event, or nullptr. */
struct tracked_event *ack_tracker_find_unsent(struct ack_tracker *tracker);

/* Returns the position up to which the source has been read. */
struct position ack_tracker_get_read_position(const struct ack_tracker *tracker);

/* Clears `action`, which must be pending. */
static inline void tracked_event_complete_action(struct tracked_event *tracked, enum pending_action action) {
    assert(tracked->pending_actions & action);
    tracked->pending_actions &= (uint8_t)~action;
}

/* Returns the first record of `tracked` that the sink has not acknowledged, or nullptr. */
static inline const struct tracked_record *tracked_event_find_unacknowledged(const struct tracked_event *tracked) {
    for (size_t i = 0; i < tracked->event->record_count; i++)
        if (!tracked->records[i].is_acknowledged) return &tracked->records[i];
    return nullptr;
}

/* Returns whether the sink has borrowed any record of `tracked`. */
static inline bool tracked_event_is_in_flight(const struct tracked_event *tracked) {
    for (size_t i = 0; i < tracked->record_capacity; i++)
        if (tracked->records[i].is_in_flight) return true;
    return false;
}

/* Returns the tracked event whose `records` array contains `record`. */
static inline struct tracked_event *tracked_record_get_owner(struct tracked_record *record) {
    return (struct tracked_event *)((char *)(record - record->index) - offsetof(struct tracked_event, records));
}

/* Returns the commit time that the listener gave for `tracked`, or 0. */
static inline uint64_t tracked_event_get_commit_time_us(const struct tracked_event *tracked) {
    return tracked->is_redelivery ? 0 : tracked->commit_time_us;
}
