/* Encodes one row as Avro, with a schema provider that returns scripted results. */
#include "support/fixtures.h"
#include "support/frames.h"
#include "support/suite.h"
#include "walrelay/record/codec/avro_schema.h"
#include "walrelay/record/processor.h"

static constexpr size_t MAX_LOOKUPS = 2;
static constexpr uint32_t FIRST_SCHEMA_ID = 0x0102;

struct lookup_response {
    enum poll_result result;
    const char *schema_json; /* For POLL_DONE. */
};

static const struct encoding_case {
    const char *name;
    const char *payload;
    const char *version; /* The value of --version-column. */
    struct lookup_response responses[MAX_LOOKUPS];
    size_t expected_lookup_count;
    enum poll_result expected_result;
    enum retry_policy expected_retry_policy;
    struct slice expected_value;
} encoding_cases[] = {
    {.name = "the value has the magic byte, the schema id and the payload",
     .payload = "1",
     .responses = {{.result = POLL_DONE, .schema_json = "\"int\""}},
     .expected_lookup_count = 1,
     .expected_result = POLL_DONE,
     .expected_value = BYTES("\x00\x00\x00\x01\x02\x02")},
    {.name = "a NULL payload needs no schema", .expected_result = POLL_DONE, .expected_value = SQL_NULL},
    {.name = "a fetch in progress is pending",
     .payload = "1",
     .responses = {{.result = POLL_PENDING}},
     .expected_lookup_count = 1,
     .expected_result = POLL_PENDING},
    {.name = "a registry outage stalls",
     .payload = "1",
     .responses = {{.result = POLL_STALLED}},
     .expected_lookup_count = 1,
     .expected_result = POLL_STALLED},
    {.name = "a failed lookup is retried after an action",
     .payload = "1",
     .responses = {{.result = POLL_FAILED}},
     .expected_lookup_count = 1,
     .expected_result = POLL_FAILED,
     .expected_retry_policy = RETRY_AFTER_OPERATOR_FIX},
    {.name = "a rejected payload is encoded with the refreshed schema",
     .payload = "1",
     .responses = {{.result = POLL_DONE, .schema_json = "\"boolean\""},
                   {.result = POLL_DONE, .schema_json = "\"int\""}},
     .expected_lookup_count = 2,
     .expected_result = POLL_DONE,
     .expected_value = BYTES("\x00\x00\x00\x01\x03\x02")},
    {.name = "the schema is refreshed only once",
     .payload = "1",
     .responses = {{.result = POLL_DONE, .schema_json = "\"boolean\""},
                   {.result = POLL_DONE, .schema_json = "\"boolean\""}},
     .expected_lookup_count = 2,
     .expected_result = POLL_FAILED,
     .expected_retry_policy = RETRY_AFTER_OPERATOR_FIX},
    {.name = "a specific version is not refreshed",
     .payload = "1",
     .version = "3",
     .responses = {{.result = POLL_DONE, .schema_json = "\"boolean\""}},
     .expected_lookup_count = 1,
     .expected_result = POLL_FAILED,
     .expected_retry_policy = RETRY_AFTER_OPERATOR_FIX},
    {.name = "an invalid version is never retried",
     .payload = "1",
     .version = "0",
     .expected_result = POLL_FAILED,
     .expected_retry_policy = RETRY_NEVER},
};

struct fake_provider {
    const struct lookup_response *responses;
    size_t lookup_count;
    struct registered_schema schema;
    struct arena arena;
};

static enum poll_result find_schema(void *self, const struct schema_request *request,
                                    const struct registered_schema **schema, struct error *error) {
    struct fake_provider *provider = self;
    size_t index = provider->lookup_count++;
    assert_true(index < MAX_LOOKUPS);
    assert_string_equal(request->subject, "Order-value");
    assert_int_equal(request->requires_refresh, index > 0);
    const struct lookup_response *response = &provider->responses[index];
    if (response->result == POLL_STALLED) error_set(error, ERROR_TRANSIENT, "the registry is unavailable");
    if (response->result == POLL_FAILED) error_set(error, ERROR_ACTION_REQUIRED, "the subject is not registered");
    if (response->result != POLL_DONE) return response->result;

    const struct string_list texts = STRING_LIST(arena_copy_string(&provider->arena, response->schema_json));
    provider->schema = (struct registered_schema){.id = FIRST_SCHEMA_ID + (uint32_t)index,
                                                  .avro = avro_schema_parse(&provider->arena, &texts, error)};
    assert_non_null(provider->schema.avro);
    *schema = &provider->schema;
    return POLL_DONE;
}

static void test_encoding_case(void **state) {
    static const struct record_config config = {
        .outbox = {.topic_template = ROUTE_PLACEHOLDER, .version_column = "version"},
        .value_format = RECORD_FORMAT_AVRO,
        .wire_format = {.subject_template = "${topic}-value"},
    };
    const struct encoding_case *test_case = *state;
    struct fake_provider provider = {.responses = test_case->responses};
    const struct record_processor_dependencies dependencies = {
        .schema_provider = {.self = &provider, .find_schema = find_schema}};
    struct record_processor *processor = record_processor_create(&config, dependencies);
    struct processor interface = record_processor_get_interface(processor);
    struct relation *relation = fixture_create_relation("id aggregate_type aggregate_id payload version");
    const struct slice values[] = {slice_from_string("e1"), slice_from_string("Order"), slice_from_string("42"),
                                   slice_from_string(test_case->payload), slice_from_string(test_case->version)};
    const struct change change = change_from_table_row(ORIGIN_SNAPSHOT, relation, values, 1);

    struct record_list records;
    struct error error;
    assert_int_equal(processor_process_change(&interface, &change, &records, &error), test_case->expected_result);
    assert_int_equal(provider.lookup_count, test_case->expected_lookup_count);
    assert_int_equal(records.retry_policy, test_case->expected_retry_policy);
    assert_slice(records.event_id, slice_from_string("e1"));
    assert_slice(records.order_key, slice_from_string("42"));
    assert_int_equal(records.count, test_case->expected_result == POLL_DONE);
    if (records.count) assert_slice(records.records[0].value, test_case->expected_value);

    relation_release(relation);
    record_processor_destroy(processor);
    arena_free(&provider.arena);
}

int main() {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, encoding_cases, test_encoding_case);
    return suite_run(&suite, "wire_format");
}
