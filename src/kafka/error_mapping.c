#include "error_mapping.h"

#include <string.h>

#include "walrelay/kafka/errors.h"

#define AUTHENTICATION_HINT "Correct the -X security.protocol, sasl.* and ssl.* properties."

/* librdkafka 2.6.1 is the first release whose SCRAM implementation Kafka 4 accepts. */
constexpr int MIN_VERSION_FOR_KAFKA_4_SCRAM = 0x020601ff;

struct classification {
    rd_kafka_resp_err_t code;
    enum error_kind kind;
    const char *hint;
};

static const struct classification classifications[] = {
    {.code = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE,
     .kind = ERROR_UNDELIVERABLE,
     .hint = KAFKA_HINT_RECORD_EXCEEDS_TOPIC_LIMIT},
    {.code = RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE,
     .kind = ERROR_UNDELIVERABLE,
     .hint = "Raise the topic's segment.bytes."},
    {.code = RD_KAFKA_RESP_ERR_INVALID_RECORD,
     .kind = ERROR_UNDELIVERABLE,
     .hint = "A compacted topic rejects a NULL key: check the topic's cleanup.policy."},
    {.code = RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Correct this machine's clock, or the topic's message.timestamp limits."},
    {.code = RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Grant walrelay's Kafka user Write and Describe on the topic."},
    {.code = RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Grant walrelay's Kafka user Write on its topics."},
    {.code = RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Grant walrelay's Kafka user Write on the transactional ids that begin with \"walrelay.\"."},
    {.code = RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Set --topic to a name that does not collide with the name of another topic."},
    {.code = RD_KAFKA_RESP_ERR_POLICY_VIOLATION,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Ask the cluster's operator which broker policy rejects the request."},
    {.code = RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE,
     .kind = ERROR_ACTION_REQUIRED,
     .hint = "Choose another -X compression.type."},
    {.code = RD_KAFKA_RESP_ERR__AUTHENTICATION, .kind = ERROR_ACTION_REQUIRED, .hint = AUTHENTICATION_HINT},
    {.code = RD_KAFKA_RESP_ERR__SSL, .kind = ERROR_ACTION_REQUIRED, .hint = AUTHENTICATION_HINT},
    {.code = RD_KAFKA_RESP_ERR__TRANSPORT,
     .kind = ERROR_TRANSIENT,
     .hint = "Check that Kafka is running, --brokers, the addresses the brokers advertise, and -X security.protocol."},
    {.code = RD_KAFKA_RESP_ERR__RESOLVE,
     .kind = ERROR_TRANSIENT,
     .hint = "Check --brokers and the names the brokers advertise."},
};

/* A code that is not in the table is transient, and has no hint. */
static struct classification classify_code(rd_kafka_resp_err_t code) {
    for (size_t i = 0; i < COUNT_OF(classifications); i++)
        if (classifications[i].code == code) return classifications[i];
    return (struct classification){.code = code, .kind = ERROR_TRANSIENT, .hint = ""};
}

/* The only function that classifies an error by its text. librdkafka has one code for all TLS failures and one for all
 * SASL failures, and neither its text nor OpenSSL's is ever translated. */
static struct classification classify_reason(rd_kafka_resp_err_t code, const char *reason) {
    /* The code can be wrong in both directions. Before librdkafka 2.2, a broker that closes a TLS connection is
     * reported as an SSL error. With TLS 1.3, a client certificate is rejected after the handshake, as a transport
     * error. */
    bool is_tls_alert = strstr(reason, " alert ") != nullptr;
    if (code == RD_KAFKA_RESP_ERR__SSL || (code == RD_KAFKA_RESP_ERR__TRANSPORT && is_tls_alert)) {
        bool is_certificate_error = strstr(reason, "certificate") || strstr(reason, "unknown ca");
        code = is_certificate_error ? RD_KAFKA_RESP_ERR__SSL : RD_KAFKA_RESP_ERR__TRANSPORT;
    }

    struct classification classification = classify_code(code);
    bool is_scram_rejection =
        code == RD_KAFKA_RESP_ERR__AUTHENTICATION && strstr(reason, "invalid credentials with SASL mechanism SCRAM");
    if (is_scram_rejection && rd_kafka_version() < MIN_VERSION_FOR_KAFKA_4_SCRAM)
        classification.hint =
            "Kafka 4 rejects all SCRAM authentication from a librdkafka older than 2.6.1, such as the loaded version: "
            "use a newer librdkafka, or walrelay's image. With Kafka 3, correct sasl.username and sasl.password.";
    else if (code == RD_KAFKA_RESP_ERR__SSL && strstr(reason, "certificate verify failed"))
        classification.hint =
            "Set the brokers' CA certificate with -X ssl.ca.location, and connect by a host name that "
            "their certificates contain.";
    else if (code == RD_KAFKA_RESP_ERR__SSL && is_tls_alert)
        classification.hint = "Set a client certificate that the brokers trust, with -X ssl.certificate.location and "
                              "ssl.key.location, or ssl.keystore.location.";
    return classification;
}

/* librdkafka ends a reason with timings and counts, which would make each repetition look like a new error. */
static int get_length_without_timings(const char *reason) {
    const char *timings = strstr(reason, " (after ");
    return (int)(timings ? (size_t)(timings - reason) : strlen(reason));
}

bool kafka_set_topic_error(struct error *error, rd_kafka_resp_err_t code, const char *topic) {
    struct classification classification = classify_code(code);
    error_set(error, classification.kind, "topic \"%s\": %s", topic, rd_kafka_err2str(code));
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) error_set_code(error, ERROR_CODE_KAFKA_TOPIC_DENIED);
    return error_set_hint(error, "%s", classification.hint);
}

bool kafka_set_client_error(struct error *error, rd_kafka_resp_err_t code, const char *reason) {
    struct classification classification = classify_reason(code, reason);
    error_set(error, classification.kind, "Kafka: %.*s", get_length_without_timings(reason), reason);
    return error_set_hint(error, "%s", classification.hint);
}

bool kafka_set_unacknowledged_error(struct error *error, const char *topic, int32_t partition) {
    error_set(error, ERROR_TRANSIENT, "Kafka does not acknowledge partition %d of topic \"%s\"", partition, topic);
    return error_set_hint(
        error, "Check that the partition has a leader, and as many in-sync replicas as min.insync.replicas requires.");
}

bool kafka_set_no_response_error(struct error *error) {
    kafka_set_client_error(error, RD_KAFKA_RESP_ERR__TRANSPORT, "no broker answers");
    error_set_code(error, ERROR_CODE_KAFKA_NO_RESPONSE);
    return false;
}
