/* What producers and consumers have in common: the librdkafka handle, its token refresher, and metadata requests. The
 * caller owns the struct. Any thread; the functions block unless they say otherwise. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "walrelay/kafka/kafka_config.h"

constexpr int METADATA_TIMEOUT_MS = 2'000;

struct kafka_client {
    rd_kafka_t *handle;
    struct token_refresher *token_refresher; /* nullptr unless walrelay supplies OAUTHBEARER tokens */
    /* Administration requests go to the controller, unless admin_request_select_broker has found none. */
    bool has_admin_broker;
    int32_t admin_broker_id;
};

/* A zeroed request asks for the brokers and for every topic for which the client has a handle. A producer's request
 * makes the brokers create a missing topic, if both allow automatic creation. */
struct metadata_request {
    rd_kafka_topic_t *topic; /* restricts the request to this topic */
    bool is_for_all_topics;  /* requests every topic of the cluster */
    int timeout_ms;          /* 0 selects METADATA_TIMEOUT_MS */
};

/* Creates the handle. Takes ownership of `conf`, also on failure, and borrows `config`. */
[[nodiscard]] bool kafka_client_init(struct kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                                     const struct kafka_config *config, struct error *error);
/* Destroys the handle. Every topic handle and queue of `client` must have been destroyed. */
void kafka_client_free(struct kafka_client *client);

/* Like kafka_set_client_error, but an authentication failure is reported as the failed token refresh that caused it, if
 * there is one. Does not block. Returns false. */
bool kafka_client_set_error(const struct kafka_client *client, rd_kafka_resp_err_t code, const char *reason,
                            struct error *error);
/* Replaces `error`, which must be set, with the cause in the error event `event`, unless `error` requires action or the
 * event names no cause. Does not block. */
void kafka_client_apply_error_event(const struct kafka_client *client, rd_kafka_event_t *event, struct error *error);
/* Empties the client's main queue through kafka_client_apply_error_event, to explain a request that timed out. Does not
 * block. Returns false. */
bool kafka_client_read_error_events(const struct kafka_client *client, struct error *error);

/* Returns the response, which the caller passes to rd_kafka_metadata_destroy. On failure returns nullptr and sets an
 * ERROR_CODE_KAFKA_NO_RESPONSE. */
[[nodiscard]] const struct rd_kafka_metadata *
kafka_client_fetch_metadata(const struct kafka_client *client, struct metadata_request request, struct error *error);
/* Waits until a broker has answered a metadata request. Fails as kafka_client_fetch_metadata does. */
[[nodiscard]] bool kafka_client_wait_for_broker(const struct kafka_client *client, struct error *error);
/* Fetches the metadata of `topic`, and calls metadata_get_partition_count. */
[[nodiscard]] bool kafka_client_fetch_partition_count(const struct kafka_client *client, rd_kafka_topic_t *topic,
                                                      int32_t *partition_count, struct error *error);
/* Sets `*partition_count`, to 0 while `topic` is missing or is being created. Fails for any other error that the broker
 * returned for `topic`. Does not block. */
[[nodiscard]] bool metadata_get_partition_count(const struct rd_kafka_metadata *metadata, const char *topic,
                                                int32_t *partition_count, struct error *error);

/* Replaces the offset of each of `partitions` with that of its first record at or after `time_ms`, or with a negative
 * number when there is none. `time_ms` may also be RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. */
[[nodiscard]] rd_kafka_resp_err_t kafka_client_list_offsets(const struct kafka_client *client,
                                                            rd_kafka_topic_partition_list_t *partitions,
                                                            int64_t time_ms);
