/* The clients of a compacted topic, and its creation and configuration. */
#include <stdlib.h>
#include <uv.h>

#include "admin_requests.h"
#include "client_config.h"
#include "compacted_topic_internal.h"
#include "error_mapping.h"
#include "producer_internal.h"
#include "walrelay/base/log.h"
#include "walrelay/kafka/admin_commands.h"

constexpr int PREFERRED_REPLICATION_FACTOR = 3;
constexpr int BROKER_DEFAULT_REPLICATION_FACTOR = -1;
/* Short, because a write waits for the check of the topic's configuration. */
constexpr int CONFIG_REQUEST_TIMEOUT_MS = 1'000;
/* A new topic propagates to the brokers' metadata asynchronously, and its leader opens the log after a further delay.
 */
constexpr unsigned LEADER_TIMEOUT_MS = 2'000;
constexpr unsigned LEADER_POLL_INTERVAL_MS = 10;

/* The brokers never compact the active segment, so a small segment keeps the topic small. */
static const char *const preferred_configs[] = {"cleanup.policy",      "compact", "segment.bytes", "1048576",
                                                "delete.retention.ms", "3600000", nullptr};
static const char *const required_configs[] = {"cleanup.policy", "compact", nullptr};

struct compacted_topic *compacted_topic_open(const struct kafka_config *config, const char *name) {
    struct compacted_topic *topic = memory_allocate(1, sizeof *topic);
    *topic = (struct compacted_topic){.config = config, .name = memory_copy_substring(name, strlen(name))};
    return topic;
}

void topic_client_free(struct topic_client *client) {
    if (client->handle) rd_kafka_topic_destroy(client->handle);
    if (client->client.handle) kafka_client_free(&client->client);
    *client = (struct topic_client){};
}

void compacted_topic_close_reader(struct compacted_topic *topic) {
    topic_client_free(&topic->reader);
}

void compacted_topic_disconnect(struct compacted_topic *topic) {
    topic_client_free(&topic->reader);
    topic_client_free(&topic->writer);
}

void compacted_topic_close(struct compacted_topic *topic) {
    if (!topic) return;
    compacted_topic_disconnect(topic);
    free(topic->name);
    free(topic);
}

struct topic_client *compacted_topic_get_client(struct compacted_topic *topic, rd_kafka_type_t type,
                                                struct error *error) {
    struct topic_client *client = type == RD_KAFKA_CONSUMER ? &topic->reader : &topic->writer;
    if (client->handle) return client;
    rd_kafka_conf_t *conf = type == RD_KAFKA_CONSUMER ? client_config_create_for_consumer(topic->config, error)
                                                      : client_config_create_for_topic_writer(topic->config, error);
    if (!conf) return nullptr;
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR | (type == RD_KAFKA_PRODUCER ? RD_KAFKA_EVENT_DR : 0));
    if (!kafka_client_init(&client->client, type, conf, topic->config, error)) return nullptr;

    client->handle = rd_kafka_topic_new(client->client.handle, topic->name, nullptr);
    if (client->handle) return client;
    kafka_set_topic_error(error, rd_kafka_last_error(), topic->name);
    topic_client_free(client);
    return nullptr;
}

bool topic_client_fetch_status(struct topic_client *client, struct topic_status *status, struct error *error) {
    const struct rd_kafka_metadata *metadata =
        kafka_client_fetch_metadata(&client->client, (struct metadata_request){.topic = client->handle}, error);
    if (!metadata) return kafka_client_read_error_events(&client->client, error);
    status->code = metadata->topic_cnt > 0 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    status->broker_count = metadata->broker_cnt;
    if (metadata->broker_cnt > 0) status->first_broker_id = metadata->brokers[0].id;
    admin_request_select_broker(&client->client, metadata);
    rd_kafka_metadata_destroy(metadata);
    if (!status->code || status->code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return true;
    if (status->code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) return true;
    return kafka_set_topic_error(error, status->code, rd_kafka_topic_name(client->handle));
}

bool topic_client_set_leader_error(const struct topic_client *client, rd_kafka_resp_err_t code, struct error *error) {
    const char *name = rd_kafka_topic_name(client->handle);
    bool is_unanswered = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT ||
                         code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    if (!is_unanswered) return kafka_set_topic_error(error, code, name);
    error_set(error, ERROR_TRANSIENT, "Kafka does not answer for partition %d of topic \"%s\"",
              COMPACTED_TOPIC_PARTITION, name);
    return error_set_hint(error,
                          "Check that the partition has a leader, and that its advertised address is reachable.");
}

rd_kafka_resp_err_t topic_client_fetch_offset(const struct topic_client *client, int64_t logical_offset,
                                              int64_t *offset) {
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(1);
    const rd_kafka_topic_partition_t *partition =
        rd_kafka_topic_partition_list_add(partitions, rd_kafka_topic_name(client->handle), COMPACTED_TOPIC_PARTITION);
    rd_kafka_resp_err_t code = kafka_client_list_offsets(&client->client, partitions, logical_offset);
    *offset = partition->offset;
    rd_kafka_topic_partition_list_destroy(partitions);
    return code;
}

bool compacted_topic_query_existence(struct compacted_topic *topic, bool *exists, struct error *error) {
    struct topic_client *reader = compacted_topic_get_client(topic, RD_KAFKA_CONSUMER, error);
    struct topic_status status = {};
    if (!reader || !topic_client_fetch_status(reader, &status, error)) return false;
    *exists = status.code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    return true;
}

static bool is_configuration_rejected(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || code == RD_KAFKA_RESP_ERR_INVALID_CONFIG;
}

rd_kafka_resp_err_t compacted_topic_request_creation(const struct topic_client *client, int broker_count,
                                                     bool is_validate_only) {
    const char *name = rd_kafka_topic_name(client->handle);
    struct topic_creation_rule rule = {
        .partition_count = 1,
        .replication_factor = broker_count >= PREFERRED_REPLICATION_FACTOR ? PREFERRED_REPLICATION_FACTOR
                                                                           : BROKER_DEFAULT_REPLICATION_FACTOR,
        .topic_configs = (const char **)preferred_configs,
    };
    rd_kafka_resp_err_t code = admin_request_create_topic(&client->client, name, &rule, is_validate_only);
    if (!is_configuration_rejected(code)) return code;
    /* A cluster's policy can restrict the segment size or the replication factor. */
    rule.replication_factor = BROKER_DEFAULT_REPLICATION_FACTOR;
    rule.topic_configs = (const char **)required_configs;
    return admin_request_create_topic(&client->client, name, &rule, is_validate_only);
}

bool compacted_topic_set_creation_error(const struct compacted_topic *topic, rd_kafka_resp_err_t code,
                                        struct error *error) {
    kafka_set_topic_error(error, code, topic->name);
    /* Negative codes are librdkafka's own, such as a timeout. */
    if (code < 0 || code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) return false;
    error_set(error, is_configuration_rejected(code) ? ERROR_ACTION_REQUIRED : error->kind,
              "topic \"%s\" cannot be created: %s", topic->name, rd_kafka_err2str(code));
    struct buffer command = {};
    admin_commands_append_create(topic->config, topic->name, &command);
    error_set_hint(error, "Create the topic with settings that the cluster accepts: %s", buffer_get_string(&command));
    buffer_free(&command);
    return false;
}

/* For brokers without CreateTopics, such as librdkafka's mock cluster. They create a topic when a producer requests its
 * metadata. */
static bool trigger_automatic_creation(const struct compacted_topic *topic, struct error *error) {
    struct kafka_producer *producer = kafka_producer_create(&(struct producer_options){.config = topic->config}, error);
    if (!producer) return false;
    bool is_created = kafka_producer_attach_topic(producer, topic->name, error);
    kafka_producer_destroy(producer);
    return is_created;
}

static bool is_creation_in_progress(rd_kafka_resp_err_t code) {
    return code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION ||
           code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE || code == RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
}

static bool wait_for_leader(struct topic_client *client, struct error *error) {
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (unsigned waited_ms = 0; waited_ms < LEADER_TIMEOUT_MS; waited_ms += LEADER_POLL_INTERVAL_MS) {
        struct topic_status status = {};
        if (!topic_client_fetch_status(client, &status, error)) return false;
        int64_t end_offset;
        code = status.code ? status.code : topic_client_fetch_offset(client, RD_KAFKA_OFFSET_END, &end_offset);
        if (!is_creation_in_progress(code)) break;
        uv_sleep(LEADER_POLL_INTERVAL_MS);
    }
    if (code) return topic_client_set_leader_error(client, code, error);
    return true;
}

bool compacted_topic_ensure_exists(struct compacted_topic *topic, struct topic_client *client, struct error *error) {
    struct topic_status status = {};
    if (!topic_client_fetch_status(client, &status, error)) return false;
    if (status.code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return true;

    rd_kafka_resp_err_t code = compacted_topic_request_creation(client, status.broker_count, false);
    if (code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE) {
        if (!trigger_automatic_creation(topic, error)) return false;
    } else if (code) {
        return compacted_topic_set_creation_error(topic, code, error);
    }
    if (topic->end_offset > 0)
        log_message(LOG_LEVEL_WARNING, "topic \"%s\" was deleted, and has been created again", topic->name);
    topic->end_offset = 0;
    /* Another client can have caused the topic's automatic creation first. */
    topic->is_compaction_checked = false;
    return wait_for_leader(client, error);
}

bool compacted_topic_create_if_missing(struct compacted_topic *topic, struct error *error) {
    struct topic_client *reader = compacted_topic_get_client(topic, RD_KAFKA_CONSUMER, error);
    return reader && compacted_topic_ensure_exists(topic, reader, error);
}

void compacted_topic_on_read(struct compacted_topic *topic, int64_t end_offset) {
    if (end_offset < topic->end_offset) {
        log_message(LOG_LEVEL_WARNING,
                    "topic \"%s\" was deleted and created again, or has lost records: its end offset fell from %" PRId64
                    " to %" PRId64,
                    topic->name, topic->end_offset, end_offset);
        topic->is_compaction_checked = false;
    }
    topic->end_offset = end_offset;
}

/* A topic without any configuration of its own was created automatically, and is corrected if the ACLs allow that. A
 * topic that an operator has configured is never changed. Without DescribeConfigs, nothing is checked. */
static void check_compaction(const struct compacted_topic *topic, const struct kafka_client *client) {
    rd_kafka_event_t *response =
        admin_request_describe_configs(client, RD_KAFKA_RESOURCE_TOPIC, topic->name, CONFIG_REQUEST_TIMEOUT_MS);
    const char *policy = admin_response_get_config(response, "cleanup.policy");
    bool is_uncompacted = policy[0] != '\0' && !strstr(policy, "compact");
    bool has_overrides = admin_response_has_topic_overrides(response);
    rd_kafka_event_destroy(response);
    if (!is_uncompacted) return;

    if (!has_overrides &&
        !admin_request_replace_topic_configs(client, topic->name, preferred_configs, CONFIG_REQUEST_TIMEOUT_MS)) {
        log_message(LOG_LEVEL_WARNING, "topic \"%s\" had the brokers' default configuration, and is now compacted",
                    topic->name);
        return;
    }
    struct error error;
    compacted_topic_set_uncompacted_error(topic->name, &error);
    log_error(LOG_LEVEL_WARNING, "", &error);
}

void compacted_topic_set_uncompacted_error(const char *name, struct error *error) {
    error_set(error, ERROR_ACTION_REQUIRED,
              "topic \"%s\" is not compacted, so the topic's retention can delete its latest record", name);
    error_set_hint(error, "Set cleanup.policy=compact on the topic.");
}

void compacted_topic_on_written(struct compacted_topic *topic, const struct kafka_client *client, int64_t offset) {
    compacted_topic_on_read(topic, offset);
    topic->end_offset = offset + 1;
    if (!topic->is_compaction_checked) check_compaction(topic, client);
    topic->is_compaction_checked = true;
}
