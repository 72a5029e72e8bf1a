#include "walrelay/source/slot_source.h"

#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/snapshot/snapshot_source.h"
#include "walrelay/source/peek_transport.h"
#include "walrelay/source/publication_monitor.h"
#include "walrelay/source/row_rereader.h"
#include "walrelay/source/slot_lifecycle.h"
#include "walrelay/source/slot_snapshot.h"
#include "walrelay/source/stream_connector.h"
#include "walrelay/source/wal_reader.h"

constexpr uint64_t SLOW_WRITER_WAIT_MS = 2'000;
/* Longer than the wal_reader needs to let a server finish its shutdown. */
constexpr uint64_t LOCK_LOSS_GRACE_MS = 3'000;

enum source_phase {
    PHASE_IDLE, /* nothing can be read: the term has not started, has ended, or has no WAL to read */
    PHASE_SNAPSHOT,
    PHASE_COMPLETING_SNAPSHOT,
    PHASE_READING_WAL,
    PHASE_FAILING, /* `deferred_error` ends the term once everything that was read is delivered */
    PHASE_STOPPING_STREAM,
};

struct slot_source {
    struct worker_group *workers;
    struct leader_term term;
    struct state_tracker tracker;
    struct slot_context context;
    struct stream_connector connector;
    struct row_rereader rereader;

    /* These keep their values from one term to the next. */
    unsigned idle_timeout_count;
    /* The start LSN of the last term, if an error in its WAL requires action; otherwise 0. The next term will probably
     * start at that LSN and fail with the same error, so it neither logs its start nor reads batches. */
    uint64_t blocked_start_lsn;

    enum source_phase phase;
    struct delivery_progress progress; /* from the latest confirm_position */
    struct position last_read;         /* of the latest item */
    struct error deferred_error;
    struct task *start_task;       /* slot_lifecycle_start or slot_lifecycle_complete_snapshot */
    uint64_t writer_wait_start_ms; /* since when the start has waited for open transactions */
    struct error lock_error;       /* why the lock connection was lost */
    uint64_t lock_lost_ms;

    struct snapshot_source *snapshot;

    struct publication_monitor *monitor;
    struct stream_transport *stream;
    struct peek_transport *peek;
    struct wal_reader *reader;
};

static uint64_t get_now_ms(const struct slot_source *source) {
    return uv_now(source->term.loop);
}

static enum poll_result acquire_leadership(void *self, struct source_identity *identity, struct error *error) {
    struct slot_source *source = self;
    return leader_term_poll_acquire(&source->term, slot_lifecycle_acquire, &source->context, identity, error);
}

static void create_wal_reader(struct slot_source *source) {
    struct leader_term *term = &source->term;
    const struct start_positions *start = &source->context.start;
    source->monitor = publication_monitor_create(term->auxiliary, &term->resolver, term->identity.slot, &term->catalog,
                                                 &source->tracker);
    source->stream =
        stream_transport_create(term->loop, term->worker, stream_connector_start_stream, &source->connector);
    struct wal_reader_options options = {
        .stream = stream_transport_get_interface(source->stream),
        .checker = publication_monitor_get_checker(source->monitor),
        .start = start->read,
        .expected_commit = start->is_unverified ? start->last_commit : (struct commit_identity){},
        .confirmed_lsn = term->slot.confirmed_lsn,
        .initial_wal_end_lsn = term->catalog.wal_end_lsn,
        .stop_lsn = source->context.history.stop_lsn,
        /* Marks are updates, and the WAL does not distinguish them from the application's updates. */
        .update_policy = term->config->marks->is_enabled ? UPDATES_IGNORED : term->config->update_policy,
        .config_path = term->config->config_path,
        .idle_timeout_ms = SERVER_RESPONSE_TIMEOUT_MS,
        .idle_timeout_count = &source->idle_timeout_count,
    };
    if (source->context.can_peek && !source->blocked_start_lsn) {
        source->peek = peek_transport_create(source->workers, term);
        options.peek = peek_transport_get_interface(source->peek);
    }
    source->reader = wal_reader_create(&options);
}

static enum poll_result open_wal_reader(struct slot_source *source, struct error *error) {
    enum poll_result result = wal_reader_open(source->reader, get_now_ms(source), error);
    if (result != POLL_DONE) return result;
    uint64_t start_lsn = source->context.start.read.commit_lsn;
    if (start_lsn != source->blocked_start_lsn)
        log_message(LOG_LEVEL_INFO, "streaming from slot \"%s\" at " LSN_FORMAT, source->term.identity.slot,
                    LSN_FORMAT_ARGS(start_lsn));
    source->blocked_start_lsn = 0;
    slot_lifecycle_on_stream_started(&source->context);
    source->phase = PHASE_READING_WAL;
    return POLL_DONE;
}

/* Polls the lifecycle's task `run`, and then prepares to read its output: a snapshot, the WAL or nothing. */
static enum poll_result poll_start(struct slot_source *source, task_function *run, struct error *error) {
    struct slot_context *context = &source->context;
    if (source->reader) return open_wal_reader(source, error);
    enum poll_result result = worker_poll_operation(source->term.worker, &source->start_task, run, context, error);
    if (result != POLL_DONE) return result;
    if (context->should_read_wal) {
        create_wal_reader(source);
        return open_wal_reader(source, error);
    }
    source->phase = PHASE_IDLE;
    if (context->snapshot_reader) {
        source->snapshot = snapshot_source_create(source->term.worker, context->snapshot_reader, ORIGIN_SNAPSHOT, 0);
        context->snapshot_reader = nullptr;
        source->phase = PHASE_SNAPSHOT;
    }
    return POLL_DONE;
}

static enum poll_result report_slow_writers(struct slot_source *source, struct error *error) {
    uint64_t now_ms = get_now_ms(source);
    if (!atomic_load(&source->context.is_waiting_for_writers)) source->writer_wait_start_ms = now_ms;
    if (now_ms - source->writer_wait_start_ms < SLOW_WRITER_WAIT_MS) return POLL_PENDING;
    error_set(error, ERROR_TRANSIENT,
              "creating or recovering slot \"%s\" waits for the transactions that were open, the oldest in %s",
              source->term.identity.slot, buffer_get_string(&source->context.oldest_writer));
    error_set_hint(error,
                   "Wait for those transactions, or terminate them; see pg_stat_activity and pg_prepared_xacts.");
    return POLL_STALLED;
}

static enum poll_result start_reading(void *self, const struct checkpoint *checkpoint, struct start_positions *start,
                                      struct error *error) {
    struct slot_source *source = self;
    if (!source->start_task && !source->reader) {
        slot_lifecycle_set_checkpoint(&source->context, checkpoint);
        source->writer_wait_start_ms = get_now_ms(source);
    }
    enum poll_result result = poll_start(source, slot_lifecycle_start, error);
    if (result == POLL_PENDING) return report_slow_writers(source, error);
    if (result != POLL_DONE) return result;
    *start = source->context.start;
    source->progress = (struct delivery_progress){.completed = start->read};
    source->last_read = start->read;
    return POLL_DONE;
}

static enum item_kind poll_deferred_error(struct slot_source *source, struct error *error) {
    if (position_is_before(source->progress.completed, source->last_read)) return ITEM_NONE;
    /* Another relay resumes a snapshot after the rows that the stored checkpoint covers. */
    if (source->last_read.row_sequence > 0 && position_is_before(source->progress.confirmable, source->last_read))
        return ITEM_NONE;
    *error = source->deferred_error;
    if (error->code == ERROR_CODE_GAP) source->context.history.undecodable_lsn = source->last_read.commit_lsn;
    return ITEM_FAILED;
}

/* The core abandons the pending events at a transient error, so `error` is held back until there are none. */
static enum item_kind fail_after_delivery(struct slot_source *source, struct error *error) {
    source->deferred_error = *error;
    source->phase = PHASE_FAILING;
    return poll_deferred_error(source, error);
}

static enum item_kind complete_snapshot(struct slot_source *source, struct error *error) {
    enum poll_result result = poll_start(source, slot_lifecycle_complete_snapshot, error);
    if (result == POLL_FAILED) return fail_after_delivery(source, error);
    return source->phase == PHASE_IDLE ? ITEM_END : ITEM_NONE;
}

/* A new slot is created only once every row of the snapshot is delivered. */
static enum item_kind read_snapshot_item(struct slot_source *source, struct change *change, struct error *error) {
    enum item_kind item = snapshot_source_read_item(source->snapshot, change, error);
    if (item == ITEM_CHANGE) {
        change->position.commit_lsn = source->context.start.read.commit_lsn;
        change->position.ordinal = source->context.start.read.ordinal;
        source->last_read = change->position;
    }
    if (item != ITEM_END) return item;
    if (position_is_before(source->progress.completed, source->last_read)) return ITEM_NONE;
    log_message(LOG_LEVEL_INFO, "%s: done, %" PRIu64 " rows",
                slot_snapshot_get_label(source->tracker.state.snapshot.kind),
                snapshot_source_get_row_count(source->snapshot));
    state_tracker_complete_snapshot(&source->tracker);
    snapshot_source_destroy(source->snapshot);
    source->snapshot = nullptr;
    source->phase = PHASE_COMPLETING_SNAPSHOT;
    return complete_snapshot(source, error);
}

/* Ends the term with a transient error, because the next term's gap check reports or recovers the gap. */
static void defer_gap_to_next_term(struct error *error) {
    error->kind = ERROR_TRANSIENT;
    error->hint[0] = '\0';
}

static void set_undecodable_error(const struct slot_source *source, struct error *error) {
    error_set(error, ERROR_TRANSIENT,
              "after " LSN_FORMAT ", slot \"%s\" holds changes from a time when publication \"%s\" did not exist",
              LSN_FORMAT_ARGS(source->last_read.commit_lsn), source->term.identity.slot,
              source->term.config->capture->publication);
    error_set_code(error, ERROR_CODE_GAP);
    error_set_default_cause(error, CAUSE_SLOT);
}

/* The stream reports a gap when it lacks the checkpoint's last commit, or cannot decode a change. */
static enum item_kind handle_stream_gap(struct slot_source *source, struct error *error) {
    if (wal_reader_is_verifying(source->reader)) {
        source->context.history.has_failed_verification = true;
        defer_gap_to_next_term(error);
        return ITEM_FAILED;
    }
    if (source->last_read.commit_lsn < source->tracker.state.recovered_lsn ||
        source->term.config->on_gap == ON_GAP_RECOVER) {
        set_undecodable_error(source, error);
        return fail_after_delivery(source, error);
    }
    state_tracker_count_gap(&source->tracker);
    return ITEM_FAILED;
}

static enum item_kind read_wal_item(struct slot_source *source, struct change *change, struct error *error) {
    enum item_kind item = wal_reader_read_item(source->reader, get_now_ms(source), change, error);
    if (item == ITEM_CHANGE || item == ITEM_BOUNDARY) source->last_read = change->position;
    if (item != ITEM_FAILED || !error_requires_action(error)) return item;
    source->blocked_start_lsn = source->context.start.read.commit_lsn;
    return error->code == ERROR_CODE_GAP ? handle_stream_gap(source, error) : ITEM_FAILED;
}

static enum item_kind read_item(void *self, struct change *change, struct error *error) {
    struct slot_source *source = self;
    switch (source->phase) {
    case PHASE_READING_WAL:
        return read_wal_item(source, change, error);
    case PHASE_SNAPSHOT:
        return read_snapshot_item(source, change, error);
    case PHASE_COMPLETING_SNAPSHOT:
        return complete_snapshot(source, error);
    case PHASE_FAILING:
        return poll_deferred_error(source, error);
    default:
        return ITEM_END;
    }
}

/* A server that shuts down closes the idle lock connection first, while its walsender still waits for the last status
 * update. While streaming, the loss is therefore reported only after a grace period. No other relay can become the
 * leader meanwhile, because the slot is active. */
static bool maintain_leadership(struct slot_source *source, struct error *error) {
    if (!source->lock_error.kind) {
        if (leader_term_keep_alive(&source->term, &source->lock_error)) return true;
        source->lock_lost_ms = get_now_ms(source);
    }
    bool is_streaming = source->phase == PHASE_READING_WAL && wal_reader_is_streaming(source->reader);
    if (is_streaming && get_now_ms(source) - source->lock_lost_ms < LOCK_LOSS_GRACE_MS) return true;
    *error = source->lock_error;
    return false;
}

/* Returns `result`, that of an operation that includes a publication check. */
static enum poll_result apply_gap_policy(const struct slot_source *source, enum poll_result result,
                                         struct error *error) {
    if (result == POLL_FAILED && error->code == ERROR_CODE_GAP && source->term.config->on_gap == ON_GAP_RECOVER)
        defer_gap_to_next_term(error);
    return result;
}

static enum poll_result confirm_position(void *self, struct delivery_progress progress, struct error *error) {
    struct slot_source *source = self;
    source->progress = progress;
    snapshot_source_record_completed(source->snapshot, progress.completed);
    if (!maintain_leadership(source, error)) return POLL_FAILED;
    if (source->phase != PHASE_READING_WAL) return POLL_DONE;
    if (!wal_reader_is_verifying(source->reader))
        state_tracker_record_completed(&source->tracker, progress.completed.commit_lsn);
    return apply_gap_policy(source, wal_reader_confirm_lsn(source->reader, progress, get_now_ms(source), error), error);
}

static bool get_checkpoint_state(void *self, struct position position, struct buffer *state) {
    struct slot_source *source = self;
    if (!source->context.has_state) return false;
    json_t *token = source->snapshot ? snapshot_source_create_token(source->snapshot, position) : nullptr;
    state_tracker_encode(&source->tracker, position.commit_lsn, token, state);
    json_decref(token);
    return true;
}

static enum poll_result reread_row(void *self, const struct change *original, struct slice event_id,
                                   struct change *current) {
    struct slot_source *source = self;
    return row_rereader_poll_row(&source->rereader, original, event_id, current);
}

static enum poll_result flush_position(void *self, struct position position, struct error *error) {
    struct slot_source *source = self;
    if (source->phase == PHASE_READING_WAL) {
        enum poll_result result = wal_reader_flush_lsn(source->reader, position.commit_lsn, get_now_ms(source), error);
        if (result != POLL_DONE) return apply_gap_policy(source, result, error);
        source->phase = PHASE_STOPPING_STREAM;
    }
    if (source->phase != PHASE_STOPPING_STREAM) return POLL_DONE;
    return stream_transport_stop(source->stream, source->term.identity.slot, position.commit_lsn, error);
}

static void cancel_tasks(struct slot_source *source) {
    task_release(source->start_task);
    source->start_task = nullptr;
    snapshot_source_cancel(source->snapshot);
    peek_transport_cancel(source->peek);
    stream_transport_cancel(source->stream);
}

/* Requires that the term's worker is idle. */
static void destroy_readers(struct slot_source *source) {
    wal_reader_destroy(source->reader);
    peek_transport_destroy(source->peek);
    stream_transport_destroy(source->stream);
    snapshot_source_destroy(source->snapshot);
    source->reader = nullptr;
    source->peek = nullptr;
    source->stream = nullptr;
    source->snapshot = nullptr;
}

static bool release_leadership(void *self) {
    struct slot_source *source = self;
    source->phase = PHASE_IDLE;
    cancel_tasks(source);
    bool has_ended = leader_term_end(&source->term);
    if (worker_is_idle(source->term.worker)) destroy_readers(source);
    if (!has_ended) return false;

    stream_connector_delay_next_term(&source->connector);
    publication_monitor_destroy(source->monitor);
    source->monitor = nullptr;
    row_rereader_reset(&source->rereader);
    slot_lifecycle_end_term(&source->context);
    error_clear(&source->lock_error);
    return true;
}

static void destroy_source(void *self) {
    struct slot_source *source = self;
    leader_term_free(&source->term);
    state_tracker_free(&source->tracker);
    free(source);
}

static struct backlog get_backlog(void *self, struct position completed) {
    struct slot_source *source = self;
    if (source->phase == PHASE_READING_WAL)
        return wal_reader_get_backlog(source->reader, completed, get_now_ms(source));
    if (source->phase != PHASE_SNAPSHOT) return (struct backlog){};
    return snapshot_source_get_backlog(source->snapshot, slot_snapshot_get_label(source->tracker.state.snapshot.kind),
                                       completed);
}

static uint64_t get_commit_time_us(const void *self) {
    const struct slot_source *source = self;
    return source->phase == PHASE_READING_WAL ? wal_reader_get_commit_time_us(source->reader) : 0;
}

static struct source_stats get_stats(const void *self) {
    const struct slot_source *source = self;
    struct source_stats stats = {
        .gap_count = atomic_load(&source->tracker.gap_count),
        .recovery_count = atomic_load(&source->tracker.recovery_count),
        .has_gap = atomic_load(&source->tracker.has_gap),
    };
    if (source->phase != PHASE_READING_WAL) return stats;
    stats.idle_ms = wal_reader_get_idle_ms(source->reader, get_now_ms(source));
    stats.confirmed_lsn = wal_reader_get_confirmed_lsn(source->reader);
    /* Retention must not delete rows on the evidence of a history that is not verified. */
    stats.is_bootstrapped = !wal_reader_is_verifying(source->reader);
    return stats;
}

struct database_source slot_source_create(struct worker_group *workers, const struct source_config *config,
                                          const struct kafka_config *kafka, enum run_mode run_mode) {
    static const struct source_ops source_ops = {
        .acquire_leadership = acquire_leadership,
        .start_reading = start_reading,
        .read_item = read_item,
        .confirm_position = confirm_position,
        .get_checkpoint_state = get_checkpoint_state,
        .reread_row = reread_row,
        .flush_position = flush_position,
        .release_leadership = release_leadership,
        .destroy = destroy_source,
    };
    static const struct database_source_ops database_ops = {
        .get_backlog = get_backlog,
        .get_commit_time_us = get_commit_time_us,
        .get_stats = get_stats,
    };
    struct slot_source *source = memory_allocate(1, sizeof *source);
    source->workers = workers;
    leader_term_init(&source->term, workers, config);
    source->connector.term = &source->term;
    source->tracker.unsent = &source->term.unsent_ranges;
    source->tracker.is_persistent = config->is_checkpoint_enabled && config->has_brokers;
    source->context =
        (struct slot_context){.term = &source->term, .tracker = &source->tracker, .kafka = kafka, .run_mode = run_mode};
    source->rereader = (struct row_rereader){.auxiliary = source->term.auxiliary, .record_config = config->record};
    return (struct database_source){
        .source = {.self = source, .ops = &source_ops},
        .ops = &database_ops,
        .term = &source->term,
    };
}
