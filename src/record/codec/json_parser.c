/* One recursive-descent grammar serves parsing and validation: with a nullptr `value` it builds nothing.
 *
 * Each skip_* and parse_* function returns the position after what it consumed, or nullptr on a syntax error. */
#include "walrelay/record/codec/json_parser.h"

#include "walrelay/base/strings.h"
#include "walrelay/base/utf8.h"
#include "walrelay/model/schema.h"
#include "walrelay/record/codec/float_format.h"
#include "walrelay/record/codec/json_writer.h"

/* The limit on the characters of a number. json_is_document, which builds no values, does not enforce it. */
constexpr size_t MAX_NUMBER_LENGTH = 1000;

struct json_parser {
    struct arena *arena; /* nullptr when only validating */
    const char *end;
    bool should_sanitize_names;
    bool should_reformat_numbers;
    bool is_too_deep; /* set when parsing failed because of JSON_MAX_DEPTH */
};

static const char *skip_whitespace(const char *position, const char *end) {
    while (position < end && (*position == ' ' || *position == '\n' || *position == '\r' || *position == '\t'))
        position++;
    return position;
}

static bool has_character(const char *position, const char *end, char expected) {
    return position < end && *position == expected;
}

/* Returns the character that a backslash followed by `letter` encodes, or NUL when there is no such escape. */
static char decode_short_escape(char letter) {
    static const char characters[UINT8_MAX + 1] = {
        ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t',
    };
    return characters[(unsigned char)letter];
}

/* Decodes the valid escapes of `text`. An unpaired surrogate is encoded as if it were a character, so that the writer
 * can restore its escape. */
static struct slice unescape_string(struct arena *arena, struct slice text) {
    char *start = arena_allocate(arena, text.len);
    char *out = start;
    const char *end = text.ptr + text.len;
    for (const char *position = text.ptr; position < end;) {
        uint32_t code_point;
        if (*position != '\\') {
            *out++ = *position++;
        } else if (position[1] == 'u' && utf8_parse_unicode_escape(&position, end, &code_point)) {
            out += utf8_encode(code_point, out);
        } else {
            *out++ = decode_short_escape(position[1]);
            position += 2;
        }
    }
    return slice_from_range(start, out);
}

static const char *skip_escape(const char *backslash, const char *end) {
    if (backslash + 1 < end && decode_short_escape(backslash[1])) return backslash + 2;
    uint32_t code_point;
    return utf8_parse_unicode_escape(&backslash, end, &code_point) ? backslash : nullptr;
}

/* `start` follows the opening quote. `text` may be nullptr. */
static const char *parse_string(const struct json_parser *parser, const char *start, struct slice *text) {
    const char *end = parser->end;
    const char *position = start;
    bool has_escapes = false;
    for (;;) {
        position += json_get_unescaped_length(slice_from_range(position, end));
        if (position == end || (unsigned char)*position < ' ') return nullptr;
        if (*position == '"') break;
        if (*position != '\\') {
            position++;
            continue;
        }
        has_escapes = true;
        position = skip_escape(position, end);
        if (!position) return nullptr;
    }
    if (text) {
        *text = slice_from_range(start, position);
        if (has_escapes) *text = unescape_string(parser->arena, *text);
    }
    return position + 1;
}

/* Requires at least one digit. */
static const char *skip_digits(const char *start, const char *end) {
    const char *position = start;
    while (position < end && *position >= '0' && *position <= '9') position++;
    return position > start ? position : nullptr;
}

/* The fraction and the exponent are each optional. */
static const char *skip_fraction_and_exponent(const char *position, const char *end) {
    if (has_character(position, end, '.')) {
        position = skip_digits(position + 1, end);
        if (!position) return nullptr;
    }
    if (!has_character(position, end, 'e') && !has_character(position, end, 'E')) return position;
    position++;
    if (has_character(position, end, '+') || has_character(position, end, '-')) position++;
    return skip_digits(position, end);
}

static enum value_type classify_integer(struct slice digits, bool is_negative) {
    uint64_t magnitude;
    if (!slice_parse_u64(digits, &magnitude) || magnitude > (uint64_t)INT64_MAX + is_negative) return VALUE_BIG_INTEGER;
    return magnitude > (uint64_t)INT32_MAX + is_negative ? VALUE_INT64 : VALUE_INT32;
}

static const char *parse_number(const struct json_parser *parser, const char *start, struct value *value) {
    bool is_negative = *start == '-';
    const char *digits = start + is_negative;
    const char *digits_end = skip_digits(digits, parser->end);
    if (!digits_end || (*digits == '0' && digits_end - digits > 1)) return nullptr;
    const char *number_end = skip_fraction_and_exponent(digits_end, parser->end);
    if (!number_end || !value) return number_end;

    value->text = slice_from_range(start, number_end);
    if (value->text.len > MAX_NUMBER_LENGTH) return nullptr;
    if (number_end != digits_end) {
        value->type = VALUE_DOUBLE;
        if (parser->should_reformat_numbers) value->text = float_format_if_round_trips(parser->arena, value->text);
        return number_end;
    }
    struct slice magnitude = slice_from_range(digits, digits_end);
    value->type = classify_integer(magnitude, is_negative);
    if (parser->should_reformat_numbers && *digits == '0') value->text = magnitude; /* Java prints -0 as 0 */
    return number_end;
}

static inline const char *parse_literal(const char *position, const char *end, const char *literal,
                                        enum value_type type, struct value *value) {
    size_t length = strlen(literal);
    if ((size_t)(end - position) < length || memcmp(position, literal, length) != 0) return nullptr;
    if (value) {
        value->type = type;
        if (type != VALUE_NULL) value->text = (struct slice){.ptr = literal, .len = length};
    }
    return position + length;
}

/* Parses a member's name and the colon after it. `name` may be nullptr. */
static const char *parse_member_name(const struct json_parser *parser, const char *position, struct slice *name) {
    position = skip_whitespace(position, parser->end);
    if (!has_character(position, parser->end, '"')) return nullptr;
    position = parse_string(parser, position + 1, name);
    if (!position) return nullptr;
    position = skip_whitespace(position, parser->end);
    return has_character(position, parser->end, ':') ? position + 1 : nullptr;
}

/* Adds a zeroed value to `container`, and returns it. `name` is ignored for an array. */
static struct value *add_member(const struct json_parser *parser, struct value *container, struct slice name) {
    struct value *member = ARENA_NEW(parser->arena, struct value, 1);
    if (container->type == VALUE_ARRAY) {
        member_list_append(&container->members, parser->arena, member);
        return member;
    }
    if (parser->should_sanitize_names) name = schema_sanitize_avro_name(parser->arena, name, false);
    member_list_put(&container->members, parser->arena, name, member);
    return member;
}

static const char *parse_value(struct json_parser *parser, const char *position, int depth, struct value *value);

/* `start` is at the opening brace or bracket, and `depth` includes this container. */
static const char *parse_container(struct json_parser *parser, const char *start, int depth, struct value *container) {
    if (depth > JSON_MAX_DEPTH) {
        parser->is_too_deep = true;
        return nullptr;
    }
    const char *end = parser->end;
    bool is_object = *start == '{';
    char closing_character = is_object ? '}' : ']';
    if (container) container->type = is_object ? VALUE_STRUCT : VALUE_ARRAY;

    const char *position = skip_whitespace(start + 1, end);
    bool has_next_member = !has_character(position, end, closing_character);
    while (has_next_member) {
        struct slice name = {};
        if (is_object) position = parse_member_name(parser, position, container ? &name : nullptr);
        if (!position) return nullptr;
        position = parse_value(parser, position, depth, container ? add_member(parser, container, name) : nullptr);
        if (!position) return nullptr;
        position = skip_whitespace(position, end);
        has_next_member = has_character(position, end, ',');
        position += has_next_member;
    }
    if (!has_character(position, end, closing_character)) return nullptr;
    if (container) container->text = slice_from_range(start, position + 1);
    return position + 1;
}

/* `value` is zeroed or nullptr. `depth` is the number of enclosing containers. */
static const char *parse_value(struct json_parser *parser, const char *position, int depth, struct value *value) {
    position = skip_whitespace(position, parser->end);
    if (position == parser->end) return nullptr;
    switch (*position) {
    case '{':
    case '[':
        return parse_container(parser, position, depth + 1, value);
    case '"':
        if (value) value->type = VALUE_STRING;
        return parse_string(parser, position + 1, value ? &value->text : nullptr);
    case 't':
        return parse_literal(position, parser->end, "true", VALUE_BOOLEAN, value);
    case 'f':
        return parse_literal(position, parser->end, "false", VALUE_BOOLEAN, value);
    case 'n':
        return parse_literal(position, parser->end, "null", VALUE_NULL, value);
    default:
        return parse_number(parser, position, value);
    }
}

static enum json_parse_result parse_whole_text(struct arena *arena, struct slice text, struct value *value) {
    if (text.len == 0) return JSON_INVALID;
    struct json_parser parser = {.arena = arena, .end = text.ptr + text.len};
    const char *position = parse_value(&parser, text.ptr, 0, value);
    if (!position) return parser.is_too_deep ? JSON_TOO_DEEP : JSON_INVALID;
    return skip_whitespace(position, parser.end) == parser.end ? JSON_PARSED : JSON_INVALID;
}

enum json_parse_result json_parse_object(struct arena *arena, struct slice text, bool should_sanitize_names,
                                         struct value *object) {
    *object = (struct value){};
    if (text.len == 0 || *text.ptr != '{') return JSON_INVALID;
    struct json_parser parser = {
        .arena = arena,
        .end = text.ptr + text.len,
        .should_sanitize_names = should_sanitize_names,
        .should_reformat_numbers = true,
    };
    if (parse_value(&parser, text.ptr, 0, object)) return JSON_PARSED;
    return parser.is_too_deep ? JSON_TOO_DEEP : JSON_INVALID;
}

enum json_parse_result json_parse_document(struct arena *arena, struct slice text, struct value *value) {
    *value = (struct value){};
    return parse_whole_text(arena, text, value);
}

bool json_is_document(struct slice text) {
    return parse_whole_text(nullptr, text, nullptr) == JSON_PARSED;
}

bool json_set_parse_error(enum json_parse_result result, const char *subject, struct error *error) {
    if (result == JSON_TOO_DEEP)
        return error_set(error, ERROR_UNDELIVERABLE, "%s is nested more than %d deep", subject, JSON_MAX_DEPTH);
    return error_set(error, ERROR_UNDELIVERABLE, "%s is not a JSON object", subject);
}
