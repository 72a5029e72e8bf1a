#include "faults.h"

#include "simulation.h"

constexpr uint64_t MAX_OUTAGE_MS = 4000;
/* Longer than every timeout, and than the broker keeps the state of an idle producer. */
constexpr uint64_t TIME_JUMP_MS = 40'000;

static void stop_process(struct simulation *simulation, struct process *process) {
    process_request_stop(process, simulation);
}

static void crash_process(struct simulation *simulation, struct process *process) {
    if (!process->relay) return;
    simulation_record_coverage(simulation, COVERAGE_CRASH, (uint64_t)(process - simulation->processes));
    if (draw_one_in(simulation, 8)) simulated_source_drop_packets(&process->source);
    process_kill(process);
}

static void suspend_process(struct simulation *simulation, struct process *process) {
    process_suspend(process, simulation);
}

static void disconnect_database(struct simulation *simulation, struct process *process) {
    simulation_record_coverage(simulation, COVERAGE_DISCONNECT, process->source.session_id);
    database_end_session(simulation, process->source.session_id, 0);
}

static void drop_database_packets(struct simulation *, struct process *process) {
    if (process->relay) simulated_source_drop_packets(&process->source);
}

/* With PROFILE_CLEAN_STOPS this happens only while there is no leader, which shows whether a clean stop persisted its
 * position. */
static void restart_database(struct simulation *simulation, struct process *) {
    if (simulation->parameters.fault_profile == PROFILE_ALL_FAULTS ||
        !database_is_session_alive(simulation, simulation->database.leader_session_id))
        database_restart(simulation);
}

static void unpublish_table(struct simulation *simulation, struct process *) {
    /* Ending a term while an event is blocked is a second failure, which repeats the events that passed that event. */
    if (simulation->parameters.fault_profile == PROFILE_BLOCKING_ERRORS && simulation->parameters.has_defects) return;
    simulation_record_coverage(simulation, COVERAGE_TABLE_UNPUBLISHED, 0);
    simulation->database.is_table_unpublished = true;
}

static void deny_topic(struct simulation *simulation, struct process *) {
    if (!simulation->parameters.has_defects) return;
    uint64_t topic = draw_below(simulation, TOPIC_COUNT);
    simulation_record_coverage(simulation, COVERAGE_DENIED_TOPIC, topic);
    simulation->broker.topics[topic] = TOPIC_DENIED;
}

static void deny_checkpoint_topic(struct simulation *simulation, struct process *) {
    if (simulation->parameters.is_exactly_once || !simulation->parameters.has_checkpoint_store) return;
    simulation_record_coverage(simulation, COVERAGE_CHECKPOINT_DENIED, 0);
    simulation->checkpoint_topic.is_denied = true;
}

/* Without a checkpoint, no gap can be detected, no transaction resumed, and no late write recognized. */
static void delete_checkpoint_topic(struct simulation *simulation, struct process *) {
    struct checkpoint_topic *topic = &simulation->checkpoint_topic;
    if (simulation->parameters.is_exactly_once || simulation->parameters.gap_fault != GAP_FAULT_NONE) return;
    if (simulation->parameters.relay_count > 1) return;
    for (size_t i = 0; i < MAX_CHECKPOINT_WRITES; i++)
        if (topic->writes[i].state == WRITE_ABANDONED) return;
    simulation_record_coverage(simulation, COVERAGE_CHECKPOINT_DELETED, 0);
    topic->newest = (struct checkpoint_record){};
    topic->was_deleted = true;
}

/* The application continues to write after a restore, so that the new WAL can reach the LSNs of the old one. */
static void create_gap(struct simulation *simulation, struct process *) {
    constexpr uint64_t MAX_NEW_TRANSACTIONS = 6;
    enum gap_fault fault = simulation->parameters.gap_fault;
    if (fault == GAP_FAULT_NONE || !simulation->database.has_slot) return;
    if (!checkpoint_exists(&simulation->checkpoint_topic.newest.checkpoint)) return;
    simulation->gap_session_id = simulation->database.last_session_id + 1;
    if (fault == GAP_FAULT_ADVANCE_SLOT) {
        database_advance_slot(simulation);
        return;
    }
    database_restore(simulation);
    for (uint64_t remaining = draw_below(simulation, MAX_NEW_TRANSACTIONS); remaining > 0; remaining--)
        database_write_transaction(simulation);
}

static void stop_broker(struct simulation *simulation, struct process *) {
    simulation->broker.down_until_ms = simulation->now_ms + draw_below(simulation, MAX_OUTAGE_MS);
    simulation_record_coverage(simulation, COVERAGE_BROKER_DOWN, simulation->broker.down_until_ms);
}

static void stop_registry(struct simulation *simulation, struct process *) {
    simulation->registry_down_until_ms = simulation->now_ms + draw_below(simulation, MAX_OUTAGE_MS);
}

static void drop_broker_responses(struct simulation *simulation, struct process *process) {
    if (!process->sink.producer) return;
    simulation_record_coverage(simulation, COVERAGE_UNRESPONSIVE_BROKER, 0);
    process->sink.producer->is_unresponsive = true;
}

static void fail_producer(struct simulation *simulation, struct process *process) {
    if (!process->sink.producer) return;
    simulation_record_coverage(simulation, COVERAGE_FATAL_ERROR, 0);
    process->sink.producer->has_fatal_error = true;
}

static void advance_clock(struct simulation *simulation, struct process *) {
    for (size_t i = 0; i < MAX_PRODUCERS; i++)
        if (simulation->broker.producers[i].unanswered_count > 0) return;
    simulation->now_ms += TIME_JUMP_MS;
}

static const struct fault {
    void (*inject)(struct simulation *simulation, struct process *process);
    enum fault_profile profile; /* PROFILE_ALL_FAULTS also has the faults of the other profiles. */
} faults[] = {
    {.inject = stop_process, .profile = PROFILE_CLEAN_STOPS},
    {.inject = restart_database, .profile = PROFILE_CLEAN_STOPS},
    {.inject = unpublish_table, .profile = PROFILE_BLOCKING_ERRORS},
    {.inject = deny_topic, .profile = PROFILE_BLOCKING_ERRORS},
    {.inject = deny_checkpoint_topic, .profile = PROFILE_BLOCKING_ERRORS},
    {.inject = delete_checkpoint_topic, .profile = PROFILE_ALL_FAULTS},
    {.inject = create_gap, .profile = PROFILE_ALL_FAULTS},
    {.inject = crash_process, .profile = PROFILE_ALL_FAULTS},
    {.inject = suspend_process, .profile = PROFILE_ALL_FAULTS},
    {.inject = disconnect_database, .profile = PROFILE_ALL_FAULTS},
    {.inject = drop_database_packets, .profile = PROFILE_ALL_FAULTS},
    {.inject = stop_broker, .profile = PROFILE_ALL_FAULTS},
    {.inject = drop_broker_responses, .profile = PROFILE_ALL_FAULTS},
    {.inject = fail_producer, .profile = PROFILE_ALL_FAULTS},
    {.inject = advance_clock, .profile = PROFILE_ALL_FAULTS},
    {.inject = stop_registry, .profile = PROFILE_ALL_FAULTS},
};

void faults_run_tick(struct simulation *simulation) {
    const struct parameters *parameters = &simulation->parameters;
    bool has_all_faults = parameters->fault_profile == PROFILE_ALL_FAULTS;
    if (!draw_one_in(simulation, has_all_faults ? parameters->fault_period : 4)) return;
    uint64_t index = draw_below(simulation, COUNT_OF(faults));
    bool is_enabled =
        has_all_faults ? parameters->enabled_faults >> index & 1 : faults[index].profile == parameters->fault_profile;
    if (is_enabled)
        faults[index].inject(simulation, &simulation->processes[draw_below(simulation, parameters->relay_count)]);
}
