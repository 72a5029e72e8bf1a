#include "walrelay/metrics/sampler.h"

#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/kafka/producer.h"
#include "walrelay/model/change.h"

constexpr uint64_t DATABASE_INTERVAL_US = 5'000'000;
constexpr uint64_t KAFKA_INTERVAL_US = 10'000'000;
constexpr uint64_t RETRY_DELAY_US = 2'000'000;
constexpr uint64_t MICROSECONDS_PER_SECOND = 1'000'000;

/* The schedule of one periodic measurement. */
struct measurement {
    struct worker *worker;
    struct task *task; /* nullptr between runs */
    uint64_t interval_us;
    uint64_t next_run_us;
    bool is_failure_logged; /* since the last success */
};

/* The contexts of the tasks. Each task owns its context, so it can outlive the sampler. */

struct database_task {
    const struct source_config *config;
    struct database_sample sample; /* starts as the previous sample; a failed task may update only a part */
};

struct groups_task {
    const struct kafka_config *config;
    const struct string_list *groups;
    struct group_lag lags[]; /* one for each of `groups` */
};

struct sampler {
    const struct metrics_config *config;
    const struct source_config *source_config;
    const struct kafka_config *kafka_config;
    struct samples samples;
    struct measurement database;
    struct measurement groups;
    struct measurement kafka_probe;
};

/* Estimates the offset as NTP does, by assuming that the server read its clock halfway through the round trip. */
static bool update_clock_offset(struct connection *connection, uint64_t *clock_offset_us, struct error *error) {
    uint64_t request_time_us = clock_get_monotonic_us();
    uint64_t server_time_us;
    if (!connection_query_u64(connection, "read the server's clock",
                              SQL("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8"), &server_time_us,
                              error))
        return false;
    uint64_t half_round_trip_us = (clock_get_monotonic_us() - request_time_us) / 2;
    uint64_t measured_offset_us = server_time_us - POSTGRES_EPOCH_US - (request_time_us + half_round_trip_us);

    /* The previous offset is kept while it lies within this measurement's margin of error, so that a slow response does
     * not make the offset less accurate. */
    uint64_t difference_us = min_u64(measured_offset_us - *clock_offset_us, *clock_offset_us - measured_offset_us);
    if (difference_us > half_round_trip_us) *clock_offset_us = measured_offset_us;
    return true;
}

static bool read_database_sample(struct database_client *client, struct database_sample *sample, struct error *error) {
    memcpy(sample->slot_name, client->slot_name, sizeof sample->slot_name);
    if (!update_clock_offset(client->connection, &sample->clock_offset_us, error)) return false;
    return stats_read_database(client, &sample->stats, error);
}

/* Runs on a worker. Makes one connection attempt, because the schedule provides the retries. */
static bool run_database_task(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct database_task *task = context;
    struct database_client client;
    bool is_measured = database_client_connect(&client, task->config, cancel_token, 0, error) &&
                       read_database_sample(&client, &task->sample, error);
    database_client_close(&client);
    return is_measured;
}

/* Runs on a worker. */
static bool run_groups_task(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct groups_task *task = context;
    return stats_read_group_lags(task->config, task->groups, task->lags, cancel_token, error);
}

/* Runs on a worker. The context is the kafka_config, which is not modified. */
static bool run_kafka_probe(void *context, const struct cancel_token *cancel_token, struct error *error) {
    return kafka_producer_probe_brokers(context, cancel_token, error);
}

static bool is_run_due(const struct measurement *measurement, uint64_t now_us) {
    return !measurement->task && now_us >= measurement->next_run_us;
}

/* Also returns POLL_PENDING between runs. */
static enum poll_result poll_run(const struct measurement *measurement, struct error *error) {
    return measurement->task ? task_poll(measurement->task, error) : POLL_PENDING;
}

/* Releases the finished task, and schedules the next run. */
static void finish_run(struct measurement *measurement, enum poll_result result, uint64_t now_us) {
    task_release(measurement->task);
    measurement->task = nullptr;
    measurement->next_run_us = now_us + (result == POLL_DONE ? measurement->interval_us : RETRY_DELAY_US);
    if (result == POLL_DONE) measurement->is_failure_logged = false;
}

/* Counts every failure, and logs at most one of each series of consecutive failures. */
static void record_failure(struct sampler *sampler, struct measurement *measurement, const struct error *error,
                           struct sampler_options options) {
    sampler->samples.failure_count++;
    if (measurement->is_failure_logged || !options.should_log_failures) return;
    log_error(LOG_LEVEL_WARNING, "some metrics are omitted: ", error);
    measurement->is_failure_logged = true;
}

static void poll_kafka_probe(struct sampler *sampler, struct sampler_options options, uint64_t now_us) {
    struct measurement *probe = &sampler->kafka_probe;
    struct samples *samples = &sampler->samples;
    enum poll_result result = poll_run(probe, &samples->kafka_probe_error);
    if (result != POLL_PENDING) {
        samples->has_probed_kafka = true;
        if (result == POLL_DONE) error_clear(&samples->kafka_probe_error);
        finish_run(probe, result, now_us);
    }

    if (!options.should_probe_kafka) {
        samples->has_probed_kafka = false;
        error_clear(&samples->kafka_probe_error);
        probe->next_run_us = 0;
    } else if (is_run_due(probe, now_us)) {
        probe->task =
            worker_submit_task(probe->worker, run_kafka_probe, (void *)sampler->kafka_config, nullptr, NO_TIMEOUT);
    }
}

static void poll_groups(struct sampler *sampler, struct sampler_options options, uint64_t now_us) {
    struct measurement *measurement = &sampler->groups;
    const struct string_list *groups = &sampler->config->consumer_groups;
    if (groups->count == 0) return;
    size_t lags_bytes = groups->count * sizeof(struct group_lag);
    if (is_run_due(measurement, now_us)) {
        struct groups_task *task = memory_allocate(1, sizeof *task + lags_bytes);
        task->config = sampler->kafka_config;
        task->groups = groups;
        measurement->task = worker_submit_task(measurement->worker, run_groups_task, task, free, NO_TIMEOUT);
    }

    struct error error;
    enum poll_result result = poll_run(measurement, &error);
    if (result == POLL_PENDING) return;
    if (result == POLL_FAILED) record_failure(sampler, measurement, &error, options);
    /* After a failure, the lags that were not read are zeroed, and so unknown. */
    const struct groups_task *task = task_get_context(measurement->task);
    memcpy(sampler->samples.group_lags, task->lags, lags_bytes);
    finish_run(measurement, result, now_us);
}

/* Returns true when there are new statistics. */
static bool poll_database(struct sampler *sampler, struct sampler_options options, uint64_t now_us) {
    struct measurement *measurement = &sampler->database;
    struct samples *samples = &sampler->samples;
    if (is_run_due(measurement, now_us)) {
        struct database_task *task = memory_allocate(1, sizeof *task);
        *task = (struct database_task){.config = sampler->source_config, .sample = samples->database};
        measurement->task = worker_submit_task(measurement->worker, run_database_task, task, free, NO_TIMEOUT);
    }

    struct error error;
    enum poll_result result = poll_run(measurement, &error);
    if (result == POLL_PENDING) return false;
    if (result == POLL_FAILED) record_failure(sampler, measurement, &error, options);
    const struct database_task *task = task_get_context(measurement->task);
    samples->database = task->sample;
    samples->has_database_stats = result == POLL_DONE;
    finish_run(measurement, result, now_us);
    return samples->has_database_stats;
}

bool sampler_poll(struct sampler *sampler, struct sampler_options options, uint64_t now_us) {
    poll_kafka_probe(sampler, options, now_us);
    poll_groups(sampler, options, now_us);
    return poll_database(sampler, options, now_us);
}

/* Returns the clock offset of a server whose clock agrees with the local one. */
static uint64_t get_local_clock_offset_us(void) {
    uv_timeval64_t now;
    uv_gettimeofday(&now);
    uint64_t unix_time_us = (uint64_t)now.tv_sec * MICROSECONDS_PER_SECOND + (uint64_t)now.tv_usec;
    return unix_time_us - POSTGRES_EPOCH_US - clock_get_monotonic_us();
}

struct sampler *sampler_create(struct worker_group *workers, const struct metrics_config *config,
                               const struct source_config *source_config, const struct kafka_config *kafka_config) {
    struct sampler *sampler = memory_allocate(1, sizeof *sampler);
    *sampler = (struct sampler){
        .config = config,
        .source_config = source_config,
        .kafka_config = kafka_config,
        .database = {.worker = worker_create(workers), .interval_us = DATABASE_INTERVAL_US},
        .groups = {.worker = worker_create(workers), .interval_us = KAFKA_INTERVAL_US},
        .kafka_probe = {.worker = worker_create(workers), .interval_us = KAFKA_INTERVAL_US},
    };
    sampler->samples.group_lags = memory_allocate(config->consumer_groups.count, sizeof(struct group_lag));
    sampler->samples.database.clock_offset_us = get_local_clock_offset_us();
    return sampler;
}

static void free_measurement(struct measurement *measurement) {
    task_release(measurement->task);
    worker_close(measurement->worker, nullptr, nullptr);
}

void sampler_destroy(struct sampler *sampler) {
    free_measurement(&sampler->database);
    free_measurement(&sampler->groups);
    free_measurement(&sampler->kafka_probe);
    free(sampler->samples.group_lags);
    free(sampler);
}

const struct samples *sampler_get_samples(const struct sampler *sampler) {
    return &sampler->samples;
}
