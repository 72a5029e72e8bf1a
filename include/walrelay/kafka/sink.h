/* The implementation of sink_ops that sends records to Kafka. Loop thread only. The sink has one worker, on which it
 * creates and destroys its producers, requests metadata and commits transactions. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/base/backoff.h"
#include "walrelay/kafka/checkpoint_store.h"
#include "walrelay/model/sink.h"

/* Borrows `workers`, `config` and `retry`, and takes ownership of `store`. The sink is transactional when
 * `store` is present and `config->is_exactly_once`. Destroy the sink, through its operations, before
 * worker_group_destroy. */
[[nodiscard]] struct sink kafka_sink_create(struct worker_group *workers, const struct kafka_config *config,
                                            const struct retry_config *retry, struct checkpoint_store store);
