#include "walrelay/metrics/collector.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/metrics/lag.h"
#include "walrelay/metrics/sampler.h"

/* A leader that has delivered nothing for this long is idle. */
constexpr uint64_t IDLE_THRESHOLD_US = 5'000'000;
constexpr uint64_t MICROSECONDS_PER_MILLISECOND = 1'000;

struct collector {
    const struct metrics_config *config;
    const struct source_config *source_config;
    const struct relay *relay;
    struct database_source source;
    struct sampler *sampler;
    const struct samples *samples;

    /* These times are on the monotonic clock. */
    uint64_t start_time_us;
    uint64_t now_us;
    uint64_t last_activity_us; /* when the relay last delivered an event, had an error, or was not relaying */

    uint64_t event_count_at_last_update;
    enum error_kind logged_probe_error_kind; /* ERROR_NONE while no probe error applies */
    struct counters counters;
    struct lag_estimator lag;
    struct history history;
    struct rate_estimator snapshot_rate;
    struct snapshot_progress snapshot;
    bool has_unsent_row_count;
    uint64_t unsent_row_count;
};

/* Returns at least 1, because the error of the clock offset can make `commit_time_us` appear to be in the future. */
static uint64_t get_commit_age_us(const struct collector *collector, uint64_t commit_time_us) {
    uint64_t server_time_us = collector->now_us + collector->samples->database.clock_offset_us;
    int64_t age_us = (int64_t)(server_time_us - commit_time_us);
    return age_us > 0 ? (uint64_t)age_us : 1;
}

static uint64_t get_commit_time_us(void *self) {
    const struct collector *collector = self;
    return collector->source.ops->get_commit_time_us(collector->source.source.self);
}

static void on_event_completed(void *self, const struct completed_event *completed) {
    struct collector *collector = self;
    const struct event *event = completed->event;
    bool has_commit_time = completed->commit_time_us != 0;
    uint64_t latency_us = get_commit_age_us(collector, completed->commit_time_us);
    if (has_commit_time) lag_record_delivery(&collector->lag, latency_us, collector->now_us);

    bool is_dead_lettered = completed->is_skipped && event->error;
    if (is_dead_lettered) counters_record_error(&collector->counters, CAUSE_EVENT);
    if (completed->is_skipped || event->error || event->record_count == 0) return;
    counters_record_event(&collector->counters, event->records[0].topic, completed->partition_handle);
    if (has_commit_time) counters_record_latency(&collector->counters, latency_us);
}

static bool is_standby(const struct relay_status *status) {
    return status->active_error && status->active_error->kind == ERROR_STANDBY;
}

static bool is_relaying_without_error(const struct relay_status *status) {
    return status->is_relaying && !status->active_error;
}

/* Returns the error of the Kafka probe when it makes the relay unready, and otherwise nullptr. A leader whose new
 * connections fail authentication can still send on its existing ones, so only an outage counts for a leader. */
static const struct error *get_applicable_probe_error(const struct collector *collector,
                                                      const struct relay_status *status) {
    const struct error *error = &collector->samples->kafka_probe_error;
    if (is_standby(status) && error->kind != ERROR_NONE) return error;
    if (is_relaying_without_error(status) && error->kind == ERROR_TRANSIENT) return error;
    return nullptr;
}

static enum health_state get_health_state(const struct collector *collector, const struct relay_status *status,
                                          const struct error *error) {
    if (status->is_stopping) return HEALTH_STOPPING;
    if (!error) return status->is_relaying ? HEALTH_RELAYING : HEALTH_STARTING;
    if (error->kind == ERROR_STANDBY) return collector->samples->has_probed_kafka ? HEALTH_STANDBY : HEALTH_STARTING;
    return error_requires_action(error) ? HEALTH_BLOCKED : HEALTH_WAITING;
}

static uint64_t update_lag(struct collector *collector, const struct relay_status *status) {
    struct source_stats source_stats = collector->source.ops->get_stats(collector->source.source.self);
    bool is_past_snapshot = source_stats.is_bootstrapped || collector->source_config->kind == SOURCE_POLL;
    /* A checkpoint that Kafka does not acknowledge delays no event. */
    bool is_idle_in_kafka_outage = status->is_relaying && status->cause == CAUSE_KAFKA && status->pending_count == 0;
    struct lag_inputs inputs = {
        .is_standby = is_standby(status),
        .is_streaming = (is_relaying_without_error(status) || is_idle_in_kafka_outage) && is_past_snapshot,
        .has_pending_events = status->pending_count > 0,
        .oldest_pending_age_us =
            status->oldest_commit_time_us ? get_commit_age_us(collector, status->oldest_commit_time_us) : 0,
        .stream_idle_us = source_stats.idle_ms * MICROSECONDS_PER_MILLISECOND,
        .completed_lsn = status->completed_position.commit_lsn,
    };
    return lag_update_estimate(&collector->lag, &inputs, collector->now_us);
}

struct health collector_get_health(struct collector *collector) {
    assert(collector->relay);
    collector->now_us = clock_get_monotonic_us();
    const struct samples *samples = collector->samples;
    struct relay_status status = relay_get_status(collector->relay);
    const struct error *probe_error = get_applicable_probe_error(collector, &status);
    const struct error *active_error = probe_error ? probe_error : status.active_error;
    struct source_stats source_stats = collector->source.ops->get_stats(collector->source.source.self);
    return (struct health){
        .state = get_health_state(collector, &status, active_error),
        .is_leader = status.is_leader,
        .active_error = active_error,
        .cause = probe_error ? CAUSE_KAFKA : status.cause,
        .slot_name = samples->database.slot_name,
        .uptime_us = collector->now_us - collector->start_time_us,
        .lag_us = update_lag(collector, &status),
        .pending_event_count = status.pending_count,
        .gap_count = source_stats.gap_count,
        .recovery_count = source_stats.recovery_count,
        .snapshot = collector->snapshot,
        .has_unsent_row_count = collector->has_unsent_row_count && status.is_leader,
        .unsent_row_count = collector->unsent_row_count,
        .counters = &collector->counters,
        .database = samples->has_database_stats ? &samples->database.stats : nullptr,
        .consumer_groups = &collector->config->consumer_groups,
        .group_lags = samples->group_lags,
    };
}

const struct history *collector_get_history(const struct collector *collector) {
    return &collector->history;
}

/* Logs and counts a probe error when it first applies, and again when its kind changes. */
static void log_probe_error(struct collector *collector, const struct relay_status *status) {
    const struct error *error = get_applicable_probe_error(collector, status);
    if (error && error->kind != collector->logged_probe_error_kind) {
        log_error(error_requires_action(error) ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING, "not ready: ", error);
        counters_record_error(&collector->counters, CAUSE_KAFKA);
    }
    collector->logged_probe_error_kind = error ? error->kind : ERROR_NONE;
}

static void poll_sampler(struct collector *collector, const struct relay_status *status) {
    bool is_idle = collector->now_us - collector->last_activity_us >= IDLE_THRESHOLD_US;
    struct sampler_options options = {
        /* A standby and an idle leader send nothing, so only a probe can show whether Kafka is available. */
        .should_probe_kafka = is_standby(status) || is_idle,
        .should_log_failures = is_standby(status) || is_relaying_without_error(status),
    };
    bool has_new_stats = sampler_poll(collector->sampler, options, collector->now_us);
    if (has_new_stats && collector->source_config->kind == SOURCE_STREAM)
        lag_record_wal_end(&collector->lag, collector->samples->database.stats.slot.wal_end_lsn, collector->now_us);
    collector->counters.error_counts[STAGE_MEASURING] = collector->samples->failure_count;
}

static void update_snapshot_progress(struct collector *collector, const struct relay_status *status) {
    struct backlog backlog = {};
    if (status->is_relaying)
        backlog = collector->source.ops->get_backlog(collector->source.source.self, status->completed_position);
    if (backlog.unit != BACKLOG_ROWS) backlog = (struct backlog){};
    uint64_t now_ms = collector->now_us / MICROSECONDS_PER_MILLISECOND;
    collector->snapshot = (struct snapshot_progress){
        .is_running = backlog.label != nullptr,
        .delivered_row_count = backlog.completed,
        .expected_row_count = backlog.total,
        .estimate = rate_estimator_update(&collector->snapshot_rate, backlog, now_ms),
    };
}

void collector_update(struct collector *collector) {
    assert(collector->relay);
    collector->now_us = clock_get_monotonic_us();
    struct relay_status status = relay_get_status(collector->relay);
    uint64_t event_count = collector->counters.event_count;
    if (!is_relaying_without_error(&status) || event_count != collector->event_count_at_last_update)
        collector->last_activity_us = collector->now_us;
    collector->event_count_at_last_update = event_count;

    poll_sampler(collector, &status);
    log_probe_error(collector, &status);
    update_snapshot_progress(collector, &status);
    struct history_point point = {
        .time_us = collector->now_us, .event_count = event_count, .lag_us = update_lag(collector, &status)};
    history_add_point(&collector->history, point);
}

void collector_begin_step(struct collector *collector) {
    collector->now_us = clock_get_monotonic_us();
}

void collector_record_error(struct collector *collector, enum error_cause cause) {
    counters_record_error(&collector->counters, cause);
}

void collector_set_unsent_row_count(struct collector *collector, uint64_t row_count) {
    collector->has_unsent_row_count = true;
    collector->unsent_row_count = row_count;
}

struct collector *collector_create(struct worker_group *workers, const struct metrics_config *config,
                                   const struct source_config *source_config, const struct kafka_config *kafka_config) {
    struct collector *collector = memory_allocate(1, sizeof *collector);
    collector->config = config;
    collector->source_config = source_config;
    collector->sampler = sampler_create(workers, config, source_config, kafka_config);
    collector->samples = sampler_get_samples(collector->sampler);
    collector->start_time_us = clock_get_monotonic_us();
    collector->last_activity_us = collector->start_time_us;
    return collector;
}

void collector_destroy(struct collector *collector) {
    if (!collector) return;
    sampler_destroy(collector->sampler);
    counters_free(&collector->counters);
    free(collector);
}

struct delivery_listener collector_get_listener(struct collector *collector) {
    return (struct delivery_listener){
        .self = collector,
        .get_commit_time_us = get_commit_time_us,
        .on_event_completed = on_event_completed,
    };
}

void collector_attach_relay(struct collector *collector, const struct relay *relay, struct database_source source) {
    assert(!collector->relay);
    collector->relay = relay;
    collector->source = source;
}
