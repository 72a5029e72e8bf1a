#include "simulation.h"

constexpr uint64_t WAL_RECORD_BYTES = 8;
constexpr uint64_t SMALL_TRANSACTION_ROWS = 4;
constexpr uint64_t LARGE_TRANSACTION_ROWS = 12;

static enum defect draw_defect(struct simulation *simulation) {
    if (!simulation->parameters.has_defects || !draw_one_in(simulation, 8)) return DEFECT_NONE;
    if (draw_one_in(simulation, 2)) return DEFECT_REJECTED;
    return draw_one_in(simulation, 2) ? DEFECT_NO_ROUTE : DEFECT_TOO_LARGE;
}

static unsigned draw_record_count(struct simulation *simulation, enum defect defect) {
    /* A row that is written before the slot exists may be read by a snapshot, which yields at most one record. */
    if (!simulation->parameters.has_multi_record_changes || !simulation->database.has_slot) return 1;
    if (defect == DEFECT_NONE && draw_one_in(simulation, 10)) return 0;
    return 1 + (unsigned)draw_below(simulation, MAX_RECORDS_PER_CHANGE);
}

static void write_row(struct simulation *simulation, struct position position, bool is_committed) {
    struct outbox_row row = {.position = position};
    row.key =
        draw_one_in(simulation, 12) ? NULL_KEY : (unsigned)draw_below(simulation, simulation->parameters.key_count);
    row.defect = draw_defect(simulation);
    row.record_count = draw_record_count(simulation, row.defect);
    if (row.defect != DEFECT_NONE) row.defective_record = (unsigned)draw_below(simulation, row.record_count);
    row.is_committed_outbox_row = is_committed && !draw_one_in(simulation, 12);
    size_t id = outbox_add_row(&simulation->outbox, row);
    TRACE(simulation, "row %zu at %" PRIu64 "+%" PRIu64 ": key %u, %u records, defect %d in record %u, event %d", id,
          position.commit_lsn, position.ordinal, row.key, row.record_count, row.defect, row.defective_record,
          row.is_committed_outbox_row);
}

void database_write_unrelated_wal(struct simulation *simulation) {
    simulation->database.wal_end_lsn += WAL_RECORD_BYTES * (1 + draw_below(simulation, 4));
}

void database_write_transaction(struct simulation *simulation) {
    struct database *database = &simulation->database;
    size_t row_count =
        draw_below(simulation, draw_one_in(simulation, 6) ? LARGE_TRANSACTION_ROWS : SMALL_TRANSACTION_ROWS);
    if (simulation->outbox.row_count + row_count > MAX_ROWS || database->commit_count == COUNT_OF(database->commits))
        return;
    /* Otherwise this commit record directly follows the last one, as happens when transactions overlap. */
    if (draw_one_in(simulation, 2)) database_write_unrelated_wal(simulation);
    struct transaction transaction = {
        .commit_lsn = database->wal_end_lsn,
        .end_lsn = database->wal_end_lsn + WAL_RECORD_BYTES,
        /* A restored server assigns the same ids again, at other times. */
        .xid = (uint32_t)database->commit_count + 1,
        .commit_time_us = ++database->last_commit_time_us,
        .first_row_id = simulation->outbox.row_count,
        .row_count = row_count,
    };
    bool is_committed = !draw_one_in(simulation, 10);
    for (size_t i = 0; i < row_count; i++)
        write_row(simulation, (struct position){.commit_lsn = transaction.commit_lsn, .ordinal = i + 1}, is_committed);
    database->wal_end_lsn = transaction.end_lsn;
    if (is_committed) database->commits[database->commit_count++] = transaction;
}

uint64_t database_try_lock(struct simulation *simulation) {
    struct database *database = &simulation->database;
    if (database_is_session_alive(simulation, database->leader_session_id)) return 0;
    database->leader_expiry_ms = UINT64_MAX;
    database->leader_session_id = ++database->last_session_id;
    return database->leader_session_id;
}

void database_end_session(struct simulation *simulation, uint64_t session_id, uint64_t delay_ms) {
    struct database *database = &simulation->database;
    if (session_id == database->leader_session_id)
        database->leader_expiry_ms = min_u64(database->leader_expiry_ms, simulation->now_ms + delay_ms);
}

bool database_is_session_alive(const struct simulation *simulation, uint64_t session_id) {
    const struct database *database = &simulation->database;
    return session_id != 0 && session_id == database->leader_session_id &&
           simulation->now_ms < database->leader_expiry_ms;
}

void database_confirm_lsn(struct simulation *simulation, uint64_t lsn, bool should_persist) {
    struct database *database = &simulation->database;
    if (lsn > database->confirmed_lsn) TRACE(simulation, "slot at %" PRIu64, lsn);
    database->confirmed_lsn = max_u64(database->confirmed_lsn, lsn);
    if (should_persist) database->persisted_lsn = database->confirmed_lsn;
}

void database_restart(struct simulation *simulation) {
    struct database *database = &simulation->database;
    if (database->persisted_lsn < database->confirmed_lsn)
        simulation_record_coverage(simulation, COVERAGE_SLOT_REWOUND, database->persisted_lsn);
    database->confirmed_lsn = database->persisted_lsn;
    database->leader_session_id = 0;
}

/* Returns a random record boundary from `min_lsn`, rounded up, to the end of the WAL. */
static uint64_t draw_lsn(struct simulation *simulation, uint64_t min_lsn) {
    uint64_t wal_end_lsn = simulation->database.wal_end_lsn;
    return wal_end_lsn - WAL_RECORD_BYTES * draw_below(simulation, (wal_end_lsn - min_lsn) / WAL_RECORD_BYTES + 1);
}

void database_advance_slot(struct simulation *simulation) {
    struct database *database = &simulation->database;
    database->leader_session_id = 0;
    uint64_t lsn = draw_lsn(simulation, database->confirmed_lsn);
    simulation_record_coverage(simulation, COVERAGE_SLOT_ADVANCED, lsn);
    for (size_t id = 0; id < simulation->outbox.row_count; id++) {
        struct outbox_row *row = &simulation->outbox.rows[id];
        if (row->position.commit_lsn >= database->confirmed_lsn && row->position.commit_lsn < lsn)
            row->is_skipped = true;
    }
    database_confirm_lsn(simulation, lsn, true);
}

void database_restore(struct simulation *simulation) {
    struct database *database = &simulation->database;
    uint64_t lsn = draw_lsn(simulation, database->creation_lsn);
    simulation_record_coverage(simulation, COVERAGE_RESTORE, lsn);
    database->restore_count++;
    database->wal_end_lsn = lsn;
    database->persisted_lsn = min_u64(database->persisted_lsn, lsn);
    database_restart(simulation);
    while (database->commit_count > 0 && database->commits[database->commit_count - 1].commit_lsn >= lsn)
        database->commit_count--;
    for (size_t id = 0; id < simulation->outbox.row_count; id++) {
        struct outbox_row *row = &simulation->outbox.rows[id];
        if (row->position.commit_lsn < lsn) continue;
        row->is_erased = true;
        row->is_deleted = true;
        row->is_discarded = true;
    }
}
