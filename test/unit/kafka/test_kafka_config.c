/* These tests build configurations but no client, so nothing connects. */
#include "walrelay/kafka/kafka_config.h"

#include <stdio.h>

#include "support/fixtures.h"
#include "support/suite.h"
#include "walrelay/kafka/admin.h"

#define RISK_OF_LOSS "an event could be confirmed and then lost with its broker"
#define RISK_OF_EXPIRY "events would be dropped instead of waiting for Kafka"

static const struct accepted_case {
    const char *name;
    struct kafka_config config;
    const char *property;
    const char *expected_value;
} accepted_cases[] = {
    {.name = "the producer is idempotent", .property = "enable.idempotence", .expected_value = "true"},
    {.name = "the producer leaves no gaps", .property = "enable.gapless.guarantee", .expected_value = "true"},
    {.name = "records never expire", .property = "message.timeout.ms", .expected_value = "0"},
    {.name = "every replica acknowledges", .property = "request.required.acks", .expected_value = "-1"},
    {.name = "a default can be overridden",
     .config = {.properties = STRING_LIST("client.id=mine")},
     .property = "client.id",
     .expected_value = "mine"},
    {.name = "the later property takes precedence",
     .config = {.properties = STRING_LIST("client.id=a", "client.id=b")},
     .property = "client.id",
     .expected_value = "b"},
    {.name = "a value may contain an equals sign",
     .config = {.properties = STRING_LIST("client.id=a=b")},
     .property = "client.id",
     .expected_value = "a=b"},
    {.name = "a restricted property accepts its allowed value",
     .config = {.properties = STRING_LIST("acks=ALL")},
     .property = "request.required.acks",
     .expected_value = "-1"},
    {.name = "a topic-level property keeps the other defaults",
     .config = {.properties = STRING_LIST("topic.acks=-1")},
     .property = "message.timeout.ms",
     .expected_value = "0"},
    {.name = "--brokers overrides the property",
     .config = {.brokers = "127.0.0.1:1", .properties = STRING_LIST("bootstrap.servers=127.0.0.1:2")},
     .property = "metadata.broker.list",
     .expected_value = "127.0.0.1:1"},
};

static const struct restricted_case {
    const char *name;
    const char *property;
    const char *value;
    const char *expected_risk;
} restricted_cases[] = {
    {.name = "fewer acknowledgements", .property = "acks", .value = "1", .expected_risk = RISK_OF_LOSS},
    {.name = "the alias of acks", .property = "request.required.acks", .value = "0", .expected_risk = RISK_OF_LOSS},
    {.name = "acks with the topic prefix", .property = "topic.acks", .value = "1", .expected_risk = RISK_OF_LOSS},
    {.name = "no idempotence",
     .property = "enable.idempotence",
     .value = "false",
     .expected_risk = "a retry could reorder events"},
    {.name = "no gapless guarantee",
     .property = "enable.gapless.guarantee",
     .value = "false",
     .expected_risk = "later events could be written before a rejected one"},
    {.name = "a message timeout", .property = "message.timeout.ms", .value = "300000", .expected_risk = RISK_OF_EXPIRY},
    {.name = "a delivery timeout", .property = "delivery.timeout.ms", .value = "1", .expected_risk = RISK_OF_EXPIRY},
    {.name = "limited retries", .property = "retries", .value = "3", .expected_risk = RISK_OF_EXPIRY},
    {.name = "the alias of retries",
     .property = "message.send.max.retries",
     .value = "3",
     .expected_risk = RISK_OF_EXPIRY},
    {.name = "a LIFO queue",
     .property = "queuing.strategy",
     .value = "lifo",
     .expected_risk = "events would be reordered"},
    {.name = "another partitioner",
     .property = "partitioner",
     .value = "consistent",
     .expected_risk = "keys are partitioned as the Java client partitions them, so that no key changes its partition"},
    {.name = "delivery reports only for errors",
     .property = "delivery.report.only.error",
     .value = "true",
     .expected_risk = "nothing could be confirmed"},
    {.name = "another event mask",
     .property = "enabled_events",
     .value = "0",
     .expected_risk = "nothing could be confirmed"},
    {.name = "a transactional id",
     .property = "transactional.id",
     .value = "t",
     .expected_risk = "walrelay sets its producer's transactional.id itself"},
    {.name = "a mock cluster",
     .property = "test.mock.num.brokers",
     .value = "1",
     .expected_risk = "events would be confirmed without reaching Kafka"},
};

static const struct malformed_case {
    const char *name;
    char *assignment;
    const char *expected_message;
    const char *expected_hint; /* nullptr: the hint that refers to librdkafka's documentation */
} malformed_cases[] = {
    {.name = "text without an equals sign is not quoted",
     .assignment = "secret",
     .expected_message = "a -X property has no \"=\"",
     .expected_hint = "Write -X key=value."},
    {.name = "the value of an unknown property is not quoted",
     .assignment = "sasl.pasword=secret",
     .expected_message = "-X sasl.pasword: No such configuration property: \"sasl.pasword\""},
    {.name = "spaces around a name do not bypass its restriction",
     .assignment = " acks =1",
     .expected_message = "-X acks=1 is not allowed: " RISK_OF_LOSS,
     .expected_hint = "Remove acks."},
};

static const struct brokers_case {
    const char *name;
    struct kafka_config config;
    bool has_brokers;
} brokers_cases[] = {
    {.name = "brokers from the flag", .config = {.brokers = "127.0.0.1:1"}, .has_brokers = true},
    {.name = "brokers from a property",
     .config = {.properties = STRING_LIST("bootstrap.servers=127.0.0.1:1", "client.id=a")},
     .has_brokers = true},
    {.name = "brokers from a property with spaces",
     .config = {.properties = STRING_LIST(" metadata.broker.list =127.0.0.1:1")},
     .has_brokers = true},
    {.name = "an empty property names no brokers",
     .config = {.properties = STRING_LIST("bootstrap.servers=")},
     .has_brokers = false},
    {.name = "no brokers", .config = {.properties = STRING_LIST("client.id=a")}, .has_brokers = false},
};

static void check_accepted(void **state) {
    const struct accepted_case *row = *state;
    struct error error;
    char value[64];
    assert_true(kafka_config_get_producer_property(&row->config, row->property, value, sizeof value, &error));
    assert_string_equal(value, row->expected_value);
}

static void assert_rejected(char *assignment, const struct error *expected) {
    struct kafka_config config = {.properties = STRING_LIST(assignment)};
    struct error error = {};
    assert_false(kafka_config_validate(&config, &error));
    assert_error(&error, ERROR_USAGE, expected->message, expected->hint);
}

static void check_restricted(void **state) {
    const struct restricted_case *row = *state;
    char assignment[64];
    snprintf(assignment, sizeof assignment, "%s=%s", row->property, row->value);
    struct error expected;
    error_set(&expected, ERROR_USAGE, "-X %s is not allowed: %s", assignment, row->expected_risk);
    error_set_hint(&expected, "Remove %s.", row->property);
    assert_rejected(assignment, &expected);
}

static void check_malformed(void **state) {
    const struct malformed_case *row = *state;
    struct error expected;
    error_set(&expected, ERROR_USAGE, "%s", row->expected_message);
    if (row->expected_hint)
        error_set_hint(&expected, "%s", row->expected_hint);
    else
        error_set_hint(&expected, "See CONFIGURATION.md of librdkafka %s.", kafka_get_library_version_string());
    assert_rejected(row->assignment, &expected);
}

static void check_has_brokers(void **state) {
    const struct brokers_case *row = *state;
    assert_int_equal(kafka_config_has_brokers(&row->config), row->has_brokers);
}

static void test_batch_limit_is_capped_by_record_limit([[maybe_unused]] void **state) {
    struct kafka_config config = {.properties = STRING_LIST("message.max.bytes=5000", "compression.type=gzip")};
    struct kafka_producer_limits limits = kafka_config_get_producer_limits(&config);
    assert_int_equal(limits.max_record_bytes, 5000);
    assert_int_equal(limits.max_batch_bytes, 5000);
    assert_true(limits.is_compressed);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, accepted_cases, check_accepted);
    SUITE_ADD_TABLE(&suite, restricted_cases, check_restricted);
    SUITE_ADD_TABLE(&suite, malformed_cases, check_malformed);
    SUITE_ADD_TABLE(&suite, brokers_cases, check_has_brokers);
    SUITE_ADD(&suite, test_batch_limit_is_capped_by_record_limit);
    return suite_run(&suite, "kafka_config");
}
