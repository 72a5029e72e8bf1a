#include "client.h"

#include <assert.h>

#include "error_mapping.h"
#include "oauthbearer.h"

bool kafka_client_init(struct kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                       const struct kafka_config *config, struct error *error) {
    struct token_refresher *token_refresher = token_refresher_create(conf, config);
    char reason[ERROR_TEXT_SIZE];
    rd_kafka_t *handle = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!handle) {
        rd_kafka_conf_destroy(conf);
        token_refresher_destroy(token_refresher);
        error_set(error, ERROR_USAGE, "cannot create a Kafka client: %s", reason);
        return error_set_hint(error, "Correct the -X properties.");
    }
    if (token_refresher) rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(handle));
    *client = (struct kafka_client){.handle = handle, .token_refresher = token_refresher};
    return true;
}

void kafka_client_free(struct kafka_client *client) {
    rd_kafka_destroy(client->handle);
    token_refresher_destroy(client->token_refresher);
    *client = (struct kafka_client){};
}

bool kafka_client_set_error(const struct kafka_client *client, rd_kafka_resp_err_t code, const char *reason,
                            struct error *error) {
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && token_refresher_get_error(client->token_refresher, error))
        return false;
    return kafka_set_client_error(error, code, reason);
}

void kafka_client_apply_error_event(const struct kafka_client *client, rd_kafka_event_t *event, struct error *error) {
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    bool is_specific = code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    if (is_specific && !error_requires_action(error))
        kafka_client_set_error(client, code, rd_kafka_event_error_string(event), error);
}

bool kafka_client_read_error_events(const struct kafka_client *client, struct error *error) {
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(client->handle);
    while (true) {
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, 0);
        if (!event) break;
        kafka_client_apply_error_event(client, event, error);
        rd_kafka_event_destroy(event);
    }
    rd_kafka_queue_destroy(queue);
    return false;
}

const struct rd_kafka_metadata *kafka_client_fetch_metadata(const struct kafka_client *client,
                                                            struct metadata_request request, struct error *error) {
    assert(!request.topic || !request.is_for_all_topics);
    int timeout_ms = request.timeout_ms ? request.timeout_ms : METADATA_TIMEOUT_MS;
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, request.is_for_all_topics, request.topic, &metadata, timeout_ms);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return metadata;
    kafka_set_no_response_error(error);
    return nullptr;
}

bool kafka_client_wait_for_broker(const struct kafka_client *client, struct error *error) {
    const struct rd_kafka_metadata *metadata = kafka_client_fetch_metadata(client, (struct metadata_request){}, error);
    if (!metadata) return false;
    rd_kafka_metadata_destroy(metadata);
    return true;
}

static const struct rd_kafka_metadata_topic *find_topic(const struct rd_kafka_metadata *metadata, const char *name) {
    for (int i = 0; i < metadata->topic_cnt; i++)
        if (strcmp(metadata->topics[i].topic, name) == 0) return &metadata->topics[i];
    return nullptr;
}

bool metadata_get_partition_count(const struct rd_kafka_metadata *metadata, const char *topic, int32_t *partition_count,
                                  struct error *error) {
    const struct rd_kafka_metadata_topic *entry = find_topic(metadata, topic);
    *partition_count = 0;
    if (!entry || entry->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return true;
    if (entry->err == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) return true;
    if (entry->err) return kafka_set_topic_error(error, entry->err, topic);
    *partition_count = entry->partition_cnt;
    return true;
}

bool kafka_client_fetch_partition_count(const struct kafka_client *client, rd_kafka_topic_t *topic,
                                        int32_t *partition_count, struct error *error) {
    const struct rd_kafka_metadata *metadata =
        kafka_client_fetch_metadata(client, (struct metadata_request){.topic = topic}, error);
    if (!metadata) return false;
    bool is_counted = metadata_get_partition_count(metadata, rd_kafka_topic_name(topic), partition_count, error);
    rd_kafka_metadata_destroy(metadata);
    return is_counted;
}

/* rd_kafka_query_watermark_offsets is not used: before librdkafka 2.3 it ignores its timeout while the leader is down.
 */
rd_kafka_resp_err_t kafka_client_list_offsets(const struct kafka_client *client,
                                              rd_kafka_topic_partition_list_t *partitions, int64_t time_ms) {
    if (partitions->cnt == 0) return RD_KAFKA_RESP_ERR_NO_ERROR;
    for (int i = 0; i < partitions->cnt; i++) partitions->elems[i].offset = time_ms;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client->handle, partitions, METADATA_TIMEOUT_MS);
    if (code) return code;
    for (int i = 0; i < partitions->cnt; i++)
        if (partitions->elems[i].err) return partitions->elems[i].err;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}
