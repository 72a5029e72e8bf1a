#include "walrelay/core/relay.h"

#include <stdlib.h>

#include "walrelay/core/dispatcher.h"
#include "walrelay/core/mark_queue.h"
#include "walrelay/core/source_reader.h"

/* A stop abandons the pending events after this long without progress. */
constexpr uint64_t DRAIN_TIMEOUT_MS = 10'000;
/* The timeout for a term's final checkpoint if no event has completed since the previous one. Losing that checkpoint
 * causes no duplicate. */
constexpr uint64_t IDLE_CHECKPOINT_TIMEOUT_MS = 2000;
/* The error that ended the last term is cleared when the next one has relayed for this long. */
constexpr uint64_t RECOVERY_PERIOD_MS = 5000;
/* The limit on events that are freed out of order, as a multiple of the memory limit. With round-robin sending, a
 * partition leads the slowest by about `memory_limit_bytes`. */
constexpr size_t MAX_FREED_BYTES_FACTOR = 2;
/* Marks are flushed once the pending events use the memory limit divided by this. */
constexpr size_t MARK_FLUSH_DIVISOR = 8;

/* The states of a leader term, in order. */
enum relay_state {
    STATE_WAITING, /* Waits for the backoff before the next term. */
    STATE_ACQUIRING_LEADERSHIP,
    STATE_OPENING_SINK,
    STATE_STARTING_SOURCE,
    STATE_RELAYING,
    STATE_DRAINING, /* Delivers the pending events without reading more. */
    STATE_FLUSHING_POSITION,
    STATE_RELEASING_LEADERSHIP,
    STATE_STOPPED,
};

#define STATE_BIT(state) (1u << (state))

[[maybe_unused]] static const unsigned valid_transitions[] = {
    [STATE_WAITING] = STATE_BIT(STATE_ACQUIRING_LEADERSHIP) | STATE_BIT(STATE_STOPPED),
    [STATE_ACQUIRING_LEADERSHIP] = STATE_BIT(STATE_OPENING_SINK) | STATE_BIT(STATE_RELEASING_LEADERSHIP),
    [STATE_OPENING_SINK] = STATE_BIT(STATE_STARTING_SOURCE) | STATE_BIT(STATE_RELEASING_LEADERSHIP),
    [STATE_STARTING_SOURCE] = STATE_BIT(STATE_RELAYING) | STATE_BIT(STATE_RELEASING_LEADERSHIP),
    [STATE_RELAYING] = STATE_BIT(STATE_DRAINING) | STATE_BIT(STATE_RELEASING_LEADERSHIP),
    [STATE_DRAINING] = STATE_BIT(STATE_FLUSHING_POSITION) | STATE_BIT(STATE_RELEASING_LEADERSHIP),
    [STATE_FLUSHING_POSITION] = STATE_BIT(STATE_RELEASING_LEADERSHIP),
    [STATE_RELEASING_LEADERSHIP] = STATE_BIT(STATE_WAITING),
    [STATE_STOPPED] = 0,
};

struct relay {
    struct relay_config config;
    struct source source;
    struct ack_tracker tracker;
    struct source_reader reader;
    struct delivery delivery;
    struct dead_letter_queue dead_letter_queue;
    struct mark_queue mark_queue;
    struct checkpoint_writer checkpoint_writer;
    struct source_identity identity;

    enum relay_state state;
    uint64_t now_ms; /* The time of the current step. */
    uint64_t state_start_ms;
    uint64_t last_progress_ms; /* When the state changed, an event completed, or a stop was requested. */
    uint64_t last_healthy_ms;  /* When there was no active error, or an event completed. */
    struct backoff backoff;    /* Delays the next term. */

    bool is_paused;
    bool has_source_ended;
    bool is_drained; /* The last drain completed every event, and stored the checkpoint. */
    bool is_stopping;
    bool is_complete;
    bool has_undelivered_events;
    bool has_given_up;
    struct error term_error;             /* What ended the last term; kept until a later term has recovered from it. */
    struct position term_error_position; /* The read position when `term_error` occurred. */
    struct error source_stall;           /* What the source is waiting for, or ERROR_NONE. */
};

static void change_state(struct relay *relay, enum relay_state next_state) {
    assert(valid_transitions[relay->state] & STATE_BIT(next_state));
    if (next_state == STATE_RELEASING_LEADERSHIP) checkpoint_writer_end_term(&relay->checkpoint_writer);
    relay->state = next_state;
    relay->state_start_ms = relay->now_ms;
    relay->last_progress_ms = relay->now_ms;
}

static bool is_leader(const struct relay *relay) {
    return relay->state >= STATE_OPENING_SINK && relay->state <= STATE_FLUSHING_POSITION;
}

/* Returns the error that prevents the pending events from completing, or nullptr. */
static const struct error *get_completion_error(const struct relay *relay) {
    if (!is_leader(relay)) return nullptr;
    if (relay->mark_queue.active_error.kind != ERROR_NONE) return &relay->mark_queue.active_error;
    if (relay->dead_letter_queue.active_error.kind != ERROR_NONE) return &relay->dead_letter_queue.active_error;
    return delivery_get_active_error(&relay->delivery);
}

static const struct error *get_active_error(const struct relay *relay) {
    if (relay->has_given_up) return &relay->term_error;
    const struct error *completion_error = get_completion_error(relay);
    if (completion_error) return completion_error;
    if (relay->checkpoint_writer.active_error.kind != ERROR_NONE) return &relay->checkpoint_writer.active_error;
    if (relay->source_stall.kind != ERROR_NONE) return &relay->source_stall;
    return relay->term_error.kind != ERROR_NONE ? &relay->term_error : nullptr;
}

static enum error_cause get_error_cause(const struct relay *relay, const struct error *error) {
    if (!error || error->kind == ERROR_STANDBY) return CAUSE_NONE;
    if (error == &relay->dead_letter_queue.active_error) return CAUSE_DEAD_LETTERS;
    if (error->cause != CAUSE_NONE) return error->cause;
    return error == &relay->delivery.active_error ? CAUSE_KAFKA : CAUSE_POSTGRES;
}

static struct position get_confirmable_position(const struct relay *relay) {
    return checkpoint_writer_get_confirmable_position(&relay->checkpoint_writer);
}

/* Ends the term because of `cause`. If leadership is still held, the pending events are delivered first, so that the
 * next term does not send them a second time. */
static void fail_term(struct relay *relay, const struct error *cause) {
    if (!relay->has_given_up) relay->term_error = *cause;
    relay->term_error_position = ack_tracker_get_read_position(&relay->tracker);
    relay->has_source_ended = false;
    backoff_schedule_retry(&relay->backoff, cause, &relay->config.retry, relay->now_ms);
    bool can_drain = error_requires_action(cause) && (relay->state == STATE_RELAYING || relay->state == STATE_DRAINING);
    if (!can_drain)
        change_state(relay, STATE_RELEASING_LEADERSHIP);
    else if (relay->state == STATE_RELAYING)
        change_state(relay, STATE_DRAINING);
}

/* Records the `result` of a source operation, and returns whether it is POLL_DONE. */
static bool handle_source_result(struct relay *relay, enum poll_result result, const struct error *error) {
    if (result == POLL_STALLED) {
        relay->source_stall = *error;
        /* Another process is the leader now, so `term_error` no longer applies to this process. */
        if (error->kind == ERROR_STANDBY && !relay->has_given_up) error_clear(&relay->term_error);
    }
    if (result == POLL_DONE || result == POLL_FAILED) error_clear(&relay->source_stall);
    if (result == POLL_FAILED) fail_term(relay, error);
    return result == POLL_DONE;
}

/* Returns false if a failure changed the state. */
static bool confirm_position(struct relay *relay) {
    enum relay_state initial_state = relay->state;
    struct delivery_progress progress = {
        .completed = relay->tracker.completed_position,
        .confirmable = get_confirmable_position(relay),
    };
    struct error error;
    enum poll_result result = relay->source.ops->confirm_position(relay->source.self, progress, &error);
    handle_source_result(relay, result, &error);
    return relay->state == initial_state;
}

static void run_dead_letter_queue(struct relay *relay) {
    bool is_stopping = relay->is_stopping || relay->state != STATE_RELAYING;
    dead_letter_queue_run_step(&relay->dead_letter_queue, is_stopping, relay->now_ms);
}

static void dispatch_events(struct relay *relay) {
    dispatcher_dispatch_unsent(&relay->delivery, relay->state == STATE_DRAINING, relay->now_ms);
    checkpoint_writer_detect_stall(&relay->checkpoint_writer, relay->now_ms);
    /* New dead letters are stored without waiting for the next step: with exactly-once they delay all later events. */
    if (relay->dead_letter_queue.operation == STORE_OPERATION_NONE) run_dead_letter_queue(relay);
}

static void fail_on_unexpected_checkpoint(struct relay *relay) {
    struct error error;
    error_set(&error, ERROR_TRANSIENT,
              "the position stored in Kafka was changed by another relay or by a commit whose outcome was unknown; "
              "restarting from the stored position");
    error_set_default_cause(&error, CAUSE_KAFKA);
    fail_term(relay, &error);
}

/* Polls the sink, the dead-letter store and the row marker. Returns false if that ended the term. */
static bool poll_pending_actions(struct relay *relay) {
    const struct ack_tracker *tracker = &relay->tracker;
    uint64_t initial_completed_count = tracker->completed_count;
    delivery_poll_sink(&relay->delivery, relay->now_ms);
    if (relay->checkpoint_writer.term.has_unexpected_checkpoint) {
        fail_on_unexpected_checkpoint(relay);
        return false;
    }
    run_dead_letter_queue(relay);
    bool should_flush_marks =
        relay->state == STATE_DRAINING || tracker->used_bytes >= relay->config.memory_limit_bytes / MARK_FLUSH_DIVISOR;
    mark_queue_run_step(&relay->mark_queue, should_flush_marks, relay->now_ms);
    if (tracker->completed_count != initial_completed_count) {
        relay->last_progress_ms = relay->now_ms;
        relay->last_healthy_ms = relay->now_ms;
    }
    return true;
}

static void read_source(struct relay *relay) {
    struct error error;
    bool should_stop_at_boundary =
        relay->is_stopping || relay->is_paused || checkpoint_writer_is_blocking(&relay->checkpoint_writer);
    enum item_kind item = source_reader_read_items(&relay->reader, should_stop_at_boundary, relay->now_ms, &error);
    if (item == ITEM_FAILED) fail_term(relay, &error);
    if (item != ITEM_END) return;
    relay->has_source_ended = true;
    change_state(relay, STATE_DRAINING);
}

/* An error that the WAL's content causes recurs at the same position in every term, so a successful start does not show
 * that it is fixed. */
static void clear_term_error_if_recovered(struct relay *relay) {
    bool has_recovered =
        position_is_before(relay->term_error_position, ack_tracker_get_read_position(&relay->tracker)) ||
        relay->now_ms - relay->state_start_ms >= RECOVERY_PERIOD_MS;
    if (!relay->has_given_up && (has_recovered || !error_requires_action(&relay->term_error)))
        error_clear(&relay->term_error);
    if (has_recovered) relay->backoff = (struct backoff){};
}

/* Returns whether the pending events are not expected to complete: the relay has given up, an error requires action,
 * or a stop has made no progress for DRAIN_TIMEOUT_MS. */
static bool is_delivery_stalled(const struct relay *relay) {
    if (relay->has_given_up) return true;
    const struct error *error = get_completion_error(relay);
    if (error && error_requires_action(error)) return true;
    return relay->is_stopping && relay->now_ms - relay->last_progress_ms >= DRAIN_TIMEOUT_MS;
}

/* Returns whether the term's last checkpoint is not expected to be stored. */
static bool is_checkpoint_stalled(const struct relay *relay) {
    const struct checkpoint_writer *writer = &relay->checkpoint_writer;
    bool is_sink_open = relay->delivery.state == DELIVERY_OPEN;
    if (error_requires_action(is_sink_open ? &writer->active_error : &relay->delivery.active_error)) return true;
    bool has_timed_out = relay->has_given_up && !error_requires_action(&relay->term_error);
    if (has_timed_out && writer->active_error.kind != ERROR_NONE) return true;
    uint64_t timeout_ms = checkpoint_writer_has_unstored_events(writer) ? DRAIN_TIMEOUT_MS : IDLE_CHECKPOINT_TIMEOUT_MS;
    return relay->now_ms - relay->last_progress_ms >= timeout_ms;
}

static void wait_for_next_term(struct relay *relay) {
    if (relay->is_stopping)
        change_state(relay, STATE_STOPPED);
    else if (backoff_is_elapsed(&relay->backoff, relay->now_ms))
        change_state(relay, STATE_ACQUIRING_LEADERSHIP);
}

static void acquire_leadership(struct relay *relay) {
    struct error error;
    enum poll_result result = relay->source.ops->acquire_leadership(relay->source.self, &relay->identity, &error);
    if (handle_source_result(relay, result, &error)) change_state(relay, STATE_OPENING_SINK);
}

static void open_sink(struct relay *relay) {
    delivery_poll_sink(&relay->delivery, relay->now_ms);
    if (!confirm_position(relay)) return;
    if (relay->delivery.state == DELIVERY_OPEN) change_state(relay, STATE_STARTING_SOURCE);
}

static void start_source(struct relay *relay) {
    struct checkpoint checkpoint = checkpoint_writer_get_start(&relay->checkpoint_writer);
    struct start_positions start = {};
    struct error error;
    error_clear(&relay->source_stall);
    enum poll_result result = relay->source.ops->start_reading(relay->source.self, &checkpoint, &start, &error);
    if (!handle_source_result(relay, result, &error)) return;
    ack_tracker_reset(&relay->tracker, start.read);
    relay->tracker.last_commit = start.last_commit;
    checkpoint_writer_start_term(&relay->checkpoint_writer, &start);
    relay->reader.is_in_transaction = false;
    /* If the last term failed before it read any WAL, this start shows that the cause is fixed. */
    if (!position_has_lsn(relay->term_error_position)) error_clear(&relay->term_error);
    change_state(relay, STATE_RELAYING);
}

static void relay_events(struct relay *relay) {
    if (!poll_pending_actions(relay) || !confirm_position(relay)) return;
    /* A first checkpoint that has just been stored lets reading start in this step. */
    if (checkpoint_writer_is_blocking(&relay->checkpoint_writer)) dispatch_events(relay);
    read_source(relay);
    if (relay->state != STATE_RELAYING) return;
    clear_term_error_if_recovered(relay);
    source_reader_reread_blocking_row(&relay->reader, relay->now_ms);
    dispatch_events(relay);
    if (relay->is_stopping && (!relay->reader.is_in_transaction || is_delivery_stalled(relay)))
        change_state(relay, STATE_DRAINING);
}

static void drain_events(struct relay *relay) {
    if (!poll_pending_actions(relay) || !confirm_position(relay)) return;
    dispatch_events(relay);
    /* After the source's end, a relay that is not stopping waits for an operator instead of abandoning its events. */
    bool can_abandon = relay->is_stopping || !relay->has_source_ended;
    if (relay->tracker.head && !(can_abandon && is_delivery_stalled(relay))) return;
    bool is_flushed = checkpoint_writer_is_flushed(&relay->checkpoint_writer);
    if (!is_flushed && !(can_abandon && is_checkpoint_stalled(relay))) return;
    relay->is_drained = !relay->tracker.head && is_flushed;
    change_state(relay, STATE_FLUSHING_POSITION);
}

static void flush_position(struct relay *relay) {
    struct error error;
    enum poll_result result =
        relay->source.ops->flush_position(relay->source.self, get_confirmable_position(relay), &error);
    if (result == POLL_PENDING) return;
    if (result == POLL_FAILED && relay->term_error.kind == ERROR_NONE) {
        fail_term(relay, &error);
        return;
    }
    relay->is_complete = relay->has_source_ended && result == POLL_DONE && relay->is_drained;
    if (relay->is_complete) relay->is_stopping = true;
    change_state(relay, STATE_RELEASING_LEADERSHIP);
}

static void discard_pending_events(struct relay *relay) {
    mark_queue_reset(&relay->mark_queue);
    dead_letter_queue_reset(&relay->dead_letter_queue);
    ack_tracker_reset(&relay->tracker, (struct position){});
}

static void release_leadership(struct relay *relay) {
    bool is_sink_closed = delivery_close_sink(&relay->delivery, relay->now_ms);
    bool is_source_released = relay->source.ops->release_leadership(relay->source.self);
    if (!is_sink_closed || !is_source_released) return;
    relay->has_undelivered_events = relay->tracker.head != nullptr;
    discard_pending_events(relay);
    error_clear(&relay->source_stall);
    error_clear(&relay->delivery.active_error);
    change_state(relay, STATE_WAITING);
}

static void run_state(struct relay *relay) {
    bool is_starting = relay->state >= STATE_ACQUIRING_LEADERSHIP && relay->state <= STATE_STARTING_SOURCE;
    if (relay->is_stopping && is_starting) change_state(relay, STATE_RELEASING_LEADERSHIP);
    switch (relay->state) {
    case STATE_WAITING:
        wait_for_next_term(relay);
        break;
    case STATE_ACQUIRING_LEADERSHIP:
        acquire_leadership(relay);
        break;
    case STATE_OPENING_SINK:
        open_sink(relay);
        break;
    case STATE_STARTING_SOURCE:
        start_source(relay);
        break;
    case STATE_RELAYING:
        relay_events(relay);
        break;
    case STATE_DRAINING:
        drain_events(relay);
        break;
    case STATE_FLUSHING_POSITION:
        flush_position(relay);
        break;
    case STATE_RELEASING_LEADERSHIP:
        release_leadership(relay);
        break;
    case STATE_STOPPED:
        break;
    }
}

static bool should_give_up(const struct relay *relay, const struct error *error) {
    if (error->kind == ERROR_USAGE) return true;
    if (relay->config.give_up_after_ms == 0) return false;
    /* The events that were read before the term's error are delivered first. */
    if (relay->state == STATE_DRAINING && error == &relay->term_error) return false;
    return error_requires_action(error) || relay->now_ms - relay->last_healthy_ms >= relay->config.give_up_after_ms;
}

static void give_up_if_due(struct relay *relay) {
    const struct error *error = get_active_error(relay);
    if (!error || relay->last_healthy_ms == 0) relay->last_healthy_ms = relay->now_ms;
    if (!error || relay->is_stopping || !should_give_up(relay, error)) return;
    if (error != &relay->term_error) relay->term_error = *error;
    relay->has_given_up = true;
    relay->is_stopping = true;
}

struct relay *relay_create(const struct relay_dependencies *dependencies, const struct relay_config *config) {
    struct relay *relay = memory_allocate(1, sizeof *relay);
    relay->config = *config;
    relay->source = dependencies->source;
    relay->tracker = (struct ack_tracker){
        .listener = dependencies->listener,
        .max_freed_bytes = dependencies->listener.is_ordered ? 0 : MAX_FREED_BYTES_FACTOR * config->memory_limit_bytes,
    };
    unsigned initial_actions = PENDING_DELIVERY;
    if (config->is_exactly_once) initial_actions |= PENDING_COMMIT;
    if (dependencies->row_marker.self) initial_actions |= PENDING_MARK;
    struct dead_letter_queue_config dead_letter_config = {
        .store = dependencies->dead_letter_store,
        .processor = dependencies->processor,
        .tracker = &relay->tracker,
        .retry = &relay->config.retry,
        .is_automatic = config->should_dead_letter_automatically,
        .initial_actions = initial_actions,
    };
    dead_letter_queue_init(&relay->dead_letter_queue, &dead_letter_config);
    mark_queue_init(&relay->mark_queue, dependencies->row_marker, &relay->tracker, &relay->config.retry);
    relay->checkpoint_writer = (struct checkpoint_writer){
        .source = dependencies->source,
        .tracker = &relay->tracker,
        .identity = &relay->identity,
        .has_store = (config->should_store_checkpoints || config->is_exactly_once) &&
                     dependencies->source.ops->get_checkpoint_state,
        .is_transactional = config->is_exactly_once,
    };
    relay->delivery = (struct delivery){
        .sink = dependencies->sink,
        .processor = dependencies->processor,
        .tracker = &relay->tracker,
        .dead_letter_queue = &relay->dead_letter_queue,
        .checkpoint_writer = &relay->checkpoint_writer,
        .identity = &relay->identity,
        .retry = &relay->config.retry,
        .committer = {.is_enabled = config->is_exactly_once, .checkpoint_writer = &relay->checkpoint_writer},
    };
    relay->reader = (struct source_reader){
        .source = dependencies->source,
        .delivery = &relay->delivery,
        .memory_limit_bytes = config->memory_limit_bytes,
    };
    return relay;
}

void relay_destroy(struct relay *relay) {
    if (!relay) return;
    partition_queues_clear(&relay->delivery.queues);
    discard_pending_events(relay);
    checkpoint_writer_free(&relay->checkpoint_writer);
    free(relay);
}

void relay_run_step(struct relay *relay, uint64_t now_ms) {
    relay->now_ms = now_ms;
    enum relay_state previous_state;
    do {
        previous_state = relay->state;
        run_state(relay);
        give_up_if_due(relay);
    } while (relay->state != previous_state);
}

void relay_request_stop(struct relay *relay, uint64_t now_ms) {
    relay->is_stopping = true;
    relay->last_progress_ms = now_ms;
}

void relay_set_paused(struct relay *relay, bool is_paused) {
    relay->is_paused = is_paused;
}

struct relay_status relay_get_status(const struct relay *relay) {
    const struct ack_tracker *tracker = &relay->tracker;
    const struct error *error = get_active_error(relay);
    return (struct relay_status){
        .active_error = error,
        .cause = get_error_cause(relay, error),
        .is_leader = is_leader(relay),
        .is_relaying = relay->state == STATE_RELAYING,
        .is_stopping = relay->is_stopping,
        .is_stopped = relay->state == STATE_STOPPED,
        .is_complete = relay->is_complete,
        .has_undelivered_events = relay->has_undelivered_events,
        .has_given_up = relay->has_given_up,
        .delivered_count = tracker->delivered_count,
        .pending_count = tracker->event_count,
        .oldest_commit_time_us = tracker->head ? tracked_event_get_commit_time_us(tracker->head) : 0,
        .completed_position = tracker->completed_position,
    };
}
