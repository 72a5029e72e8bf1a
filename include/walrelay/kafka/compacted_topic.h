/* A compacted topic whose partition 0 is used as a key-value store. The object creates its own Kafka clients on demand,
 * and none of them lets the brokers create the topic with their defaults. It logs a warning when it finds that the
 * topic was deleted, truncated or is not compacted.
 *
 * The calls block; one thread at a time. An error has ERROR_CODE_KAFKA_TOPIC_DENIED when an ACL rejected the request.
 * Every operation may be called again after a failure. A `value` whose pointer is nullptr is a tombstone. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/kafka/producer.h"

constexpr size_t MAX_TAIL_VALUES = 32;

struct compacted_topic;

/* The latest committed values of one key. A zero-initialised tail is empty. */
struct topic_tail {
    struct buffer values[MAX_TAIL_VALUES]; /* in offset order; an empty buffer is a tombstone */
    size_t value_count;
};

/* What compacted_topic_check_access could establish. */
enum topic_access {
    TOPIC_ACCESS_VERIFIED,       /* the topic exists and may be written */
    TOPIC_ACCESS_CREATABLE,      /* the topic is missing, may be created, and the cluster has no ACLs */
    TOPIC_ACCESS_CREATE_ONLY,    /* the topic is missing and may be created; Read and Write cannot be tested yet */
    TOPIC_ACCESS_UNKNOWN_CONFIG, /* the topic exists; without DescribeConfigs, Write cannot be tested */
    TOPIC_ACCESS_NOT_COMPACTED,  /* the topic exists, but is not compacted */
};

/* Borrows `config`, copies `name`, and does no I/O. */
[[nodiscard]] [[gnu::returns_nonnull]] struct compacted_topic *compacted_topic_open(const struct kafka_config *config,
                                                                                    const char *name);
/* Creates the producer of compacted_topic_write_value, which then connects in the background. */
[[nodiscard]] bool compacted_topic_open_writer(struct compacted_topic *topic, struct error *error);
/* Destroys the consumer, which only the operations that write a value do not use. */
void compacted_topic_close_reader(struct compacted_topic *topic);
/* Destroys the clients of `topic`. A later call creates new ones, which read the secret files again. */
void compacted_topic_disconnect(struct compacted_topic *topic);
/* Disconnects and frees `topic`. Accepts nullptr. */
void compacted_topic_close(struct compacted_topic *topic);

/* Sets `*exists` to whether the brokers have the topic. */
[[nodiscard]] bool compacted_topic_query_existence(struct compacted_topic *topic, bool *exists, struct error *error);
/* Creates the topic when it is missing, and then waits until its partition has a leader. */
[[nodiscard]] bool compacted_topic_create_if_missing(struct compacted_topic *topic, struct error *error);
/* Tests the privileges to create or write the topic, and changes nothing. Fails when one is known to be missing. Read
 * is tested by compacted_topic_read_tail. */
[[nodiscard]] bool compacted_topic_check_access(struct compacted_topic *topic, enum topic_access *access,
                                                struct error *error);
/* Sets `error` to the warning for TOPIC_ACCESS_NOT_COMPACTED, for the topic `name`. Does not block. */
void compacted_topic_set_uncompacted_error(const char *name, struct error *error);

/* Replaces the contents of `tail` with the latest values of `key`: at least 8 if the topic has that many. Waits for a
 * transaction that is open at the start of the call. The topic must exist. */
[[nodiscard]] bool compacted_topic_read_tail(struct compacted_topic *topic, struct slice key, struct topic_tail *tail,
                                             const struct cancel_token *cancel_token, struct error *error);
/* Frees the values, and leaves `tail` empty. */
void topic_tail_free(struct topic_tail *tail);

/* Writes a record outside any transaction, and waits until all in-sync replicas have it. Creates the topic if it is
 * missing. A record whose write has failed can still be appended later, also after a newer record. */
[[nodiscard]] bool compacted_topic_write_value(struct compacted_topic *topic, struct slice key, struct slice value,
                                               const struct cancel_token *cancel_token, struct error *error);

/* Makes `topic` the one compacted topic of the transactional `producer`, and waits until that has its metadata. */
[[nodiscard]] bool compacted_topic_attach_producer(struct compacted_topic *topic, struct kafka_producer *producer,
                                                   struct error *error);
/* Adds a record to the transaction of the attached `producer`, and then does kafka_producer_commit_transaction. */
[[nodiscard]] bool compacted_topic_commit_value(struct compacted_topic *topic, struct kafka_producer *producer,
                                                struct slice key, struct slice value, struct error *error);
