/* Tests the choice of the order for an outbox table with the columns id, created_at and sequence. */
#include "support/fixtures.h"
#include "support/suite.h"
#include "walrelay/snapshot/table_order.h"

#define SOLE_PRIMARY_KEY .is_required = true, .is_indexed = true, .is_unique = true, .is_primary_key = true

struct order_case {
    const char *name;
    struct column_index_info id;
    struct column_index_info sequence;
    struct string_list order_by;
    const char *time_column;
    const char *expected_signature;
    bool is_unique_expected;
    const char *expected_message;
};

static const struct order_case cases[] = {
    {.name = "an integer id is the order",
     .id = {.type_oid = TYPE_INT4, SOLE_PRIMARY_KEY},
     .expected_signature = "\"id\":20",
     .is_unique_expected = true},
    {.name = "a unique id that may be NULL can tie",
     .id = {.type_oid = TYPE_INT8, .is_indexed = true, .is_unique = true},
     .expected_signature = "\"id\":20"},
    {.name = "an integer primary key is the order beside a UUID id",
     .id = {.type_oid = TYPE_UUID},
     .sequence = {.type_oid = TYPE_INT8, SOLE_PRIMARY_KEY},
     .expected_signature = "\"sequence\":20",
     .is_unique_expected = true},
    {.name = "a serial column of a composite key is the order",
     .id = {.type_oid = TYPE_UUID, .is_primary_key = true},
     .sequence = {.type_oid = TYPE_INT8, .is_primary_key = true, .is_serial = true},
     .expected_signature = "\"sequence\":20"},
    {.name = "another integer of a composite key is not the order",
     .id = {.type_oid = TYPE_UUID, .is_primary_key = true},
     .sequence = {.type_oid = TYPE_INT8, .is_primary_key = true},
     .expected_signature = "\"created_at\":1184"},
    {.name = "a UUID id breaks no tie",
     .id = {.type_oid = TYPE_UUID, SOLE_PRIMARY_KEY},
     .expected_signature = "\"created_at\":1184"},
    {.name = "without a time column no column is sorted on",
     .id = {.type_oid = TYPE_UUID, SOLE_PRIMARY_KEY},
     .time_column = "absent",
     .expected_signature = ""},
    {.name = "--order-by precedes the default order",
     .id = {.type_oid = TYPE_INT8, SOLE_PRIMARY_KEY},
     .sequence = {.type_oid = TYPE_TEXT},
     .order_by = STRING_LIST("sequence", "sequence"),
     .expected_signature = "\"sequence\":25,\"id\":20",
     .is_unique_expected = true},
    {.name = "a unique --order-by column ends the order",
     .id = {.type_oid = TYPE_UUID, SOLE_PRIMARY_KEY},
     .order_by = STRING_LIST("id", "sequence"),
     .expected_signature = "\"id\":2950",
     .is_unique_expected = true},
    {.name = "a missing --order-by column is an error",
     .order_by = STRING_LIST("position"),
     .expected_message = "table public.outbox has no column \"position\""},
};

static void check_order(void **state) {
    const struct order_case *test_case = *state;
    struct column_index_info columns[] = {
        test_case->id, {.name = "created_at", .type_oid = TYPE_TIMESTAMPTZ}, test_case->sequence};
    columns[0].name = "id";
    columns[2].name = "sequence";
    char sql_name[] = "public.outbox";
    struct outbox_table table = {
        .sql_name = sql_name,
        .all_columns = fixture_create_relation("id created_at sequence"),
        .id_column = "id",
    };
    struct capture_config config = {.order_by = test_case->order_by, .time_column = test_case->time_column};
    struct table_order order;
    struct error error;
    bool has_succeeded = table_order_select(&config, &table, columns, COUNT_OF(columns), &order, &error);
    assert_int_equal(has_succeeded, test_case->expected_signature != nullptr);
    if (has_succeeded) {
        assert_string_equal(buffer_get_string(&order.signature), test_case->expected_signature);
        assert_int_equal(order.is_unique, test_case->is_unique_expected);
    } else {
        assert_error(&error, ERROR_ACTION_REQUIRED, test_case->expected_message, "Correct --order-by.");
    }
    table_order_free(&order);
    relation_release(table.all_columns);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_order);
    return suite_run(&suite, "table_order");
}
