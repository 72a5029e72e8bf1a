#include "walrelay/kafka/consumer.h"

#include <stdlib.h>

#include "client_config.h"
#include "consumer_internal.h"
#include "walrelay/async/clock.h"

struct kafka_consumer *kafka_consumer_create(const struct kafka_config *config, struct error *error) {
    rd_kafka_conf_t *conf = client_config_create_for_consumer(config, error);
    if (!conf) return nullptr;
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR);
    struct kafka_client client;
    if (!kafka_client_init(&client, RD_KAFKA_CONSUMER, conf, config, error)) return nullptr;

    struct kafka_consumer *consumer = memory_allocate(1, sizeof *consumer);
    consumer->client = client;
    return consumer;
}

void kafka_consumer_destroy(struct kafka_consumer *consumer) {
    if (!consumer) return;
    topic_cache_free(&consumer->topics);
    kafka_client_free(&consumer->client);
    free(consumer);
}

bool kafka_consumer_connect(struct kafka_consumer *consumer, struct error *error) {
    if (kafka_client_wait_for_broker(&consumer->client, error)) return true;
    return kafka_client_read_error_events(&consumer->client, error);
}

bool kafka_consumer_get_partition_count(struct kafka_consumer *consumer, struct slice topic, int32_t *partition_count,
                                        struct error *error) {
    struct cached_topic *cached = topic_cache_find_or_add(&consumer->topics, consumer->client.handle, topic, error);
    if (!cached) return false;
    if (cached->last_lookup_ms == 0) {
        int32_t fetched_count;
        if (!kafka_client_fetch_partition_count(&consumer->client, cached->handle, &fetched_count, error)) return false;
        topic_cache_set_partition_count(&consumer->topics, cached, fetched_count);
        cached->last_lookup_ms = clock_get_monotonic_ms();
    }
    *partition_count = cached->partition_count;
    return true;
}
