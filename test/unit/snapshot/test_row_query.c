/* Tests the conditions that select a range of an outbox table that is ordered by created_at. */
#include "support/fixtures.h"
#include "support/suite.h"
#include "walrelay/snapshot/row_query.h"

#define KEY(fields) {.ptr = (fields), .len = sizeof(fields)}
#define AFTER_TIME "(\"created_at\" > 't' OR \"created_at\" IS NULL OR \"created_at\" = 't' AND "
#define XID_RANK "((xmin::text::int8 + 3221225372) & 4294967295)"

struct query_case {
    const char *name;
    bool is_nullable;
    struct string_list conditions;
    char *min_time;
    struct key_range range;
    const char *expected_sql;
};

/* The snapshot started at xid 100, whose rank is 3221225472. */
static const struct query_case cases[] = {
    {.name = "a zeroed range has no condition", .expected_sql = ""},
    {.name = "conditions and the age are appended",
     .conditions = STRING_LIST(" AND sequence > 5"),
     .min_time = (char[]){"2027-01-31"},
     .expected_sql = " AND sequence > 5 AND (\"created_at\" < '2027-01-31'::timestamptz) IS NOT TRUE"},
    {.name = "a required column has plain bounds",
     .range = {.after = KEY("vit's"), .max = "z"},
     .expected_sql = " AND \"created_at\" > 'it''s' AND \"created_at\" <= 'z'"},
    {.name = "NULL is within every bound",
     .is_nullable = true,
     .range = {.after = KEY("vt"), .max = "z"},
     .expected_sql = " AND (\"created_at\" <= 'z' OR \"created_at\" IS NULL) AND " AFTER_TIME "false)"},
    {.name = "a tie continues after the key's tie breakers, and includes the rows that may have moved",
     .is_nullable = true,
     .range = {.after = KEY("n\0v0\0v3221225482\0v2\0v7\0v(0,1)\0v8"), .nulls = NULLS_ONLY},
     .expected_sql =
         " AND \"created_at\" IS NULL AND (\"created_at\" IS NULL AND"
         " ((0::int8, " XID_RANK ", cmin::text::int8, tableoid, ctid) > (0, 3221225482, 2, '7'::oid, '(0,1)'::tid)"
         " OR xmin <> '110'::xid AND " XID_RANK " >= 3221225472"
         " OR xmax <> '0'::xid AND (0::int8 < 0 OR xmin = '110'::xid AND cmin::text::int8 < 2)"
         " OR xmin = '110'::xid AND tableoid = '7'::oid AND pg_relation_filenode(tableoid) <> '8'::oid"
         " AND cmin::text::int8 = 2))"},
};

static void check_query(void **state) {
    const struct query_case *test_case = *state;
    struct relation *relation = fixture_create_relation("id created_at sequence");
    char sql_name[] = "public.outbox";
    struct outbox_table table = {.sql_name = sql_name, .all_columns = relation, .published_columns = relation};
    struct catalog catalog = {.config = &(struct capture_config){}, .tables = &table, .table_count = 1};
    struct row_query query = {.order = {.is_nullable = test_case->is_nullable}};
    string_list_add(&query.order.columns, slice_from_string("created_at"));
    struct row_filter filter = {.conditions = test_case->conditions};
    struct snapshot_origin origin = {.xmin = 100, .min_time = test_case->min_time};
    struct error error;
    assert_true(row_query_set_filter(&query, &catalog, &table, &filter, &origin, &error));

    struct buffer sql = {};
    struct buffer expected_sql = {};
    row_query_append_source(&sql, &query, &test_case->range);
    buffer_printf(&expected_sql, " FROM public.outbox WHERE (true)%s", test_case->expected_sql);
    assert_string_equal(buffer_get_string(&sql), buffer_get_string(&expected_sql));
    buffer_free(&expected_sql);
    buffer_free(&sql);
    row_query_free(&query);
    relation_release(relation);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_query);
    return suite_run(&suite, "row_query");
}
