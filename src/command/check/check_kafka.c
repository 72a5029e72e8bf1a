/* The checks of the connection to Kafka and of the librdkafka version. */
#include "checks.h"
#include "walrelay/config/validation.h"
#include "walrelay/kafka/user_properties.h"

#define PEM_CERTIFICATE_HEADER "-----BEGIN CERTIFICATE-----"

/* A bug of older librdkafka releases that affects authentication. */
struct library_bug {
    bool (*is_triggered)(const struct check_context *context, const struct user_properties *properties);
    struct {
        int major;
        int minor;
        int revision;
    } fixed_in;
    const char *effect;
};

bool check_kafka_connection(struct check_context *context) {
    struct error error;
    if (!pipeline_config_validate(context->config, true, &error)) {
        error_add_context(&error, "Kafka is not checked");
        return check_report_warning(context, &error);
    }
    context->consumer = kafka_consumer_create(&context->config->kafka, &error);
    if (!context->consumer) return check_report_problem(context, &error);
    /* A timeout without a reported cause may only be slow authentication, so the next request is still attempted. */
    if (!kafka_consumer_connect(context->consumer, &error) && error.code != ERROR_CODE_KAFKA_NO_RESPONSE)
        return check_report_problem(context, &error);
    if (!kafka_admin_describe_cluster(context->consumer, &context->arena, &context->cluster, &error))
        return check_report_problem(context, &error);
    int broker_count = context->cluster.broker_count;
    return check_report_ok(context, "the cluster has %d broker%s", broker_count, broker_count == 1 ? "" : "s");
}

/* Ignores letter case. */
static bool has_property_containing(const struct user_properties *properties, const char *name, const char *substring) {
    const char *value = user_properties_find(properties, name);
    return value && strcasestr(value, substring);
}

static bool uses_scram(const struct check_context *, const struct user_properties *properties) {
    return has_property_containing(properties, "sasl.mechanism", "SCRAM") ||
           has_property_containing(properties, "sasl.mechanisms", "SCRAM");
}

static bool requires_reauthentication(const struct check_context *context, const struct user_properties *properties) {
    if (!context->cluster.requires_reauthentication) return false;
    return has_property_containing(properties, "security.protocol", "SASL") ||
           user_properties_require_oauthbearer(properties, &context->config->kafka);
}

static bool has_inline_certificate_chain(const struct check_context *, const struct user_properties *properties) {
    const char *pem = user_properties_find(properties, "ssl.certificate.pem");
    if (!pem) return false;
    const char *first_certificate = strstr(pem, PEM_CERTIFICATE_HEADER);
    return first_certificate && strstr(first_certificate + 1, PEM_CERTIFICATE_HEADER);
}

static const struct library_bug library_bugs[] = {
    {
        .is_triggered = uses_scram,
        .fixed_in = {.major = 2, .minor = 6, .revision = 1},
        .effect = "Kafka 4 rejects its SCRAM authentication as if the password were wrong",
    },
    {
        .is_triggered = requires_reauthentication,
        .fixed_in = {.major = 2, .minor = 2, .revision = 0},
        .effect = "it cannot reauthenticate, so the brokers close its connections when the SASL session expires",
    },
    {
        .is_triggered = has_inline_certificate_chain,
        .fixed_in = {.major = 2, .minor = 8, .revision = 0},
        .effect = "it sends only the first certificate of ssl.certificate.pem",
    },
};

bool check_librdkafka_version(struct check_context *context) {
    struct user_properties properties;
    struct error error;
    /* check_kafka_connection has reported unreadable properties. */
    if (!user_properties_read(&context->config->kafka, &properties, &error)) properties.count = 0;
    bool has_connection_failed = context->consumer && !(context->prerequisites & HAS_KAFKA);
    for (size_t i = 0; i < COUNT_OF(library_bugs); i++) {
        const struct library_bug *bug = &library_bugs[i];
        int fixed_version = bug->fixed_in.major << 24 | bug->fixed_in.minor << 16 | bug->fixed_in.revision << 8;
        if (kafka_get_library_version() >= fixed_version || !bug->is_triggered(context, &properties)) continue;
        error_set(&error, ERROR_ACTION_REQUIRED, "librdkafka %s is too old for the configured authentication: %s",
                  kafka_get_library_version_string(), bug->effect);
        error_set_hint(&error, "Run walrelay with librdkafka %d.%d.%d or later, as its container image does.",
                       bug->fixed_in.major, bug->fixed_in.minor, bug->fixed_in.revision);
        check_report_finding(context, has_connection_failed ? SEVERITY_PROBLEM : SEVERITY_WARNING, &error);
    }
    user_properties_free(&properties);
    return check_report_ok(context, "librdkafka %s supports the configured authentication",
                           kafka_get_library_version_string());
}
