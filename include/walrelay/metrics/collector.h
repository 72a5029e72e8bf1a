/* Collects the counters, lag, health and history of one relay. The pipeline owns it. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/core/relay.h"
#include "walrelay/kafka/kafka_config.h"
#include "walrelay/metrics/health.h"
#include "walrelay/metrics/history.h"
#include "walrelay/metrics/metrics_config.h"
#include "walrelay/source/database_source.h"
#include "walrelay/source/source_config.h"

struct collector;

/* Borrows all arguments. Adds no libuv handle. */
[[nodiscard]] [[gnu::returns_nonnull]] struct collector *collector_create(struct worker_group *workers,
                                                                          const struct metrics_config *config,
                                                                          const struct source_config *source_config,
                                                                          const struct kafka_config *kafka_config);
/* Cancels the measurements in progress, and does not wait. Accepts nullptr. Call it before worker_group_destroy. */
void collector_destroy(struct collector *collector);

/* Returns the listener to create the relay with. It borrows `collector`. */
[[nodiscard]] struct delivery_listener collector_get_listener(struct collector *collector);
/* Call it once, before the loop runs. Borrows `relay` and `source`. */
void collector_attach_relay(struct collector *collector, const struct relay *relay, struct database_source source);

/* Call it before each step of the relay. It reads the clock once for all events of that step. */
void collector_begin_step(struct collector *collector);
/* Call it several times a second. Starts the measurements that are due, and updates the lag, the snapshot's progress
 * and the history. */
void collector_update(struct collector *collector);
/* Counts an error when it first becomes active. */
void collector_record_error(struct collector *collector, enum error_cause cause);
/* Sets the number of expired rows that retention keeps because their delivery is not proven. The metric is omitted
 * until the first call. */
void collector_set_unsent_row_count(struct collector *collector, uint64_t row_count);

/* Returns the current health, whose pointers are valid until the next step of the relay or call of `collector`. */
[[nodiscard]] struct health collector_get_health(struct collector *collector);
/* Returns the recent throughput and lag, which are valid as long as `collector` is. */
[[nodiscard]] const struct history *collector_get_history(const struct collector *collector);
