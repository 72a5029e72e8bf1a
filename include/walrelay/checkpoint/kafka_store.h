/* Stores the checkpoint under one key of a compacted Kafka topic: for the sink, and for commands that have no sink. The
 * functions that take an `error` block, on any thread, and never fence a running relay. */
#pragma once

#include "walrelay/kafka/compacted_topic.h"
#include "walrelay/kafka/sink.h"

constexpr size_t CHECKPOINT_NAME_SIZE = 192;

/* These names exist in users' clusters, so their formats must not change. All relays of a slot compute the same names.
 */
struct checkpoint_names {
    char topic[CHECKPOINT_NAME_SIZE];            /* walrelay.position.<system id>.<slot> */
    char transactional_id[CHECKPOINT_NAME_SIZE]; /* walrelay.<system id>.<database>.<slot>; also the record's key */
};

/* Returns the store for a sink, and borrows `config`. `publication` and `reads_messages` (whether logical decoding
 * messages are events) determine the ordinal scope that is stored beside the position. */
[[nodiscard]] struct checkpoint_store kafka_store_create(const struct kafka_config *config, const char *publication,
                                                         bool reads_messages);
/* Returns the names for the slot of `identity`. */
[[nodiscard]] struct checkpoint_names kafka_store_get_names(const struct source_identity *identity);

/* Fills `stored` as sink_ops.open_sink describes, without creating the topic. `stored->source_state` points into
 * `state_buffer`, which the caller frees. */
[[nodiscard]] bool kafka_store_load(const struct kafka_config *config, const struct source_identity *identity,
                                    const char *publication, bool reads_messages, struct checkpoint *stored,
                                    struct buffer *state_buffer, struct error *error);
/* Removes the checkpoint by writing a tombstone. Does nothing when the topic does not exist. */
[[nodiscard]] bool kafka_store_remove(const struct kafka_config *config, const struct source_identity *identity,
                                      struct error *error);
/* Tests the privileges on the checkpoint topic, and changes nothing. Fails when one is known to be missing. */
[[nodiscard]] bool kafka_store_check_access(const struct kafka_config *config, const struct source_identity *identity,
                                            enum topic_access *access, struct error *error);
