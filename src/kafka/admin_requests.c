#include "admin_requests.h"

#include <inttypes.h>
#include <stdio.h>

constexpr int REQUEST_TIMEOUT_MS = 5'000;

void admin_request_select_broker(struct kafka_client *client, const struct rd_kafka_metadata *metadata) {
    int32_t controller_id = rd_kafka_controllerid(client->handle, 0);
    client->has_admin_broker = false;
    for (int i = 0; i < metadata->broker_cnt; i++)
        if (metadata->brokers[i].id == controller_id) return;
    if (metadata->broker_cnt == 0) return;
    client->has_admin_broker = true;
    client->admin_broker_id = metadata->brokers[0].id;
}

static rd_kafka_AdminOptions_t *create_options(const struct kafka_client *client, rd_kafka_admin_op_t operation) {
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(client->handle, operation);
    if (client->has_admin_broker) rd_kafka_AdminOptions_set_broker(options, client->admin_broker_id, nullptr, 0);
    return options;
}

/* Destroys `options` and `queue`. Returns nullptr after a timeout. */
static rd_kafka_event_t *wait_for_response(rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *queue, int timeout_ms) {
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_event_t *response = rd_kafka_queue_poll(queue, timeout_ms);
    rd_kafka_queue_destroy(queue);
    return response;
}

static rd_kafka_resp_err_t get_request_error(rd_kafka_event_t *response) {
    return response ? rd_kafka_event_error(response) : RD_KAFKA_RESP_ERR__TIMED_OUT;
}

static rd_kafka_resp_err_t get_create_topic_result(rd_kafka_event_t *response) {
    if (get_request_error(response)) return get_request_error(response);
    size_t result_count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(response), &result_count);
    return rd_kafka_topic_result_error(results[0]);
}

rd_kafka_resp_err_t admin_request_create_topic(const struct kafka_client *client, const char *topic,
                                               const struct topic_creation_rule *rule, bool is_validate_only) {
    rd_kafka_NewTopic_t *request =
        rd_kafka_NewTopic_new(topic, rule->partition_count, rule->replication_factor, nullptr, 0);
    if (!request) return RD_KAFKA_RESP_ERR_INVALID_PARTITIONS;
    for (size_t i = 0; rule->topic_configs[i]; i += 2)
        rd_kafka_NewTopic_set_config(request, rule->topic_configs[i], rule->topic_configs[i + 1]);
    rd_kafka_AdminOptions_t *options = create_options(client, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_validate_only(options, is_validate_only, nullptr, 0);

    rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &request, 1, options, queue);
    rd_kafka_event_t *response = wait_for_response(options, queue, REQUEST_TIMEOUT_MS);
    rd_kafka_resp_err_t code = get_create_topic_result(response);
    rd_kafka_event_destroy(response);
    rd_kafka_NewTopic_destroy(request);
    return code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
}

rd_kafka_event_t *admin_request_describe_configs(const struct kafka_client *client, rd_kafka_ResourceType_t type,
                                                 const char *name, int timeout_ms) {
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(type, name);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_AdminOptions_t *options = create_options(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_DescribeConfigs(client->handle, &resource, 1, options, queue);
    rd_kafka_ConfigResource_destroy(resource);
    return wait_for_response(options, queue, timeout_ms);
}

rd_kafka_event_t *admin_request_describe_broker(const struct kafka_client *client, int32_t broker_id, int timeout_ms) {
    char name[sizeof "-2147483648"];
    snprintf(name, sizeof name, "%" PRId32, broker_id);
    return admin_request_describe_configs(client, RD_KAFKA_RESOURCE_BROKER, name, timeout_ms);
}

/* Sets `*entry_count` to 0 when the request has failed. */
static const rd_kafka_ConfigEntry_t **get_config_entries(rd_kafka_event_t *response, size_t *entry_count) {
    *entry_count = 0;
    if (get_request_error(response)) return nullptr;
    size_t resource_count;
    const rd_kafka_ConfigResource_t **resources =
        rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(response), &resource_count);
    return resource_count > 0 ? rd_kafka_ConfigResource_configs(resources[0], entry_count) : nullptr;
}

/* Returns nullptr when `name` is absent or its value is hidden. */
static const char *find_config(rd_kafka_event_t *response, const char *name) {
    size_t entry_count;
    const rd_kafka_ConfigEntry_t **entries = get_config_entries(response, &entry_count);
    for (size_t i = 0; i < entry_count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0) return rd_kafka_ConfigEntry_value(entries[i]);
    return nullptr;
}

const char *admin_response_get_config(rd_kafka_event_t *response, const char *name) {
    const char *value = find_config(response, name);
    return value ? value : "";
}

bool admin_response_has_topic_overrides(rd_kafka_event_t *response) {
    size_t entry_count;
    const rd_kafka_ConfigEntry_t **entries = get_config_entries(response, &entry_count);
    for (size_t i = 0; i < entry_count; i++)
        if (rd_kafka_ConfigEntry_source(entries[i]) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG) return true;
    return false;
}

static rd_kafka_resp_err_t get_alter_configs_result(rd_kafka_event_t *response) {
    if (get_request_error(response)) return get_request_error(response);
    size_t resource_count;
    const rd_kafka_ConfigResource_t **resources =
        rd_kafka_AlterConfigs_result_resources(rd_kafka_event_AlterConfigs_result(response), &resource_count);
    return resource_count > 0 ? rd_kafka_ConfigResource_error(resources[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
}

/* IncrementalAlterConfigs, which would keep the other values, requires librdkafka 2.2. */
rd_kafka_resp_err_t admin_request_replace_topic_configs(const struct kafka_client *client, const char *topic,
                                                        const char *const *topic_configs, int timeout_ms) {
    rd_kafka_ConfigResource_t *resource = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    for (size_t i = 0; topic_configs[i]; i += 2)
        rd_kafka_ConfigResource_set_config(resource, topic_configs[i], topic_configs[i + 1]);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client->handle);
    rd_kafka_AdminOptions_t *options = create_options(client, RD_KAFKA_ADMIN_OP_ALTERCONFIGS);
    rd_kafka_AlterConfigs(client->handle, &resource, 1, options, queue);
    rd_kafka_event_t *response = wait_for_response(options, queue, timeout_ms);
    rd_kafka_resp_err_t code = get_alter_configs_result(response);
    rd_kafka_event_destroy(response);
    rd_kafka_ConfigResource_destroy(resource);
    return code;
}

/* DescribeAcls would fail with SECURITY_DISABLED, but librdkafka discards the error code of that response. */
bool admin_request_may_have_acls(const struct kafka_client *client, int32_t broker_id) {
    rd_kafka_event_t *response = admin_request_describe_broker(client, broker_id, REQUEST_TIMEOUT_MS);
    bool is_supported = get_request_error(response) != RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
    const char *authorizer = find_config(response, "authorizer.class.name");
    bool may_have_authorizer = !authorizer || authorizer[0] != '\0';
    rd_kafka_event_destroy(response);
    return is_supported && may_have_authorizer;
}
