/* Converts librdkafka's error codes into errors with a kind and a hint. Any thread. Each function returns false. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "walrelay/base/error.h"

/* Sets `error` for a `code` that concerns `topic`. */
bool kafka_set_topic_error(struct error *error, rd_kafka_resp_err_t code, const char *topic);
/* Sets `error` for a `code` that concerns the whole client. `reason` is librdkafka's description of the failure. */
bool kafka_set_client_error(struct error *error, rd_kafka_resp_err_t code, const char *reason);
/* Sets an ERROR_TRANSIENT for a record that has no delivery report, although librdkafka has reported no cause. */
bool kafka_set_unacknowledged_error(struct error *error, const char *topic, int32_t partition);
/* Sets an ERROR_CODE_KAFKA_NO_RESPONSE: a request timed out, and librdkafka has reported no cause. */
bool kafka_set_no_response_error(struct error *error);
