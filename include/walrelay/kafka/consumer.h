/* A read-only Kafka client: it reads committed records, joins no group, and never creates a topic. admin.h, offsets.h
 * and topic_scan.h have its other operations. The calls block for a few seconds at most; one thread at a time. */
#pragma once

#include "walrelay/kafka/kafka_config.h"

struct kafka_consumer;

/* Reads the secret files, and does not wait for a broker. Borrows `config`. Returns nullptr on failure. */
[[nodiscard]] struct kafka_consumer *kafka_consumer_create(const struct kafka_config *config, struct error *error);
/* Accepts nullptr. Every topic_scan of `consumer` must have been freed. */
void kafka_consumer_destroy(struct kafka_consumer *consumer);

/* Waits for a broker to respond. The error has ERROR_CODE_KAFKA_NO_RESPONSE when the request timed out and librdkafka
 * reported no cause, as during slow authentication. `consumer` can still be used after a failure. */
[[nodiscard]] bool kafka_consumer_connect(struct kafka_consumer *consumer, struct error *error);
/* Sets `*partition_count`, to 0 when `topic` does not exist. Only the first successful call for a topic sends a
 * request.
 */
[[nodiscard]] bool kafka_consumer_get_partition_count(struct kafka_consumer *consumer, struct slice topic,
                                                      int32_t *partition_count, struct error *error);
