#include "walrelay/record/processor.h"

#include "support/fixtures.h"
#include "support/frames.h"
#include "support/suite.h"
#include "walrelay/model/event.h"
#include "walrelay/record/transform/transform_registry.h"

#define TEXT_COLUMNS "id aggregate_type aggregate_id type payload"
#define BYTEA_COLUMNS TEXT_COLUMNS ":bytea"
#define UNDELIVERABLE "event e1 of public.outbox cannot be delivered: "
#define ROUTE_HINT "Change --topic or --route-by so that the event gets a valid topic."

static constexpr size_t COLUMN_COUNT = 5;

static const struct record_config config = {.outbox = {.topic_template = "outbox.event.${routedByValue}"}};

static const struct routed_case {
    const char *name;
    const char *column_names;
    const char *key;
    const char *type;
    const char *payload;
    struct slice expected_value;
} routed_cases[] = {
    {.name = "the payload is sent as stored",
     .column_names = TEXT_COLUMNS,
     .key = "42",
     .type = "Placed",
     .payload = "{\"n\": 1.10}",
     .expected_value = BYTES("{\"n\": 1.10}")},
    {.name = "NULL values remain null", .column_names = TEXT_COLUMNS, .expected_value = SQL_NULL},
    {.name = "empty values are not null",
     .column_names = TEXT_COLUMNS,
     .key = "",
     .type = "",
     .payload = "",
     .expected_value = BYTES("")},
    {.name = "text in bytea's format is not decoded",
     .column_names = TEXT_COLUMNS,
     .key = "42",
     .type = "Placed",
     .payload = "\\x41",
     .expected_value = BYTES("\\x41")},
    {.name = "bytea is sent as raw bytes",
     .column_names = BYTEA_COLUMNS,
     .key = "42",
     .type = "Placed",
     .payload = "\\x00097fa0ff",
     .expected_value = BYTES("\x00\x09\x7f\xa0\xff")},
    {.name = "empty bytea is not null",
     .column_names = BYTEA_COLUMNS,
     .key = "42",
     .type = "Placed",
     .payload = "\\x",
     .expected_value = BYTES("")},
    {.name = "NULL bytea is null",
     .column_names = BYTEA_COLUMNS,
     .key = "42",
     .type = "Placed",
     .expected_value = SQL_NULL},
};

static const struct failed_case {
    const char *name;
    const char *column_names;
    const char *route;
    enum change_origin origin;
    enum error_kind kind;
    const char *message;
    const char *hint;
} failed_cases[] = {
    {.name = "a NULL route in the WAL",
     .column_names = TEXT_COLUMNS,
     .origin = ORIGIN_WAL,
     .kind = ERROR_UNDELIVERABLE,
     .message = UNDELIVERABLE "column \"aggregate_type\": the route is NULL, so the event has no topic",
     .hint = ROUTE_HINT},
    {.name = "a NULL route in a table row can be corrected",
     .column_names = TEXT_COLUMNS,
     .origin = ORIGIN_SNAPSHOT,
     .kind = ERROR_UNDELIVERABLE,
     .message = UNDELIVERABLE "column \"aggregate_type\": the route is NULL, so the event has no topic",
     .hint = "Correct or delete the row."},
    {.name = "an invalid topic name",
     .column_names = TEXT_COLUMNS,
     .route = "a b",
     .origin = ORIGIN_WAL,
     .kind = ERROR_UNDELIVERABLE,
     .message = UNDELIVERABLE "column \"aggregate_type\": the topic would be \"outbox.event.a b\", but a topic name "
                              "has 1 to 249 of the characters a-z A-Z 0-9 . _ - and is not \".\" or \"..\"",
     .hint = ROUTE_HINT},
    {.name = "a table without its payload column",
     .column_names = "id aggregate_type aggregate_id type body",
     .route = "Order",
     .origin = ORIGIN_WAL,
     .kind = ERROR_ACTION_REQUIRED,
     .message = UNDELIVERABLE "table public.outbox has no published column \"payload\"",
     .hint = "Specify the column with --payload-column. The table's columns are: id, aggregate_type, aggregate_id, "
             "type, body."},
};

/* A bytea payload with route.tombstone.on.empty.payload. Each row holds for a typed and for an untyped converter. */
static const struct tombstone_case {
    const char *name;
    const char *payload;
    enum binary_mode binary_mode;
    bool is_tombstone;
} tombstone_cases[] = {
    {.name = "NULL bytea is a tombstone", .binary_mode = BINARY_MODE_BYTES, .is_tombstone = true},
    {.name = "empty bytea is not a tombstone as bytes", .payload = "\\x", .binary_mode = BINARY_MODE_BYTES},
    {.name = "empty bytea is a tombstone as base64",
     .payload = "\\x",
     .binary_mode = BINARY_MODE_BASE64,
     .is_tombstone = true},
    {.name = "empty bytea is a tombstone as hex",
     .payload = "\\x",
     .binary_mode = BINARY_MODE_HEX,
     .is_tombstone = true},
    {.name = "bytea that holds a space is not a tombstone", .payload = "\\x20", .binary_mode = BINARY_MODE_HEX},
};

static struct record_processor *create_processor() {
    return record_processor_create(&config, (struct record_processor_dependencies){});
}

static struct event *process_row(struct record_processor *processor, const char *column_names,
                                 const char *const texts[COLUMN_COUNT], enum change_origin origin) {
    struct slice values[COLUMN_COUNT];
    for (size_t i = 0; i < COLUMN_COUNT; i++) values[i] = slice_from_string(texts[i]);
    const struct change change = {
        .operation = origin == ORIGIN_WAL ? CHANGE_INSERT : CHANGE_READ,
        .origin = origin,
        .relation = fixture_create_relation(column_names),
        .after = {.values = values},
    };
    struct processor interface = record_processor_get_interface(processor);
    struct event *event = event_create(&change, &interface);
    relation_release(change.relation);
    return event;
}

static void test_routed_case(void **state) {
    const struct routed_case *test_case = *state;
    struct record_processor *processor = create_processor();
    struct event *event =
        process_row(processor, test_case->column_names,
                    (const char *[]){"e1", "Order", test_case->key, test_case->type, test_case->payload}, ORIGIN_WAL);
    record_processor_destroy(processor);
    assert_null(event->error);
    assert_int_equal(event->record_count, 1);
    const struct record *record = &event->records[0];
    assert_slice(event->id, slice_from_string("e1"));
    assert_slice(record->topic, slice_from_string("outbox.event.Order"));
    assert_slice(record->key, slice_from_string(test_case->key));
    assert_slice(record->value, test_case->expected_value);
    assert_int_equal(record->header_count, 2);
    assert_string_equal(record->headers[0].name, "id");
    assert_slice(record->headers[0].value, slice_from_string("e1"));
    assert_string_equal(record->headers[1].name, "eventType");
    assert_slice(record->headers[1].value, slice_from_string(test_case->type));
    event_destroy(event);
}

static void test_failed_case(void **state) {
    const struct failed_case *test_case = *state;
    struct record_processor *processor = create_processor();
    struct event *event =
        process_row(processor, test_case->column_names, (const char *[]){"e1", test_case->route, "42", "Placed", "{}"},
                    test_case->origin);
    assert_non_null(event->error);
    assert_error(event->error, test_case->kind, test_case->message, test_case->hint);
    assert_slice(event->id, slice_from_string("e1"));
    assert_slice(event->order_key, slice_from_string("42"));
    event_destroy(event);
    record_processor_destroy(processor);
}

static void check_tombstone(const struct tombstone_case *test_case, enum record_format value_format) {
    const struct event_router_options options = {.should_tombstone_empty_payload = true};
    const struct transform router = {.class = &event_router_class, .self = &options};
    const struct record_config connector_config = {
        .envelope = {.topic_prefix = "shop", .topic_delimiter = ".", .type_modes.binary_mode = test_case->binary_mode},
        .outbox = config.outbox,
        .transforms = &router,
        .transform_count = 1,
        .value_format = value_format,
    };
    struct record_processor *processor =
        record_processor_create(&connector_config, (struct record_processor_dependencies){});
    struct event *event = process_row(processor, BYTEA_COLUMNS,
                                      (const char *[]){"e1", "Order", "42", "Placed", test_case->payload}, ORIGIN_WAL);
    assert_int_equal(event->record_count, 1);
    assert_int_equal(event->records[0].value.ptr == nullptr, test_case->is_tombstone);
    event_destroy(event);
    record_processor_destroy(processor);
}

static void test_tombstone_case(void **state) {
    check_tombstone(*state, RECORD_FORMAT_JSON);
    check_tombstone(*state, RECORD_FORMAT_RAW);
}

static void test_plans_are_per_relation_and_events_own_their_records(void **) {
    struct record_processor *processor = create_processor();
    struct event *first =
        process_row(processor, BYTEA_COLUMNS, (const char *[]){"e1", "Order", "1", "Placed", "\\x41"}, ORIGIN_WAL);
    struct event *second = process_row(processor, "payload:bytea type aggregate_id aggregate_type id",
                                       (const char *[]){"\\x42", "Created", "2", "User", "e2"}, ORIGIN_WAL);
    assert_slice(first->records[0].topic, slice_from_string("outbox.event.Order"));
    assert_slice(first->records[0].value, slice_from_string("A"));
    assert_slice(first->records[0].headers[0].value, slice_from_string("e1"));
    assert_slice(second->records[0].topic, slice_from_string("outbox.event.User"));
    assert_slice(second->records[0].value, slice_from_string("B"));
    assert_slice(second->records[0].headers[0].value, slice_from_string("e2"));
    event_destroy(first);
    event_destroy(second);
    record_processor_destroy(processor);
}

static void test_text_payload_is_stored_once_in_the_event(void **) {
    struct record_processor *processor = create_processor();
    char payload[] = "{}";
    struct event *event =
        process_row(processor, TEXT_COLUMNS, (const char *[]){"e1", "Order", "1", "Placed", payload}, ORIGIN_WAL);
    assert_ptr_not_equal(event->records[0].value.ptr, payload);
    assert_ptr_equal(event->records[0].value.ptr, event->change.after.values[COLUMN_COUNT - 1].ptr);
    event_destroy(event);
    record_processor_destroy(processor);
}

int main() {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, routed_cases, test_routed_case);
    SUITE_ADD_TABLE(&suite, failed_cases, test_failed_case);
    SUITE_ADD_TABLE(&suite, tombstone_cases, test_tombstone_case);
    SUITE_ADD(&suite, test_plans_are_per_relation_and_events_own_their_records);
    SUITE_ADD(&suite, test_text_payload_is_stored_once_in_the_event);
    return suite_run(&suite, "processor");
}
