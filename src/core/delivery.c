#include "walrelay/core/delivery.h"

/* After this long without progress, the delay becomes the active error. */
constexpr uint64_t DELAY_WARNING_MS = 2000;
/* After this long without progress the connection may be dead, so the producer is replaced. The timeout doubles with
 * each consecutive replacement. */
constexpr uint64_t STALL_TIMEOUT_MS = 15'000;
constexpr unsigned MAX_STALL_TIMEOUT_DOUBLINGS = 3;
/* How long the reports of the records in flight are awaited after a failure. */
constexpr uint64_t FINAL_REPORTS_TIMEOUT_MS = 2000;

static void change_state(struct delivery *delivery, enum delivery_state state, uint64_t now_ms) {
    delivery->state = state;
    delivery->state_start_ms = now_ms;
}

static void add_dead_letter_hint(const struct delivery *delivery, struct event *event) {
    if (!delivery->dead_letter_queue->config.store.is_discarding) event_add_parking_hint(event->error, event->id);
}

struct event *delivery_create_event(const struct delivery *delivery, const struct change *change) {
    struct event *event = event_create(change, &delivery->processor);
    if (event->error && event->retry_policy != RETRY_AFTER_SCHEMA_FETCH) add_dead_letter_hint(delivery, event);
    return event;
}

void delivery_reject_event(const struct delivery *delivery, struct event *event, const struct error *cause) {
    event_set_error(event, cause);
    add_dead_letter_hint(delivery, event);
}

/* Stops sending because of `cause`. The reports of the records in flight are still awaited: each success avoids a
 * duplicate, and a failure may identify the cause. */
static void handle_failure(struct delivery *delivery, const struct error *cause, uint64_t now_ms) {
    if (delivery->state != DELIVERY_OPEN) return;
    delivery->active_error = *cause;
    delivery->sink.ops->purge_queue(delivery->sink.self);
    change_state(delivery, DELIVERY_FAILING, now_ms);
}

static void handle_acknowledgement(struct delivery *delivery, struct tracked_record *record) {
    struct tracked_event *tracked = tracked_record_get_owner(record);
    record->is_acknowledged = true;
    /* Testing `record_capacity` first avoids a cache miss on `tracked->event` for an event with one record. */
    if (tracked->record_capacity > 1 && tracked_event_find_unacknowledged(tracked)) return;
    tracked_event_complete_action(tracked, PENDING_DELIVERY);
    if (tracked->needs_isolated_retry) event_clear_error(tracked->event);
    tracked->needs_isolated_retry = false;
    if (tracked == delivery->isolated_event) delivery->isolated_event = nullptr;
    ack_tracker_free_if_complete(delivery->tracker, tracked);
}

static void handle_rejection(struct delivery *delivery, struct tracked_event *tracked, bool is_first_in_partition,
                             const struct error *cause, uint64_t now_ms) {
    /* A rejection of the topic applies to all events of the partition, so only the first is retried in isolation. A
     * rejection of the content (ERROR_UNDELIVERABLE) can apply to any event of the batch. */
    if (is_first_in_partition || cause->kind == ERROR_UNDELIVERABLE) tracked->needs_isolated_retry = true;
    if (tracked == delivery->isolated_event) {
        delivery_reject_event(delivery, tracked->event, cause);
        delivery->next_isolated_retry_ms = now_ms + delivery->retry->blocked_delay_ms;
    }
    struct error batch_error;
    error_set(&batch_error, ERROR_TRANSIENT, "%s; sending the batch again one event at a time", cause->message);
    handle_failure(delivery, &batch_error, now_ms);
    /* A rejection is more specific than any failure that was reported before it. */
    delivery->active_error = batch_error;
}

static void handle_report(struct delivery *delivery, enum report_kind kind, struct tracked_record *record,
                          struct error *error, uint64_t now_ms) {
    bool is_first_failure = partition_queues_handle_report(&delivery->queues, record, kind == REPORT_STORED, now_ms);
    if (kind == REPORT_STORED) {
        handle_acknowledgement(delivery, record);
        return;
    }
    struct tracked_event *tracked = tracked_record_get_owner(record);
    if (kind == REPORT_FAILED && error_requires_action(error)) {
        handle_rejection(delivery, tracked, is_first_failure, error, now_ms);
        return;
    }
    if (kind == REPORT_UNVERIFIED)
        error_set(error, ERROR_TRANSIENT,
                  "Kafka returned no offset for a record of topic \"%.*s\"; sending the record again",
                  SLICE_FORMAT_ARGS(tracked->event->records[record->index].topic));
    handle_failure(delivery, error, now_ms);
}

static void read_reports(struct delivery *delivery, uint64_t now_ms) {
    struct error error;
    for (;;) {
        void *opaque;
        enum report_kind kind = delivery->sink.ops->read_report(delivery->sink.self, &opaque, &error);
        if (kind == REPORT_NONE) return;
        if (kind == REPORT_FATAL)
            handle_failure(delivery, &error, now_ms);
        else
            handle_report(delivery, kind, opaque, &error, now_ms);
    }
}

static const struct tracked_record *find_oldest_unacknowledged(const struct ack_tracker *tracker) {
    const struct tracked_event *tracked = tracker->head;
    while (tracked && !(tracked->pending_actions & PENDING_DELIVERY)) tracked = tracked->next;
    return tracked ? tracked_event_find_unacknowledged(tracked) : nullptr;
}

static void clear_error_after_progress(struct delivery *delivery, uint64_t now_ms) {
    const struct ack_tracker *tracker = delivery->tracker;
    /* A new producer reports a persistent rejection only after a delay, so an empty tracker does not clear an error
     * that requires action during the first DELAY_WARNING_MS. */
    bool is_error_unverified =
        error_requires_action(&delivery->active_error) && now_ms - delivery->state_start_ms < DELAY_WARNING_MS;
    bool is_idle = !tracker->head && !is_error_unverified;
    if (!is_idle && tracker->completed_count == delivery->last_completed_count) return;
    delivery->last_completed_count = tracker->completed_count;
    delivery->last_progress_ms = now_ms;
    delivery->stall_count = 0;
    delivery->reopen_backoff = (struct backoff){};
    error_clear(&delivery->active_error);
}

static void detect_stall(struct delivery *delivery, uint64_t now_ms) {
    if (partition_queues_is_idle(&delivery->queues)) delivery->last_progress_ms = now_ms;
    uint64_t delay_ms = now_ms - delivery->last_progress_ms;
    if (delay_ms < DELAY_WARNING_MS) return;
    const struct tracked_record *record = find_oldest_unacknowledged(delivery->tracker);
    if (!record) return;
    delivery->sink.ops->get_partition_error(delivery->sink.self, record->partition_handle, &delivery->active_error);
    if (delay_ms < STALL_TIMEOUT_MS << min_u64(delivery->stall_count, MAX_STALL_TIMEOUT_DOUBLINGS)) return;
    delivery->stall_count++;
    change_state(delivery, DELIVERY_CLOSING, now_ms);
}

static void open_sink(struct delivery *delivery, uint64_t now_ms) {
    if (!backoff_is_elapsed(&delivery->reopen_backoff, now_ms)) return;
    struct error error;
    struct checkpoint stored = {};
    bool should_load = checkpoint_writer_needs_load(delivery->checkpoint_writer);
    enum poll_result result =
        delivery->sink.ops->open_sink(delivery->sink.self, delivery->identity, should_load ? &stored : nullptr, &error);
    if (result == POLL_STALLED || result == POLL_FAILED) delivery->active_error = error;
    if (result == POLL_FAILED) change_state(delivery, DELIVERY_CLOSING, now_ms);
    if (result != POLL_DONE) return;
    if (should_load) checkpoint_writer_handle_load(delivery->checkpoint_writer, &stored);
    transaction_committer_recover(&delivery->committer, delivery->tracker);
    delivery->tracker->next_unsent = delivery->tracker->head;
    change_state(delivery, DELIVERY_OPEN, now_ms);
}

bool delivery_close_sink(struct delivery *delivery, uint64_t now_ms) {
    change_state(delivery, DELIVERY_CLOSING, now_ms);
    partition_queues_clear(&delivery->queues);
    delivery->isolated_event = nullptr;
    if (!delivery->sink.ops->close_sink(delivery->sink.self)) return false;
    for (struct tracked_event *tracked = delivery->tracker->head; tracked; tracked = tracked->next)
        for (size_t i = 0; i < tracked->record_capacity; i++) tracked->records[i].is_in_flight = false;
    change_state(delivery, DELIVERY_OPENING, now_ms);
    return true;
}

static void poll_commit(struct delivery *delivery, uint64_t now_ms) {
    if (delivery->state != DELIVERY_OPEN) return;
    struct error error;
    if (!transaction_committer_poll_commit(&delivery->committer, delivery->tracker, &delivery->sink, now_ms, &error))
        handle_failure(delivery, &error, now_ms);
}

static bool is_awaiting_final_reports(const struct delivery *delivery, uint64_t now_ms) {
    return delivery->queues.in_flight_count > 0 && now_ms - delivery->state_start_ms < FINAL_REPORTS_TIMEOUT_MS;
}

void delivery_poll_sink(struct delivery *delivery, uint64_t now_ms) {
    if (delivery->state == DELIVERY_OPENING) open_sink(delivery, now_ms);
    if (delivery->state == DELIVERY_OPEN || delivery->state == DELIVERY_FAILING) read_reports(delivery, now_ms);
    poll_commit(delivery, now_ms);
    ack_tracker_advance_position(delivery->tracker);
    if (delivery->state == DELIVERY_OPEN) {
        clear_error_after_progress(delivery, now_ms);
        detect_stall(delivery, now_ms);
    }
    if (delivery->state == DELIVERY_FAILING && !is_awaiting_final_reports(delivery, now_ms))
        change_state(delivery, DELIVERY_CLOSING, now_ms);
    if (delivery->state == DELIVERY_CLOSING && delivery_close_sink(delivery, now_ms))
        backoff_schedule_retry(&delivery->reopen_backoff, &delivery->active_error, delivery->retry, now_ms);
}

void delivery_send_queued(struct delivery *delivery, bool should_flush, uint64_t now_ms) {
    assert(delivery_can_enqueue(delivery));
    struct error error;
    if (!partition_queues_flush(&delivery->queues, &delivery->sink, now_ms, &error)) {
        handle_failure(delivery, &error, now_ms);
        return;
    }
    if (!delivery->committer.is_enabled) {
        checkpoint_writer_poll_store(delivery->checkpoint_writer, &delivery->sink, should_flush, now_ms);
        return;
    }
    if (partition_queues_is_idle(&delivery->queues))
        transaction_committer_commit_if_due(&delivery->committer, should_flush, now_ms);
    poll_commit(delivery, now_ms);
}

const struct error *delivery_get_active_error(const struct delivery *delivery) {
    const struct tracked_event *head = delivery->tracker->head;
    if (head && (head->pending_actions & PENDING_DELIVERY) && head->event->error) {
        if (head->event->retry_policy == RETRY_AFTER_SCHEMA_FETCH) return head->event->error;
        if (dead_letter_queue_requires_action(delivery->dead_letter_queue, head)) return head->event->error;
    }
    return delivery->active_error.kind != ERROR_NONE ? &delivery->active_error : nullptr;
}
