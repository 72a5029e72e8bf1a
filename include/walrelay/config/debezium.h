/* Reads a Debezium connector file and a Kafka Connect worker's properties into a program_config.
 *
 * Everything is allocated in the configuration's arena. The first error is kept in the scopes' reader, and every key
 * reads as absent after it, so the debezium_read_* functions return nothing. Used on one thread. */
#pragma once

#include "walrelay/config/option_overrides.h"

struct debezium_reader {
    struct pipeline_config *config; /* the output; already holds the values of flags and variables */
    struct option_overrides *overrides;
    struct property_scope connector; /* has no keys without --config */
    struct property_scope worker;    /* has no keys without --worker-config */
};

/* Reads `transforms` and `predicates`. */
void debezium_read_transforms(struct debezium_reader *reader);
/* Reads the connection, slot, publication, snapshot and filter keys. Call it after debezium_read_transforms. */
void debezium_read_source(struct debezium_reader *reader);
/* Reads the key, value and header converters and the type modes. Call it after debezium_read_source. */
void debezium_read_converters(struct debezium_reader *reader);
/* Reads `topic.creation.*`. */
void debezium_read_topic_creation(struct debezium_reader *reader);
/* Translates the Java producer's keys, including TLS and SASL, to librdkafka properties. */
void debezium_read_producer(struct debezium_reader *reader);
