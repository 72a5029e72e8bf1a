#include "walrelay/pipeline/pipeline.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/checkpoint/kafka_store.h"
#include "walrelay/dead_letter/store.h"
#include "walrelay/kafka/sink.h"
#include "walrelay/metrics/collector.h"
#include "walrelay/outbox/row_marker.h"
#include "walrelay/pipeline/processor_context.h"
#include "walrelay/pipeline/retention_scheduler.h"
#include "walrelay/source/poll_source.h"
#include "walrelay/source/slot_source.h"

constexpr size_t MEMORY_LIMIT_BYTES = 8 << 20;
/* How long pipeline_destroy waits for a worker, such as the metrics sampler's, whose server does not respond. */
constexpr uint64_t WORKER_EXIT_TIMEOUT_MS = 200;

struct pipeline {
    const struct pipeline_config *config;
    struct pipeline_options options;
    const char *previous_log_context;

    uv_loop_t loop;
    uv_prepare_t step_handle;
    uv_timer_t tick_timer;
    struct worker_group *workers;

    struct processor_context processor_context;
    struct relay_dependencies dependencies;
    struct relay *relay;
    /* Zeroed with a customizer. Otherwise `collector` requires --http, and `retention` requires --retain. */
    struct database_source database_source;
    struct collector *collector;
    struct retention_scheduler *retention;

    /* Written by any thread. */
    atomic_bool is_stop_requested;
    atomic_bool is_pause_requested;
    bool has_applied_stop;
    struct error logged_error; /* the active error that was reported last; ERROR_NONE after "resumed" */
};

static bool is_customized(const struct pipeline *pipeline) {
    return pipeline->options.customizer.configure_dependencies != nullptr;
}

static bool is_one_shot(const struct pipeline *pipeline) {
    return pipeline->options.run_mode != RUN_MODE_RELAY || pipeline->config->source.should_stop_when_caught_up;
}

static bool should_store_checkpoints(const struct pipeline *pipeline) {
    const struct source_config *config = &pipeline->config->source;
    return config->is_checkpoint_enabled && config->has_brokers && pipeline->options.run_mode != RUN_MODE_DROP_SLOT;
}

static struct sink create_kafka_sink(const struct pipeline *pipeline) {
    const struct pipeline_config *config = pipeline->config;
    struct checkpoint_store store = {};
    if (config->kafka.is_exactly_once || should_store_checkpoints(pipeline))
        store = kafka_store_create(&config->kafka, config->capture.publication, config->capture.should_read_messages);
    return kafka_sink_create(pipeline->workers, &config->kafka, &config->retry, store);
}

static void create_default_dependencies(struct pipeline *pipeline) {
    const struct pipeline_config *config = pipeline->config;
    enum run_mode run_mode = pipeline->options.run_mode;
    if (config->source.kind == SOURCE_POLL && run_mode == RUN_MODE_RELAY)
        pipeline->database_source = poll_source_create(pipeline->workers, &config->source);
    else
        pipeline->database_source = slot_source_create(pipeline->workers, &config->source, &config->kafka, run_mode);

    struct leader_term *term = pipeline->database_source.term;
    struct relay_dependencies *dependencies = &pipeline->dependencies;
    dependencies->source = pipeline->database_source.source;
    dependencies->sink = create_kafka_sink(pipeline);
    dependencies->dead_letter_store =
        dead_letter_store_create(&config->dead_letter, &config->capture, term->auxiliary, &term->state);
    if (config->marks.is_enabled)
        dependencies->row_marker =
            row_marker_create(&config->marks, config->source.record, term->auxiliary, &term->state);
    if (config->retention.max_age_ms) pipeline->retention = retention_scheduler_create(pipeline->workers, term);
    if (config->metrics.http_address) {
        pipeline->collector = collector_create(pipeline->workers, &config->metrics, &config->source, &config->kafka);
        dependencies->listener = collector_get_listener(pipeline->collector);
    }
}

static void create_relay(struct pipeline *pipeline) {
    const struct pipeline_config *config = pipeline->config;
    const struct pipeline_customizer *customizer = &pipeline->options.customizer;
    struct relay_config relay_config = {.retry = config->retry, .memory_limit_bytes = MEMORY_LIMIT_BYTES};
    processor_context_init(&pipeline->processor_context, config, pipeline->workers);
    pipeline->dependencies.processor = pipeline->processor_context.processor;
    if (is_customized(pipeline)) {
        customizer->configure_dependencies(customizer->context, pipeline->workers, &pipeline->dependencies);
        relay_config.should_dead_letter_automatically = true;
        relay_config.give_up_after_ms = config->source.give_up_after_ms;
    } else {
        create_default_dependencies(pipeline);
        relay_config.should_dead_letter_automatically =
            dead_letter_config_get_automatic_table(&config->dead_letter) != nullptr;
        relay_config.is_exactly_once = config->kafka.is_exactly_once;
        relay_config.should_store_checkpoints = should_store_checkpoints(pipeline);
        relay_config.give_up_after_ms = is_one_shot(pipeline) ? config->source.give_up_after_ms : 0;
    }
    pipeline->relay = relay_create(&pipeline->dependencies, &relay_config);
    if (pipeline->collector) collector_attach_relay(pipeline->collector, pipeline->relay, pipeline->database_source);
}

struct pipeline *pipeline_create(const struct pipeline_config *config, const struct pipeline_options *options,
                                 struct error *error) {
    struct pipeline *pipeline = memory_allocate(1, sizeof *pipeline);
    int status = uv_loop_init(&pipeline->loop);
    if (status != 0) {
        free(pipeline);
        error_set(error, ERROR_ACTION_REQUIRED, "cannot create an event loop: %s", uv_strerror(status));
        return nullptr;
    }
    pipeline->config = config;
    pipeline->options = *options;
    pipeline->previous_log_context = log_get_context();
    log_set_context(options->name);
    uv_prepare_init(&pipeline->loop, &pipeline->step_handle);
    uv_timer_init(&pipeline->loop, &pipeline->tick_timer);
    pipeline->step_handle.data = pipeline;
    pipeline->tick_timer.data = pipeline;
    pipeline->workers = worker_group_create(&pipeline->loop);
    create_relay(pipeline);
    return pipeline;
}

static void log_new_error(const struct error *error) {
    switch (error->kind) {
    case ERROR_STANDBY:
        log_error(LOG_LEVEL_INFO, "standby: ", error);
        break;
    case ERROR_TRANSIENT:
        log_error(LOG_LEVEL_WARNING, "waiting: ", error);
        break;
    case ERROR_USAGE:
        log_error(LOG_LEVEL_ERROR, "", error);
        break;
    default:
        log_error(LOG_LEVEL_ERROR, "blocked: ", error);
        break;
    }
}

/* Reports each error once, when it becomes active, and logs "resumed" when the relay has recovered. */
static void report_active_error(struct pipeline *pipeline, const struct relay_status *status) {
    const struct error *active_error = status->active_error;
    struct error *logged_error = &pipeline->logged_error;
    if (!active_error) {
        if (!logged_error->kind || !status->is_relaying) return;
        log_message(LOG_LEVEL_INFO, "resumed");
        error_clear(logged_error);
        return;
    }
    if (active_error->kind == logged_error->kind && strcmp(active_error->message, logged_error->message) == 0) return;
    *logged_error = *active_error;
    if (pipeline->collector) collector_record_error(pipeline->collector, status->cause);

    const struct pipeline_customizer *customizer = &pipeline->options.customizer;
    struct error filtered_error = *active_error;
    if (customizer->filter_error && !customizer->filter_error(customizer->context, status->cause, &filtered_error))
        return;
    log_new_error(&filtered_error);
}

static bool is_healthy(const struct relay_status *status) {
    return status->is_relaying && !status->active_error;
}

/* Returns true when the scheduler has no term and no running task, so that the pipeline may end. */
static bool update_retention(struct pipeline *pipeline, const struct relay_status *status) {
    if (!pipeline->retention) return true;
    const struct database_source *source = &pipeline->database_source;
    struct source_stats stats = source->ops->get_stats(source->source.self);
    if (!stats.is_bootstrapped) return retention_scheduler_end_term(pipeline->retention);
    if (is_healthy(status) && !status->is_stopping)
        retention_scheduler_run_if_due(pipeline->retention, stats.confirmed_lsn);
    return false;
}

static void report_progress(const struct pipeline *pipeline, struct backlog backlog, uint64_t delivered_count) {
    const struct pipeline_options *options = &pipeline->options;
    if (options->report_progress)
        options->report_progress(options->progress_context, backlog, delivered_count, uv_now(&pipeline->loop));
}

static void apply_requested_state(struct pipeline *pipeline, uint64_t now_ms) {
    relay_set_paused(pipeline->relay, atomic_load_explicit(&pipeline->is_pause_requested, memory_order_relaxed));
    if (pipeline->has_applied_stop || !atomic_load_explicit(&pipeline->is_stop_requested, memory_order_relaxed)) return;
    pipeline->has_applied_stop = true;
    relay_request_stop(pipeline->relay, now_ms);
}

/* Runs just before the loop sleeps, after the callbacks of the events that woke it. */
static void on_step(uv_prepare_t *handle) {
    struct pipeline *pipeline = handle->data;
    uint64_t now_ms = uv_now(&pipeline->loop);
    apply_requested_state(pipeline, now_ms);
    if (pipeline->collector) collector_begin_step(pipeline->collector);
    relay_run_step(pipeline->relay, now_ms);
    struct relay_status status = relay_get_status(pipeline->relay);
    report_active_error(pipeline, &status);
    bool is_retention_idle = update_retention(pipeline, &status);
    if (!status.is_stopped || !is_retention_idle) return;

    report_progress(pipeline, (struct backlog){}, status.delivered_count);
    uv_prepare_stop(&pipeline->step_handle);
    uv_timer_stop(&pipeline->tick_timer);
    uv_stop(&pipeline->loop);
}

static struct backlog get_backlog(const struct pipeline *pipeline, const struct relay_status *status) {
    const struct pipeline_customizer *customizer = &pipeline->options.customizer;
    if (customizer->get_backlog) return customizer->get_backlog(customizer->context, status);
    const struct database_source *source = &pipeline->database_source;
    if (!source->ops || !is_healthy(status)) return (struct backlog){};
    return source->ops->get_backlog(source->source.self, status->completed_position);
}

static void on_tick(uv_timer_t *handle) {
    struct pipeline *pipeline = handle->data;
    if (pipeline->collector && pipeline->retention)
        collector_set_unsent_row_count(pipeline->collector,
                                       retention_scheduler_get_unsent_row_count(pipeline->retention));
    if (pipeline->collector) collector_update(pipeline->collector);
    struct relay_status status = relay_get_status(pipeline->relay);
    report_progress(pipeline, get_backlog(pipeline, &status), status.delivered_count);
}

/* Logs how the run ended, unless the active error is already logged as the cause, and returns the kind of its failure.
 */
static enum error_kind report_outcome(const struct pipeline *pipeline, const struct relay_status *status) {
    if (status->has_given_up) {
        if (!error_requires_action(status->active_error)) log_error(LOG_LEVEL_ERROR, "gave up: ", status->active_error);
        return status->active_error->kind;
    }
    if (is_customized(pipeline)) return ERROR_NONE;
    if (is_one_shot(pipeline) && !status->is_complete) {
        log_message(LOG_LEVEL_ERROR, "stopped before the work was done; run the command again");
        return ERROR_ACTION_REQUIRED;
    }
    if (pipeline->options.run_mode == RUN_MODE_RELAY)
        log_message(LOG_LEVEL_INFO, "%s; %" PRIu64 " events delivered%s", status->is_complete ? "caught up" : "stopped",
                    status->delivered_count,
                    status->has_undelivered_events ? ", and the rest stay in the slot for the next start" : "");
    return ERROR_NONE;
}

struct pipeline_result pipeline_run(struct pipeline *pipeline) {
    uv_update_time(&pipeline->loop);
    uv_prepare_start(&pipeline->step_handle, on_step);
    uv_timer_start(&pipeline->tick_timer, on_tick, PIPELINE_TICK_MS, PIPELINE_TICK_MS);
    uv_run(&pipeline->loop, UV_RUN_DEFAULT);
    struct relay_status status = relay_get_status(pipeline->relay);
    assert(status.is_stopped);
    return (struct pipeline_result){.error_kind = report_outcome(pipeline, &status), .is_complete = status.is_complete};
}

void pipeline_request_state(struct pipeline *pipeline, enum pipeline_state state) {
    if (state == PIPELINE_STOPPED)
        atomic_store(&pipeline->is_stop_requested, true);
    else
        atomic_store(&pipeline->is_pause_requested, state == PIPELINE_PAUSED);
    worker_group_wake_loop(pipeline->workers);
}

static void destroy_dependencies(const struct relay_dependencies *dependencies) {
    const struct dead_letter_store *store = &dependencies->dead_letter_store;
    const struct source *source = &dependencies->source;
    const struct sink *sink = &dependencies->sink;
    row_marker_destroy(dependencies->row_marker);
    if (store->ops->destroy) store->ops->destroy(store->self);
    if (source->ops->destroy) source->ops->destroy(source->self);
    if (sink->ops->destroy) sink->ops->destroy(sink->self);
}

bool pipeline_destroy(struct pipeline *pipeline) {
    if (!pipeline) return true;
    collector_destroy(pipeline->collector);
    retention_scheduler_destroy(pipeline->retention);
    relay_destroy(pipeline->relay);
    destroy_dependencies(&pipeline->dependencies);
    processor_context_free(&pipeline->processor_context);

    uv_close((uv_handle_t *)&pipeline->step_handle, nullptr);
    uv_close((uv_handle_t *)&pipeline->tick_timer, nullptr);
    worker_group_close(pipeline->workers);
    uv_run(&pipeline->loop, UV_RUN_DEFAULT);
    [[maybe_unused]] int close_status = uv_loop_close(&pipeline->loop);
    assert(close_status == 0);

    bool have_workers_exited = worker_group_destroy(pipeline->workers, WORKER_EXIT_TIMEOUT_MS);
    log_set_context(pipeline->previous_log_context);
    free(pipeline);
    return have_workers_exited;
}

uv_loop_t *pipeline_get_loop(struct pipeline *pipeline) {
    return &pipeline->loop;
}

struct collector *pipeline_get_collector(const struct pipeline *pipeline) {
    return pipeline->collector;
}
