#include "walrelay/model/relation.h"

#include "support/fixtures.h"
#include "support/suite.h"

/* The expected texts are the stored format of the dead-letter table. */
static const struct type_case {
    const char *name;
    struct column column;
    const char *expected;
} type_cases[] = {
    {.name = "a type without details is its OID",
     .column = {.type_oid = TYPE_TEXT, .type_modifier = -1},
     .expected = "25"},
    {.name = "the key flag is not stored",
     .column = {.type_oid = TYPE_TEXT, .type_modifier = -1, .is_key = true},
     .expected = "25"},
    {.name = "a modifier adds all details",
     .column = {.type_oid = TYPE_VARCHAR, .type_modifier = 14},
     .expected = "1043 14 0 0 0 -1 "},
    {.name = "labels precede the default",
     .column = {.type_oid = 70000,
                .type_modifier = -1,
                .element_type_oid = 70001,
                .is_unsupported = true,
                .is_required = true,
                .enum_labels = " a,b",
                .default_expression = "'b'::e"},
     .expected = "70000 -1 70001 1 1 4  a,b'b'::e"},
};

static void check_type_case(void **state) {
    const struct type_case *type_case = *state;
    struct buffer text = {};
    column_serialize_type(&type_case->column, &text);
    assert_string_equal(buffer_get_string(&text), type_case->expected);

    struct relation *relation = fixture_create_relation("id");
    struct column *column = &relation->columns[0];
    column_deserialize_type(column, type_case->expected);
    assert_nullable_string(column->enum_labels, type_case->column.enum_labels);
    assert_nullable_string(column->default_expression, type_case->column.default_expression);
    column_serialize_type(column, &text);
    assert_string_equal(buffer_get_string(&text), type_case->expected);
    relation_release(relation);
    buffer_free(&text);
}

static void test_normalized_lookup_prefers_exact_name_and_detects_ambiguity(void **) {
    struct relation *relation = fixture_create_relation("AggregateId aggregate_id Pay_Load");
    assert_int_equal(relation_find_column_normalized(relation, "aggregate_id"), 1);
    assert_int_equal(relation_find_column_normalized(relation, "aggregateid"), AMBIGUOUS_COLUMN);
    assert_int_equal(relation_find_column_normalized(relation, "payload"), 2);
    assert_int_equal(relation_find_column_normalized(relation, "id"), NO_COLUMN);
    assert_int_equal(relation_find_column(relation, "payload"), NO_COLUMN);
    relation_release(relation);
}

static void test_bytea_round_trips_at_every_length(void **) {
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)(255 - i);
    struct buffer text = {};
    struct buffer decoded = {};
    for (size_t length = 0; length <= sizeof bytes; length++) {
        struct slice original = {.ptr = bytes, .len = length};
        assert_slice(bytea_decode(bytea_encode(original, &text), &decoded), original);
    }
    assert_null(bytea_decode((struct slice){}, &decoded).ptr);
    buffer_free(&text);
    buffer_free(&decoded);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, type_cases, check_type_case);
    SUITE_ADD(&suite, test_normalized_lookup_prefers_exact_name_and_detects_ambiguity);
    SUITE_ADD(&suite, test_bytea_round_trips_at_every_length);
    return suite_run(&suite, "relation");
}
