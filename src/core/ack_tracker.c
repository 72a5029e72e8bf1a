#include "walrelay/core/ack_tracker.h"

#include <stdlib.h>

static size_t get_tracked_size(size_t record_capacity) {
    return sizeof(struct tracked_event) + record_capacity * sizeof(struct tracked_record);
}

/* An event with RETRY_AFTER_SCHEMA_FETCH or RETRY_AFTER_OPERATOR_FIX is processed again, and can then have any number
 * of records. With RETRY_NEVER only a table row is replaced, by one with at most one record. */
static uint8_t get_record_capacity(const struct event *event) {
    if (event->retry_policy != RETRY_NEVER) return MAX_RECORDS_PER_CHANGE;
    return event->record_count > 0 ? event->record_count : 1;
}

static void reset_records(struct tracked_event *tracked) {
    for (uint8_t i = 0; i < tracked->record_capacity; i++) tracked->records[i] = (struct tracked_record){.index = i};
}

static void free_event(struct ack_tracker *tracker, struct tracked_event *tracked) {
    tracked->freed_bytes = tracked->event->size_bytes;
    tracker->event_count--;
    tracker->used_bytes -= tracked->freed_bytes;
    tracker->freed_bytes += tracked->freed_bytes;
    event_destroy(tracked->event);
    tracked->event = nullptr;
}

static void remove_head(struct ack_tracker *tracker) {
    struct tracked_event *tracked = tracker->head;
    if (tracked->event) free_event(tracker, tracked);
    tracker->head = tracked->next;
    if (tracker->next_unsent == tracked) tracker->next_unsent = tracked->next;
    if (tracker->tail == tracked) tracker->tail = nullptr;
    tracker->used_bytes -= get_tracked_size(tracked->record_capacity);
    tracker->freed_bytes -= tracked->freed_bytes;
    free(tracked);
}

void ack_tracker_reset(struct ack_tracker *tracker, struct position start) {
    while (tracker->head) remove_head(tracker);
    assert(tracker->event_count == 0 && tracker->used_bytes == 0 && tracker->freed_bytes == 0);
    tracker->completed_position = start;
    tracker->last_commit = (struct commit_identity){};
}

static struct tracked_event *append_event(struct ack_tracker *tracker, struct event *event,
                                          struct position end_position, unsigned pending_actions) {
    uint8_t record_capacity = get_record_capacity(event);
    size_t size = get_tracked_size(record_capacity);
    struct tracked_event *tracked = memory_reallocate(nullptr, size);
    *tracked = (struct tracked_event){
        .event = event,
        .end_position = end_position,
        .pending_actions = (uint8_t)pending_actions,
        .record_capacity = record_capacity,
    };
    reset_records(tracked);

    if (tracker->tail)
        tracker->tail->next = tracked;
    else
        tracker->head = tracked;
    tracker->tail = tracked;
    if (!tracker->next_unsent) tracker->next_unsent = tracked;
    tracker->event_count++;
    tracker->used_bytes += size + event->size_bytes;
    return tracked;
}

struct tracked_event *ack_tracker_add_event(struct ack_tracker *tracker, struct event *event,
                                            unsigned pending_actions) {
    assert(position_is_before(ack_tracker_get_read_position(tracker), event->change.position));
    struct tracked_event *tracked = append_event(tracker, event, event->change.position, pending_actions);
    if (change_is_from_wal(&event->change)) tracked->commit = commit_identity_from_change(&event->change);
    const struct delivery_listener *listener = &tracker->listener;
    if (listener->self && listener->get_commit_time_us)
        tracked->commit_time_us = listener->get_commit_time_us(listener->self);
    return tracked;
}

struct tracked_event *ack_tracker_add_redelivery(struct ack_tracker *tracker, struct event *event,
                                                 unsigned pending_actions, uint64_t dead_letter_number) {
    struct tracked_event *tracked =
        append_event(tracker, event, ack_tracker_get_read_position(tracker), pending_actions);
    tracked->is_redelivery = true;
    tracked->dead_letter_number = dead_letter_number;
    return tracked;
}

void ack_tracker_add_boundary(struct ack_tracker *tracker, struct position position) {
    struct position *read_position = tracker->tail ? &tracker->tail->end_position : &tracker->completed_position;
    if (position_is_before(*read_position, position)) *read_position = position;
}

void ack_tracker_replace_event(struct ack_tracker *tracker, struct tracked_event *tracked, struct event *event) {
    assert(!tracked_event_is_in_flight(tracked));
    assert(event->record_count <= tracked->record_capacity);
    tracker->used_bytes -= tracked->event->size_bytes;
    tracker->used_bytes += event->size_bytes;
    event_destroy(tracked->event);
    tracked->event = event;
    reset_records(tracked);
}

static void complete_event(struct ack_tracker *tracker, struct tracked_event *tracked) {
    assert(!tracked_event_is_in_flight(tracked));
    if (tracker->listener.self) {
        struct completed_event completed = {
            .event = tracked->event,
            .commit_time_us = tracked_event_get_commit_time_us(tracked),
            .partition_handle = tracked->records[0].partition_handle,
            .is_skipped = tracked->is_skipped,
        };
        tracker->listener.on_event_completed(tracker->listener.self, &completed);
    }
    free_event(tracker, tracked);
}

void ack_tracker_free_if_complete(struct ack_tracker *tracker, struct tracked_event *tracked) {
    if (!tracked->pending_actions && tracker->freed_bytes < tracker->max_freed_bytes) complete_event(tracker, tracked);
}

void ack_tracker_advance_position(struct ack_tracker *tracker) {
    while (tracker->head && !tracker->head->pending_actions) {
        struct tracked_event *tracked = tracker->head;
        assert(!position_is_before(tracked->end_position, tracker->completed_position));
        tracker->completed_position = tracked->end_position;
        if (tracked->commit.lsn > tracker->last_commit.lsn) tracker->last_commit = tracked->commit;
        tracker->completed_count++;
        if (!tracked->is_skipped) tracker->delivered_count++;
        if (tracked->event) complete_event(tracker, tracked);
        remove_head(tracker);
    }
}

struct tracked_event *ack_tracker_find_unsent(struct ack_tracker *tracker) {
    while (tracker->next_unsent && !(tracker->next_unsent->pending_actions & PENDING_DELIVERY))
        tracker->next_unsent = tracker->next_unsent->next;
    return tracker->next_unsent;
}

struct position ack_tracker_get_read_position(const struct ack_tracker *tracker) {
    return tracker->tail ? tracker->tail->end_position : tracker->completed_position;
}
