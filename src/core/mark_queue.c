#include "walrelay/core/mark_queue.h"

constexpr uint64_t BATCH_INTERVAL_MS = 40;
/* Fewer events than the tracker holds, so that reading and sending continue while a batch is written. */
constexpr size_t MAX_BATCH_MARKS = 8192;

static const UT_icd mark_icd = {.sz = sizeof(struct mark)};

void mark_queue_init(struct mark_queue *queue, struct row_marker marker, struct ack_tracker *tracker,
                     const struct retry_config *retry) {
    *queue = (struct mark_queue){.marker = marker, .tracker = tracker, .retry = retry};
    utarray_init(&queue->batch, &mark_icd);
}

void mark_queue_reset(struct mark_queue *queue) {
    if (queue->marker.self) queue->marker.ops->reset_marker(queue->marker.self);
    utarray_done(&queue->batch);
    mark_queue_init(queue, queue->marker, queue->tracker, queue->retry);
}

/* A dead letter is removed only after its row is marked, so that a crash between the two loses no mark. */
static unsigned get_actions_up_to_mark(const struct tracked_event *tracked) {
    return tracked->pending_actions & ~(unsigned)PENDING_REDELIVERY_RESULT;
}

/* Returns the first incomplete event from `tracked` on if its mark is its next action, or nullptr. */
static struct tracked_event *find_markable_event(struct tracked_event *tracked) {
    while (tracked && !get_actions_up_to_mark(tracked)) tracked = tracked->next;
    return tracked && get_actions_up_to_mark(tracked) == PENDING_MARK ? tracked : nullptr;
}

/* An event that was filtered out counts as delivered, since nothing more will happen to it. */
static enum mark_kind get_mark_kind(const struct tracked_event *tracked) {
    if (tracked->is_dead_lettered) return MARK_FAILED;
    if (tracked->is_redelivery) return MARK_REDELIVERED;
    return tracked->is_already_committed ? MARK_ALREADY_COMMITTED : MARK_DELIVERED;
}

static bool is_last_of_transaction(const struct tracked_event *tracked) {
    const struct change *change = &tracked->event->change;
    if (tracked->is_redelivery || !change_is_from_wal(change)) return false;
    return tracked->end_position.commit_lsn > change->position.commit_lsn;
}

static void collect_batch(struct mark_queue *queue) {
    struct tracked_event *tracked = find_markable_event(queue->tracker->head);
    for (; tracked && utarray_len(&queue->batch) < MAX_BATCH_MARKS; tracked = find_markable_event(tracked->next)) {
        /* An event that only waits behind a dead letter has neither failed nor been delivered, so it gets no mark. */
        if (tracked->is_dead_lettered && !tracked->event->error) {
            tracked_event_complete_action(tracked, PENDING_MARK);
            continue;
        }
        struct mark mark = {
            .event = tracked->event,
            .kind = get_mark_kind(tracked),
            .is_last_of_transaction = is_last_of_transaction(tracked),
        };
        utarray_push_back(&queue->batch, &mark);
    }
}

static void complete_marks(struct mark_queue *queue, size_t mark_count) {
    struct tracked_event *tracked = queue->tracker->head;
    for (size_t i = 0; i < mark_count; i++) {
        tracked = find_markable_event(tracked);
        assert(tracked);
        tracked_event_complete_action(tracked, PENDING_MARK);
        tracked = tracked->next;
    }
}

/* Polls the write of the batch. Returns false while it is pending. */
static bool write_batch(struct mark_queue *queue, uint64_t now_ms) {
    size_t written_count = 0;
    struct error error;
    enum poll_result result = queue->marker.ops->write_marks(queue->marker.self, utarray_front(&queue->batch),
                                                             utarray_len(&queue->batch), &written_count, &error);
    if (result == POLL_PENDING) return false;
    utarray_clear(&queue->batch);
    if (result == POLL_DONE) {
        complete_marks(queue, written_count);
        error_clear(&queue->active_error);
        queue->backoff = (struct backoff){};
    } else {
        queue->active_error = error;
        backoff_schedule_retry(&queue->backoff, &error, queue->retry, now_ms);
    }
    return true;
}

/* Returns whether there is a batch to write, after collecting a new one if that is due. */
static bool prepare_batch(struct mark_queue *queue, bool should_flush, uint64_t now_ms) {
    if (utarray_len(&queue->batch) > 0) return true;
    if (!backoff_is_elapsed(&queue->backoff, now_ms)) return false;
    if (!should_flush && now_ms < queue->next_batch_ms) return false;
    collect_batch(queue);
    if (utarray_len(&queue->batch) == 0) return false;
    queue->next_batch_ms = now_ms + BATCH_INTERVAL_MS;
    return true;
}

void mark_queue_run_step(struct mark_queue *queue, bool should_flush, uint64_t now_ms) {
    if (!queue->marker.self) return;
    while (prepare_batch(queue, should_flush, now_ms))
        if (!write_batch(queue, now_ms)) break;
    ack_tracker_advance_position(queue->tracker);
}
