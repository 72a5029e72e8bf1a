/* Fuzzes payloads and column values through the converters. The input is five option bytes and a text, which is used as
 * a JSON document, as a value of the selected column type, as that column's DEFAULT expression, and as trace context.
 */
#include <ctype.h>
#include <jansson.h>

#include "fuzz.h"
#include "walrelay/record/codec/json_parser.h"
#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/converter_registry.h"
#include "walrelay/record/converter/json_converter.h"

static constexpr size_t OPTION_BYTE_COUNT = 5;
static constexpr uint32_t ENUM_TYPE_OID = 70000;
static constexpr uint32_t ARRAY_TYPE_OID = 70001;
static constexpr size_t JANSSON_FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;

/* Returns whether jansson rejected valid JSON: a huge number or depth, a NUL in a name, or an unpaired surrogate. */
static bool is_jansson_limitation(const json_error_t *json_error) {
    enum json_error_code code = json_error_code(json_error);
    return code == json_error_numeric_overflow || code == json_error_stack_overflow ||
           code == json_error_null_byte_in_key || string_starts_with(json_error->text, "invalid Unicode");
}

static void assert_valid_json(struct slice text) {
    if (!text.ptr || text.len > MAX_ENCODED_BYTES) return;
    json_error_t json_error;
    json_t *document = json_loadb(text.ptr, text.len, JANSSON_FLAGS, &json_error);
    assert(document || is_jansson_limitation(&json_error));
    json_decref(document);
}

static struct converter create_json_converter(struct arena *arena, bool includes_schema, bool has_numeric_decimals) {
    struct error error;
    struct property_reader reader = {.arena = arena, .error = &error};
    struct properties *properties = properties_create(arena, "fuzz");
    properties_put(properties, slice_from_string("schemas.enable"),
                   slice_from_string(includes_schema ? "true" : "false"), 1);
    properties_put(properties, slice_from_string("decimal.format"),
                   slice_from_string(has_numeric_decimals ? "numeric" : "base64"), 2);
    struct converter converter =
        json_converter_load((struct property_scope){.reader = &reader, .properties = properties, .prefix = ""});
    assert(!reader.has_failed);
    return converter;
}

/* `is_well_formed` means that PostgreSQL could have sent the input. Any other input must only not crash. */
static void encode_with_each_converter(struct arena *arena, const struct datum *datum, bool has_numeric_decimals,
                                       bool is_well_formed) {
    const struct converter converters[] = {
        {.class = &raw_converter_class},
        {.class = &string_converter_class},
        {.class = &simple_header_converter_class},
        create_json_converter(arena, false, has_numeric_decimals),
        create_json_converter(arena, true, has_numeric_decimals),
    };
    struct converter_context context = {};
    struct buffer output = {};
    for (size_t i = 0; i < COUNT_OF(converters); i++) {
        struct slice bytes;
        struct error error;
        enum poll_result result = converter_encode(&converters[i], &context, datum, &output, &bytes, &error);
        assert(result == POLL_DONE);
        assert(bytes.ptr || datum->value.type == VALUE_NULL);
        if (is_well_formed && converters[i].class == &json_converter_class) assert_valid_json(bytes);
    }
    buffer_free(&output);
    converter_context_free(&context);
}

/* Returns whether `text` is UTF-8 without a NUL. */
static bool is_postgres_text(struct slice text) {
    json_t *string = json_stringn(text.ptr, text.len);
    bool is_valid = string && !memchr(text.ptr, '\0', text.len);
    json_decref(string);
    return is_valid;
}

/* The parser and jansson must agree on what an object is, except for the parser's limits on number length and depth. */
static void compare_parser_with_jansson(struct slice text, enum json_parse_result result) {
    constexpr size_t MAX_NUMBER_LENGTH = 1000;
    json_error_t json_error;
    json_t *document = json_loadb(text.ptr, text.len, JANSSON_FLAGS | JSON_DISABLE_EOF_CHECK, &json_error);
    if (result == JSON_PARSED) assert(document || is_jansson_limitation(&json_error));
    if (result == JSON_INVALID) assert(!document || *text.ptr != '{' || text.len > MAX_NUMBER_LENGTH);
    json_decref(document);
}

/* Text that json_is_document accepts is embedded in a CloudEvent unchanged, so it must be valid JSON. */
static void compare_validator_with_jansson(struct slice text) {
    bool is_accepted = json_is_document(text);
    if (!is_postgres_text(text)) return;
    json_error_t json_error;
    json_t *document = json_loadb(text.ptr, text.len, JANSSON_FLAGS, &json_error);
    if (is_accepted) assert(document || is_jansson_limitation(&json_error));
    if (document) assert(is_accepted || text.len > 2 * (size_t)JSON_MAX_DEPTH);
    json_decref(document);
}

/* The fields that pass validation become headers, which a consumer may copy into an HTTP request. */
static void assert_safe_after_validation(struct trace_context trace) {
    constexpr size_t MAX_FIELD_BYTES = 8192;
    trace_context_remove_invalid(&trace);
    assert(trace.fields[TRACE_PARENT].ptr || !trace.fields[TRACE_STATE].ptr);
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++) {
        struct slice text = trace.fields[field];
        assert(!text.ptr || (text.len > 0 && text.len <= MAX_FIELD_BYTES));
        for (size_t i = 0; i < text.len; i++) assert(isprint((unsigned char)text.ptr[i]) || text.ptr[i] == '\t');
    }
    enum trace_field invalid_field = trace_context_remove_invalid(&trace);
    assert(invalid_field == TRACE_FIELD_COUNT);
}

static void fuzz_trace_context(struct arena *arena, struct slice text, uint8_t option_byte) {
    struct trace_context from_column = {};
    trace_context_set_if_absent(&from_column, option_byte % TRACE_FIELD_COUNT, text);
    /* A tracestate is kept only with a traceparent. */
    trace_context_set_if_absent(&from_column, TRACE_PARENT,
                                slice_from_string("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"));
    assert_safe_after_validation(from_column);

    struct trace_context from_properties = {};
    trace_context_merge_properties(&from_properties, arena, text);
    assert_safe_after_validation(from_properties);
}

static void fuzz_json_payload(struct arena *arena, struct slice text, uint8_t option_byte) {
    const struct json_expansion_config config = {
        .should_keep_nulls = option_byte & 1,
        .should_keep_empty_arrays = option_byte & 2,
        .should_sanitize_names = option_byte & 4,
    };
    struct value object;
    enum json_parse_result result = json_parse_object(arena, text, config.should_sanitize_names, &object);
    if (is_postgres_text(text)) compare_parser_with_jansson(text, result);
    if (result != JSON_PARSED) return;
    const struct schema *schema =
        schema_infer_from_json(arena, &object, schema_name_create(arena, nullptr, slice_from_string("p")), &config);
    if (schema)
        encode_with_each_converter(arena, &(struct datum){.schema = schema, .value = object}, false,
                                   is_postgres_text(text));
}

/* Numbers are copied as PostgreSQL prints them, so only text in that format must yield valid JSON. */
static bool is_possible_postgres_output(uint32_t type_oid, bool is_array, struct slice text) {
    /* A malformed array may be split inside a multibyte character. */
    for (size_t i = 0; is_array && i < text.len; i++)
        if (utf8_is_continuation_byte(text.ptr[i])) return false;
    bool is_integer = type_oid == TYPE_INT2 || type_oid == TYPE_INT4 || type_oid == TYPE_INT8 || type_oid == TYPE_OID;
    bool is_number = is_integer || type_oid == TYPE_FLOAT4 || type_oid == TYPE_FLOAT8 || type_oid == TYPE_NUMERIC;
    if (!is_number) return is_postgres_text(text) && type_oid != TYPE_BYTEA;
    if (is_array || !is_postgres_text(text)) return false;

    const char *alphabet = "-+.e0123456789";
    if (is_integer) alphabet = "-0123456789";
    if (type_oid == TYPE_NUMERIC) alphabet = "-.0123456789";
    for (size_t i = 0; i < text.len; i++)
        if (!strchr(alphabet, text.ptr[i])) return false;
    json_t *number = json_loadb(text.ptr, text.len, JANSSON_FLAGS, nullptr);
    bool is_valid = number != nullptr;
    json_decref(number);
    return is_valid;
}

static void decode_and_encode(struct arena *arena, const struct column *column, const struct type_modes *modes,
                              struct slice text, bool has_numeric_decimals, bool is_well_formed) {
    struct error error;
    struct datum datum;
    const struct column_decoder *decoder = column_decoder_create(arena, column, modes, &error);
    assert(decoder);
    if (column_decoder_decode(decoder, arena, text, &datum, &error))
        encode_with_each_converter(arena, &datum, has_numeric_decimals, is_well_formed);
    else
        assert(error.kind == ERROR_UNDELIVERABLE && *error.message);
}

static int32_t select_type_modifier(uint32_t type_oid, uint8_t option_byte) {
    constexpr int32_t NUMERIC_PRECISION_20 = (20 << 16) + 4;
    constexpr int32_t NUMERIC_SCALE_MASK = 0x7ff;
    constexpr int32_t MAX_TIME_PRECISION = 6;
    if (type_oid == TYPE_NUMERIC) return NUMERIC_PRECISION_20 + ((int8_t)option_byte & NUMERIC_SCALE_MASK);
    return option_byte % (MAX_TIME_PRECISION + 1);
}

static void fuzz_column(struct arena *arena, struct slice text, const uint8_t option_bytes[4]) {

    static const uint32_t type_oids[] = {
        TYPE_BOOL, TYPE_BYTEA,     TYPE_INT8,        TYPE_INT2,    TYPE_INT4,   TYPE_TEXT,    TYPE_OID,
        TYPE_JSON, TYPE_XML,       TYPE_FLOAT4,      TYPE_FLOAT8,  TYPE_BPCHAR, TYPE_VARCHAR, TYPE_DATE,
        TYPE_TIME, TYPE_TIMESTAMP, TYPE_TIMESTAMPTZ, TYPE_NUMERIC, TYPE_UUID,   TYPE_JSONB,   ENUM_TYPE_OID};
    uint32_t type_oid = type_oids[option_bytes[0] % COUNT_OF(type_oids)];
    const struct type_modes modes = {
        .decimal_mode = option_bytes[1] % 3,
        .binary_mode = option_bytes[1] / 3 % 4,
        .time_mode = option_bytes[1] / 12 % 6,
    };
    bool is_array = option_bytes[2] & 1;
    bool has_numeric_decimals = option_bytes[2] & 4;
    bool has_modifier = option_bytes[2] & 8;
    struct column column = {
        .name = "c",
        .type_oid = is_array ? ARRAY_TYPE_OID : type_oid,
        .type_modifier = has_modifier ? select_type_modifier(type_oid, option_bytes[3]) : -1,
        .element_type_oid = is_array ? type_oid : 0,
        .is_required = option_bytes[2] & 2,
        .enum_labels = type_oid == ENUM_TYPE_OID ? "a,\"b" : nullptr,
    };
    bool is_well_formed = is_possible_postgres_output(type_oid, is_array, text);
    decode_and_encode(arena, &column, &modes, text, has_numeric_decimals, is_well_formed);
    column.default_expression = memory_copy_substring(text.ptr, text.len);
    decode_and_encode(arena, &column, &modes, (struct slice){}, has_numeric_decimals, is_well_formed);
    free(column.default_expression);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < OPTION_BYTE_COUNT) return 0;
    struct slice text = {.ptr = (const char *)data + OPTION_BYTE_COUNT, .len = size - OPTION_BYTE_COUNT};
    struct arena arena = {};
    fuzz_json_payload(&arena, text, data[0]);
    compare_validator_with_jansson(text);
    fuzz_column(&arena, text, data + 1);
    fuzz_trace_context(&arena, text, data[0]);
    arena_free(&arena);
    return 0;
}
