#include "client_config.h"

#include <strings.h>

#include "conf_property.h"
#include "keystore.h"
#include "oauthbearer.h"

#define DOCUMENTATION_HINT "See CONFIGURATION.md of librdkafka %s."
#define RISK_OF_LOSS "an event could be confirmed and then lost with its broker"
#define RISK_OF_EXPIRY "events would be dropped instead of waiting for Kafka"
#define RISK_OF_NO_REPORTS "nothing could be confirmed"

struct client_property {
    const char *name;
    const char *value;
};

/* The user's properties override these. */
static const struct client_property default_properties[] = {
    {.name = "enable.idempotence", .value = "true"},
    {.name = "enable.gapless.guarantee", .value = "true"},
    {.name = "message.timeout.ms", .value = "0"},
    {.name = "client.id", .value = "walrelay"},
    /* The source reads a backlog in bursts, which fills batches without any linger time. */
    {.name = "linger.ms", .value = "0"},
    {.name = "socket.nagle.disable", .value = "true"},
    {.name = "socket.keepalive.enable", .value = "true"},
    {.name = "socket.connection.setup.timeout.ms", .value = "10000"},
    /* The topic's max.message.bytes is the effective limit. This value only stays below the request size at which a
     * broker closes the connection. */
    {.name = "message.max.bytes", .value = "100000000"},
    /* The memory limit of the acknowledgement tracker bounds the queue. */
    {.name = "queue.buffering.max.messages", .value = "10000000"},
    {.name = "reconnect.backoff.ms", .value = "50"},
    {.name = "reconnect.backoff.max.ms", .value = "250"},
    {.name = "retry.backoff.ms", .value = "50"},
    {.name = "topic.metadata.refresh.fast.interval.ms", .value = "50"},
};

/* These override the user's properties. */
static const struct client_property consumer_properties[] = {
    {.name = "isolation.level", .value = "read_committed"},
    {.name = "enable.partition.eof", .value = "true"},
    {.name = "allow.auto.create.topics", .value = "false"},
    {.name = "enable.auto.commit", .value = "false"},
    {.name = "auto.offset.reset", .value = "earliest"},
    {.name = "fetch.wait.max.ms", .value = "10"},
    {.name = "fetch.error.backoff.ms", .value = "50"},
    /* An offset query waits this long for an unresponsive broker, regardless of the call's own timeout. */
    {.name = "socket.timeout.ms", .value = "5000"},
    /* librdkafka requires that this does not exceed fetch.max.bytes. */
    {.name = "message.max.bytes", .value = "1000000"},
};

/* These override the user's properties. Idempotence would cost a request at each start, and the values that are written
 * carry their own sequence numbers. */
static const struct client_property topic_writer_properties[] = {
    {.name = "enable.idempotence", .value = "false"},
    {.name = "enable.gapless.guarantee", .value = "false"},
    {.name = "acks", .value = "all"},
    {.name = "allow.auto.create.topics", .value = "false"},
    {.name = "linger.ms", .value = "0"},
    {.name = "message.max.bytes", .value = "1000000"},
    {.name = "queue.buffering.max.kbytes", .value = "1000"},
    {.name = "socket.timeout.ms", .value = "12000"},
};

/* A property on which a delivery guarantee depends. */
struct restricted_property {
    const char *name;
    const char *allowed_values[2]; /* unused elements are nullptr */
    const char *risk;              /* what any other value would cause */
};

static const struct restricted_property restricted_properties[] = {
    {.name = "acks", .allowed_values = {"all", "-1"}, .risk = RISK_OF_LOSS},
    {.name = "request.required.acks", .allowed_values = {"all", "-1"}, .risk = RISK_OF_LOSS},
    {.name = "enable.idempotence", .allowed_values = {"true"}, .risk = "a retry could reorder events"},
    {.name = "enable.gapless.guarantee",
     .allowed_values = {"true"},
     .risk = "later events could be written before a rejected one"},
    {.name = "message.timeout.ms", .allowed_values = {"0"}, .risk = RISK_OF_EXPIRY},
    {.name = "delivery.timeout.ms", .allowed_values = {"0"}, .risk = RISK_OF_EXPIRY},
    {.name = "retries", .allowed_values = {"2147483647"}, .risk = RISK_OF_EXPIRY},
    {.name = "message.send.max.retries", .allowed_values = {"2147483647"}, .risk = RISK_OF_EXPIRY},
    {.name = "queuing.strategy", .allowed_values = {"fifo"}, .risk = "events would be reordered"},
    {.name = "partitioner",
     .allowed_values = {"murmur2_random", "murmur2"},
     .risk = "keys are partitioned as the Java client partitions them, so that no key changes its partition"},
    {.name = "delivery.report.only.error", .allowed_values = {"false"}, .risk = RISK_OF_NO_REPORTS},
    {.name = "enabled_events", .risk = RISK_OF_NO_REPORTS},
    {.name = "transactional.id", .risk = "walrelay sets its producer's transactional.id itself"},
    {.name = "test.mock.num.brokers",
     .allowed_values = {"0"},
     .risk = "events would be confirmed without reaching Kafka"},
};

static const struct restricted_property *find_restriction(const char *name) {
    /* librdkafka also accepts a topic-level property with this prefix. */
    if (string_starts_with(name, "topic.")) name += strlen("topic.");
    for (size_t i = 0; i < COUNT_OF(restricted_properties); i++)
        if (strcmp(name, restricted_properties[i].name) == 0) return &restricted_properties[i];
    return nullptr;
}

static bool check_restriction(const struct user_property *property, struct error *error) {
    const struct restricted_property *restriction = find_restriction(property->name);
    if (!restriction) return true;
    for (size_t i = 0; i < COUNT_OF(restriction->allowed_values); i++) {
        const char *allowed_value = restriction->allowed_values[i];
        if (allowed_value && strcasecmp(property->value, allowed_value) == 0) return true;
    }
    error_set(error, ERROR_USAGE, "-X %s=%s is not allowed: %s", property->name,
              property->is_from_file ? "..." : property->value, restriction->risk);
    return error_set_hint(error, "Remove %s.", property->name);
}

static bool set_property(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error) {
    char reason[ERROR_TEXT_SIZE];
    if (rd_kafka_conf_set(conf, name, value, reason, sizeof reason) == RD_KAFKA_CONF_OK) return true;
    error_set(error, ERROR_USAGE, "-X %s: %s", name, reason);
    return error_set_hint(error, DOCUMENTATION_HINT, rd_kafka_version_str());
}

static bool set_user_property(rd_kafka_conf_t *conf, const struct user_property *property, struct error *error) {
    if (oauthbearer_handles_property(property->name) || keystore_handles_property(property->name)) return true;
    if (!check_restriction(property, error)) return false;
    /* Errors arrive as events and are logged once, so librdkafka's own log is enabled only by -X debug. */
    if (strcmp(property->name, "debug") == 0) rd_kafka_conf_set_log_cb(conf, rd_kafka_log_print);
    if (set_property(conf, property->name, property->value, error)) return true;
    if (!property->is_from_file) return false;
    /* librdkafka's message is replaced because it may quote the secret value. */
    error_set(error, ERROR_USAGE, "--kafka-property-file %s: the property is unknown, or its value is invalid",
              property->name);
    return error_set_hint(error, DOCUMENTATION_HINT, rd_kafka_version_str());
}

static bool set_user_properties(rd_kafka_conf_t *conf, const struct kafka_config *config,
                                struct user_properties *properties, struct error *error) {
    for (size_t i = 0; i < properties->count; i++)
        if (!set_user_property(conf, &properties->items[i], error)) return false;
    if (!keystore_configure(conf, properties, error)) return false;
    return oauthbearer_configure(conf, config, properties, error);
}

static bool set_producer_properties(rd_kafka_conf_t *conf, const struct kafka_config *config, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(default_properties); i++)
        if (!set_property(conf, default_properties[i].name, default_properties[i].value, error)) return false;
    /* A metadata request must not create a topic with the brokers' defaults before a creation rule can apply. */
    if (config->topic_creation_rule_count > 0 && !set_property(conf, "allow.auto.create.topics", "false", error))
        return false;

    struct user_properties properties;
    bool is_valid =
        user_properties_read(config, &properties, error) && set_user_properties(conf, config, &properties, error);
    user_properties_free(&properties);
    if (!is_valid) return false;

    return !config->brokers || set_property(conf, "bootstrap.servers", config->brokers, error);
}

rd_kafka_conf_t *client_config_create_for_producer(const struct kafka_config *config, struct error *error) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, nullptr);
    if (set_producer_properties(conf, config, error)) return conf;
    rd_kafka_conf_destroy(conf);
    return nullptr;
}

static rd_kafka_conf_t *create_with_overrides(const struct kafka_config *config,
                                              const struct client_property *overrides, size_t override_count,
                                              struct error *error) {
    rd_kafka_conf_t *conf = client_config_create_for_producer(config, error);
    if (!conf) return nullptr;
    for (size_t i = 0; i < override_count; i++) conf_set_unchecked(conf, overrides[i].name, overrides[i].value);
    return conf;
}

rd_kafka_conf_t *client_config_create_for_consumer(const struct kafka_config *config, struct error *error) {
    return create_with_overrides(config, consumer_properties, COUNT_OF(consumer_properties), error);
}

rd_kafka_conf_t *client_config_create_for_topic_writer(const struct kafka_config *config, struct error *error) {
    return create_with_overrides(config, topic_writer_properties, COUNT_OF(topic_writer_properties), error);
}
