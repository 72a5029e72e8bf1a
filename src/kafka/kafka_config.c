#include "walrelay/kafka/kafka_config.h"

#include <assert.h>
#include <strings.h>

#include "client_config.h"
#include "conf_property.h"
#include "walrelay/kafka/user_properties.h"

bool kafka_config_validate(const struct kafka_config *config, struct error *error) {
    rd_kafka_conf_t *conf = client_config_create_for_producer(config, error);
    if (!conf) return false;
    rd_kafka_conf_destroy(conf);
    return true;
}

bool kafka_config_has_brokers(const struct kafka_config *config) {
    struct user_properties properties;
    struct error ignored_error;
    bool is_readable = user_properties_read(config, &properties, &ignored_error);
    bool has_brokers = !is_readable || user_properties_get_brokers(&properties, config);
    user_properties_free(&properties);
    return has_brokers;
}

/* The value comes from the user's properties, because librdkafka chooses its default only when it creates a client. */
bool kafka_config_allows_auto_create_topics(const struct kafka_config *config) {
    struct user_properties properties;
    struct error ignored_error;
    bool is_readable = user_properties_read(config, &properties, &ignored_error);
    const char *value = is_readable ? user_properties_find(&properties, "allow.auto.create.topics") : nullptr;
    bool is_allowed = !value || strcasecmp(value, "false") != 0;
    user_properties_free(&properties);
    return is_allowed;
}

struct kafka_producer_limits kafka_config_get_producer_limits(const struct kafka_config *config) {
    struct error ignored_error;
    rd_kafka_conf_t *conf = client_config_create_for_producer(config, &ignored_error);
    if (!conf) return (struct kafka_producer_limits){};
    uint64_t max_record_bytes = conf_get_number(conf, "message.max.bytes");
    struct kafka_producer_limits limits = {
        .max_record_bytes = max_record_bytes,
        .max_batch_bytes = min_u64(conf_get_number(conf, "batch.size"), max_record_bytes),
        .is_compressed = !conf_has_value(conf, "compression.codec", "none"),
    };
    rd_kafka_conf_destroy(conf);
    return limits;
}

bool kafka_config_get_producer_property(const struct kafka_config *config, const char *name, char *value,
                                        size_t value_size, struct error *error) {
    assert(value_size > 0);
    rd_kafka_conf_t *conf = client_config_create_for_producer(config, error);
    if (!conf) return false;
    value[0] = '\0';
    rd_kafka_conf_get(conf, name, value, &value_size);
    rd_kafka_conf_destroy(conf);
    return true;
}
