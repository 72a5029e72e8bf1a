/* Requests of Kafka's administration API. Any thread; the functions that take a client block. */
#pragma once

#include "client.h"

/* Directs the later requests of `client` to an ordinary broker if `metadata` lists no controller, as with librdkafka's
 * mock cluster. librdkafka would otherwise wait for a controller until the request times out. Does not block. */
void admin_request_select_broker(struct kafka_client *client, const struct rd_kafka_metadata *metadata);

/* Creates `topic` with the settings of `rule` or, with `is_validate_only`, only asks whether that would succeed.
 * Returns no error when the topic already exists. */
[[nodiscard]] rd_kafka_resp_err_t admin_request_create_topic(const struct kafka_client *client, const char *topic,
                                                             const struct topic_creation_rule *rule,
                                                             bool is_validate_only);

/* Sends DescribeConfigs. Returns the response, which the caller destroys, or nullptr after `timeout_ms`. */
[[nodiscard]] rd_kafka_event_t *admin_request_describe_configs(const struct kafka_client *client,
                                                               rd_kafka_ResourceType_t type, const char *name,
                                                               int timeout_ms);
/* The same, for the configuration of broker `broker_id`. */
[[nodiscard]] rd_kafka_event_t *admin_request_describe_broker(const struct kafka_client *client, int32_t broker_id,
                                                              int timeout_ms);
/* Returns the value of `name` in a DescribeConfigs `response`, or an empty string. Accepts nullptr. */
[[nodiscard]] const char *admin_response_get_config(rd_kafka_event_t *response, const char *name);
/* True when a DescribeConfigs `response` has a value that was set on the topic itself. Accepts nullptr. */
[[nodiscard]] bool admin_response_has_topic_overrides(rd_kafka_event_t *response);

/* Replaces all values that are set on `topic` with `topic_configs`: name, value, ..., nullptr. */
[[nodiscard]] rd_kafka_resp_err_t admin_request_replace_topic_configs(const struct kafka_client *client,
                                                                      const char *topic,
                                                                      const char *const *topic_configs, int timeout_ms);

/* False only when broker `broker_id` is known to have no authorizer, so that every request is authorized. */
[[nodiscard]] bool admin_request_may_have_acls(const struct kafka_client *client, int32_t broker_id);
