#include "simulation.h"
#include "walrelay/model/gap.h"
#include "walrelay/pgoutput/decoder.h"

constexpr uint64_t MAX_PACKET_LOSS_DETECTION_MS = 15'000;
constexpr uint64_t MAX_CHUNK_ROWS = 4;

bool simulated_source_is_connected(const struct simulated_source *source) {
    return !source->is_dropping_packets && database_is_session_alive(source->simulation, source->session_id);
}

void simulated_source_drop_packets(struct simulated_source *source) {
    struct simulation *simulation = source->simulation;
    if (!simulated_source_is_connected(source)) return;
    source->is_dropping_packets = true;
    source->disconnect_detection_ms = simulation->now_ms + draw_below(simulation, MAX_PACKET_LOSS_DETECTION_MS);
    database_end_session(simulation, source->session_id, draw_below(simulation, MAX_PACKET_LOSS_DETECTION_MS));
    simulation_record_coverage(simulation, COVERAGE_UNRESPONSIVE_DATABASE, source->session_id);
}

void simulated_source_disconnect(struct simulated_source *source) {
    if (!source->is_dropping_packets) database_end_session(source->simulation, source->session_id, 0);
    decoder_destroy(source->decoder);
    buffer_free(&source->frame);
    *source = (struct simulated_source){.simulation = source->simulation, .has_found_gap = source->has_found_gap};
}

/* Polls one request to the server. */
static enum poll_result poll_database(struct simulated_source *source, struct error *error) {
    struct simulation *simulation = source->simulation;
    if (!should_progress(simulation)) return POLL_PENDING;
    if (!simulated_source_is_connected(source)) {
        if (simulation->now_ms < source->disconnect_detection_ms) return POLL_PENDING;
        return fail_operation(error, ERROR_TRANSIENT, "disconnected");
    }
    if (simulation->database.is_table_unpublished)
        return fail_operation(error, ERROR_ACTION_REQUIRED, "the table is not published");
    return POLL_DONE;
}

static enum poll_result acquire_leadership(void *self, struct source_identity *identity, struct error *error) {
    struct simulated_source *source = self;
    if (source->session_id == 0) {
        source->session_id = database_try_lock(source->simulation);
        source->restore_count = source->simulation->database.restore_count;
    }
    if (source->session_id == 0) {
        fail_operation(error, ERROR_STANDBY, "another session holds the leader lock");
        return POLL_STALLED;
    }
    *identity = (struct source_identity){
        .system_id = 1,
        .timeline = 1,
        .min_generation = source->session_id * GENERATIONS_PER_SESSION,
    };
    return poll_database(source, error);
}

static bool is_history_current(const struct simulated_source *source) {
    return source->restore_count == source->simulation->database.restore_count;
}

static void receive_wal(struct simulated_source *source) {
    source->buffered_lsn = source->simulation->database.wal_end_lsn;
    source->known_row_count = source->simulation->outbox.row_count;
}

/* Starts a stream after `start`. Unless `unverified_commit` is zeroed, the stream must hold that commit. */
static void start_stream(struct simulated_source *source, struct position start,
                         struct commit_identity unverified_commit) {
    struct simulation *simulation = source->simulation;
    TRACE(simulation, "session %" PRIu64 " streams from %" PRIu64 "+%" PRIu64, source->session_id, start.commit_lsn,
          start.ordinal);
    source->decoder =
        decoder_create(start, simulation->parameters.has_multi_record_changes ? DECODER_ALL_CHANGES : DECODER_INSERTS);
    uint64_t start_lsn = start.commit_lsn;
    if (unverified_commit.lsn != 0) {
        simulation_record_coverage(simulation, COVERAGE_COMMIT_VERIFICATION, unverified_commit.lsn);
        start_lsn = decoder_expect_commit(source->decoder, unverified_commit, simulation->database.confirmed_lsn);
    }
    walsender_start(&source->walsender, simulation, start_lsn);
    receive_wal(source);
}

static enum decode_result decode_frame(struct simulated_source *source, struct change *change, struct error *error) {
    struct decoder *decoder = source->decoder;
    enum decode_result result = decoder_decode_frame(decoder, buffer_get_slice(&source->frame), change, error);
    if (result != DECODED_UNCLASSIFIED_TABLE) return result;
    decoder_classify_relation(decoder, decoder_get_unclassified_relation(decoder)->oid == OUTBOX_TABLE_OID);
    return decoder_decode_frame(decoder, buffer_get_slice(&source->frame), change, error);
}

/* Returns whether the WAL holds the last commit of `start`, as a blocking peek of the slot shows. */
static bool peek_last_commit(struct simulated_source *source, const struct start_positions *start) {
    start_stream(source, start->committed, start->last_commit);
    struct change change;
    struct error error;
    while (decoder_is_verifying(source->decoder) &&
           walsender_encode_next_frame(&source->walsender, source->simulation, source->buffered_lsn, &source->frame))
        if (decode_frame(source, &change, &error) == DECODED_FAILED) break;
    bool is_verified = !decoder_is_verifying(source->decoder);
    decoder_destroy(source->decoder);
    source->decoder = nullptr;
    return is_verified;
}

static void start_snapshot(struct simulated_source *source, struct source_state state, struct start_positions *start) {
    struct position slot_position = {.commit_lsn = source->simulation->database.confirmed_lsn};
    *start = (struct start_positions){.read = slot_position, .committed = slot_position};
    source->is_reading_snapshot = true;
    source->snapshot =
        (struct snapshot){.slot_lsn = slot_position.commit_lsn, .start = state, .next_row_id = state.next_row_id};
}

/* Without a checkpoint, a second attempt keeps the staging slot, and so reads rows that the stream also contains. */
static void start_first_snapshot(struct simulated_source *source, struct start_positions *start) {
    struct simulation *simulation = source->simulation;
    struct database *database = &simulation->database;
    if (database->confirmed_lsn != 0) {
        simulation_record_coverage(simulation, COVERAGE_SNAPSHOT_REPEATED, source->session_id);
    } else {
        database->creation_lsn = database->wal_end_lsn;
        database_confirm_lsn(simulation, database->wal_end_lsn, true);
    }
    start_snapshot(source, (struct source_state){.snapshot_end_id = simulation->outbox.row_count}, start);
}

/* Fills `start`, or returns false if there is a gap after `checkpoint`. */
static bool select_start(struct simulated_source *source, const struct checkpoint *checkpoint,
                         struct start_positions *start) {
    struct simulation *simulation = source->simulation;
    struct gap_input input = {
        .checkpoint = checkpoint,
        .slot_lsn = simulation->database.confirmed_lsn,
        .timeline = 1,
        .timeline_end_lsn = simulation->database.wal_end_lsn,
        .should_reread_for_marks = simulation->parameters.should_mark_rows && simulation->parameters.is_exactly_once,
    };
    struct gap_verdict verdict = gap_classify(&input);
    *start = verdict.start;
    if (checkpoint->is_memory_only) {
        simulation_record_coverage(simulation, COVERAGE_MEMORY_ONLY_CHECKPOINT, checkpoint->position.commit_lsn);
        if (verdict.kind == GAP_SLOT_AHEAD && simulation->parameters.relay_count > 1) return true;
    }
    if (verdict.kind != GAP_NONE) {
        simulation_record_coverage(
            simulation, verdict.kind == GAP_SLOT_AHEAD ? COVERAGE_GAP_SLOT_AHEAD : COVERAGE_GAP_HISTORY_ERASED,
            input.slot_lsn);
        return false;
    }
    /* Rows that are read again get their marks before the stream reaches the last commit. */
    if (!start->is_unverified || !(input.should_reread_for_marks || source->has_found_gap)) return true;
    start->is_unverified = false;
    if (peek_last_commit(source, start)) return true;
    simulation_record_coverage(simulation, COVERAGE_GAP_IN_PEEK, start->last_commit.lsn);
    return false;
}

/* Recovers from a gap without an operator, as --on-gap recover does. */
static enum poll_result start_reading(void *self, const struct checkpoint *checkpoint, struct start_positions *start,
                                      struct error *error) {
    struct simulated_source *source = self;
    struct simulation *simulation = source->simulation;
    enum poll_result result = poll_database(source, error);
    if (result != POLL_DONE) return result;
    struct source_state state = source_state_parse(checkpoint);
    /* Another relay may have finished the snapshot that this process remembers. */
    if (checkpoint->is_memory_only && simulation->database.has_slot) state.snapshot_end_id = 0;
    if (!select_start(source, checkpoint, start)) {
        checker_check_gap(simulation, checkpoint);
        state.snapshot_end_id = simulation->outbox.row_count;
        start_snapshot(source, state, start);
        start->should_store_checkpoint_first = true;
    } else if (state.snapshot_end_id != 0) {
        simulation_record_coverage(simulation, COVERAGE_SNAPSHOT_RESUMED, state.next_row_id);
        start_snapshot(source, state, start);
    } else if (!simulation->database.has_slot) {
        start_first_snapshot(source, start);
    } else {
        source->stream_state = state;
        start_stream(source, start->read, start->is_unverified ? start->last_commit : (struct commit_identity){});
    }
    source->has_found_gap = false;
    return POLL_DONE;
}

static struct change read_table_row(struct simulated_source *source, size_t id, struct position position) {
    outbox_get_values(&source->simulation->outbox, id, READ_FROM_TABLE, source->values);
    struct change change =
        change_from_table_row(ORIGIN_SNAPSHOT, source->simulation->relation, source->values, position.row_sequence);
    change.position = position;
    return change;
}

/* The stream starts once every row of the snapshot is complete. */
static enum item_kind finish_snapshot(struct simulated_source *source, struct change *change) {
    const struct snapshot *snapshot = &source->snapshot;
    if (source->completed_position.row_sequence < snapshot->row_sequence || !simulated_source_is_connected(source))
        return ITEM_NONE;
    change->position = (struct position){.commit_lsn = snapshot->slot_lsn};
    checker_check_completion(source->simulation, change->position);
    source->simulation->database.has_slot = true;
    source->is_reading_snapshot = false;
    source->stream_state = (struct source_state){.next_row_id = snapshot->start.snapshot_end_id};
    start_stream(source, change->position, (struct commit_identity){});
    return ITEM_BOUNDARY;
}

static enum item_kind read_snapshot_item(struct simulated_source *source, struct change *change, struct error *error) {
    struct snapshot *snapshot = &source->snapshot;
    if (snapshot->chunk_row_count == 0) {
        enum poll_result result = poll_database(source, error);
        if (result != POLL_DONE) return result == POLL_FAILED ? ITEM_FAILED : ITEM_NONE;
        snapshot->chunk_row_count = 1 + draw_below(source->simulation, MAX_CHUNK_ROWS);
    }
    size_t id = snapshot_read_row(snapshot, source->simulation);
    if (id == MAX_ROWS) return finish_snapshot(source, change);
    snapshot->chunk_row_count--;
    struct position position = {.commit_lsn = snapshot->slot_lsn, .row_sequence = snapshot->row_sequence};
    *change = read_table_row(source, id, position);
    return ITEM_CHANGE;
}

/* Continues with a new stream and the same decoder, as a switch from peek batches to replication does. That is not a
 * failure, so it happens in every fault profile and must cause no duplicate. */
static void switch_transport(struct simulated_source *source) {
    struct simulation *simulation = source->simulation;
    bool is_in_transaction = source->walsender.is_in_transaction;
    uint64_t start_lsn = decoder_restart(source->decoder);
    simulation_record_coverage(simulation,
                               is_in_transaction ? COVERAGE_TRANSPORT_SWITCH_IN_TRANSACTION : COVERAGE_TRANSPORT_SWITCH,
                               start_lsn);
    walsender_start(&source->walsender, simulation, start_lsn);
}

static bool should_switch_transport(const struct simulated_source *source) {
    struct simulation *simulation = source->simulation;
    return simulation->is_injecting_faults && simulated_source_is_connected(source) &&
           draw_one_in(simulation, simulation->parameters.transport_switch_period);
}

static enum item_kind handle_decoder_failure(struct simulated_source *source, const struct error *error) {
    struct simulation *simulation = source->simulation;
    if (error->code != ERROR_CODE_GAP)
        simulation_report_violation(simulation, "stalled: the decoder rejected a valid stream: %s", error->message);
    else if (simulation->database.restore_count == 0)
        simulation_report_violation(simulation, "false alarm: %s", error->message);
    simulation_record_coverage(simulation, COVERAGE_GAP_IN_STREAM, source->session_id);
    source->has_found_gap = true;
    return ITEM_FAILED;
}

static enum item_kind read_item(void *self, struct change *change, struct error *error) {
    struct simulated_source *source = self;
    struct simulation *simulation = source->simulation;
    if (simulation->is_paused && !source->is_in_transaction)
        simulation_report_violation(simulation, "misuse: read_item between transactions while paused");
    if (simulated_source_is_connected(source)) receive_wal(source);
    while (simulation->is_progress_forced || !draw_one_in(simulation, 8)) {
        if (source->is_reading_snapshot) return read_snapshot_item(source, change, error);
        if (!is_history_current(source)) break;
        if (should_switch_transport(source)) switch_transport(source);
        if (!walsender_encode_next_frame(&source->walsender, simulation, source->buffered_lsn, &source->frame)) break;
        enum decode_result result = decode_frame(source, change, error);
        if (result == DECODED_CHANGE || result == DECODED_BOUNDARY)
            source->is_in_transaction = result == DECODED_CHANGE;
        if (result == DECODED_CHANGE) return ITEM_CHANGE;
        if (result == DECODED_BOUNDARY) return ITEM_BOUNDARY;
        if (result == DECODED_FAILED) return handle_decoder_failure(source, error);
    }
    return ITEM_NONE;
}

static void check_confirmation(struct simulated_source *source, struct position position) {
    if (!source->decoder || !is_history_current(source)) return;
    checker_check_completion(source->simulation, position);
    if (simulated_source_is_connected(source)) checker_check_confirmation(source->simulation, position);
}

static enum poll_result confirm_position(void *self, struct delivery_progress progress, struct error *error) {
    struct simulated_source *source = self;
    struct simulation *simulation = source->simulation;
    source->completed_position = progress.completed;
    check_confirmation(source, progress.confirmable);
    enum poll_result result = poll_database(source, error);
    bool is_due =
        !simulation->is_injecting_faults || draw_one_in(simulation, simulation->parameters.confirmation_period);
    if (result == POLL_DONE && source->decoder && is_due)
        database_confirm_lsn(simulation, progress.confirmable.commit_lsn, draw_one_in(simulation, 32));
    return result == POLL_FAILED ? POLL_FAILED : POLL_DONE;
}

static bool get_checkpoint_state(void *self, struct position position, struct buffer *output) {
    const struct simulated_source *source = self;
    if (source->session_id == 0 || position_is_before(position, source->completed_position))
        simulation_report_violation(source->simulation,
                                    "misuse: get_checkpoint_state outside a term or before the completed position");
    struct source_state state = source->is_reading_snapshot
                                    ? snapshot_get_state(&source->snapshot, position)
                                    : source_state_advance(source->stream_state, &source->simulation->outbox,
                                                           source->known_row_count, position);
    buffer_append(output, source_state_get_bytes(&state));
    return true;
}

static enum poll_result reread_row(void *self, const struct change *original, struct slice event_id,
                                   struct change *current) {
    struct simulated_source *source = self;
    struct error error;
    enum poll_result result = poll_database(source, &error);
    if (result != POLL_DONE) return result;
    size_t id = outbox_parse_id(event_id);
    *current = read_table_row(source, id, original->position);
    if (source->simulation->outbox.rows[id].is_deleted) current->relation = nullptr;
    return POLL_DONE;
}

static enum poll_result flush_position(void *self, struct position position, struct error *error) {
    struct simulated_source *source = self;
    check_confirmation(source, position);
    enum poll_result result = poll_database(source, error);
    if (result == POLL_DONE && source->decoder) database_confirm_lsn(source->simulation, position.commit_lsn, true);
    return result;
}

static bool release_leadership(void *self) {
    struct simulated_source *source = self;
    simulated_source_disconnect(source);
    return should_progress(source->simulation);
}

struct source simulated_source_init(struct simulated_source *source, struct simulation *simulation) {
    static const struct source_ops ops = {
        .acquire_leadership = acquire_leadership,
        .start_reading = start_reading,
        .read_item = read_item,
        .confirm_position = confirm_position,
        .get_checkpoint_state = get_checkpoint_state,
        .reread_row = reread_row,
        .flush_position = flush_position,
        .release_leadership = release_leadership,
    };
    *source = (struct simulated_source){.simulation = simulation};
    return (struct source){.self = source, .ops = &ops};
}
