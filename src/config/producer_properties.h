/* Looks up the Java producer's keys, which a connector and its worker define in three scopes, and collects the
 * librdkafka properties that they translate to. Borrows the reader; used on one thread. */
#pragma once

#include "walrelay/config/debezium.h"

constexpr size_t PRODUCER_SCOPE_COUNT = 3;

struct producer_properties {
    struct debezium_reader *reader;
    /* In descending precedence: the connector's producer.override.*, the worker's producer.*, and the worker. */
    struct property_scope scopes[PRODUCER_SCOPE_COUNT];
    struct string_list translated; /* librdkafka's name=value; the creator of the struct owns the list */
};

/* Returns the first scope that contains `java_key`, or the last scope when none does. */
[[nodiscard]] struct property_scope producer_find_scope(const struct producer_properties *producer,
                                                        const char *java_key);
/* Returns the value of `java_key`, or nullptr when it is absent or empty. */
[[nodiscard]] const char *producer_get_string(const struct producer_properties *producer, const char *java_key);
/* True when a flag or a variable sets librdkafka's property `name`. */
[[nodiscard]] bool producer_is_overridden(const struct producer_properties *producer, const char *name);
/* Adds librdkafka's property `name`, unless `value` is nullptr. */
void producer_add_property(struct producer_properties *producer, const char *name, const char *value);
/* Adds the value of `java_key` as librdkafka's property `name`, unless a flag or a variable sets `name`. */
void producer_translate_key(struct producer_properties *producer, const char *java_key, const char *name);

/* Translates the TLS, key store and SASL keys. Defined in debezium_security.c. */
void debezium_read_security(struct producer_properties *producer);
