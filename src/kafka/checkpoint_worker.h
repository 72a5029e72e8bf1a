/* Loads and stores the checkpoint of a sink that is not transactional, and retries until that succeeds. It has its own
 * worker, and the store has its own producer, so checkpoints and event records share no queue and no failure. Loop
 * thread only; one operation is polled at a time, and never returns POLL_FAILED. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/base/backoff.h"
#include "walrelay/kafka/checkpoint_store.h"

struct checkpoint_worker;

/* Borrows `workers` and `retry`, and takes ownership of `store`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct checkpoint_worker *
checkpoint_worker_create(struct worker_group *workers, const struct retry_config *retry, struct checkpoint_store store);
/* Accepts nullptr. Does not wait: the store is destroyed on the worker. */
void checkpoint_worker_destroy(struct checkpoint_worker *worker);

/* Loads the checkpoint of `identity`. Once it has succeeded, each call fills `stored` again, until
 * checkpoint_worker_reset. `stored->source_state` is valid until the next call of another function. */
[[nodiscard]] enum poll_result checkpoint_worker_poll_load(struct checkpoint_worker *worker,
                                                           const struct source_identity *identity,
                                                           struct checkpoint *stored, struct error *error);
/* Stores a copy of the `checkpoint` of the first call, under the identity that was last loaded. */
[[nodiscard]] enum poll_result checkpoint_worker_poll_store(struct checkpoint_worker *worker,
                                                            const struct checkpoint *checkpoint, struct error *error);
/* Discards the error of the last attempt, and lets the next attempt start immediately. */
void checkpoint_worker_clear_error(struct checkpoint_worker *worker);
/* Abandons the current operation and closes the store's connections, without waiting for either. */
void checkpoint_worker_reset(struct checkpoint_worker *worker);
