/* The definition of compacted_topic, for the files that implement its operations. The functions block. */
#pragma once

#include "client.h"
#include "walrelay/kafka/compacted_topic.h"

constexpr int32_t COMPACTED_TOPIC_PARTITION = 0;
/* A wait for a librdkafka queue checks its cancel token this often. */
constexpr int CANCEL_CHECK_INTERVAL_MS = 50;

/* A client, and its handle for the topic. Zeroed until it is needed. */
struct topic_client {
    struct kafka_client client;
    rd_kafka_topic_t *handle;
    bool has_written; /* a record of this client has been acknowledged */
};

struct compacted_topic {
    const struct kafka_config *config;
    char *name;
    struct topic_client reader; /* a consumer */
    struct topic_client writer; /* a producer that is neither transactional nor idempotent */
    int64_t end_offset;         /* the offset after the last record that was read or written; 0 without one */
    bool is_compaction_checked; /* since the object was opened, or since the topic was found to be recreated */
};

struct topic_status {
    rd_kafka_resp_err_t code; /* the broker's error code for the topic */
    int broker_count;
    int32_t first_broker_id;
};

/* Creates `topic->reader` or `topic->writer`, as selected by `type`, unless it exists. Returns it, or nullptr. */
[[nodiscard]] struct topic_client *compacted_topic_get_client(struct compacted_topic *topic, rd_kafka_type_t type,
                                                              struct error *error);
/* Destroys and zeroes `client`, which may be zeroed already. */
void topic_client_free(struct topic_client *client);
/* Fetches the topic's metadata. A missing topic is not a failure, but any other error code is. */
[[nodiscard]] bool topic_client_fetch_status(struct topic_client *client, struct topic_status *status,
                                             struct error *error);
/* Sets `error` for the `code` of a request to the partition's leader. Does not block. Returns false. */
bool topic_client_set_leader_error(const struct topic_client *client, rd_kafka_resp_err_t code, struct error *error);
/* Sets `*offset` to the partition's RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END, as selected by `logical_offset`.
 */
[[nodiscard]] rd_kafka_resp_err_t topic_client_fetch_offset(const struct topic_client *client, int64_t logical_offset,
                                                            int64_t *offset);

/* Sends CreateTopics with the settings of a compacted topic. */
[[nodiscard]] rd_kafka_resp_err_t compacted_topic_request_creation(const struct topic_client *client, int broker_count,
                                                                   bool is_validate_only);
/* Sets `error` for a `code` that compacted_topic_request_creation returned. Returns false. */
bool compacted_topic_set_creation_error(const struct compacted_topic *topic, rd_kafka_resp_err_t code,
                                        struct error *error);
/* Does compacted_topic_create_if_missing through `client`. */
[[nodiscard]] bool compacted_topic_ensure_exists(struct compacted_topic *topic, struct topic_client *client,
                                                 struct error *error);
/* Stores the end offset that a read has found, and reports a topic that was recreated. Does not block. */
void compacted_topic_on_read(struct compacted_topic *topic, int64_t end_offset);
/* Does the same for a record that `client` has written at `offset`, and checks the topic's cleanup.policy if due. */
void compacted_topic_on_written(struct compacted_topic *topic, const struct kafka_client *client, int64_t offset);

/* Sends one record through the writer, and waits for its delivery report. `*code` is set to the report's error code,
 * or to RD_KAFKA_RESP_ERR__FAIL when there was no report. */
[[nodiscard]] bool compacted_topic_send_record(struct compacted_topic *topic, struct slice key, struct slice value,
                                               const struct cancel_token *cancel_token, rd_kafka_resp_err_t *code,
                                               struct error *error);
