/* The source for `replay`: yields captured table rows at a limited rate. It serves a single term, because a second term
 * would send the same rows again. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/snapshot/snapshot_reader.h"

/* Takes ownership of `reader`. Borrows `workers`, and the reader's `connection`, which nothing else may use until the
 * source is destroyed. A `max_rows_per_second` of 0 means no limit. */
[[nodiscard]] struct source replay_source_create(struct worker_group *workers, struct connection *connection,
                                                 struct snapshot_reader *reader, uint64_t max_rows_per_second);
