#include "walrelay/core/dead_letter_queue.h"

constexpr uint64_t POLL_INTERVAL_MS = 500;
constexpr size_t MAX_BATCH_EVENTS = 1000;
/* Beyond this size of the blocked keys, an undeliverable event blocks delivery instead of being dead-lettered. */
constexpr size_t MAX_BLOCKED_KEYS_BYTES = 16 << 20;

static const UT_icd event_pointer_icd = {.sz = sizeof(const struct event *)};
static const UT_icd redelivery_result_icd = {.sz = sizeof(struct redelivery_result)};

void dead_letter_queue_init(struct dead_letter_queue *queue, const struct dead_letter_queue_config *config) {
    *queue = (struct dead_letter_queue){.config = *config, .redelivery_state = REDELIVERY_FETCHING_DUE};
    utarray_init(&queue->event_batch, &event_pointer_icd);
    utarray_init(&queue->result_batch, &redelivery_result_icd);
}

void dead_letter_queue_reset(struct dead_letter_queue *queue) {
    struct dead_letter_queue_config config = queue->config;
    config.store.ops->reset_store(config.store.self);
    blocked_keys_clear(&queue->blocked_keys);
    utarray_done(&queue->event_batch);
    utarray_done(&queue->result_batch);
    dead_letter_queue_init(queue, &config);
}

bool dead_letter_queue_accepts_error(const struct dead_letter_queue *queue, const struct tracked_event *tracked) {
    const struct event *event = tracked->event;
    if (tracked->is_redelivery || position_equals(event->change.position, queue->requested_position)) return true;
    return queue->config.is_automatic && event->error->kind == ERROR_UNDELIVERABLE &&
           queue->blocked_keys.used_bytes < MAX_BLOCKED_KEYS_BYTES;
}

bool dead_letter_queue_requires_action(const struct dead_letter_queue *queue, const struct tracked_event *tracked) {
    return !dead_letter_queue_accepts_error(queue, tracked) &&
           position_equals(tracked->event->change.position, queue->polled_position);
}

bool dead_letter_queue_has_unstored_before(const struct dead_letter_queue *queue, const struct tracked_event *tracked) {
    return queue->unstored_count > 0 &&
           position_is_before(queue->oldest_unstored_position, tracked->event->change.position);
}

static void count_unstored_event(struct dead_letter_queue *queue, const struct tracked_event *tracked) {
    if (!dead_letter_queue_has_unstored_before(queue, tracked))
        queue->oldest_unstored_position = tracked->event->change.position;
    queue->unstored_count++;
}

static bool should_dead_letter(const struct dead_letter_queue *queue, const struct tracked_event *tracked) {
    if (blocked_keys_is_event_blocked(&queue->blocked_keys, tracked->event)) return true;
    return tracked->event->error && dead_letter_queue_accepts_error(queue, tracked);
}

bool dead_letter_queue_try_enqueue(struct dead_letter_queue *queue, struct tracked_event *tracked) {
    if (!should_dead_letter(queue, tracked)) return false;
    blocked_keys_add(&queue->blocked_keys, tracked->event->order_key, tracked->event->change.position);
    tracked->is_skipped = true;
    tracked->is_dead_lettered = true;
    tracked->pending_actions &= PENDING_MARK;
    if (tracked->is_redelivery) {
        tracked->pending_actions |= PENDING_REDELIVERY_RESULT;
    } else {
        tracked->pending_actions |= PENDING_DEAD_LETTER;
        count_unstored_event(queue, tracked);
    }
    return true;
}

/* Returns the oldest event if its error blocks delivery, or nullptr. */
static const struct event *get_blocking_event(const struct dead_letter_queue *queue) {
    const struct tracked_event *head = queue->config.tracker->head;
    if (!head || !(head->pending_actions & PENDING_DELIVERY) || !head->event->error) return nullptr;
    return dead_letter_queue_accepts_error(queue, head) ? nullptr : head->event;
}

/* Fills `event_batch`, and returns whether it has any event. An event is stored only when all earlier events are
 * committed in the sink or stored with it. An earlier event that is aborted could be read again by a snapshot, and
 * would then be queued behind the later events of its key. */
static bool collect_unstored_events(struct dead_letter_queue *queue) {
    UT_array *batch = &queue->event_batch;
    size_t max_count = min_u64(queue->unstored_count, MAX_BATCH_EVENTS);
    utarray_clear(batch);
    const struct tracked_event *tracked = queue->config.tracker->head;
    for (; tracked && utarray_len(batch) < max_count; tracked = tracked->next) {
        if (tracked->pending_actions & (PENDING_DELIVERY | PENDING_COMMIT)) break;
        if (tracked->pending_actions & PENDING_DEAD_LETTER) utarray_push_back(batch, (const void *)&tracked->event);
    }
    return utarray_len(batch) > 0;
}

/* Fills `result_batch`. Returns false if a dead letter of the batch still has another pending action. */
static bool collect_redelivery_results(struct dead_letter_queue *queue) {
    utarray_clear(&queue->result_batch);
    for (const struct tracked_event *tracked = queue->config.tracker->head; tracked; tracked = tracked->next) {
        if (tracked->pending_actions != PENDING_REDELIVERY_RESULT) return false;
        struct redelivery_result result = {
            .number = tracked->dead_letter_number,
            .is_delivered = !tracked->is_skipped,
            .error = tracked->event->error,
        };
        utarray_push_back(&queue->result_batch, &result);
    }
    return true;
}

/* Returns the operation that is due, and prepares its arguments. */
static enum store_operation select_operation(struct dead_letter_queue *queue, uint64_t now_ms) {
    if (queue->is_redelivering)
        return collect_redelivery_results(queue) ? STORE_OPERATION_STORE_RESULTS : STORE_OPERATION_NONE;
    if (collect_unstored_events(queue)) return STORE_OPERATION_STORE_EVENTS;
    if (!queue->config.tracker->head) {
        if (queue->redelivery_state == REDELIVERY_FETCHING_DUE) return STORE_OPERATION_FETCH_DUE;
        if (queue->redelivery_state == REDELIVERY_FETCHING_KEYS) return STORE_OPERATION_FETCH_KEYS;
    }
    const struct event *blocking_event = get_blocking_event(queue);
    queue->polling_position = blocking_event ? blocking_event->change.position : (struct position){};
    if (blocking_event && !position_equals(queue->polling_position, queue->polled_position))
        return STORE_OPERATION_POLL_REQUESTS;
    if ((blocking_event || queue->has_dead_letters) && now_ms >= queue->next_poll_ms)
        return STORE_OPERATION_POLL_REQUESTS;
    return STORE_OPERATION_NONE;
}

/* Completes PENDING_DEAD_LETTER for the oldest `stored_count` events that have it, and counts the others again. */
static void complete_stored_events(struct dead_letter_queue *queue, size_t stored_count) {
    size_t previous_count = queue->unstored_count;
    size_t visited_count = 0;
    queue->unstored_count = 0;
    for (struct tracked_event *tracked = queue->config.tracker->head; visited_count < previous_count;
         tracked = tracked->next) {
        if (!(tracked->pending_actions & PENDING_DEAD_LETTER)) continue;
        if (visited_count < stored_count)
            tracked_event_complete_action(tracked, PENDING_DEAD_LETTER);
        else
            count_unstored_event(queue, tracked);
        visited_count++;
    }
}

static enum poll_result store_events(struct dead_letter_queue *queue, struct error *error) {
    const struct dead_letter_store *store = &queue->config.store;
    const struct event *const *events = (const struct event *const *)utarray_front(&queue->event_batch);
    size_t event_count = utarray_len(&queue->event_batch);
    enum poll_result result = store->ops->store_events(store->self, events, event_count, error);
    /* The write may have succeeded despite the failure. The store's count of dead letters is then too low, which can
     * hide a discard from poll_requests. */
    if (result == POLL_FAILED) queue->needs_redelivery_pass = true;
    if (result != POLL_DONE) return result;
    complete_stored_events(queue, event_count);
    ack_tracker_advance_position(queue->config.tracker);
    queue->has_dead_letters = true;
    return POLL_DONE;
}

/* A failed poll counts as one that found no requests. */
static enum poll_result poll_requests(struct dead_letter_queue *queue, uint64_t now_ms, struct error *error) {
    const struct dead_letter_store *store = &queue->config.store;
    const struct event *blocking_event = get_blocking_event(queue);
    if (blocking_event && !position_equals(blocking_event->change.position, queue->polling_position))
        blocking_event = nullptr;
    struct dead_letter_requests requests = {};
    if (store->ops->poll_requests(store->self, blocking_event, &requests, error) == POLL_PENDING) return POLL_PENDING;
    queue->next_poll_ms = now_ms + POLL_INTERVAL_MS;
    if (blocking_event) {
        queue->polled_position = queue->polling_position;
        if (requests.is_parking_requested) queue->requested_position = queue->polling_position;
    }
    if (queue->redelivery_state == REDELIVERY_IDLE && (requests.has_changes || queue->needs_redelivery_pass))
        queue->redelivery_state = REDELIVERY_FETCHING_DUE;
    return POLL_DONE;
}

static void track_due_dead_letters(struct dead_letter_queue *queue) {
    const struct dead_letter_store *store = &queue->config.store;
    struct ack_tracker *tracker = queue->config.tracker;
    struct dead_letter dead_letter;
    while (store->ops->read_due(store->self, &dead_letter)) {
        const struct change *change = &dead_letter.change;
        /* After a crash the stream may repeat events that precede this dead letter, and those must be sent first. */
        if (change_is_from_wal(change) && position_is_before(tracker->completed_position, change->position)) {
            queue->needs_redelivery_pass = true;
            return;
        }
        struct event *event = event_create(change, &queue->config.processor);
        struct tracked_event *tracked = ack_tracker_add_redelivery(
            tracker, event, queue->config.initial_actions | PENDING_REDELIVERY_RESULT, dead_letter.number);
        tracked->needs_isolated_retry = dead_letter.has_reason;
    }
}

static enum poll_result fetch_due(struct dead_letter_queue *queue, struct error *error) {
    const struct dead_letter_store *store = &queue->config.store;
    enum poll_result result = store->ops->fetch_due(store->self, error);
    if (result != POLL_DONE) return result;
    blocked_keys_clear(&queue->blocked_keys);
    queue->needs_redelivery_pass = false;
    track_due_dead_letters(queue);
    queue->is_redelivering = queue->config.tracker->head != nullptr;
    if (!queue->is_redelivering) queue->redelivery_state = REDELIVERY_FETCHING_KEYS;
    return POLL_DONE;
}

static enum poll_result store_results(struct dead_letter_queue *queue, struct error *error) {
    const struct dead_letter_store *store = &queue->config.store;
    enum poll_result result = store->ops->store_results(store->self, utarray_front(&queue->result_batch),
                                                        utarray_len(&queue->result_batch), error);
    if (result != POLL_DONE) return result;
    for (struct tracked_event *tracked = queue->config.tracker->head; tracked; tracked = tracked->next)
        tracked_event_complete_action(tracked, PENDING_REDELIVERY_RESULT);
    ack_tracker_advance_position(queue->config.tracker);
    queue->is_redelivering = false;
    return POLL_DONE;
}

static enum poll_result fetch_keys(struct dead_letter_queue *queue, struct error *error) {
    const struct dead_letter_store *store = &queue->config.store;
    enum poll_result result = store->ops->fetch_keys(store->self, error);
    if (result != POLL_DONE) return result;
    blocked_keys_clear(&queue->blocked_keys);
    queue->has_dead_letters = false;
    struct slice key;
    struct position position;
    while (store->ops->read_key(store->self, &key, &position)) {
        /* The row sequences of an earlier snapshot are not comparable with those of the current one. */
        blocked_keys_add(&queue->blocked_keys, key, position_has_lsn(position) ? position : (struct position){});
        queue->has_dead_letters = true;
    }
    queue->redelivery_state = REDELIVERY_IDLE;
    return POLL_DONE;
}

static enum poll_result poll_operation(struct dead_letter_queue *queue, uint64_t now_ms, struct error *error) {
    switch (queue->operation) {
    case STORE_OPERATION_STORE_EVENTS:
        return store_events(queue, error);
    case STORE_OPERATION_POLL_REQUESTS:
        return poll_requests(queue, now_ms, error);
    case STORE_OPERATION_FETCH_DUE:
        return fetch_due(queue, error);
    case STORE_OPERATION_STORE_RESULTS:
        return store_results(queue, error);
    case STORE_OPERATION_FETCH_KEYS:
        return fetch_keys(queue, error);
    case STORE_OPERATION_NONE:
        break;
    }
    return POLL_PENDING;
}

void dead_letter_queue_run_step(struct dead_letter_queue *queue, bool is_stopping, uint64_t now_ms) {
    while (backoff_is_elapsed(&queue->backoff, now_ms)) {
        if (queue->operation == STORE_OPERATION_NONE) {
            if (is_stopping && queue->redelivery_state == REDELIVERY_FETCHING_DUE)
                queue->redelivery_state = REDELIVERY_FETCHING_KEYS;
            queue->operation = select_operation(queue, now_ms);
        }
        struct error error;
        enum poll_result result = poll_operation(queue, now_ms, &error);
        if (result == POLL_PENDING) return;
        if (result == POLL_FAILED) {
            queue->active_error = error;
            backoff_schedule_retry(&queue->backoff, &error, queue->config.retry, now_ms);
        } else {
            error_clear(&queue->active_error);
            queue->backoff = (struct backoff){};
        }
        queue->operation = STORE_OPERATION_NONE;
    }
}
