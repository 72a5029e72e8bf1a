#include "walrelay/core/dispatcher.h"

/* How long after the sink opens a pending checkpoint delays the retry of a rejected event. */
constexpr uint64_t CHECKPOINT_GRACE_MS = 2000;

/* Processes the change of `tracked` again, if its retry policy makes that due. */
static void reprocess_event(struct delivery *delivery, struct tracked_event *tracked, uint64_t now_ms) {
    bool has_failed = tracked->event->retry_policy == RETRY_AFTER_OPERATOR_FIX;
    if (has_failed && now_ms < delivery->next_reprocess_ms) return;
    if (has_failed && dead_letter_queue_accepts_error(delivery->dead_letter_queue, tracked)) return;
    struct event *event = delivery_create_event(delivery, &tracked->event->change);
    /* The error is kept while the retry waits for a schema, so that each schema fetch does not log "resumed". */
    if (has_failed && event->retry_policy == RETRY_AFTER_SCHEMA_FETCH) {
        event_destroy(event);
        return;
    }
    ack_tracker_replace_event(delivery->tracker, tracked, event);
    /* The fix for `event` may apply to later events too, so after a success they are reprocessed without a delay. */
    delivery->next_reprocess_ms = event->error ? now_ms + delivery->retry->blocked_delay_ms : 0;
}

static bool can_send_event(const struct delivery *delivery, const struct tracked_event *tracked, uint64_t now_ms) {
    const struct transaction_committer *committer = &delivery->committer;
    const struct event *event = tracked->event;
    if (event->record_count == 0 || delivery->isolated_event) return false;
    /* A checkpoint cannot pass an event that has yet to be stored as a dead letter, so no later event is committed. */
    if (committer->is_enabled && dead_letter_queue_has_unstored_before(delivery->dead_letter_queue, tracked))
        return false;
    if (!transaction_committer_can_add_event(committer, tracked->needs_isolated_retry, now_ms)) return false;
    if (!tracked->needs_isolated_retry) return !event->error;
    if (!partition_queues_is_idle(&delivery->queues)) return false;
    if (!event->error) return true;
    /* Another rejection closes the sink, which abandons the checkpoint of the earlier events. */
    if (delivery->checkpoint_writer->term.is_writing && now_ms - delivery->state_start_ms < CHECKPOINT_GRACE_MS)
        return false;
    /* An event that was rejected before must not abort a transaction that holds other events. */
    return now_ms >= delivery->next_isolated_retry_ms && !committer->is_transaction_open;
}

/* Prefetches the metadata of the topics of `tracked`. Returns false if the sink cannot prefetch more topics. */
static bool prefetch_topics(struct delivery *delivery, const struct tracked_event *tracked) {
    if (!(tracked->pending_actions & PENDING_DELIVERY)) return true;
    const struct event *event = tracked->event;
    if (blocked_keys_is_event_blocked(&delivery->dead_letter_queue->blocked_keys, event)) return true;
    for (size_t i = 0; i < event->record_count; i++)
        if (!delivery->sink.ops->prefetch_topic(delivery->sink.self, &event->records[i])) return false;
    return true;
}

static void prefetch_later_topics(struct delivery *delivery, const struct tracked_event *waiting) {
    if (!delivery->sink.ops->prefetch_topic) return;
    for (struct tracked_event *later = waiting->next; later && !later->is_topic_prefetched; later = later->next) {
        if (!prefetch_topics(delivery, later)) return;
        later->is_topic_prefetched = true;
    }
}

static bool select_partition(struct delivery *delivery, struct tracked_event *tracked, size_t record_index) {
    const struct sink *sink = &delivery->sink;
    struct event *event = tracked->event;
    struct error error;
    enum poll_result result =
        sink->ops->select_partition(sink->self, &event->records[record_index], event->change.position,
                                    &tracked->records[record_index].partition_handle, &error);
    if (result == POLL_DONE) return true;
    if (result == POLL_PENDING) {
        prefetch_later_topics(delivery, tracked);
    } else if (error_requires_action(&error)) {
        delivery_reject_event(delivery, event, &error);
        /* An event with an error is sent again only as an isolated retry, and POLL_FAILED is final. */
        tracked->needs_isolated_retry = result == POLL_STALLED;
    } else if (tracked == delivery->tracker->head) {
        delivery->active_error = error;
    }
    return false;
}

/* Enqueues all unacknowledged records of `tracked`, or none if any of them has no partition yet. An acknowledged record
 * is not repeated, since the copy would arrive after later events of its partition. */
static bool enqueue_records(struct delivery *delivery, struct tracked_event *tracked) {
    size_t record_count = tracked->event->record_count;
    for (size_t i = 0; i < record_count; i++)
        if (!tracked->records[i].is_acknowledged && !select_partition(delivery, tracked, i)) return false;
    for (size_t i = 0; i < record_count; i++)
        if (!tracked->records[i].is_acknowledged) partition_queues_enqueue(&delivery->queues, &tracked->records[i]);
    return true;
}

/* Filters out, dead-letters or enqueues `tracked`. Returns false if it must wait. */
static bool dispatch_event(struct delivery *delivery, struct tracked_event *tracked, uint64_t now_ms) {
    if (tracked->event->retry_policy != RETRY_NEVER) reprocess_event(delivery, tracked, now_ms);
    if (tracked->event->retry_policy == RETRY_AFTER_SCHEMA_FETCH) return false;
    if (event_is_filtered(tracked->event)) {
        tracked->pending_actions &= PENDING_REDELIVERY_RESULT | PENDING_MARK;
        /* A dead letter that is now filtered out counts as delivered, so that the store removes it. */
        tracked->is_skipped = !tracked->is_redelivery;
        return true;
    }
    if (dead_letter_queue_try_enqueue(delivery->dead_letter_queue, tracked)) return true;
    if (!can_send_event(delivery, tracked, now_ms)) return false;
    /* Selecting a partition can give the event an error, for which it may be dead-lettered. */
    if (!enqueue_records(delivery, tracked)) return dead_letter_queue_try_enqueue(delivery->dead_letter_queue, tracked);
    if (tracked->needs_isolated_retry) delivery->isolated_event = tracked;
    transaction_committer_add_event(&delivery->committer, now_ms);
    return true;
}

void dispatcher_dispatch_newest(struct delivery *delivery, struct tracked_event *tracked, uint64_t now_ms) {
    struct ack_tracker *tracker = delivery->tracker;
    assert(tracked == tracker->tail);
    if (!delivery_can_enqueue(delivery) || tracker->next_unsent != tracked) return;
    if (dispatch_event(delivery, tracked, now_ms)) tracker->next_unsent = nullptr;
}

void dispatcher_dispatch_unsent(struct delivery *delivery, bool should_flush, uint64_t now_ms) {
    if (!delivery_can_enqueue(delivery)) return;
    struct ack_tracker *tracker = delivery->tracker;
    for (;;) {
        struct tracked_event *tracked = ack_tracker_find_unsent(tracker);
        if (!tracked || !dispatch_event(delivery, tracked, now_ms)) break;
        tracker->next_unsent = tracked->next;
    }
    delivery_send_queued(delivery, should_flush, now_ms);
}
