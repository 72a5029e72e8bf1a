/* The configuration of every Kafka client. The loader owns all strings and arrays; a client borrows the struct, which
 * must outlive it and must not change. Any thread. The functions read the property files, so they can block. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/base/name_filter.h"
#include "walrelay/base/strings.h"

enum kafka_auth {
    KAFKA_AUTH_PROPERTIES, /* whatever the sasl.* and ssl.* properties specify */
    KAFKA_AUTH_MSK_IAM,    /* OAUTHBEARER tokens signed with AWS credentials */
};

/* One of Kafka Connect's topic.creation.* groups. */
struct topic_creation_rule {
    struct name_filter topics;  /* an excluded topic does not match, even when it is also included */
    int partition_count;        /* -1: the brokers' default */
    int replication_factor;     /* -1: the brokers' default */
    const char **topic_configs; /* name, value, ..., nullptr */
};

struct kafka_config {
    const char *brokers;               /* nullptr: from the bootstrap.servers property */
    struct string_list properties;     /* -X: name=value */
    struct string_list property_files; /* --kafka-property-file: name=path */
    enum kafka_auth auth;
    const char *aws_region;                              /* nullptr: from the brokers' host names or the environment */
    char *const *environment;                            /* NAME=value, ..., nullptr; read for AWS credentials */
    struct aws_credentials_cache *aws_credentials_cache; /* shared with the other clients; may be nullptr */
    bool is_exactly_once;
    bool is_checkpoint_disabled; /* --checkpoint none */

    struct topic_creation_rule *topic_creation_rules; /* the first that matches a missing topic creates it */
    size_t topic_creation_rule_count;
    const char *config_path; /* the file that defines the rules, for messages */
};

/* The size limits of a producer that is created with a given configuration. */
struct kafka_producer_limits {
    uint64_t max_record_bytes; /* message.max.bytes */
    uint64_t max_batch_bytes;  /* batch.size, or max_record_bytes when that is smaller */
    bool is_compressed;
};

/* Fails with ERROR_USAGE for a property that is unknown, has an invalid value, or would break a delivery guarantee. */
[[nodiscard]] bool kafka_config_validate(const struct kafka_config *config, struct error *error);
/* True when --brokers or a property names the brokers. Also true when the properties cannot be read, so that the caller
 * goes on to report that error. */
[[nodiscard]] bool kafka_config_has_brokers(const struct kafka_config *config);
/* False when the user set allow.auto.create.topics=false. */
[[nodiscard]] bool kafka_config_allows_auto_create_topics(const struct kafka_config *config);
/* Returns zeroed limits when `config` is invalid. */
[[nodiscard]] struct kafka_producer_limits kafka_config_get_producer_limits(const struct kafka_config *config);
/* Copies the effective value of librdkafka's property `name` into `value`; the value is empty when the property is
 * unknown or unset. Fails as kafka_config_validate does. */
[[nodiscard]] bool kafka_config_get_producer_property(const struct kafka_config *config, const char *name, char *value,
                                                      size_t value_size, struct error *error);
