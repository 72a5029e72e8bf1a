/* The input is a schema, a NUL and a payload. The schema is parsed both as Avro and as a .proto file. The payload is
 * used as JSON, as encoded bytes and, up to its own first NUL, as a message name. */
#include "fuzz.h"
#include "walrelay/base/utf8.h"
#include "walrelay/record/codec/avro.h"
#include "walrelay/record/codec/protobuf.h"

/* The validator must accept every output of the encoder. */
static void fuzz_avro(struct arena *arena, const char *schema_text, struct slice payload) {
    struct error error = {};
    struct string_list texts = {};
    string_list_add(&texts, slice_from_string(schema_text));
    const struct avro_schema *schema = avro_schema_parse(arena, &texts, &error);
    string_list_free(&texts);
    if (!schema) {
        assert(error.kind == ERROR_ACTION_REQUIRED && *error.message);
        return;
    }
    struct buffer encoded = {};
    if (avro_encode_json(schema, payload, arena, &encoded, &error))
        assert(avro_validate_bytes(schema, buffer_get_slice(&encoded), &error));
    else
        assert(error.kind == ERROR_UNDELIVERABLE && *error.message && utf8_is_valid(slice_from_string(error.message)));
    assert(avro_validate_bytes(schema, payload, &error) || error.kind == ERROR_UNDELIVERABLE);
    buffer_free(&encoded);
}

static void fuzz_protobuf(struct arena *arena, const char *schema_text, struct slice payload) {
    struct error error = {};
    const struct protobuf_schema *schema = protobuf_parse_schema(arena, schema_text, &error);
    if (!schema) return;
    assert(protobuf_get_message_count(schema) > 0);
    struct buffer indexes = {};
    if (protobuf_append_message_indexes(schema, (struct slice){}, payload, &indexes, &error))
        assert(indexes.len == 1 && *indexes.data == 0);
    struct slice message_name = slice_from_string(arena_copy(arena, payload).ptr);
    if (!protobuf_append_message_indexes(schema, message_name, slice_from_string(""), &indexes, &error))
        assert_error_has_hint(&error, ERROR_UNDELIVERABLE);
    buffer_free(&indexes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct cursor input = cursor_from_slice((struct slice){.ptr = (const char *)data, .len = size});
    const char *schema_text = cursor_read_string(&input);
    if (input.has_failed) return 0;
    struct slice payload = cursor_read_bytes(&input, input.remaining_bytes);
    struct arena arena = {};
    fuzz_avro(&arena, schema_text, payload);
    fuzz_protobuf(&arena, schema_text, payload);
    arena_free(&arena);
    return 0;
}
