#include "scenario.h"

#include "faults.h"
#include "operator.h"
#include "walrelay/record/processor.h"

constexpr uint64_t MAX_FAULT_TICKS = 400;
constexpr uint64_t FORCED_PROGRESS_PERIOD = 4;
constexpr uint64_t MAX_RECOVERY_TICK_MS = 200;
/* A stalled producer is replaced after up to two minutes, and the operator is slow. */
constexpr uint64_t RECOVERY_TIMEOUT_MS = 300'000;
constexpr uint64_t STOP_TIMEOUT_MS = 15'000;
constexpr uint64_t INITIAL_LSN = 1000;

/* Evaluates to one of the listed numbers, at random. */
#define DRAW_FROM(simulation, ...)                                                                                     \
    ((const uint64_t[]){__VA_ARGS__})[draw_below(simulation, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))]

/* The finalizer of SplitMix64. Without it, consecutive seeds would give similar sequences. */
static uint64_t hash_seed(uint64_t seed) {
    seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9ULL;
    seed = (seed ^ seed >> 27) * 0x94d049bb133111ebULL;
    return seed ^ seed >> 31;
}

static enum fault_profile draw_fault_profile(struct simulation *simulation) {
    if (!draw_one_in(simulation, 3)) return PROFILE_ALL_FAULTS;
    return draw_one_in(simulation, 2) ? PROFILE_CLEAN_STOPS : PROFILE_BLOCKING_ERRORS;
}

/* A recovery reads table rows, which have one record. The simulated restore does not rewind the dead letters. */
static enum gap_fault draw_gap_fault(struct simulation *simulation) {
    const struct parameters *parameters = &simulation->parameters;
    if (parameters->fault_profile != PROFILE_ALL_FAULTS || !parameters->has_checkpoint_store) return GAP_FAULT_NONE;
    if (parameters->has_multi_record_changes || draw_one_in(simulation, 3)) return GAP_FAULT_NONE;
    return parameters->has_defects || draw_one_in(simulation, 4) ? GAP_FAULT_ADVANCE_SLOT : GAP_FAULT_RESTORE;
}

static void draw_parameters(struct simulation *simulation) {
    struct parameters *parameters = &simulation->parameters;
    parameters->fault_profile = draw_fault_profile(simulation);
    parameters->is_exactly_once = draw_one_in(simulation, 2);
    parameters->has_checkpoint_store = parameters->is_exactly_once || !draw_one_in(simulation, 4);
    parameters->should_mark_rows = draw_one_in(simulation, 3);
    parameters->should_dead_letter_automatically = draw_one_in(simulation, 2);
    parameters->has_defects = parameters->fault_profile != PROFILE_CLEAN_STOPS && !draw_one_in(simulation, 3);
    parameters->has_multi_record_changes = draw_one_in(simulation, 2);
    parameters->gap_fault = draw_gap_fault(simulation);
    parameters->relay_count =
        parameters->fault_profile == PROFILE_BLOCKING_ERRORS ? 1 : DRAW_FROM(simulation, 1, MAX_RELAYS);
    parameters->key_count = DRAW_FROM(simulation, 1, 3, KEY_COUNT);
    parameters->memory_limit_bytes = DRAW_FROM(simulation, 1, 1500, 1 << 20, 1 << 20);
    parameters->producer_queue_capacity =
        DRAW_FROM(simulation, 2, MAX_PRODUCER_QUEUE_CAPACITY, MAX_PRODUCER_QUEUE_CAPACITY);
    parameters->dead_letter_fetch_limit = DRAW_FROM(simulation, 1, 3, MAX_DEAD_LETTERS);
    parameters->blocked_retry_ms = DRAW_FROM(simulation, 200, 2000);
    parameters->max_tick_ms = DRAW_FROM(simulation, 20, 100, 200);
    parameters->operation_failure_period = DRAW_FROM(simulation, 10, 40, 1000);
    parameters->fault_period = DRAW_FROM(simulation, 4, 12, 40);
    parameters->transport_switch_period = DRAW_FROM(simulation, 20, 200, 100'000);
    parameters->confirmation_period = DRAW_FROM(simulation, 1, 1, 50);
    parameters->enabled_faults = draw_below(simulation, 1 << 16);
    TRACE(simulation, "fault profile %d, exactly-once %d, automatic dead letters %d, %zu relays, memory limit %zu",
          parameters->fault_profile, parameters->is_exactly_once, parameters->should_dead_letter_automatically,
          parameters->relay_count, parameters->memory_limit_bytes);
}

static void prepare_servers(struct simulation *simulation) {
    simulation->database.wal_end_lsn = INITIAL_LSN;
    simulation->database.creation_lsn = INITIAL_LSN;
    simulation->database.has_slot = !draw_one_in(simulation, 4);
    if (simulation->database.has_slot) database_confirm_lsn(simulation, INITIAL_LSN, true);
    for (uint64_t remaining = draw_below(simulation, 6); remaining > 0; remaining--)
        database_write_transaction(simulation);
    if (simulation->parameters.has_defects && draw_one_in(simulation, 4))
        simulation->broker.topics[draw_below(simulation, TOPIC_COUNT)] = TOPIC_MISSING;
}

static void run_tick(struct simulation *simulation, uint64_t tick_number, uint64_t max_duration_ms) {
    simulation->now_ms += draw_below(simulation, max_duration_ms);
    simulation->is_progress_forced = tick_number % FORCED_PROGRESS_PERIOD == 0;
    broker_run_tick(simulation);
    checkpoint_topic_run_tick(simulation);
    for (size_t i = 0; i < simulation->parameters.relay_count; i++)
        process_run_step(&simulation->processes[i], simulation);
}

static void restart_processes(struct simulation *simulation) {
    for (size_t i = 0; i < simulation->parameters.relay_count; i++)
        if (!simulation->processes[i].relay && draw_one_in(simulation, 3))
            process_start(&simulation->processes[i], simulation);
}

static void run_with_faults(struct simulation *simulation) {
    simulation->is_injecting_faults = true;
    uint64_t write_period = DRAW_FROM(simulation, 2, 6, 16);
    uint64_t operator_period = DRAW_FROM(simulation, 5, 25);
    for (uint64_t remaining = draw_below(simulation, MAX_FAULT_TICKS); remaining > 0 && !simulation->violation[0];
         remaining--) {
        restart_processes(simulation);
        if (draw_one_in(simulation, write_period)) database_write_transaction(simulation);
        if (draw_one_in(simulation, 16)) database_write_unrelated_wal(simulation);
        if (draw_one_in(simulation, operator_period)) operator_take_action(simulation);
        if (draw_one_in(simulation, simulation->is_paused ? 10 : 200)) simulation->is_paused = !simulation->is_paused;
        faults_run_tick(simulation);
        run_tick(simulation, remaining, simulation->parameters.max_tick_ms);
    }
    simulation->is_injecting_faults = false;
    simulation->is_paused = false;
}

/* Returns a description of unfinished work or of a relay's active error, or nullptr if there is neither. */
static const char *find_unresolved_problem(const struct simulation *simulation) {
    const char *unfinished_work = checker_find_unfinished_work(simulation);
    if (unfinished_work) return unfinished_work;
    for (size_t i = 0; i < simulation->parameters.relay_count; i++) {
        const struct error *error = process_get_active_error(&simulation->processes[i]);
        if (error) return error->message;
    }
    return nullptr;
}

static void run_until_recovered(struct simulation *simulation) {
    TRACE(simulation, "fault injection ends");
    database_write_unrelated_wal(simulation);
    uint64_t deadline_ms = simulation->now_ms + RECOVERY_TIMEOUT_MS;
    for (uint64_t tick_number = 0; !simulation->violation[0]; tick_number++) {
        const char *problem = find_unresolved_problem(simulation);
        if (!problem) return;
        if (simulation->now_ms > deadline_ms) simulation_report_violation(simulation, "stalled: %s", problem);
        restart_processes(simulation);
        operator_take_action(simulation);
        run_tick(simulation, tick_number, MAX_RECOVERY_TICK_MS);
    }
}

static bool has_running_process(const struct simulation *simulation) {
    for (size_t i = 0; i < MAX_RELAYS; i++)
        if (simulation->processes[i].relay) return true;
    return false;
}

static void stop_processes(struct simulation *simulation) {
    uint64_t responsive_ms = simulation->now_ms;
    for (size_t i = 0; i < simulation->parameters.relay_count; i++) {
        struct process *process = &simulation->processes[i];
        process_request_stop(process, simulation);
        responsive_ms =
            max_u64(responsive_ms, max_u64(process->suspended_until_ms, process->source.disconnect_detection_ms));
    }
    for (uint64_t tick_number = 0; has_running_process(simulation) && !simulation->violation[0]; tick_number++) {
        if (simulation->now_ms > responsive_ms + STOP_TIMEOUT_MS)
            simulation_report_violation(simulation, "stalled: a clean stop does not finish");
        run_tick(simulation, tick_number, MAX_RECOVERY_TICK_MS);
    }
}

void scenario_run(struct simulation *simulation, uint64_t seed, bool is_tracing) {
    static const struct record_config config = {.outbox = {.topic_template = "${routedByValue}"}};
    struct record_processor *processor = record_processor_create(&config, (struct record_processor_dependencies){});
    *simulation = (struct simulation){
        .random_state = hash_seed(seed),
        .now_ms = 1,
        .is_tracing = is_tracing,
        .process_label = ' ',
        .record_processor = record_processor_get_interface(processor),
        .relation = fixture_create_relation("id aggregate_type aggregate_id payload"),
    };
    draw_parameters(simulation);
    prepare_servers(simulation);
    run_with_faults(simulation);
    run_until_recovered(simulation);
    stop_processes(simulation);
    for (size_t i = 0; i < MAX_RELAYS; i++) process_kill(&simulation->processes[i]);
    relation_release(simulation->relation);
    record_processor_destroy(processor);
}
