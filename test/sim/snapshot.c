#include "simulation.h"

struct source_state source_state_parse(const struct checkpoint *checkpoint) {
    struct source_state state = {};
    if (checkpoint->source_state.len == sizeof state) memcpy(&state, checkpoint->source_state.ptr, sizeof state);
    return state;
}

struct slice source_state_get_bytes(const struct source_state *state) {
    return (struct slice){.ptr = (const char *)state, .len = sizeof *state};
}

struct source_state source_state_advance(struct source_state state, const struct outbox *outbox, size_t row_count,
                                         struct position position) {
    for (; state.next_row_id < row_count; state.next_row_id++) {
        const struct outbox_row *row = &outbox->rows[state.next_row_id];
        if (!row->is_erased && position_is_before(position, row->position)) break;
    }
    return state;
}

static bool is_in_snapshot(const struct simulation *simulation, size_t id) {
    const struct outbox_row *row = &simulation->outbox.rows[id];
    if (!row->is_committed_outbox_row || row->is_deleted) return false;
    if (!simulation->parameters.should_mark_rows) return true;
    return !row->is_marked && !dead_letter_table_has_event(&simulation->dead_letters, id);
}

size_t snapshot_read_row(struct snapshot *snapshot, const struct simulation *simulation) {
    while (snapshot->next_row_id < snapshot->start.snapshot_end_id) {
        size_t id = snapshot->next_row_id++;
        if (!is_in_snapshot(simulation, id)) continue;
        snapshot->row_ids[snapshot->row_sequence++] = id;
        return id;
    }
    return MAX_ROWS;
}

struct source_state snapshot_get_state(const struct snapshot *snapshot, struct position position) {
    struct source_state state = snapshot->start;
    if (position.row_sequence > 0) state.next_row_id = snapshot->row_ids[position.row_sequence - 1] + 1;
    return state;
}
