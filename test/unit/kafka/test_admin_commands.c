#include "walrelay/kafka/admin_commands.h"

#include "support/suite.h"

#define GRANT(brokers, principal)                                                                                      \
    "kafka-acls.sh --bootstrap-server " brokers " --add --allow-principal " principal                                  \
    " --operation Read --operation Write --operation Create --operation DescribeConfigs --topic t"

static const struct grant_case {
    const char *name;
    const char *brokers;
    const char *properties[3];
    const char *expected;
} cases[] = {
    {.name = "no authentication", .brokers = "a:1,b:2", .expected = GRANT("a:1,b:2", "User:ANONYMOUS")},
    {.name = "brokers from a property",
     .properties = {"bootstrap.servers=a:1"},
     .expected = GRANT("a:1", "User:ANONYMOUS")},
    {.name = "a SASL user",
     .brokers = "a:1",
     .properties = {"security.protocol=sasl_ssl", "sasl.username=relay"},
     .expected = GRANT("a:1", "User:relay")},
    {.name = "shell syntax is quoted",
     .brokers = "[::1]:1",
     .properties = {"security.protocol=SASL_SSL", "sasl.username=it's $x"},
     .expected = GRANT("'[::1]:1'", "'User:it'\\''s $x'")},
    {.name = "a client certificate",
     .brokers = "a:1",
     .properties = {"security.protocol=SSL", "sasl.username=unused"},
     .expected = GRANT("a:1", "User:NAME")},
};

static void check_grant(void **state) {
    const struct grant_case *row = *state;
    struct kafka_config config = {.brokers = row->brokers};
    for (const char *const *property = row->properties; *property; property++)
        string_list_add(&config.properties, slice_from_string(*property));
    struct buffer command = {};
    admin_commands_append_grant(&config, "t", &command);
    assert_string_equal(buffer_get_string(&command), row->expected);
    buffer_free(&command);
    string_list_free(&config.properties);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_grant);
    return suite_run(&suite, "kafka_admin_commands");
}
