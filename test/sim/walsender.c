#include "../unit/support/frames.h"
#include "simulation.h"

static const struct frame_column columns[COLUMN_COUNT] = {
    [ID_COLUMN] = FRAME_COLUMN("id", TYPE_TEXT),
    [ROUTE_COLUMN] = FRAME_COLUMN("aggregate_type", TYPE_TEXT),
    [KEY_COLUMN] = FRAME_COLUMN("aggregate_id", TYPE_TEXT),
    [PAYLOAD_COLUMN] = FRAME_COLUMN("payload", TYPE_TEXT),
};

void walsender_start(struct walsender *walsender, struct simulation *simulation, uint64_t requested_lsn) {
    const struct database *database = &simulation->database;
    uint64_t start_lsn = max_u64(requested_lsn, database->confirmed_lsn);
    /* Decoding resumes at the slot's restart_lsn, so the first keepalives can be behind the confirmed LSN. */
    *walsender = (struct walsender){.decoded_lsn = 1 + draw_below(simulation, database->persisted_lsn)};
    while (walsender->next_commit_index < database->commit_count &&
           database->commits[walsender->next_commit_index].commit_lsn < start_lsn)
        walsender->next_commit_index++;
}

static struct frame create_keepalive(struct walsender *walsender, struct simulation *simulation, uint64_t max_lsn) {
    if (!draw_one_in(simulation, 4)) walsender->decoded_lsn = max_u64(walsender->decoded_lsn, max_lsn);
    if (walsender->is_in_transaction)
        simulation_record_coverage(simulation, COVERAGE_KEEPALIVE_IN_TRANSACTION, walsender->decoded_lsn);
    return (struct frame){.kind = FRAME_KEEPALIVE, .lsn = walsender->decoded_lsn};
}

/* Returns the frame of the next row, or a frame that precedes it. The frame borrows `values`. */
static struct frame create_row_frame(struct walsender *walsender, struct simulation *simulation,
                                     struct slice values[COLUMN_COUNT]) {
    const struct outbox_row *row = &simulation->outbox.rows[walsender->next_row_id];
    uint32_t oid = row->is_committed_outbox_row ? OUTBOX_TABLE_OID : OTHER_TABLE_OID;
    if (!walsender->is_relation_sent[oid]) {
        walsender->is_relation_sent[oid] = true;
        return (struct frame){
            .kind = FRAME_RELATION,
            .oid = oid,
            .schema = "public",
            .name = row->is_committed_outbox_row ? "outbox" : "other",
            .column_count = COLUMN_COUNT,
            .columns = columns,
        };
    }
    outbox_get_values(&simulation->outbox, walsender->next_row_id, READ_FROM_WAL, values);
    struct frame frame = {.oid = oid, .column_count = COLUMN_COUNT, .values = values};
    /* These updates and deletes differ from one stream to the next, so counting them would change the ordinals. */
    if (!simulation->parameters.has_multi_record_changes && draw_one_in(simulation, 10)) {
        simulation_record_coverage(simulation, COVERAGE_UNCOUNTED_UPDATE, walsender->next_row_id);
        frame.kind = draw_one_in(simulation, 2) ? FRAME_UPDATE : FRAME_DELETE;
        return frame;
    }
    frame.kind = row->record_count > 1 ? FRAME_UPDATE : FRAME_INSERT;
    walsender->next_row_id++;
    return frame;
}

static struct frame create_transaction_frame(struct walsender *walsender, struct simulation *simulation,
                                             const struct transaction *transaction, struct slice values[COLUMN_COUNT]) {
    if (draw_one_in(simulation, 8)) return create_keepalive(walsender, simulation, transaction->commit_lsn);
    if (!walsender->is_in_transaction) {
        if (walsender->next_commit_index > 0 && transaction[-1].end_lsn == transaction->commit_lsn)
            simulation_record_coverage(simulation, COVERAGE_ADJACENT_COMMITS, transaction->commit_lsn);
        walsender->is_in_transaction = true;
        walsender->next_row_id = transaction->first_row_id;
        return (struct frame){
            .kind = FRAME_BEGIN,
            .lsn = transaction->commit_lsn,
            .xid = transaction->xid,
            .commit_time_us = transaction->commit_time_us,
        };
    }
    if (walsender->next_row_id < transaction->first_row_id + transaction->row_count)
        return create_row_frame(walsender, simulation, values);
    walsender->is_in_transaction = false;
    walsender->next_commit_index++;
    walsender->decoded_lsn = transaction->end_lsn;
    return (struct frame){.kind = FRAME_COMMIT, .lsn = transaction->commit_lsn, .end_lsn = transaction->end_lsn};
}

bool walsender_encode_next_frame(struct walsender *walsender, struct simulation *simulation, uint64_t end_lsn,
                                 struct buffer *output) {
    const struct database *database = &simulation->database;
    const struct transaction *transaction = &database->commits[walsender->next_commit_index];
    bool has_transaction = walsender->next_commit_index < database->commit_count && transaction->end_lsn <= end_lsn;
    if (!has_transaction && walsender->decoded_lsn >= end_lsn) return false;
    struct slice values[COLUMN_COUNT];
    struct frame frame = has_transaction ? create_transaction_frame(walsender, simulation, transaction, values)
                                         : create_keepalive(walsender, simulation, end_lsn);
    frame_encode(&frame, output);
    return true;
}
