/* As in the header, a function that returns `const char *` returns nullptr on success and the reason on failure. */
#include "walrelay/record/codec/avro_scalars.h"

#include <ctype.h>
#include <endian.h>
#include <math.h>
#include <openssl/evp.h>

#include "walrelay/base/utf8.h"
#include "walrelay/record/codec/datetime.h"
#include "walrelay/record/codec/decimals.h"
#include "walrelay/record/codec/float_format.h"
#include "walrelay/record/codec/json_parser.h"

#define REASON_INEXACT "would have to be rounded"
#define REASON_OUT_OF_RANGE "is out of range"

constexpr size_t MAX_VARINT_BYTES = 10;
constexpr uint32_t MAX_INT64_DIGITS = 19;
constexpr uint32_t MAX_FIXED_DECIMAL_BYTES = 1024;

void avro_append_long(struct buffer *out, int64_t number) {
    char bytes[MAX_VARINT_BYTES];
    size_t length = 0;
    uint64_t zigzag = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
    for (; zigzag > 0x7f; zigzag >>= 7) bytes[length++] = (char)(zigzag | 0x80);
    bytes[length++] = (char)zigzag;
    buffer_append(out, (struct slice){.ptr = bytes, .len = length});
}

const char *avro_append_string(struct buffer *out, struct slice text) {
    avro_append_long(out, (int64_t)text.len);
    buffer_append(out, text);
    return utf8_is_valid(text) ? nullptr : "is not valid Unicode";
}

/* Appends `bytes` as a fixed, or else with a length prefix. */
static const char *append_bytes(const struct avro_schema *schema, struct slice bytes, struct buffer *out) {
    if (schema->type != AVRO_FIXED)
        avro_append_long(out, (int64_t)bytes.len);
    else if (bytes.len != schema->fixed_size)
        return "has a length that differs from the fixed size";
    buffer_append(out, bytes);
    return nullptr;
}

static bool is_json_number(enum value_type type) {
    return type == VALUE_INT32 || type == VALUE_INT64 || type == VALUE_DOUBLE || type == VALUE_BIG_INTEGER;
}

bool avro_accepts_value_type(const struct avro_schema *schema, enum value_type type) {
    static const enum value_type non_numeric_types[AVRO_UNION + 1] = {
        [AVRO_NULL] = VALUE_NULL,     [AVRO_BOOLEAN] = VALUE_BOOLEAN, [AVRO_BYTES] = VALUE_STRING,
        [AVRO_STRING] = VALUE_STRING, [AVRO_RECORD] = VALUE_STRUCT,   [AVRO_ENUM] = VALUE_STRING,
        [AVRO_FIXED] = VALUE_STRING,  [AVRO_ARRAY] = VALUE_ARRAY,     [AVRO_MAP] = VALUE_STRUCT,
    };
    bool is_numeric_schema = schema->type >= AVRO_INT && schema->type <= AVRO_DOUBLE;
    if (is_json_number(type)) return is_numeric_schema || schema->logical_type == AVRO_LOGICAL_DECIMAL;
    /* The logical types of numbers are dates and times, which may be given as ISO 8601 strings. */
    if (is_numeric_schema) return type == VALUE_STRING && schema->logical_type != AVRO_LOGICAL_NONE;
    return type == non_numeric_types[schema->type];
}

static const char *scale_to_integer(struct arena *scratch, struct slice text, uint32_t scale, uint32_t precision,
                                    struct slice *digits) {
    enum scale_result result = float_scale_to_integer(scratch, text, scale, precision, digits);
    if (result == SCALE_EXACT) return nullptr;
    return result == SCALE_INEXACT ? REASON_INEXACT : REASON_OUT_OF_RANGE;
}

/* Also accepts an integer that is written with a fraction or an exponent, such as 1.0 or 1e3. */
static const char *parse_integer(const struct value *value, struct arena *scratch, int64_t *number) {
    struct slice digits = value->text;
    if (value->type == VALUE_DOUBLE) {
        const char *reason = scale_to_integer(scratch, value->text, 0, MAX_INT64_DIGITS, &digits);
        if (reason) return reason;
    }
    bool is_negative = *digits.ptr == '-';
    uint64_t magnitude;
    if (!slice_parse_u64(slice_from_range(digits.ptr + is_negative, digits.ptr + digits.len), &magnitude))
        return REASON_OUT_OF_RANGE;
    if (magnitude > (uint64_t)INT64_MAX + is_negative) return REASON_OUT_OF_RANGE;
    *number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    return nullptr;
}

static const char *parse_temporal(const struct avro_schema *schema, struct slice text, int64_t *number) {
    enum datetime_parts parts = DATETIME_DATE_AND_TIME;
    if (schema->logical_type == AVRO_LOGICAL_DATE) parts = DATETIME_DATE;
    if (schema->logical_type == AVRO_LOGICAL_TIME) parts = DATETIME_TIME;
    struct iso_timestamp timestamp;
    if (!datetime_parse_iso(text, parts, &timestamp)) return "is not written as in ISO 8601";
    if (timestamp.has_offset != (schema->logical_type == AVRO_LOGICAL_TIMESTAMP))
        return timestamp.has_offset ? "has a time zone, which would be lost" : "has no time zone";
    if (parts == DATETIME_DATE) {
        *number = timestamp.seconds / (MILLISECONDS_PER_DAY / 1000);
        return nullptr;
    }
    if (timestamp.fraction_digits > schema->scale) return REASON_INEXACT;
    return iso_timestamp_to_epoch_units(&timestamp, schema->scale, number) ? nullptr : REASON_OUT_OF_RANGE;
}

static const char *append_integer(const struct avro_schema *schema, const struct value *value, struct arena *scratch,
                                  struct buffer *out) {
    int64_t number = 0;
    const char *reason = value->type == VALUE_STRING ? parse_temporal(schema, value->text, &number)
                                                     : parse_integer(value, scratch, &number);
    if (reason) return reason;
    if (schema->type == AVRO_INT && (number < INT32_MIN || number > INT32_MAX)) return REASON_OUT_OF_RANGE;
    int64_t units_per_day = schema->type == AVRO_INT ? MILLISECONDS_PER_DAY : MILLISECONDS_PER_DAY * INT64_C(1000);
    if (schema->logical_type == AVRO_LOGICAL_TIME && (number < 0 || number >= units_per_day))
        return REASON_OUT_OF_RANGE;
    avro_append_long(out, number);
    return nullptr;
}

/* A payload's number must round-trip. A default may be rounded, as every Avro reader rounds it. */
static const char *append_floating_point(const struct avro_schema *schema, struct slice text, bool is_default,
                                         struct arena *scratch, struct buffer *out) {
    bool is_single_precision = schema->type == AVRO_FLOAT;
    double number;
    if (!float_parse_round_trip(scratch, text, is_single_precision, &number)) {
        if (!isfinite(number)) return REASON_OUT_OF_RANGE;
        if (!is_default) return REASON_INEXACT;
    }
    if (is_single_precision) {
        float single = (float)number;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        bits = htole32(bits);
        buffer_append(out, (struct slice){.ptr = (const char *)&bits, .len = sizeof bits});
    } else {
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        bits = htole64(bits);
        buffer_append(out, (struct slice){.ptr = (const char *)&bits, .len = sizeof bits});
    }
    return nullptr;
}

/* Also accepts a number inside a string, which many applications write so that JSON parsers do not round it. */
static const char *append_decimal(const struct avro_schema *schema, const struct value *value, struct arena *scratch,
                                  struct buffer *out) {
    if (schema->fixed_size > MAX_FIXED_DECIMAL_BYTES) return "needs a fixed size of more than 1024 bytes";
    struct value number = *value;
    if (value->type == VALUE_STRING) {
        bool is_json = json_parse_document(scratch, value->text, &number) == JSON_PARSED;
        if (!is_json || !is_json_number(number.type)) return "is not a number";
    }
    struct slice digits;
    const char *reason = scale_to_integer(scratch, number.text, schema->scale, schema->precision, &digits);
    if (reason) return reason;

    struct buffer unscaled = {};
    decimal_encode_unscaled(&unscaled, digits, 0, schema->fixed_size);
    reason = append_bytes(schema, buffer_get_slice(&unscaled), out) ? REASON_OUT_OF_RANGE : nullptr;
    buffer_free(&unscaled);
    return reason;
}

static bool parse_uuid(struct slice text, unsigned char bytes[AVRO_UUID_BYTES]) {
    static const char layout[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (text.len != strlen(layout)) return false;
    size_t digit_count = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (layout[i] == '-') {
            if (text.ptr[i] != '-') return false;
            continue;
        }
        if (!isxdigit((unsigned char)text.ptr[i])) return false;
        unsigned char *byte = &bytes[digit_count++ / 2];
        *byte = (unsigned char)(*byte << 4 | hex_decode_digit(text.ptr[i]));
    }
    return true;
}

static const char *append_uuid(const struct avro_schema *schema, struct slice text, struct buffer *out) {
    unsigned char bytes[AVRO_UUID_BYTES] = {};
    if (!parse_uuid(text, bytes)) return "is not a UUID";
    struct slice binary = {.ptr = (const char *)bytes, .len = sizeof bytes};
    return append_bytes(schema, schema->type == AVRO_FIXED ? binary : text, out);
}

static const char *append_base64_bytes(const struct avro_schema *schema, struct slice text, struct arena *scratch,
                                       struct buffer *out) {
    if (text.len % 4 != 0) return "is not base64";
    size_t padding = 0;
    while (padding < 2 && padding < text.len && text.ptr[text.len - 1 - padding] == '=') padding++;
    /* EVP_DecodeBlock alone would accept whitespace and misplaced padding. */
    for (size_t i = 0; i < text.len - padding; i++)
        if (!isalnum((unsigned char)text.ptr[i]) && text.ptr[i] != '+' && text.ptr[i] != '/') return "is not base64";
    unsigned char *bytes = arena_allocate(scratch, text.len + 1);
    if (EVP_DecodeBlock(bytes, (const unsigned char *)text.ptr, (int)text.len) < 0) return "is not base64";
    return append_bytes(schema, (struct slice){.ptr = (const char *)bytes, .len = text.len / 4 * 3 - padding}, out);
}

/* In a schema's default, the characters U+0000 to U+00FF represent bytes. */
static const char *append_latin1_bytes(const struct avro_schema *schema, struct slice text, struct arena *scratch,
                                       struct buffer *out) {
    constexpr unsigned char MAX_LATIN1_LEAD_BYTE = 0xc3;
    char *bytes = arena_allocate(scratch, text.len + 1);
    size_t length = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char lead_byte = (unsigned char)text.ptr[i];
        if (lead_byte < 0x80) {
            bytes[length++] = (char)lead_byte;
            continue;
        }
        i++;
        if (lead_byte > MAX_LATIN1_LEAD_BYTE || i == text.len) return "has a character above U+00FF";
        bytes[length++] = (char)(lead_byte << 6 | (text.ptr[i] & 0x3f));
    }
    return append_bytes(schema, (struct slice){.ptr = bytes, .len = length}, out);
}

static const char *append_enum(const struct avro_schema *schema, struct slice text, struct buffer *out) {
    const struct member *symbol = member_list_find(&schema->members, text, 0);
    if (!symbol) return "is not one of the symbols";
    avro_append_long(out, symbol - schema->members.entries);
    return nullptr;
}

const char *avro_append_scalar(const struct avro_schema *schema, const struct value *value, bool is_default,
                               struct arena *scratch, struct buffer *out) {
    bool is_binary = schema->type == AVRO_BYTES || schema->type == AVRO_FIXED;
    if (is_default && is_binary && value->type == VALUE_STRING)
        return append_latin1_bytes(schema, value->text, scratch, out);
    if (schema->logical_type == AVRO_LOGICAL_DECIMAL) return append_decimal(schema, value, scratch, out);
    if (schema->logical_type == AVRO_LOGICAL_UUID && !is_default) return append_uuid(schema, value->text, out);
    switch (schema->type) {
    case AVRO_BYTES:
    case AVRO_FIXED:
        return append_base64_bytes(schema, value->text, scratch, out);
    case AVRO_STRING:
        return avro_append_string(out, value->text);
    case AVRO_INT:
    case AVRO_LONG:
        return append_integer(schema, value, scratch, out);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return append_floating_point(schema, value->text, is_default, scratch, out);
    case AVRO_BOOLEAN:
        buffer_append_char(out, (char)(*value->text.ptr == 't'));
        return nullptr;
    case AVRO_ENUM:
        return append_enum(schema, value->text, out);
    default:
        return nullptr; /* a null is encoded as zero bytes */
    }
}
