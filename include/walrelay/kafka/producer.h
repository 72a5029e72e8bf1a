/* One idempotent or transactional Kafka producer. The sink owns it, and lends it to the checkpoint store. The calls in
 * this header block, so they run on a worker. */
#pragma once

#include "walrelay/async/cancel_token.h"
#include "walrelay/kafka/kafka_config.h"

struct kafka_producer;

/* Creates a temporary producer, and checks that it can connect and authenticate. The producer has no transactional.id,
 * which would fence the leader. */
[[nodiscard]] bool kafka_producer_probe_brokers(const struct kafka_config *config,
                                                const struct cancel_token *cancel_token, struct error *error);

/* Fences every earlier producer with the same transactional.id, and aborts its open transaction. Does nothing after it
 * has succeeded once. */
[[nodiscard]] bool kafka_producer_init_transactions(struct kafka_producer *producer, struct error *error);
/* Commits the open transaction. The loop thread must keep polling the producer's delivery reports meanwhile. After a
 * failure the outcome is unknown, and the producer must be replaced. The error has ERROR_CODE_KAFKA_TOPIC_DENIED when
 * a write to the producer's compacted topic was not authorized. */
[[nodiscard]] bool kafka_producer_commit_transaction(struct kafka_producer *producer, struct error *error);
