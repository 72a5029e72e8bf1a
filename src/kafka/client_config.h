/* Builds librdkafka's configuration objects from walrelay's defaults and the user's properties. Any thread. Each call
 * reads the secret files and key stores again, so it can block. The caller owns the result. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "walrelay/kafka/kafka_config.h"

/* Returns nullptr for a property that is unknown, has an invalid value, or would break a delivery guarantee. */
[[nodiscard]] rd_kafka_conf_t *client_config_create_for_producer(const struct kafka_config *config,
                                                                 struct error *error);
/* Like client_config_create_for_producer, for a consumer that reads committed records and has no group. */
[[nodiscard]] rd_kafka_conf_t *client_config_create_for_consumer(const struct kafka_config *config,
                                                                 struct error *error);
/* The same, for the producer that writes to a compacted topic outside transactions. */
[[nodiscard]] rd_kafka_conf_t *client_config_create_for_topic_writer(const struct kafka_config *config,
                                                                     struct error *error);
