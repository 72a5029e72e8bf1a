/* Tests the privileges on a compacted topic, without changing the cluster. */
#include "admin_requests.h"
#include "compacted_topic_internal.h"

constexpr int DESCRIBE_TIMEOUT_MS = 4'000;

static bool check_creation(const struct compacted_topic *topic, const struct topic_status *status,
                           enum topic_access *access, struct error *error) {
    rd_kafka_resp_err_t code = compacted_topic_request_creation(&topic->reader, status->broker_count, true);
    if (code && code != RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE)
        return compacted_topic_set_creation_error(topic, code, error);
    bool may_have_acls = admin_request_may_have_acls(&topic->reader.client, status->first_broker_id);
    *access = may_have_acls ? TOPIC_ACCESS_CREATE_ONLY : TOPIC_ACCESS_CREATABLE;
    return true;
}

/* A compacted topic rejects a record without a key, but only after the broker has authorized the write. */
static bool check_write(struct compacted_topic *topic, struct error *error) {
    struct topic_client *writer = compacted_topic_get_client(topic, RD_KAFKA_PRODUCER, error);
    struct topic_status status;
    if (!writer || !topic_client_fetch_status(writer, &status, error)) return false;
    topic->is_compaction_checked = true;
    rd_kafka_resp_err_t code;
    bool is_written = compacted_topic_send_record(topic, (struct slice){}, (struct slice){}, nullptr, &code, error);
    topic_client_free(&topic->writer);
    return is_written || code == RD_KAFKA_RESP_ERR_INVALID_RECORD || code == RD_KAFKA_RESP_ERR_INVALID_MSG;
}

static bool check_existing_topic(struct compacted_topic *topic, const struct topic_status *status,
                                 enum topic_access *access, struct error *error) {
    const struct kafka_client *client = &topic->reader.client;
    rd_kafka_event_t *response =
        admin_request_describe_configs(client, RD_KAFKA_RESOURCE_TOPIC, topic->name, DESCRIBE_TIMEOUT_MS);
    const char *policy = admin_response_get_config(response, "cleanup.policy");
    bool is_policy_known = policy[0] != '\0';
    bool is_compacted = strstr(policy, "compact") != nullptr;
    rd_kafka_event_destroy(response);

    *access = is_policy_known && !is_compacted ? TOPIC_ACCESS_NOT_COMPACTED : TOPIC_ACCESS_VERIFIED;
    if (*access == TOPIC_ACCESS_NOT_COMPACTED || !admin_request_may_have_acls(client, status->first_broker_id))
        return true;
    if (is_compacted) return check_write(topic, error);
    /* A topic that is not compacted would store the record. */
    *access = TOPIC_ACCESS_UNKNOWN_CONFIG;
    return true;
}

bool compacted_topic_check_access(struct compacted_topic *topic, enum topic_access *access, struct error *error) {
    struct topic_client *reader = compacted_topic_get_client(topic, RD_KAFKA_CONSUMER, error);
    struct topic_status status = {};
    if (!reader || !topic_client_fetch_status(reader, &status, error)) return false;
    if (status.code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return check_creation(topic, &status, access, error);
    return check_existing_topic(topic, &status, access, error);
}
