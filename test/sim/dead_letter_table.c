#include "simulation.h"

/* Beyond every change of a transaction, so that a table row never takes the position of one. */
constexpr uint64_t MIN_TABLE_ROW_ORDINAL = 1ULL << 40;

bool dead_letter_table_has_event(const struct dead_letter_table *table, size_t event_id) {
    for (size_t i = 0; i < table->row_count; i++)
        if (table->rows[i].event_id == event_id) return true;
    return false;
}

void dead_letter_table_delete_row(struct dead_letter_table *table, size_t index) {
    table->row_count--;
    memmove(&table->rows[index], &table->rows[index + 1], (table->row_count - index) * sizeof *table->rows);
}

static bool is_row_before(const struct dead_letter_row *left, const struct dead_letter_row *right) {
    return position_is_before(position_from_stored(left->position), position_from_stored(right->position));
}

static void record_insert_coverage(struct simulation *simulation, const struct dead_letter_row *row) {
    simulation_record_coverage(simulation, row->has_reason ? COVERAGE_DEAD_LETTERED : COVERAGE_DEAD_LETTERED_BEHIND_KEY,
                               row->event_id);
    const struct outbox_row *outbox_row = &simulation->outbox.rows[row->event_id];
    if (outbox_row->record_count <= 1) return;
    simulation_record_coverage(simulation, COVERAGE_MULTI_RECORD_DEAD_LETTER, row->event_id);
    if (outbox_row_count_deliveries(outbox_row, 0) > 0 &&
        outbox_row_count_deliveries(outbox_row, outbox_row->record_count - 1) == 0)
        simulation_record_coverage(simulation, COVERAGE_PARTLY_DELIVERED_DEAD_LETTER, row->event_id);
}

bool dead_letter_table_insert_event(struct simulation *simulation, const struct event *event) {
    struct dead_letter_table *table = &simulation->dead_letters;
    struct dead_letter_row row = {
        .number = ++table->last_number,
        .event_id = outbox_parse_id(event->id),
        .position = position_to_stored(event->change.position),
        .has_reason = event->error != nullptr,
    };
    simulation->outbox.rows[row.event_id].is_parking_requested = false;
    /* A table row has no durable position, so it is inserted after the newest dead letter. */
    if (!change_is_from_wal(&event->change)) {
        if (dead_letter_table_has_event(table, row.event_id)) return false;
        row.position = table->row_count > 0 ? table->rows[table->row_count - 1].position : (struct stored_position){};
        if (row.position.commit_lsn != 0) row.position.ordinal = max_u64(row.position.ordinal, MIN_TABLE_ROW_ORDINAL);
        row.position.ordinal++;
    }
    size_t index = 0;
    while (index < table->row_count && is_row_before(&table->rows[index], &row)) index++;
    if (index < table->row_count && !is_row_before(&row, &table->rows[index])) return false;
    memmove(&table->rows[index + 1], &table->rows[index], (table->row_count - index) * sizeof row);
    table->rows[index] = row;
    table->row_count++;
    record_insert_coverage(simulation, &row);
    return row.has_reason;
}

void dead_letter_table_apply_result(struct simulation *simulation, const struct redelivery_result *result) {
    struct dead_letter_table *table = &simulation->dead_letters;
    for (size_t i = 0; i < table->row_count; i++) {
        struct dead_letter_row *row = &table->rows[i];
        if (row->number != result->number) continue;
        if (result->is_delivered) {
            simulation_record_coverage(simulation, COVERAGE_REDELIVERED, row->event_id);
            checker_check_dead_letter_removal(simulation, row->event_id);
            dead_letter_table_delete_row(table, i);
        } else if (result->error) {
            simulation_record_coverage(simulation, COVERAGE_REDELIVERY_FAILED, row->event_id);
            row->has_reason = true;
            row->is_retry_requested = false;
        }
        return;
    }
}

size_t dead_letter_table_select_due(const struct simulation *simulation, struct dead_letter_row *selected,
                                    size_t limit) {
    bool is_key_blocked[KEY_COUNT + 1] = {};
    size_t count = 0;
    for (size_t i = 0; i < simulation->dead_letters.row_count && count < limit; i++) {
        const struct dead_letter_row *row = &simulation->dead_letters.rows[i];
        unsigned key = simulation->outbox.rows[row->event_id].key;
        if (row->has_reason && !row->is_retry_requested)
            is_key_blocked[key] = key != NULL_KEY;
        else if (!is_key_blocked[key])
            selected[count++] = *row;
    }
    return count;
}

size_t dead_letter_table_select_oldest_by_key(const struct simulation *simulation, struct dead_letter_row *selected) {
    bool is_key_selected[KEY_COUNT + 1] = {};
    size_t count = 0;
    for (size_t i = 0; i < simulation->dead_letters.row_count; i++) {
        const struct dead_letter_row *row = &simulation->dead_letters.rows[i];
        unsigned key = simulation->outbox.rows[row->event_id].key;
        if (!is_key_selected[key]) selected[count++] = *row;
        is_key_selected[key] = true;
    }
    return count;
}
