#include "walrelay/record/transform/outbox_columns.h"

#include "support/fixtures.h"
#include "support/suite.h"

#define DEFAULT_COLUMNS "id aggregate_type aggregate_id payload"

static const struct resolved_case {
    const char *name;
    const char *column_names;
    struct outbox_config config;
    const char *expected; /* "<id> <route> <key> <payload>;", then "<header>=<column>" for each header. */
} resolved_cases[] = {
    {.name = "Debezium's column names",
     .column_names = "id aggregatetype aggregateid type payload",
     .expected = "id aggregatetype aggregateid payload; id=id eventType=type"},
    {.name = "snake case",
     .column_names = "id aggregate_type aggregate_id event_type payload created_at published",
     .expected = DEFAULT_COLUMNS "; id=id eventType=event_type"},
    {.name = "camel case in any order",
     .column_names = "Payload aggregateId eventType aggregateType Id",
     .expected = "Id aggregateType aggregateId Payload; id=Id eventType=eventType"},
    {.name = "no eventType header without a type column",
     .column_names = DEFAULT_COLUMNS,
     .expected = DEFAULT_COLUMNS "; id=id"},
    {.name = "event_type takes precedence over type",
     .column_names = DEFAULT_COLUMNS " type event_type",
     .expected = DEFAULT_COLUMNS "; id=id eventType=event_type"},
    {.name = "an exact name takes precedence over normalized matches",
     .column_names = "aggregateid aggregateId " DEFAULT_COLUMNS,
     .expected = DEFAULT_COLUMNS "; id=id"},
    {.name = "configured columns override the defaults",
     .column_names = DEFAULT_COLUMNS " a b c d",
     .config = {.id_column = "a", .route_column = "b", .key_column = "c", .payload_column = "d"},
     .expected = "a b c d; id=a"},
    {.name = "headers keep their order and can be renamed",
     .column_names = DEFAULT_COLUMNS " tenant region",
     .config = {.headers = STRING_LIST("region", "tenant:x:tenant")},
     .expected = DEFAULT_COLUMNS "; id=id region=region x:tenant=tenant"},
    {.name = "a configured header replaces a default header",
     .column_names = DEFAULT_COLUMNS " type kind",
     .config = {.headers = STRING_LIST("kind:eventType", "id")},
     .expected = DEFAULT_COLUMNS "; eventType=kind id=id"},
};

static const struct rejected_case {
    const char *name;
    const char *column_names;
    struct outbox_config config;
    const char *message;
    const char *hint;
} rejected_cases[] = {
    {.name = "missing id column",
     .column_names = "x y",
     .message = "table public.outbox has no published column \"id\"",
     .hint = "Specify the column with --id-column. The table's columns are: x, y."},
    {.name = "missing route column",
     .column_names = "id",
     .message = "table public.outbox has no published column \"aggregate_type\"",
     .hint = "Specify the column with --route-by. The table's columns are: id."},
    {.name = "missing key column",
     .column_names = "id aggregate_type",
     .message = "table public.outbox has no published column \"aggregate_id\"",
     .hint = "Specify the column with --key-column. The table's columns are: id, aggregate_type."},
    {.name = "missing payload column",
     .column_names = "id",
     .config = {.route_column = "id", .key_column = "id"},
     .message = "table public.outbox has no published column \"payload\"",
     .hint = "Specify the column with --payload-column. The table's columns are: id."},
    {.name = "two normalized matches",
     .column_names = "ID _id",
     .message = "table public.outbox has several columns that match \"id\"",
     .hint = "Specify the column with --id-column. The table's columns are: ID, _id."},
    {.name = "a configured column is matched exactly",
     .column_names = "id",
     .config = {.id_column = "ID"},
     .message = "table public.outbox has no published column \"ID\"",
     .hint = "Specify the column with --id-column. The table's columns are: id."},
    {.name = "missing header column",
     .column_names = DEFAULT_COLUMNS,
     .config = {.headers = STRING_LIST("tenant:t")},
     .message = "table public.outbox has no published column \"tenant\"",
     .hint = "Specify the column with --header. The table's columns are: id, aggregate_type, aggregate_id, payload."},
};

static const struct envelope_config envelope_config = {};
static const struct event_router_options router_options = {};

static void test_resolved_case(void **state) {
    const struct resolved_case *test_case = *state;
    const struct transform_context context = {.envelope = &envelope_config, .outbox = &test_case->config};
    struct relation *relation = fixture_create_relation(test_case->column_names);
    struct error error;
    struct outbox_columns *resolved = outbox_columns_create(&context, &router_options, relation, &error);
    assert_non_null(resolved);

    const struct column *columns = relation->columns;
    const struct event_columns *event = &resolved->event;
    struct buffer actual = {};
    buffer_printf(&actual, "%s %s %s %s;", columns[event->id].name, columns[event->route].name,
                  columns[event->key].name, columns[event->payload].name);
    for (size_t i = 0; i < resolved->header_count; i++)
        buffer_printf(&actual, " %s=%s", resolved->headers[i].name, columns[resolved->headers[i].column].name);
    assert_string_equal(buffer_get_string(&actual), test_case->expected);
    assert_int_equal(outbox_columns_find_required(&context, &router_options, relation, REQUIRED_COLUMN_ID), event->id);
    assert_int_equal(outbox_columns_find_required(&context, &router_options, relation, REQUIRED_COLUMN_KEY),
                     event->key);
    buffer_free(&actual);
    outbox_columns_destroy(resolved);
    relation_release(relation);
}

static void test_rejected_case(void **state) {
    const struct rejected_case *test_case = *state;
    const struct transform_context context = {.envelope = &envelope_config, .outbox = &test_case->config};
    struct relation *relation = fixture_create_relation(test_case->column_names);
    struct error error = {};
    assert_null(outbox_columns_create(&context, &router_options, relation, &error));
    assert_error(&error, ERROR_ACTION_REQUIRED, test_case->message, test_case->hint);
    relation_release(relation);
}

int main() {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, resolved_cases, test_resolved_case);
    SUITE_ADD_TABLE(&suite, rejected_cases, test_rejected_case);
    return suite_run(&suite, "outbox_columns");
}
