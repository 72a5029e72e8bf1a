#include "walrelay/record/codec/protobuf.h"

#include "support/hex.h"
#include "support/suite.h"

#define NESTED_SCHEMA "package a.b; message A { message B {} message C { message D {} } } message E {}"
#define INVALID_SCHEMA "the schema is not a .proto file with a message"
#define MALFORMED_PAYLOAD "the payload is not valid Protobuf"
#define REPEAT_10(text) text text text text text text text text text text

static const struct index_case {
    const char *name;
    const char *schema;
    const char *message_name;
    const char *payload_hex;
    const char *expected_hex;
    const char *error;
} index_cases[] = {
    {.name = "the first message has a short form",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "",
     .expected_hex = "00"},
    {.name = "a null name selects the first message",
     .schema = NESTED_SCHEMA,
     .message_name = nullptr,
     .payload_hex = "0801",
     .expected_hex = "00"},
    {.name = "the second message",
     .schema = NESTED_SCHEMA,
     .message_name = "E",
     .payload_hex = "",
     .expected_hex = "0202"},
    {.name = "the first nested message",
     .schema = NESTED_SCHEMA,
     .message_name = "A.B",
     .payload_hex = "",
     .expected_hex = "040000"},
    {.name = "a name with the package",
     .schema = NESTED_SCHEMA,
     .message_name = "a.b.A.C.D",
     .payload_hex = "",
     .expected_hex = "06000200"},
    {.name = "a name with another package",
     .schema = NESTED_SCHEMA,
     .message_name = "a.c.E",
     .payload_hex = "",
     .error = "the schema has no message \"a.c.E\""},
    {.name = "comments are skipped",
     .schema = "// message X {\r\n/* message Y {} */ message A {} message/**/B{}",
     .message_name = "B",
     .payload_hex = "",
     .expected_hex = "0202"},
    {.name = "string literals are skipped",
     .schema = "option a = \"\\\" message X {\"; option b = '}//'; message A {} message B {}",
     .message_name = "B",
     .payload_hex = "",
     .expected_hex = "0202"},
    {.name = "enums and oneofs are not counted",
     .schema = "enum X {} message A { oneof o { int32 message = 1; } enum Y {} message B {} }",
     .message_name = "A.B",
     .payload_hex = "",
     .expected_hex = "040000"},
    {.name = "a message before a map",
     .schema = "message A { message B {} map<string, B> m = 1; }",
     .message_name = "A.B",
     .payload_hex = "",
     .expected_hex = "040000"},
    {.name = "a message after a map",
     .schema = "message A { map<string, B> m = 1; message B {} }",
     .message_name = "A.B",
     .payload_hex = "",
     .error = "message A.B is nested after a map or a group, and clients disagree on its index"},
    {.name = "an unclosed brace", .schema = "message A {", .error = INVALID_SCHEMA},
    {.name = "an unterminated string", .schema = "message A { option a = \"\\", .error = INVALID_SCHEMA},
    {.name = "an Avro schema", .schema = "{\"type\": \"string\"}", .error = INVALID_SCHEMA},
    {.name = "blocks nested too deeply",
     .schema = "message A {" REPEAT_10(REPEAT_10("{")) REPEAT_10(REPEAT_10("}")) "}",
     .error = INVALID_SCHEMA},
    {.name = "a registry's prefix",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "000000000100",
     .error = MALFORMED_PAYLOAD},
    {.name = "a length past the end",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "0affffffffffffffffff01",
     .error = MALFORMED_PAYLOAD},
    {.name = "a tag past 32 bits",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "808080801000",
     .error = MALFORMED_PAYLOAD},
    {.name = "a group", .schema = NESTED_SCHEMA, .message_name = "A", .payload_hex = "0b08010c", .expected_hex = "00"},
    {.name = "an unterminated group",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "0b0801",
     .error = MALFORMED_PAYLOAD},
    {.name = "a mismatched end of a group",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "0b14",
     .error = MALFORMED_PAYLOAD},
    {.name = "groups nested too deeply",
     .schema = NESTED_SCHEMA,
     .message_name = "A",
     .payload_hex = "0b" REPEAT_10(REPEAT_10("0b")) REPEAT_10(REPEAT_10("0c")) "0c",
     .error = MALFORMED_PAYLOAD},
};

static void check_indexes(void **state) {
    const struct index_case *row = *state;
    struct arena arena = {};
    struct buffer out = {};
    struct error error = {};
    const struct protobuf_schema *schema = protobuf_parse_schema(&arena, row->schema, &error);
    bool is_appended =
        schema && protobuf_append_message_indexes(schema, slice_from_string(row->message_name),
                                                  hex_decode_bytes(&arena, row->payload_hex), &out, &error);
    assert_int_equal(is_appended, !row->error);
    if (row->error)
        assert_string_equal(error.message, row->error);
    else
        assert_slice(buffer_get_slice(&out), hex_decode_bytes(&arena, row->expected_hex));
    buffer_free(&out);
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, index_cases, check_indexes);
    return suite_run(&suite, "protobuf");
}
