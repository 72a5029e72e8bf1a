/* The source behind a replication slot: a snapshot of the tables when the slot is new or has a gap, then the WAL. It
 * also runs the `slot` commands, which end without reading the WAL. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/kafka/kafka_config.h"
#include "walrelay/source/database_source.h"
#include "walrelay/source/source_config.h"

/* Borrows `workers`, `config` and `kafka`, which only `slot drop` uses. The caller destroys the result through its
 * source_ops. */
[[nodiscard]] struct database_source slot_source_create(struct worker_group *workers,
                                                        const struct source_config *config,
                                                        const struct kafka_config *kafka, enum run_mode run_mode);
