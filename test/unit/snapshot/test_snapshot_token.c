/* Tests the resume token of table 7, which is ordered by the unique column id. */
#include <stdlib.h>

#include "support/fixtures.h"
#include "support/suite.h"
#include "walrelay/snapshot/snapshot_token.h"
#include "walrelay/snapshot/sort_key.h"

static const struct outbox_table TABLE = {.oid = 7};

static struct row_query create_query(void) {
    struct row_query query = {.table = &TABLE, .order = {.is_unique = true}};
    string_list_add(&query.order.columns, slice_from_string("id"));
    buffer_append_string(&query.order.signature, "id:20");
    return query;
}

struct table_case {
    const char *name;
    const char *tables;
    const char *expected_after;
    const char *expected_max;
    bool is_done_expected;
};

static const struct table_case cases[] = {
    {.name = "a table in progress",
     .tables = "{\"7\": {\"order\": \"id:20\", \"max\": \"90\", \"after\": [\"5\"]}}",
     .expected_after = "5",
     .expected_max = "90"},
    {.name = "a finished table", .tables = "{\"7\": {\"done\": true}}", .is_done_expected = true},
    {.name = "another table's progress is ignored", .tables = "{\"8\": {\"done\": true}}"},
    {.name = "another order restarts the table",
     .tables = "{\"7\": {\"order\": \"id:25\", \"max\": \"90\", \"after\": [\"5\"]}}"},
    {.name = "a key with other fields restarts the table",
     .tables = "{\"7\": {\"order\": \"id:20\", \"after\": [\"5\", \"6\"]}}"},
    {.name = "a key that is not text restarts the table", .tables = "{\"7\": {\"order\": \"id:20\", \"after\": [5]}}"},
};

static void check_table(void **state) {
    const struct table_case *test_case = *state;
    json_t *token = json_pack("{so}", "tables", json_loads(test_case->tables, 0, nullptr));
    assert_non_null(token);
    struct row_query query = create_query();
    struct table_progress progress = snapshot_token_read_table(token, &query);
    assert_int_equal(progress.is_done, test_case->is_done_expected);
    assert_nullable_string(progress.max, test_case->expected_max);
    assert_nullable_string(sort_key_get_first_field(buffer_get_slice(&progress.after)), test_case->expected_after);
    table_progress_free(&progress);
    row_query_free(&query);
    json_decref(token);
}

static void assert_serialized(const char *after, const char *expected_json) {
    struct row_query query = create_query();
    struct buffer key = {};
    sort_key_append_field(&key, slice_from_string(after));
    json_t *token = snapshot_token_create(
        &(struct snapshot_totals){.origin = {.xmin = 100}, .row_count = 5, .total_row_count = 90});
    snapshot_token_add_table(token, &query, &(struct table_progress){}, buffer_get_slice(&key));
    char *json = json_dumps(token, JSON_COMPACT);
    assert_string_equal(json, expected_json);
    free(json);
    json_decref(token);
    buffer_free(&key);
    row_query_free(&query);
}

static void test_token_has_the_stored_format(void **) {
    assert_serialized(
        "5", "{\"xmin\":100,\"rows\":5,\"total\":90,\"tables\":{\"7\":{\"order\":\"id:20\",\"after\":[\"5\"]}}}");
}

static void test_key_that_is_not_utf8_is_omitted(void **) {
    assert_serialized("\xff", "{\"xmin\":100,\"rows\":5,\"total\":90,\"tables\":{\"7\":{\"order\":\"id:20\"}}}");
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_table);
    SUITE_ADD(&suite, test_token_has_the_stored_format);
    SUITE_ADD(&suite, test_key_that_is_not_utf8_is_omitted);
    return suite_run(&suite, "snapshot_token");
}
