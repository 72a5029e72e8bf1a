#include "simulation.h"

constexpr uint64_t MAX_UNREPORTED_STALL_MS = 2000;

static bool is_record_undelivered(const struct outbox_row *row, unsigned index) {
    return row->is_committed_outbox_row && !row->is_discarded && outbox_row_count_deliveries(row, index) == 0;
}

static bool is_event_undelivered(const struct outbox_row *row) {
    for (unsigned index = 0; index < row->record_count; index++)
        if (is_record_undelivered(row, index)) return true;
    return false;
}

static bool is_mark_missing(const struct simulation *simulation, const struct outbox_row *row) {
    return simulation->parameters.should_mark_rows && row->is_committed_outbox_row && !row->is_discarded &&
           !row->is_marked && !row->is_skipped;
}

void checker_record_mark(struct simulation *simulation, size_t id) {
    struct outbox_row *row = &simulation->outbox.rows[id];
    if (is_event_undelivered(row))
        simulation_report_violation(simulation, "mismarked: event %zu is marked but not delivered", id);
    row->is_marked = true;
}

static void check_confirmed_row(struct simulation *simulation, size_t id, struct position position) {
    if (dead_letter_table_has_event(&simulation->dead_letters, id)) return;
    const struct outbox_row *row = &simulation->outbox.rows[id];
    if (is_event_undelivered(row))
        simulation_report_violation(simulation,
                                    "lost: %" PRIu64 "+%" PRIu64
                                    " is confirmed, but event %zu is neither delivered nor dead-lettered",
                                    position.commit_lsn, position.ordinal, id);
    if (is_mark_missing(simulation, row))
        simulation_report_violation(simulation, "mismarked: event %zu is confirmed without its mark", id);
}

void checker_check_completion(struct simulation *simulation, struct position position) {
    for (; simulation->confirmed_row_count < simulation->outbox.row_count; simulation->confirmed_row_count++) {
        const struct outbox_row *row = &simulation->outbox.rows[simulation->confirmed_row_count];
        if (!row->is_erased && position_is_before(position, row->position)) break;
        check_confirmed_row(simulation, simulation->confirmed_row_count, position);
    }
    uint64_t wal_end_lsn = simulation->database.wal_end_lsn;
    if (position.commit_lsn > wal_end_lsn)
        simulation_report_violation(simulation,
                                    "lost: the confirmed LSN %" PRIu64 " is beyond the end of the WAL at %" PRIu64
                                    ", so the slot would skip the next commit",
                                    position.commit_lsn, wal_end_lsn);
}

void checker_check_confirmation(struct simulation *simulation, struct position position) {
    const struct checkpoint_topic *topic = &simulation->checkpoint_topic;
    uint64_t stored_lsn = topic->newest.checkpoint.position.commit_lsn;
    if (!simulation->parameters.has_checkpoint_store || (topic->was_deleted && stored_lsn == 0)) return;
    if (position.commit_lsn > stored_lsn)
        simulation_report_violation(simulation,
                                    "false alarm: the confirmed LSN %" PRIu64 " is beyond the checkpoint at %" PRIu64
                                    ", so the next start would report a gap",
                                    position.commit_lsn, stored_lsn);
}

void checker_check_gap(struct simulation *simulation, const struct checkpoint *checkpoint) {
    if (simulation->gap_session_id != 0 &&
        checkpoint->generation < simulation->gap_session_id * GENERATIONS_PER_SESSION)
        return;
    simulation_report_violation(simulation,
                                "false alarm: a gap is reported after the checkpoint at %" PRIu64
                                ", although the slot and the WAL were not changed since its term began",
                                checkpoint->position.commit_lsn);
}

void checker_check_resend(struct simulation *simulation, struct record_delivery delivery,
                          struct position loaded_position) {
    /* After a gap or the loss of the checkpoint, the next one has no last commit, so a term starts at the slot. */
    if (simulation->gap_session_id != 0 || simulation->checkpoint_topic.was_deleted) return;
    if (delivery.origin != READ_FROM_WAL) return;
    if (!position_is_before(loaded_position, simulation->outbox.rows[delivery.id].position))
        simulation_report_violation(
            simulation, "duplicated: event %zu is sent, although the loaded checkpoint covers it", delivery.id);
}

void checker_check_health(struct simulation *simulation, const struct process *process) {
    const struct checkpoint_write *write = process->sink.checkpoint_write;
    if (!write || simulation->now_ms - process->sink.write_start_ms < MAX_UNREPORTED_STALL_MS) return;
    struct relay_status status = relay_get_status(process->relay);
    if (status.is_relaying && !status.active_error)
        simulation_report_violation(simulation, "unreported: the checkpoint is not stored, and the relay has no error");
}

void checker_check_dead_letter_removal(struct simulation *simulation, size_t id) {
    const struct outbox_row *row = &simulation->outbox.rows[id];
    if (is_event_undelivered(row))
        simulation_report_violation(simulation, "lost: the dead letter of event %zu is removed undelivered", id);
    if (is_mark_missing(simulation, row))
        simulation_report_violation(simulation, "mismarked: the dead letter of event %zu is removed before its mark",
                                    id);
}

bool checker_check_record(struct simulation *simulation, const struct record *record,
                          struct record_delivery *delivery) {
    if (!outbox_identify_record(&simulation->outbox, record, delivery) ||
        !simulation->outbox.rows[delivery->id].is_committed_outbox_row) {
        simulation_report_violation(simulation, "phantom: a record for topic %.*s matches no committed outbox row",
                                    SLICE_FORMAT_ARGS(record->topic));
        return false;
    }
    return true;
}

void checker_check_transaction(struct simulation *simulation, const struct record_delivery *deliveries, size_t count) {
    unsigned record_masks[MAX_ROWS] = {};
    for (size_t i = 0; i < count; i++) record_masks[deliveries[i].id] |= 1u << deliveries[i].index;
    for (size_t i = 0; i < count; i++) {
        size_t id = deliveries[i].id;
        if (record_masks[id] != (1u << simulation->outbox.rows[id].record_count) - 1)
            simulation_report_violation(simulation, "partial: a transaction commits only some records of event %zu",
                                        id);
    }
}

/* Returns whether one of the first `record_count` records of `row` has yet to arrive in `partition`. */
static bool has_undelivered_record(const struct outbox_row *row, unsigned record_count, unsigned partition) {
    for (unsigned index = 0; index < record_count; index++)
        if (outbox_row_get_partition(row, index) == partition && is_record_undelivered(row, index)) return true;
    return false;
}

/* Within a partition, the first deliveries of a key's records must arrive in order. */
static void check_order(struct simulation *simulation, struct record_delivery delivery) {
    const struct outbox_row *row = &simulation->outbox.rows[delivery.id];
    if (!is_record_undelivered(row, delivery.index)) return;
    unsigned partition = outbox_row_get_partition(row, delivery.index);
    if (has_undelivered_record(row, delivery.index, partition))
        simulation_report_violation(simulation, "reordered: record %u of event %zu arrived before an earlier record",
                                    delivery.index, delivery.id);
    if (row->key == NULL_KEY) return;
    for (size_t earlier_id = 0; earlier_id < delivery.id; earlier_id++) {
        const struct outbox_row *earlier = &simulation->outbox.rows[earlier_id];
        if (earlier->key == row->key && has_undelivered_record(earlier, earlier->record_count, partition))
            simulation_report_violation(simulation, "reordered: event %zu arrived before event %zu of its key",
                                        delivery.id, earlier_id);
    }
}

static void check_duplicates(struct simulation *simulation, struct record_delivery delivery) {
    const struct parameters *parameters = &simulation->parameters;
    const struct outbox_row *row = &simulation->outbox.rows[delivery.id];
    bool has_failures = parameters->fault_profile == PROFILE_ALL_FAULTS;
    if (has_failures && !parameters->is_exactly_once) return;
    /* A recovery may repeat any row. */
    if (simulation->gap_session_id != 0) return;
    /* A snapshot without a checkpoint starts again, and any snapshot repeats a row whose mark was lost. Without
     * transactions, a dead letter is redelivered whole even if some of its records have arrived. */
    const unsigned *counts = row->delivery_counts[delivery.index];
    bool may_repeat_table_rows =
        simulation->coverage[COVERAGE_SNAPSHOT_REPEATED] > 0 || (has_failures && parameters->should_mark_rows);
    bool may_repeat_dead_letters =
        has_failures || may_repeat_table_rows || (row->record_count > 1 && !parameters->is_exactly_once);
    unsigned delivery_count = counts[READ_FROM_WAL];
    if (!may_repeat_table_rows) delivery_count += counts[READ_FROM_TABLE];
    if (!may_repeat_dead_letters) delivery_count += counts[READ_FROM_DEAD_LETTER];
    if (delivery_count > 1)
        simulation_report_violation(simulation, "duplicated: record %u of event %zu arrived twice %s", delivery.index,
                                    delivery.id, has_failures ? "with exactly-once" : "without a failure");
}

void checker_record_arrival(struct simulation *simulation, struct record_delivery delivery) {
    TRACE(simulation, "arrival of %zu.%u from origin %d", delivery.id, delivery.index, delivery.origin);
    struct outbox_row *row = &simulation->outbox.rows[delivery.id];
    if (delivery.index > 0) simulation_record_coverage(simulation, COVERAGE_MULTI_RECORD_ARRIVAL, delivery.id);
    if (row->defect == DEFECT_TOO_LARGE)
        simulation_report_violation(simulation,
                                    "partial: record %u of event %zu arrived, although record %u is too large",
                                    delivery.index, delivery.id, row->defective_record);
    check_order(simulation, delivery);
    row->delivery_counts[delivery.index][delivery.origin]++;
    check_duplicates(simulation, delivery);
}

const char *checker_find_unfinished_work(const struct simulation *simulation) {
    const struct database *database = &simulation->database;
    if (simulation->dead_letters.row_count > 0) return "dead letters remain";
    if (database->confirmed_lsn < database->wal_end_lsn || !database->has_slot) return "the slot is behind";
    for (size_t id = 0; id < simulation->outbox.row_count; id++)
        if (is_event_undelivered(&simulation->outbox.rows[id])) return "events are undelivered";
    return nullptr;
}
