#include "walrelay/record/codec/json_writer.h"

#include <assert.h>
#include <ctype.h>

#include "walrelay/base/encoding.h"
#include "walrelay/record/codec/decimals.h"

/* A UTF-8 sequence encodes a surrogate when it starts with the first of these bytes, followed by at least the second.
 */
constexpr unsigned char SURROGATE_LEAD_BYTE = 0xed;
constexpr unsigned char MIN_SURROGATE_SECOND_BYTE = 0xa0;
constexpr unsigned char MIN_FOUR_BYTE_LEAD_BYTE = 0xf0;

static bool may_need_escape(unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == '\\' || byte >= SURROGATE_LEAD_BYTE;
}

size_t json_get_unescaped_length(struct slice text) {
    /* The first loop is may_need_escape for 16 bytes at a time. */
    typedef unsigned char byte_vector __attribute__((vector_size(16)));
    size_t length = 0;
    for (; length + sizeof(byte_vector) <= text.len; length += sizeof(byte_vector)) {
        byte_vector bytes;
        memcpy(&bytes, text.ptr + length, sizeof bytes);
        byte_vector matches =
            (byte_vector)((bytes < ' ') | (bytes == '"') | (bytes == '\\') | (bytes >= SURROGATE_LEAD_BYTE));
        uint64_t halves[2];
        memcpy(halves, &matches, sizeof halves);
        if (halves[0] | halves[1]) break;
    }
    while (length < text.len && !may_need_escape((unsigned char)text.ptr[length])) length++;
    return length;
}

/* Writes \uXXXX and returns the position after it. */
static char *write_unicode_escape(char *out, unsigned code_unit) {
    *out++ = '\\';
    *out++ = 'u';
    for (int shift = 12; shift >= 0; shift -= 4) *out++ = "0123456789ABCDEF"[code_unit >> shift & 0xf];
    return out;
}

/* Writes the character at `*input`, for which may_need_escape is true, advances `*input` and returns the position after
 * the output. Like Jackson, it escapes every character that Java represents with surrogates. */
static char *write_escaped_character(char *out, const unsigned char **input, size_t available_bytes) {
    static const char short_escapes[] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f', ['\r'] = 'r',
    };
    const unsigned char *bytes = *input;
    *input = bytes + 1;
    if (bytes[0] < sizeof short_escapes && short_escapes[bytes[0]]) {
        *out++ = '\\';
        *out++ = short_escapes[bytes[0]];
        return out;
    }
    if (bytes[0] < ' ') return write_unicode_escape(out, bytes[0]);
    if (bytes[0] >= MIN_FOUR_BYTE_LEAD_BYTE && available_bytes >= 4) {
        unsigned code_point =
            (bytes[0] & 7u) << 18 | (bytes[1] & 0x3fu) << 12 | (bytes[2] & 0x3fu) << 6 | (bytes[3] & 0x3fu);
        unsigned surrogate_bits = code_point - 0x10000;
        *input = bytes + 4;
        out = write_unicode_escape(out, 0xd800 + (surrogate_bits >> 10));
        return write_unicode_escape(out, 0xdc00 + (surrogate_bits & 0x3ff));
    }
    if (bytes[0] == SURROGATE_LEAD_BYTE && available_bytes >= 3 && bytes[1] >= MIN_SURROGATE_SECOND_BYTE) {
        *input = bytes + 3;
        return write_unicode_escape(out, 0xd000 | (bytes[1] & 0x3fu) << 6 | (bytes[2] & 0x3fu));
    }
    *out++ = (char)bytes[0];
    return out;
}

/* Works in chunks, so that the worst-case space that it reserves stays small. */
static void append_escaped(struct buffer *out, struct slice text) {
    constexpr size_t CHUNK_BYTES = 4096;
    constexpr size_t MAX_OUTPUT_PER_BYTE = 6;   /* a control character becomes \u00XX */
    constexpr size_t MAX_CHARACTER_OUTPUT = 12; /* for a last character that extends beyond the chunk */
    const unsigned char *position = (const unsigned char *)text.ptr;
    const unsigned char *end = position + text.len;
    while (position < end) {
        size_t chunk_length = min_u64(CHUNK_BYTES, (size_t)(end - position));
        const unsigned char *chunk_end = position + chunk_length;
        char *output = buffer_extend(out, chunk_length * MAX_OUTPUT_PER_BYTE + MAX_CHARACTER_OUTPUT);
        while (position < chunk_end) {
            size_t length =
                json_get_unescaped_length(slice_from_range((const char *)position, (const char *)chunk_end));
            output = mempcpy(output, position, length);
            position += length;
            if (position < chunk_end) output = write_escaped_character(output, &position, (size_t)(end - position));
        }
        buffer_truncate(out, (size_t)(output - out->data));
    }
}

void json_append_string(struct buffer *out, struct slice text) {
    buffer_append_char(out, '"');
    append_escaped(out, text);
    buffer_append_char(out, '"');
}

static void append_array(struct buffer *out, const struct schema *schema, const struct value *array,
                         bool has_numeric_decimals) {
    assert(schema->items);
    buffer_append_char(out, '[');
    for (uint32_t i = 0; i < array->members.count && out->len <= MAX_ENCODED_BYTES; i++) {
        if (i > 0) buffer_append_char(out, ',');
        json_append_value(out, schema->items, array->members.entries[i].item, has_numeric_decimals);
    }
    buffer_append_char(out, ']');
}

/* Writes the fields of `schema` in its order; one that `object` lacks is null. */
static void append_struct(struct buffer *out, const struct schema *schema, const struct value *object,
                          bool has_numeric_decimals) {
    buffer_append_char(out, '{');
    for (uint32_t i = 0; i < schema->fields.count && out->len <= MAX_ENCODED_BYTES; i++) {
        const struct member *field = &schema->fields.entries[i];
        if (i > 0) buffer_append_char(out, ',');
        json_append_string(out, field->name);
        buffer_append_char(out, ':');
        json_append_value(out, field->item, value_get_member(object, field->name, i), has_numeric_decimals);
    }
    buffer_append_char(out, '}');
}

static void append_bytes(struct buffer *out, const struct schema *schema, struct slice text) {
    buffer_append_char(out, '"');
    if (schema->logical_type == LOGICAL_DECIMAL)
        decimal_append_base64(out, text, schema->scale);
    else
        buffer_append_base64(out, text);
    buffer_append_char(out, '"');
}

static void append_variable_scale_decimal(struct buffer *out, struct slice decimal) {
    int scale = decimal_get_min_scale(decimal);
    buffer_printf(out, "{\"scale\":%d,\"value\":\"", scale);
    decimal_append_base64(out, decimal, scale);
    buffer_append_string(out, "\"}");
}

/* True for NaN and the infinities, which JSON can hold only as strings. */
static bool is_non_finite(const struct value *value) {
    if (value->type != VALUE_FLOAT && value->type != VALUE_DOUBLE) return false;
    return value->text.len && isalpha((unsigned char)value->text.ptr[value->text.len - 1]);
}

void json_append_value(struct buffer *out, const struct schema *schema, const struct value *value,
                       bool has_numeric_decimals) {
    if (value->type == VALUE_NULL)
        buffer_append_string(out, "null");
    else if (value->type == VALUE_STRING || is_non_finite(value))
        json_append_string(out, value->text);
    else if (schema->logical_type == LOGICAL_VARIABLE_SCALE_DECIMAL)
        append_variable_scale_decimal(out, value->text);
    else if (schema->logical_type == LOGICAL_DECIMAL && has_numeric_decimals)
        decimal_append_text(out, value->text);
    else if (value->type == VALUE_BYTES)
        append_bytes(out, schema, value->text);
    else if (value->type == VALUE_ARRAY)
        append_array(out, schema, value, has_numeric_decimals);
    else if (value->type == VALUE_STRUCT)
        append_struct(out, schema, value, has_numeric_decimals);
    else
        buffer_append(out, value->text);
}

static void append_schema_name(struct buffer *out, const struct schema_name *name) {
    if (name->parent) {
        append_schema_name(out, name->parent);
        buffer_append_char(out, '.');
    }
    append_escaped(out, name->segment);
}

static void append_unclosed_schema(struct buffer *out, const struct schema *schema, bool has_numeric_decimals);

static void append_field_schemas(struct buffer *out, const struct member_list *fields, bool has_numeric_decimals) {
    for (uint32_t i = 0; i < fields->count && out->len <= MAX_ENCODED_BYTES; i++) {
        if (i > 0) buffer_append_char(out, ',');
        append_unclosed_schema(out, fields->entries[i].item, has_numeric_decimals);
        buffer_append_string(out, ",\"field\":");
        json_append_string(out, fields->entries[i].name);
        buffer_append_char(out, '}');
    }
}

/* Omits the closing brace, because a field's schema ends with the field's name. */
static void append_unclosed_schema(struct buffer *out, const struct schema *schema, bool has_numeric_decimals) {
    static const char *const type_names[] = {
        [VALUE_STRING] = "string", [VALUE_BYTES] = "bytes", [VALUE_BOOLEAN] = "boolean", [VALUE_INT8] = "int8",
        [VALUE_INT16] = "int16",   [VALUE_INT32] = "int32", [VALUE_INT64] = "int64",     [VALUE_FLOAT] = "float",
        [VALUE_DOUBLE] = "double", [VALUE_ARRAY] = "array", [VALUE_STRUCT] = "struct",
    };
    buffer_append_string(out, "{\"type\":\"");
    buffer_append_string(out, type_names[schema->type]);
    if (schema->items) {
        buffer_append_string(out, "\",\"items\":");
        json_append_schema(out, schema->items, has_numeric_decimals);
    } else if (schema->type == VALUE_STRUCT) {
        buffer_append_string(out, "\",\"fields\":[");
        append_field_schemas(out, &schema->fields, has_numeric_decimals);
        buffer_append_char(out, ']');
    } else {
        buffer_append_char(out, '"');
    }
    buffer_append_string(out, schema->is_optional ? ",\"optional\":true" : ",\"optional\":false");
    if (schema->name) {
        buffer_append_string(out, ",\"name\":\"");
        append_schema_name(out, schema->name);
        buffer_append_char(out, '"');
    }
    if (schema->version.ptr) {
        buffer_append_string(out, ",\"version\":");
        buffer_append(out, schema->version);
    }
    if (schema->metadata_json) {
        buffer_append_char(out, ',');
        buffer_append_string(out, schema->metadata_json);
    }
    if (schema->default_value) {
        buffer_append_string(out, ",\"default\":");
        json_append_value(out, schema, schema->default_value, has_numeric_decimals);
    }
}

void json_append_schema(struct buffer *out, const struct schema *schema, bool has_numeric_decimals) {
    append_unclosed_schema(out, schema, has_numeric_decimals);
    buffer_append_char(out, '}');
}
