/* The source for --source poll: repeated snapshots of the rows that are neither marked as published nor dead-lettered.
 * It uses no slot; the slot name only identifies the leader lock. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/source/database_source.h"
#include "walrelay/source/source_config.h"

/* Borrows `workers` and `config`. The caller destroys the result through its source_ops. */
[[nodiscard]] struct database_source poll_source_create(struct worker_group *workers,
                                                        const struct source_config *config);
