#include "walrelay/core/checkpoint_writer.h"

/* The interval between checkpoints while events flow. Without events it doubles, up to MAX_IDLE_INTERVAL_MS, unless the
 * slot would retain MAX_IDLE_WAL_BYTES meanwhile. */
constexpr uint64_t MIN_INTERVAL_MS = 500;
constexpr uint64_t MAX_IDLE_INTERVAL_MS = 5000;
constexpr uint64_t MAX_IDLE_WAL_BYTES = 16 << 20;
/* An unchanged checkpoint is written again after this long, which restores one that was deleted from the sink. */
constexpr uint64_t REWRITE_INTERVAL_MS = 180'000;
/* After this long without a successful write, the delay becomes the active error. */
constexpr uint64_t DELAY_WARNING_MS = 2000;

static void copy_checkpoint(struct owned_checkpoint *copy, const struct checkpoint *original) {
    buffer_reset(&copy->state);
    buffer_append(&copy->state, original->source_state);
    copy->checkpoint = *original;
    copy->checkpoint.source_state = buffer_get_slice(&copy->state);
}

static struct checkpoint remove_row_sequence(struct checkpoint checkpoint) {
    checkpoint.position.row_sequence = 0;
    return checkpoint;
}

static bool is_storing(const struct checkpoint_writer *writer) {
    return writer->has_store && !writer->identity->has_nothing_to_send;
}

void checkpoint_writer_free(struct checkpoint_writer *writer) {
    buffer_free(&writer->latest.state);
    buffer_free(&writer->stored.state);
    buffer_free(&writer->pending.state);
}

bool checkpoint_writer_needs_load(const struct checkpoint_writer *writer) {
    return is_storing(writer) && (writer->is_transactional || !writer->term.is_started);
}

/* Returns whether `loaded` replaces the checkpoint in memory. A higher generation in memory proves nothing, because its
 * term may have stored no checkpoint, and other relays then know nothing of it. The positions decide in that case. */
static bool supersedes_latest(const struct checkpoint_writer *writer, const struct checkpoint *loaded) {
    struct checkpoint latest = remove_row_sequence(writer->latest.checkpoint);
    if (!checkpoint_exists(&latest)) return true;
    if (latest.system_id != writer->identity->system_id) return checkpoint_exists(loaded);
    latest.generation = min_u64(latest.generation, loaded->generation);
    /* At the same position, only the state of a snapshot differs. A transaction stores rows before they complete. */
    return writer->is_transactional ? !checkpoint_is_older(loaded, &latest) : checkpoint_is_older(&latest, loaded);
}

/* Returns whether `loaded` shows that the sink has committed nothing since the last commit that this term knows of. The
 * checkpoints of one snapshot differ only in their state. */
static bool is_expected_checkpoint(const struct checkpoint_writer *writer, const struct checkpoint *loaded) {
    const struct checkpoint *stored = &writer->stored.checkpoint;
    if (loaded->generation != stored->generation || loaded->timeline != stored->timeline) return false;
    if (!position_equals(loaded->position, remove_row_sequence(*stored).position)) return false;
    /* The sink may reformat a state, so only two loaded ones are comparable. */
    if (!writer->term.has_stored)
        return loaded->source_state.len == 0 || slice_equals(loaded->source_state, stored->source_state);
    return !writer->term.is_writing ||
           writer->pending.checkpoint.position.row_sequence <= stored->position.row_sequence;
}

void checkpoint_writer_handle_load(struct checkpoint_writer *writer, const struct checkpoint *loaded) {
    if (writer->term.is_started) {
        if (!is_expected_checkpoint(writer, loaded)) writer->term.has_unexpected_checkpoint = true;
        writer->term.is_writing = false;
        return;
    }
    if (supersedes_latest(writer, loaded)) copy_checkpoint(&writer->latest, loaded);
    writer->generation = max_u64(writer->generation, loaded->generation);
    copy_checkpoint(&writer->stored, loaded);
}

struct checkpoint checkpoint_writer_get_start(const struct checkpoint_writer *writer) {
    struct checkpoint start = remove_row_sequence(writer->latest.checkpoint);
    if (!checkpoint_exists(&start)) return (struct checkpoint){};
    start.is_memory_only = !checkpoint_exists(&writer->stored.checkpoint);
    return start;
}

void checkpoint_writer_start_term(struct checkpoint_writer *writer, const struct start_positions *start) {
    const struct checkpoint *stored = &writer->stored.checkpoint;
    writer->generation = max_u64(writer->generation + 1, writer->identity->min_generation);
    writer->term = (struct checkpoint_term){
        .is_started = true,
        .is_unverified = start->is_unverified,
        .should_store_checkpoint_first =
            start->should_store_checkpoint_first || !checkpoint_exists(stored) || stored->generation == 0,
        .start = {.position = start->committed, .last_commit = start->last_commit},
        .idle_interval_ms = MIN_INTERVAL_MS,
        .stored_event_count = writer->tracker->completed_count,
    };
}

struct delivery_point checkpoint_writer_get_completed_point(const struct checkpoint_writer *writer) {
    const struct ack_tracker *tracker = writer->tracker;
    return (struct delivery_point){.position = tracker->completed_position, .last_commit = tracker->last_commit};
}

/* Returns the latest point that the sink has committed. Marks can keep the completed position behind it. */
static struct delivery_point get_committed_point(const struct checkpoint_writer *writer) {
    if (!writer->term.has_stored) return writer->term.start;
    const struct checkpoint *stored = &writer->stored.checkpoint;
    return (struct delivery_point){.position = stored->position, .last_commit = stored->last_commit};
}

/* Fills `output` with the checkpoint for `point`. Returns false if the term has none. */
static bool build_checkpoint(const struct checkpoint_writer *writer, struct delivery_point point,
                             struct owned_checkpoint *output) {
    const struct source *source = &writer->source;
    if (!writer->term.is_started || writer->term.is_unverified || !source->ops->get_checkpoint_state) return false;
    struct delivery_point committed = get_committed_point(writer);
    if (position_is_before(point.position, committed.position)) point = committed;
    if (!position_has_lsn(point.position)) return false;
    buffer_reset(&output->state);
    if (!source->ops->get_checkpoint_state(source->self, point.position, &output->state)) return false;
    output->checkpoint = (struct checkpoint){
        .system_id = writer->identity->system_id,
        .timeline = writer->identity->timeline,
        .generation = writer->generation,
        .position = point.position,
        .last_commit = point.last_commit,
        .source_state = buffer_get_slice(&output->state),
    };
    return true;
}

void checkpoint_writer_end_term(struct checkpoint_writer *writer) {
    if (build_checkpoint(writer, checkpoint_writer_get_completed_point(writer), &writer->pending))
        copy_checkpoint(&writer->latest, &writer->pending.checkpoint);
    writer->term = (struct checkpoint_term){};
    error_clear(&writer->active_error);
}

static bool is_stored(const struct checkpoint_writer *writer, const struct checkpoint *checkpoint) {
    const struct checkpoint *stored = &writer->stored.checkpoint;
    return writer->term.has_stored && position_equals(checkpoint->position, stored->position) &&
           slice_equals(checkpoint->source_state, stored->source_state);
}

bool checkpoint_writer_has_unstored_events(const struct checkpoint_writer *writer) {
    return writer->tracker->completed_count != writer->term.stored_event_count;
}

bool checkpoint_writer_is_due(const struct checkpoint_writer *writer, uint64_t now_ms) {
    const struct checkpoint_term *term = &writer->term;
    if (!is_storing(writer) || term->is_unverified) return false;
    if (term->is_write_overdue) return true;
    if (now_ms < term->next_check_ms) return false;
    if (!term->has_stored || checkpoint_writer_has_unstored_events(writer)) return true;
    uint64_t stored_lsn = writer->stored.checkpoint.position.commit_lsn;
    return now_ms - term->last_store_ms >= term->idle_interval_ms ||
           writer->tracker->completed_position.commit_lsn >= stored_lsn + MAX_IDLE_WAL_BYTES;
}

bool checkpoint_writer_prepare_write(struct checkpoint_writer *writer, struct delivery_point point, uint64_t now_ms) {
    struct checkpoint_term *term = &writer->term;
    assert(!term->is_writing);
    if (!is_storing(writer) || term->is_unverified) return false;
    term->next_check_ms = now_ms + MIN_INTERVAL_MS;
    if (!build_checkpoint(writer, point, &writer->pending)) {
        term->should_store_checkpoint_first = false;
        term->is_write_overdue = false;
        error_clear(&writer->active_error);
        return false;
    }
    bool needs_rewrite = term->is_write_overdue || now_ms - term->last_store_ms >= REWRITE_INTERVAL_MS;
    if (is_stored(writer, &writer->pending.checkpoint) && !needs_rewrite) {
        /* A redelivery does not change the checkpoint, and a transaction stores it before its events complete. */
        if (checkpoint_writer_has_unstored_events(writer)) term->idle_interval_ms = MIN_INTERVAL_MS;
        term->stored_event_count = writer->tracker->completed_count;
        return false;
    }
    if (!term->is_write_overdue) term->write_start_ms = now_ms;
    term->is_write_overdue = true;
    term->is_writing = true;
    term->pending_event_count = writer->tracker->completed_count;
    return true;
}

struct checkpoint checkpoint_writer_get_pending(const struct checkpoint_writer *writer) {
    assert(writer->term.is_writing);
    return remove_row_sequence(writer->pending.checkpoint);
}

void checkpoint_writer_complete_write(struct checkpoint_writer *writer, uint64_t now_ms) {
    struct checkpoint_term *term = &writer->term;
    assert(term->is_writing);
    copy_checkpoint(&writer->stored, &writer->pending.checkpoint);
    bool is_idle = term->has_stored && term->pending_event_count == term->stored_event_count;
    term->idle_interval_ms = is_idle ? min_u64(2 * term->idle_interval_ms, MAX_IDLE_INTERVAL_MS) : MIN_INTERVAL_MS;
    term->stored_event_count = term->pending_event_count;
    term->last_store_ms = now_ms;
    term->has_stored = true;
    term->should_store_checkpoint_first = false;
    term->is_writing = false;
    term->is_write_overdue = false;
    error_clear(&writer->active_error);
}

static bool is_write_delayed(const struct checkpoint_writer *writer, uint64_t now_ms) {
    return writer->term.is_write_overdue && now_ms - writer->term.write_start_ms >= DELAY_WARNING_MS;
}

void checkpoint_writer_poll_store(struct checkpoint_writer *writer, const struct sink *sink, bool should_flush,
                                  uint64_t now_ms) {
    assert(!writer->is_transactional);
    for (;;) {
        if (!writer->term.is_writing) {
            if (!should_flush && !checkpoint_writer_is_due(writer, now_ms)) return;
            if (!checkpoint_writer_prepare_write(writer, checkpoint_writer_get_completed_point(writer), now_ms)) return;
        }
        struct checkpoint checkpoint = checkpoint_writer_get_pending(writer);
        struct error error;
        enum poll_result result = sink->ops->store_checkpoint(sink->self, &checkpoint, &error);
        assert(result != POLL_FAILED);
        if (result == POLL_STALLED && (error_requires_action(&error) || is_write_delayed(writer, now_ms))) {
            writer->active_error = error;
            error_set_default_cause(&writer->active_error, CAUSE_KAFKA);
        }
        if (result != POLL_DONE) return;
        checkpoint_writer_complete_write(writer, now_ms);
    }
}

void checkpoint_writer_detect_stall(struct checkpoint_writer *writer, uint64_t now_ms) {
    if (writer->active_error.kind != ERROR_NONE || !is_write_delayed(writer, now_ms)) return;
    error_set(&writer->active_error, ERROR_TRANSIENT,
              "Kafka does not acknowledge the checkpoint, so the slot cannot advance");
    error_set_default_cause(&writer->active_error, CAUSE_KAFKA);
}

bool checkpoint_writer_is_flushed(const struct checkpoint_writer *writer) {
    if (!is_storing(writer)) return true;
    if (writer->term.is_writing) return false;
    struct owned_checkpoint current = {};
    bool is_flushed = !build_checkpoint(writer, checkpoint_writer_get_completed_point(writer), &current) ||
                      is_stored(writer, &current.checkpoint);
    buffer_free(&current.state);
    return is_flushed;
}

bool checkpoint_writer_is_blocking(const struct checkpoint_writer *writer) {
    if (!is_storing(writer) || writer->term.is_unverified) return false;
    return writer->term.should_store_checkpoint_first || error_requires_action(&writer->active_error);
}

struct position checkpoint_writer_get_confirmable_position(const struct checkpoint_writer *writer) {
    struct position completed = writer->tracker->completed_position;
    if (writer->term.is_unverified) return (struct position){};
    if (!is_storing(writer)) return completed;
    if (!writer->term.has_stored) return (struct position){};
    struct position stored = writer->stored.checkpoint.position;
    return position_is_before(stored, completed) ? stored : completed;
}
