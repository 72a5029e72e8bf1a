/* The source for `tail`: streams new changes from a temporary slot. It takes no lock and changes nothing that outlives
 * its connection. Loop thread only.
 *
 * A new temporary slot would silently skip the changes made since the previous one, so the source never reconnects: it
 * reports every failure as one that requires action, on which a pipeline with a give-up timeout ends. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/model/source.h"
#include "walrelay/source/source_config.h"

/* Borrows `workers` and `config`. The caller destroys the result through its source_ops. */
[[nodiscard]] struct source temporary_slot_source_create(struct worker_group *workers,
                                                         const struct source_config *config);
