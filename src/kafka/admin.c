#include "walrelay/kafka/admin.h"

#include <assert.h>
#include <stdlib.h>

#include "admin_requests.h"
#include "consumer_internal.h"
#include "error_mapping.h"

constexpr int DESCRIBE_TIMEOUT_MS = 4'000;
/* The approximate sizes of Kafka's record batch framing. */
constexpr uint64_t BATCH_OVERHEAD_BYTES = 68;
constexpr uint64_t HEADER_OVERHEAD_BYTES = 2;

static void read_broker_configs(const struct kafka_client *client, int32_t broker_id,
                                struct cluster_description *cluster) {
    rd_kafka_event_t *response = admin_request_describe_broker(client, broker_id, DESCRIBE_TIMEOUT_MS);
    const char *auto_create = admin_response_get_config(response, "auto.create.topics.enable");
    cluster->has_configs = auto_create[0] != '\0';
    cluster->auto_creates_topics = strcmp(auto_create, "true") == 0;
    cluster->requires_reauthentication =
        strtoull(admin_response_get_config(response, "connections.max.reauth.ms"), nullptr, 10) > 0;
    rd_kafka_event_destroy(response);
}

bool kafka_admin_describe_cluster(struct kafka_consumer *consumer, struct arena *arena,
                                  struct cluster_description *cluster, struct error *error) {
    struct metadata_request request = {.is_for_all_topics = true, .timeout_ms = DESCRIBE_TIMEOUT_MS};
    const struct rd_kafka_metadata *metadata = kafka_client_fetch_metadata(&consumer->client, request, error);
    if (!metadata) return false;

    *cluster = (struct cluster_description){
        .broker_count = metadata->broker_cnt,
        .topic_names = ARENA_NEW(arena, const char *, (size_t)metadata->topic_cnt + 1),
    };
    for (int i = 0; i < metadata->topic_cnt; i++)
        cluster->topic_names[i] = arena_copy(arena, slice_from_string(metadata->topics[i].topic)).ptr;
    if (metadata->broker_cnt > 0) read_broker_configs(&consumer->client, metadata->brokers[0].id, cluster);
    rd_kafka_metadata_destroy(metadata);
    return true;
}

static void read_partitions(const struct rd_kafka_metadata_topic *entry, struct topic_description *topic) {
    topic->broker_error_code = entry->err;
    topic->partition_count = entry->partition_cnt;
    for (int i = 0; i < entry->partition_cnt; i++) {
        const struct rd_kafka_metadata_partition *partition = &entry->partitions[i];
        int in_sync_count = partition->leader < 0 ? 0 : partition->isr_cnt;
        if (i == 0 || partition->replica_cnt < topic->replica_count) topic->replica_count = partition->replica_cnt;
        if (i == 0 || in_sync_count < topic->in_sync_replica_count) topic->in_sync_replica_count = in_sync_count;
    }
}

static void read_topic_configs(const struct kafka_client *client, struct topic_description *topic) {
    rd_kafka_event_t *response =
        admin_request_describe_configs(client, RD_KAFKA_RESOURCE_TOPIC, topic->name, DESCRIBE_TIMEOUT_MS);
    topic->max_batch_bytes = strtoull(admin_response_get_config(response, "max.message.bytes"), nullptr, 10);
    topic->has_configs = topic->max_batch_bytes > 0;
    topic->min_in_sync_replicas = (int)strtol(admin_response_get_config(response, "min.insync.replicas"), nullptr, 10);
    topic->is_compacted = strstr(admin_response_get_config(response, "cleanup.policy"), "compact") != nullptr;
    rd_kafka_event_destroy(response);
}

static enum topic_state get_topic_state(int broker_error_code) {
    if (broker_error_code == RD_KAFKA_RESP_ERR_NO_ERROR) return TOPIC_STATE_EXISTS;
    return broker_error_code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? TOPIC_STATE_MISSING : TOPIC_STATE_ERROR;
}

bool kafka_admin_describe_topic(struct kafka_consumer *consumer, const char *name, struct topic_description *topic,
                                struct error *error) {
    rd_kafka_topic_t *handle = rd_kafka_topic_new(consumer->client.handle, name, nullptr);
    if (!handle) return kafka_set_topic_error(error, rd_kafka_last_error(), name);
    struct metadata_request request = {.topic = handle, .timeout_ms = DESCRIBE_TIMEOUT_MS};
    const struct rd_kafka_metadata *metadata = kafka_client_fetch_metadata(&consumer->client, request, error);
    rd_kafka_topic_destroy(handle);
    if (!metadata) return false;

    *topic = (struct topic_description){.name = name, .broker_error_code = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART};
    if (metadata->topic_cnt > 0) read_partitions(&metadata->topics[0], topic);
    rd_kafka_metadata_destroy(metadata);
    topic->state = get_topic_state(topic->broker_error_code);
    if (topic->state == TOPIC_STATE_EXISTS) read_topic_configs(&consumer->client, topic);
    return true;
}

void kafka_admin_get_topic_error(const struct topic_description *topic, struct error *error) {
    assert(topic->state != TOPIC_STATE_EXISTS);
    kafka_set_topic_error(error, (rd_kafka_resp_err_t)topic->broker_error_code, topic->name);
}

uint64_t kafka_estimate_batch_bytes(const struct record *record) {
    uint64_t size_bytes = BATCH_OVERHEAD_BYTES + record->key.len + record->value.len;
    for (size_t i = 0; i < record->header_count; i++)
        size_bytes += HEADER_OVERHEAD_BYTES + strlen(record->headers[i].name) + record->headers[i].value.len;
    return size_bytes;
}

int kafka_get_library_version(void) {
    return rd_kafka_version();
}

const char *kafka_get_library_version_string(void) {
    return rd_kafka_version_str();
}
