#include "simulation.h"

/* An abandoned write is delayed, so that it can arrive after those of a later leader. */
constexpr uint64_t ABANDONED_WRITE_PERIOD = 40;

struct checkpoint_record checkpoint_record_create(const struct checkpoint *checkpoint) {
    if (!checkpoint) return (struct checkpoint_record){};
    return (struct checkpoint_record){.checkpoint = *checkpoint, .state = source_state_parse(checkpoint)};
}

struct checkpoint checkpoint_topic_load(const struct checkpoint_topic *topic) {
    struct checkpoint checkpoint = topic->newest.checkpoint;
    if (checkpoint_exists(&checkpoint)) checkpoint.source_state = source_state_get_bytes(&topic->newest.state);
    return checkpoint;
}

void checkpoint_topic_append(struct simulation *simulation, const struct checkpoint_record *record) {
    struct checkpoint_topic *topic = &simulation->checkpoint_topic;
    const struct checkpoint *checkpoint = &record->checkpoint;
    TRACE(simulation,
          "checkpoint at %" PRIu64 "+%" PRIu64 ", generation %" PRIu64 ", last commit %" PRIu64 ", row %zu of %zu",
          checkpoint->position.commit_lsn, checkpoint->position.ordinal, checkpoint->generation,
          checkpoint->last_commit.lsn, record->state.next_row_id, record->state.snapshot_end_id);
    if (checkpoint->position.row_sequence != 0)
        simulation_report_violation(simulation, "misuse: a checkpoint has a row sequence");
    if (checkpoint->generation < topic->newest.checkpoint.generation)
        simulation_record_coverage(simulation, COVERAGE_LATE_CHECKPOINT, checkpoint->generation);
    const struct checkpoint_record *newest = &topic->newest;
    if (checkpoint->generation == newest->checkpoint.generation && record->write_number < newest->write_number) return;
    if (!checkpoint_is_older(checkpoint, &newest->checkpoint)) topic->newest = *record;
}

struct checkpoint_write *checkpoint_topic_start_write(struct checkpoint_topic *topic,
                                                      const struct checkpoint *checkpoint) {
    struct checkpoint_write *write = nullptr;
    for (size_t i = 0; i < MAX_CHECKPOINT_WRITES && (!write || write->state != WRITE_UNUSED); i++) {
        struct checkpoint_write *candidate = &topic->writes[i];
        if (candidate->state == WRITE_UNUSED || candidate->state == WRITE_ABANDONED) write = candidate;
    }
    assert(write);
    *write = (struct checkpoint_write){.state = WRITE_PENDING, .record = checkpoint_record_create(checkpoint)};
    write->record.write_number = ++topic->write_count;
    return write;
}

void checkpoint_topic_run_tick(struct simulation *simulation) {
    struct checkpoint_topic *topic = &simulation->checkpoint_topic;
    if (!broker_is_up(simulation) || topic->is_denied) return;
    for (size_t i = 0; i < MAX_CHECKPOINT_WRITES; i++) {
        struct checkpoint_write *write = &topic->writes[i];
        if (write->state == WRITE_PENDING && should_progress(simulation))
            write->state = WRITE_STORED;
        else if (write->state == WRITE_ABANDONED && draw_one_in(simulation, ABANDONED_WRITE_PERIOD))
            write->state = WRITE_UNUSED;
        else
            continue;
        checkpoint_topic_append(simulation, &write->record);
    }
}
