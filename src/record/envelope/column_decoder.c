#include "walrelay/record/envelope/column_decoder.h"

#include <ctype.h>
#include <inttypes.h>

#include "walrelay/base/encoding.h"
#include "walrelay/record/codec/datetime.h"
#include "walrelay/record/codec/decimals.h"
#include "walrelay/record/codec/float_format.h"
#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/envelope/column_default.h"
#include "walrelay/record/envelope/type_mapping.h"

static constexpr int64_t MILLISECONDS_PER_SECOND = 1000;
static constexpr int HOURS_PER_DAY = 24;
static constexpr int DEFAULT_TIME_PRECISION = 6;
static constexpr size_t BYTEA_PREFIX_LENGTH = 2; /* "\x" */

/* The type modifier of numeric is ((precision << 16) | scale) + 4, with the scale in 11 bits. */
static constexpr int32_t NUMERIC_MODIFIER_OFFSET = 4;
static constexpr int NUMERIC_PRECISION_SHIFT = 16;
static constexpr int32_t NUMERIC_SCALE_MASK = 0x7ff;

struct column_decoder {
    const struct type_modes *modes;
    uint32_t type_oid; /* For an array, the type of its elements. */
    struct type_mapping mapping;
    int scale;                     /* The digits after the decimal point of a time or a numeric. */
    struct schema *schema;         /* The column's schema. */
    struct schema *element_schema; /* The same as `schema`, unless the column is an array. */
    bool has_constant_default;
};

static struct slice format_integer(struct arena *arena, int64_t number) {
    return slice_from_string(arena_printf(arena, "%" PRId64, number));
}

/* Returns the value that Debezium sends for an infinite date or timestamp. Most derive from the JDBC driver's. */
static const char *get_infinity_text(const struct column_decoder *decoder, bool is_negative) {
    const struct type_mapping *mapping = &decoder->mapping;
    if (decoder->type_oid == TYPE_TIMESTAMPTZ) return is_negative ? "-infinity" : "infinity";
    if (mapping->conversion == CONVERT_EPOCH_DAYS) return is_negative ? "-2147472691" : "2146033979";
    if (decoder->type_oid == TYPE_DATE) return is_negative ? "-5877611-06-22Z" : "+5877611-06-21Z";
    if (mapping->conversion == CONVERT_ISO_STRING)
        return is_negative ? "-292275055-05-16T23:00:00Z" : "+292278994-08-16T23:00:00Z";
    if (mapping->units_per_second == MILLISECONDS_PER_SECOND)
        return is_negative ? "-9223372036832400000" : "9223372036825200000";
    return is_negative ? "-9223372036854775808" : "9223372036854775807";
}

static struct slice format_iso_string(const struct column_decoder *decoder, struct arena *arena,
                                      struct datetime datetime) {
    datetime.hour %= HOURS_PER_DAY; /* Java's LocalTime has no 24:00. */
    enum datetime_parts parts = DATETIME_DATE_AND_TIME;
    if (decoder->type_oid == TYPE_DATE) parts = DATETIME_DATE;
    if (decoder->type_oid == TYPE_TIME) parts = DATETIME_TIME;
    int fraction_digits = decoder->type_oid == TYPE_TIMESTAMPTZ ? decoder->scale : DATETIME_SHORTEST_FRACTION;
    return datetime_format_iso(arena, &datetime, parts, fraction_digits);
}

static bool convert_datetime(const struct column_decoder *decoder, struct arena *arena, struct slice text,
                             struct slice *converted) {
    struct datetime datetime;
    if (!datetime_parse_postgres(text, &datetime)) {
        bool is_negative = slice_equals(text, slice_from_string("-infinity"));
        *converted = slice_from_string(get_infinity_text(decoder, is_negative));
        return is_negative || slice_equals(text, slice_from_string("infinity"));
    }
    if (decoder->mapping.conversion == CONVERT_ISO_STRING) {
        *converted = format_iso_string(decoder, arena, datetime);
        return true;
    }
    if (decoder->mapping.conversion == CONVERT_EPOCH_DAYS) {
        *converted = format_integer(arena, datetime_get_epoch_days(&datetime));
        return true;
    }
    int64_t units;
    if (!datetime_to_epoch_units(&datetime, decoder->mapping.units_per_second, &units)) return false;
    *converted = format_integer(arena, units);
    return true;
}

static bool convert_zoned_time(struct arena *arena, struct slice text, struct slice *converted) {
    struct datetime datetime;
    if (!datetime_parse_postgres_timetz(text, &datetime)) return false;
    *converted = datetime_format_iso(arena, &datetime, DATETIME_TIME, DATETIME_SHORTEST_FRACTION);
    return true;
}

static const char *get_non_finite_numeric_text(struct slice text) {
    if (!text.len || text.ptr[0] == 'N') return "NAN";
    return text.ptr[0] == '-' ? "NEGATIVE_INFINITY" : "POSITIVE_INFINITY";
}

/* Fails for NaN or infinity if the logical type is a decimal, which cannot represent them. */
static bool convert_numeric(const struct column_decoder *decoder, struct arena *arena, struct slice text,
                            struct slice *converted) {
    bool is_finite = text.len && isdigit((unsigned char)text.ptr[text.len - 1]);
    if (decoder->mapping.value_type == VALUE_DOUBLE)
        *converted = float_format_nearest(arena, text, false);
    else if (is_finite)
        *converted = decimal_pad_to_scale(arena, text, decoder->scale);
    else
        *converted = slice_from_string(get_non_finite_numeric_text(text));
    return is_finite || decoder->mapping.logical_type == LOGICAL_NONE;
}

static struct slice convert_bytea(enum binary_mode mode, struct arena *arena, struct slice text) {
    if (mode == BINARY_MODE_HEX) {
        if (text.len < BYTEA_PREFIX_LENGTH) return text;
        return (struct slice){.ptr = text.ptr + BYTEA_PREFIX_LENGTH, .len = text.len - BYTEA_PREFIX_LENGTH};
    }
    struct buffer decoded = {};
    struct buffer base64 = {};
    struct slice bytes = bytea_decode(text, &decoded);
    if (mode == BINARY_MODE_BASE64) buffer_append_base64(&base64, bytes);
    if (mode == BINARY_MODE_BASE64_URL) buffer_append_base64_url(&base64, bytes);
    struct slice converted = arena_copy(arena, buffer_get_slice(mode == BINARY_MODE_BYTES ? &decoded : &base64));
    buffer_free(&decoded);
    buffer_free(&base64);
    return converted;
}

/* Converts a string of 0 and 1 as BitSet.toByteArray does: little-endian, without trailing zero bytes. */
static struct slice convert_bits(struct arena *arena, struct slice bits) {
    unsigned char *bytes = ARENA_NEW(arena, unsigned char, bits.len / 8 + 1);
    size_t length = 0;
    for (size_t i = 0; i < bits.len; i++) {
        if (bits.ptr[bits.len - 1 - i] != '1') continue;
        bytes[i / 8] |= 1u << i % 8;
        length = i / 8 + 1;
    }
    return (struct slice){.ptr = (const char *)bytes, .len = length};
}

/* Returns false if the schema cannot represent `text`. */
static bool decode_scalar(const struct column_decoder *decoder, struct arena *arena, struct slice text,
                          struct value *value) {
    *value = (struct value){.type = decoder->mapping.value_type, .text = text};
    switch (decoder->mapping.conversion) {
    case CONVERT_NONE:
        return true;
    case CONVERT_BOOLEAN:
        value->text = slice_from_string(text.len && (text.ptr[0] == 't' || text.ptr[0] == '1') ? "true" : "false");
        return true;
    case CONVERT_FLOAT:
        value->text = float_format_java_notation(arena, text);
        return true;
    case CONVERT_BYTEA:
        value->text = convert_bytea(decoder->modes->binary_mode, arena, text);
        return true;
    case CONVERT_BITS:
        value->text = convert_bits(arena, text);
        return true;
    case CONVERT_ZONED_TIME:
        return convert_zoned_time(arena, text, &value->text);
    case CONVERT_NUMERIC:
        return convert_numeric(decoder, arena, text, &value->text);
    case CONVERT_EPOCH_DAYS:
    case CONVERT_TIME_UNITS:
    case CONVERT_ISO_STRING:
        return convert_datetime(decoder, arena, text, &value->text);
    }
    unreachable();
}

/* Reads the elements of an array literal such as {a,"b c",NULL}. */
struct array_reader {
    const char *cursor;
    const char *end; /* The closing brace. */
    char *output;    /* Where the next unescaped element is written. */
};

/* Returns the unescaped element at the cursor, or a null slice for NULL, and moves the cursor to the delimiter. */
static struct slice read_array_element(struct array_reader *reader) {
    bool is_quoted = *reader->cursor == '"';
    char terminator = is_quoted ? '"' : ',';
    const char *start = reader->output;
    if (is_quoted) reader->cursor++;
    while (reader->cursor < reader->end && *reader->cursor != terminator) {
        if (*reader->cursor == '\\' && reader->cursor + 1 < reader->end) reader->cursor++;
        *reader->output++ = *reader->cursor++;
    }
    if (is_quoted && reader->cursor < reader->end) reader->cursor++;
    struct slice element = {.ptr = start, .len = (size_t)(reader->output - start)};
    return !is_quoted && slice_equals(element, slice_from_string("NULL")) ? (struct slice){} : element;
}

static bool is_multidimensional(struct slice array_text) {
    const char *brace = memchr(array_text.ptr, '{', array_text.len);
    return brace && brace + 1 < array_text.ptr + array_text.len && brace[1] == '{';
}

static bool decode_array(const struct column_decoder *decoder, struct arena *arena, struct slice text,
                         struct value *array) {
    /* Explicit bounds, as in [0:1]={a,b}, precede the brace. */
    const char *opening_brace = memchr(text.ptr, '{', text.len);
    if (!opening_brace) return false;
    struct array_reader reader = {
        .cursor = opening_brace + 1,
        .end = text.ptr + text.len - 1,
        .output = arena_allocate(arena, text.len),
    };
    *array = (struct value){.type = VALUE_ARRAY};
    for (; reader.cursor < reader.end; reader.cursor++) {
        struct value *element = ARENA_NEW(arena, struct value, 1);
        struct slice element_text = read_array_element(&reader);
        if (element_text.ptr && !decode_scalar(decoder, arena, element_text, element)) return false;
        member_list_append(&array->members, arena, element);
    }
    return true;
}

bool column_decoder_decode(const struct column_decoder *decoder, struct arena *arena, struct slice text,
                           struct datum *datum, struct error *error) {
    *datum = (struct datum){.schema = decoder->schema};
    if (!text.ptr) {
        if (decoder->has_constant_default) datum->value = *decoder->schema->default_value;
        return true;
    }
    bool is_array = decoder->schema != decoder->element_schema;
    if (is_array && is_multidimensional(text))
        return error_set(error, ERROR_UNDELIVERABLE,
                         "the value is a multidimensional array, which the column's Connect type cannot represent");
    bool is_decoded = is_array ? decode_array(decoder, arena, text, &datum->value)
                               : decode_scalar(decoder, arena, text, &datum->value);
    if (is_decoded) return true;

    /* Debezium documents that a value that it cannot convert becomes null. */
    datum->value = (struct value){};
    if (decoder->schema->is_optional) return true;
    return error_set(error, ERROR_UNDELIVERABLE,
                     "the value is NaN, infinite or out of range, which the column's Connect type cannot represent");
}

/* Returns the "doc" or "parameters" member of the element schema, or nullptr if it has neither. */
static const char *format_schema_metadata(const struct column_decoder *decoder, struct arena *arena,
                                          const struct column *column) {
    if (decoder->mapping.logical_type == LOGICAL_DECIMAL)
        return arena_printf(arena, "\"parameters\":{\"scale\":\"%d\",\"connect.decimal.precision\":\"%d\"}",
                            decoder->scale,
                            (column->type_modifier - NUMERIC_MODIFIER_OFFSET) >> NUMERIC_PRECISION_SHIFT);
    if (decoder->mapping.logical_type == LOGICAL_VARIABLE_SCALE_DECIMAL) return "\"doc\":\"Variable scaled decimal\"";
    if (decoder->mapping.conversion == CONVERT_BITS)
        return arena_printf(arena, "\"parameters\":{\"length\":\"%d\"}",
                            column->type_modifier < 0 ? INT32_MAX : column->type_modifier);
    if (!column->enum_labels) return nullptr;
    struct buffer json = {};
    buffer_append_string(&json, "\"parameters\":{\"allowed\":");
    json_append_string(&json, slice_from_string(column->enum_labels));
    buffer_append_char(&json, '}');
    return arena_move_buffer(arena, &json);
}

static struct schema *create_element_schema(const struct column_decoder *decoder, struct arena *arena,
                                            const struct column *column) {
    const struct type_mapping *mapping = &decoder->mapping;
    struct schema *schema = schema_create(arena, mapping->value_type, !column->enum_labels);
    schema->logical_type = mapping->logical_type;
    schema->metadata_json = format_schema_metadata(decoder, arena, column);
    if (mapping->schema_name) {
        schema->name = schema_name_create(arena, nullptr, slice_from_string(mapping->schema_name));
        schema->version = slice_from_string("1");
    }
    if (mapping->logical_type == LOGICAL_DECIMAL) schema->scale = decoder->scale;
    if (mapping->logical_type == LOGICAL_VARIABLE_SCALE_DECIMAL) {
        member_list_put(&schema->fields, arena, slice_from_string("scale"), schema_create(arena, VALUE_INT32, false));
        member_list_put(&schema->fields, arena, slice_from_string("value"), schema_create(arena, VALUE_BYTES, false));
    }
    return schema;
}

static void add_default_value(struct column_decoder *decoder, struct arena *arena, const struct column *column) {
    struct column_default column_default = column_default_parse(arena, column);
    if (!column_default.text.ptr || decoder->mapping.value_type == VALUE_STRUCT) return;
    struct value *value = ARENA_NEW(arena, struct value, 1);
    if (!decode_scalar(decoder, arena, column_default.text, value)) return;
    decoder->schema->default_value = value;
    decoder->has_constant_default = column_default.is_constant;
}

static int get_scale(uint32_t type_oid, int32_t type_modifier) {
    if (type_oid != TYPE_NUMERIC) return type_modifier >= 0 ? type_modifier : DEFAULT_TIME_PRECISION;
    /* The JDBC driver ignores the sign of the scale, so it reads -2 as 2046. The numeric value is unaffected. */
    return type_modifier >= 0 ? (type_modifier - NUMERIC_MODIFIER_OFFSET) & NUMERIC_SCALE_MASK : 0;
}

const struct column_decoder *column_decoder_create(struct arena *arena, const struct column *column,
                                                   const struct type_modes *modes, struct error *error) {
    if (column->is_unsupported) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "column \"%s\" has a type that walrelay cannot convert to Debezium's format", column->name);
        error_set_hint(error, "Use a text, number, uuid, JSON, bytea, enum, date or time column, or an array of one.");
        return nullptr;
    }
    bool is_array = column->element_type_oid != 0;
    uint32_t type_oid = is_array ? column->element_type_oid : column->type_oid;
    struct column_decoder *decoder = ARENA_NEW(arena, struct column_decoder, 1);
    *decoder = (struct column_decoder){
        .modes = modes,
        .type_oid = type_oid,
        .mapping = type_mapping_select(type_oid, column, modes),
        .scale = get_scale(type_oid, column->type_modifier),
    };
    decoder->element_schema = create_element_schema(decoder, arena, column);
    if (is_array) {
        decoder->schema = schema_create(arena, VALUE_ARRAY, !column->is_required);
        decoder->schema->items = decoder->element_schema;
        return decoder;
    }
    decoder->schema = decoder->element_schema;
    decoder->schema->is_optional = !column->is_required;
    add_default_value(decoder, arena, column);
    return decoder;
}
