#include "processor.h"

#include "simulation.h"

/* Replaces the single record in `records` by the records of `row`. */
static void expand_records(const struct outbox_row *row, struct record_list *records) {
    struct record original = records->records[0];
    records->count = 0;
    for (unsigned index = 0; index < row->record_count; index++) {
        struct record *record = record_list_append(records);
        *record = original;
        if (index == 0) continue;
        record->topic = outbox_row_get_topic_name(row, index);
        record->timestamp_ms = index;
    }
}

static enum poll_result process_change(void *self, const struct change *change, struct record_list *records,
                                       struct error *error) {
    struct simulation *simulation = self;
    /* The real processor is configured for an outbox, whose events are inserts. */
    struct change outbox_change = *change;
    if (change->operation == CHANGE_UPDATE) outbox_change.operation = CHANGE_INSERT;
    enum poll_result result = processor_process_change(&simulation->record_processor, &outbox_change, records, error);
    if (result != POLL_DONE) return result;

    if (simulation->now_ms < simulation->registry_down_until_ms) {
        simulation_record_coverage(simulation, COVERAGE_SCHEMA_PENDING, true);
        fail_operation(error, ERROR_TRANSIENT, "the schema registry is down");
        error->cause = CAUSE_REGISTRY;
        return POLL_STALLED;
    }
    if (should_inject_failure(simulation)) {
        simulation_record_coverage(simulation, COVERAGE_SCHEMA_PENDING, false);
        return POLL_PENDING;
    }
    size_t id = outbox_parse_id(records->event_id);
    expand_records(&simulation->outbox.rows[id], records);
    if (records->count == 0) simulation_record_coverage(simulation, COVERAGE_FILTERED_CHANGE, id);
    return POLL_DONE;
}

struct processor simulated_processor_get_interface(struct simulation *simulation) {
    static const struct processor_ops ops = {.process_change = process_change};
    return (struct processor){.self = simulation, .ops = &ops};
}
