#include "processor.h"
#include "simulation.h"

constexpr uint64_t MAX_SUSPENSION_MS = 6000;
constexpr uint64_t MAX_DETECTION_DELAY_MS = 1000;

static char get_process_label(const struct process *process, const struct simulation *simulation) {
    return (char)('A' + (process - simulation->processes));
}

void process_start(struct process *process, struct simulation *simulation) {
    const struct parameters *parameters = &simulation->parameters;
    struct relay_dependencies dependencies = {
        .source = simulated_source_init(&process->source, simulation),
        .processor = simulated_processor_get_interface(simulation),
        .sink = simulated_sink_init(&process->sink, simulation),
        .dead_letter_store = simulated_store_init(&process->store, &process->source),
    };
    if (parameters->should_mark_rows)
        dependencies.row_marker = simulated_marker_init(&process->marker, &process->source);
    struct relay_config config = {
        .should_dead_letter_automatically = parameters->should_dead_letter_automatically,
        .is_exactly_once = parameters->is_exactly_once,
        .should_store_checkpoints = parameters->has_checkpoint_store,
        .retry = {.min_delay_ms = 50, .max_delay_ms = 500, .blocked_delay_ms = parameters->blocked_retry_ms},
        .memory_limit_bytes = parameters->memory_limit_bytes,
    };
    process->suspended_until_ms = 0;
    process->is_stopping = false;
    process->relay = relay_create(&dependencies, &config);
}

void process_run_step(struct process *process, struct simulation *simulation) {
    if (!process->relay || simulation->now_ms < process->suspended_until_ms) return;
    simulation->process_label = get_process_label(process, simulation);
    relay_set_paused(process->relay, simulation->is_paused);
    relay_run_step(process->relay, simulation->now_ms);
    checker_check_health(simulation, process);
    if (relay_get_status(process->relay).is_stopped) {
        if (!process->is_stopping)
            simulation_report_violation(simulation, "stalled: a relay stopped without a request");
        simulation_record_coverage(simulation, COVERAGE_CLEAN_STOP, 0);
        process_kill(process);
    }
    simulation->process_label = ' ';
}

void process_request_stop(struct process *process, struct simulation *simulation) {
    if (!process->relay || process->is_stopping) return;
    TRACE(simulation, "stop %c", get_process_label(process, simulation));
    process->is_stopping = true;
    relay_request_stop(process->relay, simulation->now_ms);
}

/* The server may end the session during the suspension. The process then continues with what it had already received,
 * until it detects the disconnection. */
void process_suspend(struct process *process, struct simulation *simulation) {
    if (!process->relay || !simulated_source_is_connected(&process->source)) return;
    uint64_t duration_ms = 1 + draw_below(simulation, MAX_SUSPENSION_MS);
    process->suspended_until_ms = simulation->now_ms + duration_ms;
    process->source.disconnect_detection_ms =
        process->suspended_until_ms + draw_below(simulation, MAX_DETECTION_DELAY_MS);
    if (!draw_one_in(simulation, 4))
        database_end_session(simulation, process->source.session_id, draw_below(simulation, duration_ms));
    simulation_record_coverage(simulation, COVERAGE_SUSPEND, duration_ms);
}

void process_kill(struct process *process) {
    if (!process->relay) return;
    relay_destroy(process->relay);
    process->relay = nullptr;
    simulated_source_disconnect(&process->source);
    simulated_sink_abandon_producer(&process->sink);
}

const struct error *process_get_active_error(const struct process *process) {
    const struct error *error = process->relay ? relay_get_status(process->relay).active_error : nullptr;
    return error && error->kind != ERROR_STANDBY ? error : nullptr;
}
