/* Schemas and payloads are written with ' in place of ". */
#include "walrelay/record/codec/avro.h"

#include "support/hex.h"
#include "support/suite.h"

#define RECORD(fields) "{'type':'record','name':'R','fields':[" fields "]}"
#define ARRAY(items) "{'type':'array','items':" items "}"
#define LOGICAL_LONG(name) "{'type':'long','logicalType':'" name "'}"
#define BYTES_DECIMAL "{'type':'bytes','logicalType':'decimal','precision':10,'scale':2}"
#define FIXED_DECIMAL(size) "{'type':'fixed','name':'F','size':" #size ",'logicalType':'decimal','precision':3}"
#define LINKED_LIST RECORD("{'name':'a','type':['null','R']}")
#define STEP_LIMIT_REASON " exceeds the encoder's step or depth limit, through nested unions or defaults"

static const struct encoding_case {
    const char *name;
    const char *schema;
    const char *json;
    const char *expected_hex;
    const char *error;
} encoding_cases[] = {
    {.name = "the minimum long",
     .schema = "'long'",
     .json = "-9223372036854775808",
     .expected_hex = "ffffffffffffffffff01"},
    {.name = "above the maximum long",
     .schema = "'long'",
     .json = "9223372036854775808",
     .error = "payload is out of range; the schema has long"},
    {.name = "an integer with an exponent", .schema = "'int'", .json = "6.4e1", .expected_hex = "8001"},
    {.name = "below the minimum int",
     .schema = "'int'",
     .json = "-2147483649",
     .error = "payload is out of range; the schema has int"},
    {.name = "a huge exponent",
     .schema = "'long'",
     .json = "1e99999999999999999999",
     .error = "payload is out of range; the schema has long"},
    {.name = "a tiny exponent",
     .schema = "'long'",
     .json = "1e-99999999999999999999",
     .error = "payload would have to be rounded; the schema has long"},
    {.name = "a float", .schema = "'float'", .json = "1.5", .expected_hex = "0000c03f"},
    {.name = "a negative zero", .schema = "'double'", .json = "-0.0", .expected_hex = "0000000000000080"},
    {.name = "above the maximum float",
     .schema = "'float'",
     .json = "1e39",
     .error = "payload is out of range; the schema has float"},
    {.name = "a string with a NUL", .schema = "'string'", .json = "'é\\u0000'", .expected_hex = "06c3a900"},
    {.name = "base64 without padding",
     .schema = "'bytes'",
     .json = "'QQ'",
     .error = "payload is not base64; the schema has bytes"},
    {.name = "a huge fixed",
     .schema = "{'type':'fixed','name':'F','size':2147483647}",
     .json = "'QQ=='",
     .error = "payload has a length that differs from the fixed size; the schema has fixed"},
    {.name = "a positive decimal gets a leading zero byte",
     .schema = BYTES_DECIMAL,
     .json = "1.28",
     .expected_hex = "040080"},
    {.name = "a negative decimal", .schema = BYTES_DECIMAL, .json = "'-1.28'", .expected_hex = "0280"},
    {.name = "a decimal zero", .schema = BYTES_DECIMAL, .json = "-0.000", .expected_hex = "0200"},
    {.name = "a decimal with more digits than the scale",
     .schema = BYTES_DECIMAL,
     .json = "0.001",
     .error = "payload would have to be rounded; the schema has decimal"},
    {.name = "a decimal with a comma",
     .schema = BYTES_DECIMAL,
     .json = "'1,28'",
     .error = "payload is not a number; the schema has decimal"},
    {.name = "a fixed decimal is sign-extended", .schema = FIXED_DECIMAL(3), .json = "-1", .expected_hex = "ffffff"},
    {.name = "a decimal wider than its fixed",
     .schema = FIXED_DECIMAL(1),
     .json = "128",
     .error = "payload is out of range; the schema has decimal"},
    {.name = "a decimal in a huge fixed",
     .schema = FIXED_DECIMAL(2147483647),
     .json = "1",
     .error = "payload needs a fixed size of more than 1024 bytes; the schema has decimal"},
    {.name = "a fixed UUID",
     .schema = "{'type':'fixed','name':'U','size':16,'logicalType':'uuid'}",
     .json = "'123E4567-e89b-12d3-a456-426614174000'",
     .expected_hex = "123e4567e89b12d3a456426614174000"},
    {.name = "the minimum timestamp-nanos",
     .schema = LOGICAL_LONG("timestamp-nanos"),
     .json = "'1677-09-21T00:12:43.145224192Z'",
     .expected_hex = "ffffffffffffffffff01"},
    {.name = "above the maximum timestamp-nanos",
     .schema = LOGICAL_LONG("timestamp-nanos"),
     .json = "'2262-04-11T23:47:16.854775808Z'",
     .error = "payload is out of range; the schema has timestamp-nanos"},
    {.name = "just before 1970",
     .schema = LOGICAL_LONG("timestamp-millis"),
     .json = "'1969-12-31T23:59:59.999Z'",
     .expected_hex = "01"},
    {.name = "a timestamp without a zone",
     .schema = LOGICAL_LONG("timestamp-millis"),
     .json = "'2027-01-31T14:00'",
     .error = "payload has no time zone; the schema has timestamp-millis"},
    {.name = "a local time with a zone",
     .schema = LOGICAL_LONG("local-timestamp-nanos"),
     .json = "'2027-01-31T14:00Z'",
     .error = "payload has a time zone, which would be lost; the schema has local-timestamp-nanos"},
    {.name = "a time of 24 hours",
     .schema = LOGICAL_LONG("time-micros"),
     .json = "86400000000",
     .error = "payload is out of range; the schema has time-micros"},
    {.name = "a union prefers string to bytes",
     .schema = "['bytes','string']",
     .json = "'card'",
     .expected_hex = "020863617264"},
    {.name = "a union skips a branch that would round",
     .schema = "['double','long']",
     .json = "9007199254740993",
     .expected_hex = "028280808080808020"},
    {.name = "no branch is exact",
     .schema = "['int','long']",
     .json = "0.5",
     .error = "payload matches no branch of its union"},
    {.name = "no branch accepts the value's type",
     .schema = "['null','int']",
     .json = "[]",
     .error = "payload is an array; the schema has a union without that type"},
    {.name = "a map's key is not shown",
     .schema = "{'type':'map','values':'int'}",
     .json = "{'private':null}",
     .error = "payload.* is null; the schema has int"},
    {.name = "a field name takes precedence over an alias",
     .schema = RECORD("{'name':'net','aliases':['total'],'type':'int','default':0},{'name':'total','type':'int'}"),
     .json = "{'total':5}",
     .expected_hex = "000a"},
    {.name = "a float's default is rounded",
     .schema = RECORD("{'name':'a','type':'float','default':3.141592653589793}"),
     .json = "{}",
     .expected_hex = "db0f4940"},
    {.name = "a default of bytes is Latin-1",
     .schema = RECORD("{'name':'a','type':'bytes','default':'\\u00ff'}"),
     .json = "{}",
     .expected_hex = "02ff"},
    {.name = "an explicit null does not use the default",
     .schema = RECORD("{'name':'a','type':'int','default':1}"),
     .json = "{'a':null}",
     .error = "payload.a is null; the schema has int"},
    {.name = "a default of another type",
     .schema = RECORD("{'name':'a','type':'int','default':'x'}"),
     .json = "{}",
     .error = "payload.a is missing, and its default does not match its type"},
    {.name = "an infinitely recursive default",
     .schema = RECORD("{'name':'a','type':'R','default':{}}"),
     .json = "{}",
     .error = "payload...a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a exceeds the encoder's step or depth limit, through nested "
              "unions or defaults"},
    {.name = "text after the value", .schema = "'int'", .json = "1 2", .error = "the payload is not JSON"},
    {.name = "an unknown type",
     .schema = "'Money'",
     .json = "1",
     .error = "invalid Avro schema: undefined type \"Money\""},
    {.name = "a union in a union",
     .schema = "[['int']]",
     .json = "1",
     .error = "invalid Avro schema: a union contains another union: \"[[\"int\"]]\""},
    {.name = "a duplicate field",
     .schema = RECORD("{'name':'a','type':'int'},{'name':'a','type':'int'}"),
     .json = "1",
     .error = "invalid Avro schema: a field's name is missing or repeated: \"a\""},
    {.name = "a negative size",
     .schema = "{'type':'fixed','name':'F','size':-1}",
     .json = "1",
     .error = "invalid Avro schema: the size is missing for \"F\""},
};

static const struct validation_case {
    const char *name;
    const char *schema;
    const char *hex;
    bool is_valid;
} validation_cases[] = {
    {.name = "the minimum int", .schema = "'int'", .hex = "ffffffff0f", .is_valid = true},
    {.name = "an int of 33 bits", .schema = "'int'", .hex = "ffffffff1f", .is_valid = false},
    {.name = "an int padded to six bytes", .schema = "'int'", .hex = "808080808000", .is_valid = false},
    {.name = "the minimum long", .schema = "'long'", .hex = "ffffffffffffffffff01", .is_valid = true},
    {.name = "a long of 65 bits", .schema = "'long'", .hex = "ffffffffffffffffff02", .is_valid = false},
    {.name = "a boolean of 2", .schema = "'boolean'", .hex = "02", .is_valid = false},
    {.name = "a negative length", .schema = "'bytes'", .hex = "01", .is_valid = false},
    {.name = "a string with a surrogate", .schema = "'string'", .hex = "06eda080", .is_valid = false},
    {.name = "a branch index out of range", .schema = "['null']", .hex = "02", .is_valid = false},
    {.name = "a block with its size", .schema = ARRAY("'int'"), .hex = "0304020400", .is_valid = true},
    {.name = "a block with a wrong size", .schema = ARRAY("'int'"), .hex = "0306020400", .is_valid = false},
    {.name = "a huge block of nulls", .schema = ARRAY("'null'"), .hex = "feffffffffffffff7f00", .is_valid = false},
    {.name = "the minimum block count",
     .schema = ARRAY("'null'"),
     .hex = "ffffffffffffffffff010000",
     .is_valid = false},
    {.name = "a truncated fixed",
     .schema = "{'type':'fixed','name':'F','size':2147483647}",
     .hex = "00",
     .is_valid = false},
};

static char *replace_quotes(struct arena *arena, const char *text) {
    char *json = arena_copy_string(arena, text);
    for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\'')) *quote = '"';
    return json;
}

static const struct avro_schema *parse_schema(struct arena *arena, const char *text, struct error *error) {
    struct string_list texts = {.items = (char *[]){replace_quotes(arena, text)}, .count = 1};
    return avro_schema_parse(arena, &texts, error);
}

/* Returns the length of the encoding, or 0 on failure. Asserts that the validator accepts the encoding, and that it
 * equals `expected_hex` unless that is nullptr. */
static size_t encode_json(const char *schema_text, const char *json, const char *expected_hex, struct error *error) {
    struct arena arena = {};
    struct buffer out = {};
    size_t length = 0;
    const struct avro_schema *schema = parse_schema(&arena, schema_text, error);
    if (schema && avro_encode_json(schema, slice_from_string(replace_quotes(&arena, json)), &arena, &out, error)) {
        assert_true(avro_validate_bytes(schema, buffer_get_slice(&out), error));
        if (expected_hex) assert_slice(buffer_get_slice(&out), hex_decode_bytes(&arena, expected_hex));
        length = out.len;
    }
    buffer_free(&out);
    arena_free(&arena);
    return length;
}

static void check_encoding(void **state) {
    const struct encoding_case *row = *state;
    struct error error = {};
    assert_int_equal(encode_json(row->schema, row->json, row->expected_hex, &error) > 0, !row->error);
    if (row->error) assert_string_equal(error.message, row->error);
}

static void check_validation(void **state) {
    const struct validation_case *row = *state;
    struct arena arena = {};
    struct error error = {};
    const struct avro_schema *schema = parse_schema(&arena, row->schema, &error);
    assert_int_equal(avro_validate_bytes(schema, hex_decode_bytes(&arena, row->hex), &error), row->is_valid);
    if (!row->is_valid)
        assert_error(&error, ERROR_UNDELIVERABLE, "the payload is not in this schema's encoding, at field payload", "");
    arena_free(&arena);
}

/* Encodes `innermost` inside `depth` objects that each start with `prefix`. */
static size_t encode_nested_objects(const char *schema, const char *prefix, const char *innermost, int depth,
                                    struct error *error) {
    struct buffer json = {};
    for (int i = 0; i < depth; i++) buffer_append_string(&json, prefix);
    buffer_append_string(&json, innermost);
    for (int i = 0; i < depth; i++) buffer_append_char(&json, '}');
    size_t length = encode_json(schema, json.data, nullptr, error);
    buffer_free(&json);
    return length;
}

static void test_payload_nests_up_to_max_depth(void **) {
    struct error error = {};
    assert_int_equal(encode_nested_objects(LINKED_LIST, "{'a':", "null", JSON_MAX_DEPTH, &error), JSON_MAX_DEPTH);
    assert_int_equal(encode_nested_objects(LINKED_LIST, "{'a':", "null", JSON_MAX_DEPTH + 1, &error), 0);
    assert_string_equal(error.message, "the payload is nested more than 1000 deep");
}

static void test_union_backtracking_stops_at_step_limit(void **) {
    static const char similar_records[] = RECORD("{'name':'a','type':['null','R',{'type':'record','name':'S','fields':["
                                                 "{'name':'a','type':['null','R','S']}]}]}");
    struct error error = {};
    assert_int_equal(encode_nested_objects(similar_records, "{'a':", "1", 5, &error), 0);
    assert_string_equal(error.message, "payload.a matches no branch of its union");
    assert_int_equal(encode_nested_objects(similar_records, "{'a':", "1", 200, &error), 0);
    assert_string_equal(error.message, "payload...a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a" STEP_LIMIT_REASON);
}

static void test_long_path_does_not_truncate_reason(void **) {
    struct arena arena = {};
    struct error error = {};
    const char *schema = arena_printf(&arena, RECORD("{'name':'a%0200d','type':'R'}"), 0);
    assert_int_equal(encode_nested_objects(schema, arena_printf(&arena, "{'a%0200d':", 0), "1", 50, &error), 0);
    assert_in_range(strlen(error.message), 0, ERROR_TEXT_SIZE / 2);
    assert_string_equal(strchr(error.message, ' '), " is a number; the schema has record");
    arena_free(&arena);
}

static void append_record_array_schema(struct buffer *schema, int field_count) {
    buffer_append_string(schema, "{'type':'array','items':{'type':'record','name':'R','fields':[");
    for (int i = 0; i < field_count; i++)
        buffer_printf(schema, "%s{'name':'f%d','type':['null','int']}", i ? "," : "", i);
    buffer_append_string(schema, "]}}");
}

static void test_sparse_records_stay_within_step_limit(void **) {
    constexpr int FIELD_COUNT = 500;
    constexpr int RECORD_COUNT = 1000;
    struct buffer schema = {};
    struct buffer json = {};
    struct error error = {};
    append_record_array_schema(&schema, FIELD_COUNT);
    for (int i = 0; i < RECORD_COUNT; i++) buffer_append_string(&json, i ? ",{}" : "[{}");
    buffer_append_string(&json, "]");
    assert_int_equal(encode_json(schema.data, json.data, nullptr, &error), 2 + FIELD_COUNT * RECORD_COUNT + 1);
    buffer_free(&schema);
    buffer_free(&json);
}

/* A linear search of the members for each field would take minutes. */
static void test_wide_record_in_reverse_order_encodes_in_linear_time(void **) {
    constexpr int FIELD_COUNT = 200'000;
    struct buffer schema = {};
    struct buffer json = {};
    struct error error = {};
    append_record_array_schema(&schema, FIELD_COUNT);
    for (int i = 1; i <= FIELD_COUNT; i++) buffer_printf(&json, "%s'f%d':1", i > 1 ? "," : "[{", FIELD_COUNT - i);
    buffer_append_string(&json, "}]");
    assert_int_equal(encode_json(schema.data, json.data, nullptr, &error), 1 + 2 * FIELD_COUNT + 1);
    buffer_free(&schema);
    buffer_free(&json);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, encoding_cases, check_encoding);
    SUITE_ADD_TABLE(&suite, validation_cases, check_validation);
    SUITE_ADD(&suite, test_payload_nests_up_to_max_depth);
    SUITE_ADD(&suite, test_union_backtracking_stops_at_step_limit);
    SUITE_ADD(&suite, test_long_path_does_not_truncate_reason);
    SUITE_ADD(&suite, test_sparse_records_stay_within_step_limit);
    SUITE_ADD(&suite, test_wide_record_in_reverse_order_encodes_in_linear_time);
    return suite_run(&suite, "avro");
}
