/* Periodically measures what the replication stream does not report: the slot and table statistics, the database's
 * clock, the lag of consumer groups, and whether Kafka accepts a new connection. Each measurement uses a temporary
 * connection on its own worker, so an unresponsive server delays nothing else. The collector owns the sampler. Loop
 * thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/metrics/metrics_config.h"
#include "walrelay/metrics/stats.h"

struct database_sample {
    char slot_name[NAME_SIZE]; /* empty until a connection has succeeded */
    /* The server's clock, since PostgreSQL's epoch, minus the local monotonic clock. The subtraction may wrap. */
    uint64_t clock_offset_us;
    struct database_stats stats;
};

/* The latest results. */
struct samples {
    struct database_sample database;
    bool has_database_stats;        /* the last measurement succeeded, so `database.stats` is valid */
    struct group_lag *group_lags;   /* one for each configured consumer group */
    bool has_probed_kafka;          /* since should_probe_kafka was last false */
    struct error kafka_probe_error; /* of the last probe; its kind is ERROR_NONE without one */
    uint64_t failure_count;         /* of the database and consumer group measurements, since the start */
};

struct sampler_options {
    bool should_probe_kafka;
    bool should_log_failures; /* false while the relay has logged an error that a failed measurement would repeat */
};

struct sampler;

/* Borrows all arguments. */
[[nodiscard]] [[gnu::returns_nonnull]] struct sampler *sampler_create(struct worker_group *workers,
                                                                      const struct metrics_config *config,
                                                                      const struct source_config *source_config,
                                                                      const struct kafka_config *kafka_config);
/* Cancels the measurements in progress, and does not wait. */
void sampler_destroy(struct sampler *sampler);

/* Returns the results, which are valid as long as `sampler` is, and change only in sampler_poll. */
[[nodiscard]] const struct samples *sampler_get_samples(const struct sampler *sampler);
/* Collects finished measurements and starts those that are due. Returns true when there are new database statistics.
 * Call it several times a second. */
bool sampler_poll(struct sampler *sampler, struct sampler_options options, uint64_t now_us);
