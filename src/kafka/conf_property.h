/* Reads and writes single properties of a librdkafka configuration object. Any thread. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <stdlib.h>
#include <strings.h>

/* Large enough for a number, and for any value of an enumerated property. */
constexpr size_t CONF_VALUE_SIZE = 32;

/* Returns whether the property `name` equals `expected`, ignoring case. */
static inline bool conf_has_value(const rd_kafka_conf_t *conf, const char *name, const char *expected) {
    char value[CONF_VALUE_SIZE] = "";
    size_t size = sizeof value;
    rd_kafka_conf_get(conf, name, value, &size);
    return strcasecmp(value, expected) == 0;
}

/* Returns the value of the numeric property `name`. */
static inline uint64_t conf_get_number(const rd_kafka_conf_t *conf, const char *name) {
    char value[CONF_VALUE_SIZE] = "";
    size_t size = sizeof value;
    rd_kafka_conf_get(conf, name, value, &size);
    return strtoull(value, nullptr, 10);
}

/* Sets a property whose name and value walrelay chose, and ignores the result. */
static inline void conf_set_unchecked(rd_kafka_conf_t *conf, const char *name, const char *value) {
    rd_kafka_conf_set(conf, name, value, nullptr, 0);
}
