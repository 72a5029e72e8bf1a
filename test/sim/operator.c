#include "operator.h"

#include "simulation.h"

static bool has_server_error(const struct simulation *simulation) {
    for (size_t topic = 0; topic < TOPIC_COUNT; topic++)
        if (simulation->broker.topics[topic] != TOPIC_WRITABLE) return true;
    return simulation->database.is_table_unpublished || simulation->checkpoint_topic.is_denied;
}

static void fix_servers(struct simulation *simulation) {
    TRACE(simulation, "servers fixed");
    simulation->database.is_table_unpublished = false;
    simulation->checkpoint_topic.is_denied = false;
    for (size_t topic = 0; topic < TOPIC_COUNT; topic++) simulation->broker.topics[topic] = TOPIC_WRITABLE;
}

static void fix_row(struct simulation *simulation, size_t id) {
    TRACE(simulation, "fix %zu", id);
    struct outbox_row *row = &simulation->outbox.rows[id];
    if (row->defect == DEFECT_REJECTED) row->defect = DEFECT_NONE;
}

static bool has_permanent_defect(const struct outbox_row *row) {
    return row->defect == DEFECT_NO_ROUTE || row->defect == DEFECT_TOO_LARGE;
}

static void unblock_relay(struct simulation *simulation, const struct process *process) {
    static const char prefix[] = "event ";
    const struct error *error = process_get_active_error(process);
    if (!error || !error_requires_action(error) || !string_starts_with(error->message, prefix)) return;
    size_t id = outbox_parse_id((struct slice){.ptr = error->message + strlen(prefix), .len = ID_DIGITS});
    struct outbox_row *row = &simulation->outbox.rows[id];
    if (!has_permanent_defect(row) && (!simulation->is_injecting_faults || draw_one_in(simulation, 2))) {
        fix_row(simulation, id);
    } else if (process->source.is_reading_snapshot && row->defect != DEFECT_NONE && draw_one_in(simulation, 2)) {
        simulation_record_coverage(simulation, COVERAGE_ROW_DELETED, id);
        row->is_deleted = true;
        row->is_discarded = true;
    } else {
        simulation_record_coverage(simulation, COVERAGE_PARK_REQUEST, id);
        row->is_parking_requested = true;
    }
}

/* A dead letter without a reason gets no retry request, because the relay must redeliver it by itself. */
static void handle_dead_letter(struct simulation *simulation, size_t index) {
    struct dead_letter_row *dead_letter = &simulation->dead_letters.rows[index];
    struct outbox_row *row = &simulation->outbox.rows[dead_letter->event_id];
    bool should_discard = simulation->is_injecting_faults ? draw_one_in(simulation, 4)
                                                          : dead_letter->has_reason && has_permanent_defect(row);
    if (should_discard) {
        simulation_record_coverage(simulation, COVERAGE_DISCARD, dead_letter->event_id);
        row->is_discarded = true;
        dead_letter_table_delete_row(&simulation->dead_letters, index);
    } else if (dead_letter->has_reason && !dead_letter->is_retry_requested) {
        if (!simulation->is_injecting_faults || draw_one_in(simulation, 2)) fix_row(simulation, dead_letter->event_id);
        simulation_record_coverage(simulation, COVERAGE_RETRY, dead_letter->event_id);
        dead_letter->is_retry_requested = true;
    }
}

void operator_take_action(struct simulation *simulation) {
    if (has_server_error(simulation) && draw_one_in(simulation, 3)) fix_servers(simulation);
    unblock_relay(simulation, &simulation->processes[draw_below(simulation, simulation->parameters.relay_count)]);
    if (simulation->dead_letters.row_count > 0)
        handle_dead_letter(simulation, draw_below(simulation, simulation->dead_letters.row_count));
}
