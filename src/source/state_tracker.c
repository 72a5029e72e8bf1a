#include "walrelay/source/state_tracker.h"

enum { PENDING_OLDEST, PENDING_NEWEST };

void state_update_free(struct state_update *update) {
    table_set_free(&update->tables);
    unsent_ranges_free(&update->unsent);
    *update = (struct state_update){};
}

void state_tracker_end_term(struct state_tracker *tracker) {
    source_state_free(&tracker->state);
    memset(tracker->pending, 0, sizeof tracker->pending);
}

void state_tracker_free(struct state_tracker *tracker) {
    buffer_free(&tracker->gap.causes);
}

void state_tracker_count_gap(struct state_tracker *tracker) {
    if (!atomic_exchange(&tracker->has_gap, true)) atomic_fetch_add(&tracker->gap_count, 1);
}

bool state_tracker_report_gap(struct state_tracker *tracker, const struct gap *gap, const char *slot_name,
                              const struct catalog *catalog, struct error *error) {
    state_tracker_count_gap(tracker);
    if (!slice_equals(buffer_get_slice(&tracker->gap.causes), buffer_get_slice(&gap->causes))) {
        buffer_free(&tracker->gap.causes);
        tracker->gap = *gap;
        tracker->gap.causes = (struct buffer){};
        buffer_append(&tracker->gap.causes, buffer_get_slice(&gap->causes));
    }
    return gap_set_error(&tracker->gap, slot_name, catalog, error);
}

void state_tracker_clear_gap(struct state_tracker *tracker) {
    atomic_store(&tracker->has_gap, false);
    buffer_free(&tracker->gap.causes);
}

void state_tracker_begin_update(const struct state_tracker *tracker, struct state_update *update) {
    state_update_free(update);
    update->delivered = xid_history_get_newest(&tracker->state.delivered);
    unsent_ranges_copy(&update->unsent, tracker->unsent);
}

/* The loop thread replaces `state.tables` only between checks, so the worker may read it. */
static bool check_tables(struct state_tracker *tracker, struct connection *connection, const char *slot_name,
                         const struct catalog *catalog, struct xid_watermark delivered, struct error *error) {
    struct gap gap = {};
    bool ok = table_set_compare(&tracker->state.tables, connection, catalog, delivered, &gap.causes, error);
    if (ok && gap_exists(&gap)) {
        gap_set_range(&gap, delivered, catalog);
        ok = state_tracker_report_gap(tracker, &gap, slot_name, catalog, error);
    }
    buffer_free(&gap.causes);
    return ok;
}

bool state_tracker_check_catalog(struct state_tracker *tracker, struct connection *connection, const char *slot_name,
                                 const struct catalog *catalog, struct state_update *update, struct error *error) {
    if (!check_tables(tracker, connection, slot_name, catalog, update->delivered, error)) return false;
    if (!catalog_check_published(catalog, error)) return false;
    update->watermark = catalog->watermark;
    update->tables = table_set_from_catalog(catalog);
    table_set_append_absent_tables(&update->tables, &tracker->state.tables, catalog);
    if (!tracker->is_persistent) return true;
    return unsent_ranges_update_attachments(&update->unsent, connection, catalog, slot_name,
                                            &update->has_unsent_changed, error);
}

void state_tracker_apply_update(struct state_tracker *tracker, struct state_update *update) {
    table_set_free(&tracker->state.tables);
    tracker->state.tables = update->tables;
    update->tables = (struct table_set){};
    if (update->has_unsent_changed) unsent_ranges_copy(tracker->unsent, &update->unsent);
    state_tracker_add_watermark(tracker, update->watermark);
    state_update_free(update);
}

/* The oldest is never replaced, so that watermarks are also delivered while delivery stays behind the WAL's end. */
void state_tracker_add_watermark(struct state_tracker *tracker, struct xid_watermark watermark) {
    tracker->pending[tracker->pending[PENDING_OLDEST].xid ? PENDING_NEWEST : PENDING_OLDEST] = watermark;
}

static bool is_delivered(const struct state_tracker *tracker, struct xid_watermark watermark, uint64_t completed_lsn) {
    return watermark.xid != 0 && watermark.lsn <= completed_lsn && tracker->state.snapshot.kind == SNAPSHOT_NONE;
}

void state_tracker_record_completed(struct state_tracker *tracker, uint64_t completed_lsn) {
    while (is_delivered(tracker, tracker->pending[PENDING_OLDEST], completed_lsn)) {
        xid_history_add(&tracker->state.delivered, tracker->pending[PENDING_OLDEST]);
        tracker->pending[PENDING_OLDEST] = tracker->pending[PENDING_NEWEST];
        tracker->pending[PENDING_NEWEST] = (struct xid_watermark){};
    }
}

void state_tracker_complete_snapshot(struct state_tracker *tracker) {
    xid_history_add(&tracker->state.delivered, tracker->state.snapshot.watermark);
    source_state_clear_snapshot(&tracker->state);
}

void state_tracker_encode(const struct state_tracker *tracker, uint64_t lsn, json_t *token, struct buffer *json) {
    struct source_state state = tracker->state; /* borrows the tables */
    state.snapshot.token = token;
    for (size_t i = 0; i < COUNT_OF(tracker->pending); i++)
        if (is_delivered(tracker, tracker->pending[i], lsn)) xid_history_add(&state.delivered, tracker->pending[i]);
    source_state_encode(&state, tracker->unsent, json);
}
