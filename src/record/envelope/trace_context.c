#include "walrelay/record/envelope/trace_context.h"

#include <assert.h>
#include <ctype.h>
#include <strings.h>

#include "walrelay/base/strings.h"

/* A traceparent is "<version>-<trace id>-<span id>-<flags>", all in lowercase hexadecimal. */
static constexpr size_t VERSION_LENGTH = 2;
static constexpr size_t TRACE_ID_OFFSET = 3;
static constexpr size_t TRACE_ID_LENGTH = 32;
static constexpr size_t SPAN_ID_OFFSET = 36;
static constexpr size_t SPAN_ID_LENGTH = 16;
static constexpr size_t FLAGS_OFFSET = 53;
static constexpr size_t FLAGS_LENGTH = 2;
static constexpr size_t TRACEPARENT_LENGTH = FLAGS_OFFSET + FLAGS_LENGTH;

static constexpr size_t MAX_FIELD_BYTES = 8192;
static constexpr size_t MAX_TRACESTATE_MEMBERS = 32;
static constexpr size_t MAX_TRACESTATE_TOKEN_BYTES = 256; /* For a key, and for a value. */

const char *const trace_field_names[TRACE_FIELD_COUNT] = {
    [TRACE_PARENT] = "traceparent",
    [TRACE_STATE] = "tracestate",
    [TRACE_BAGGAGE] = "baggage",
};

enum trace_field trace_find_field(struct slice name) {
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++) {
        const char *field_name = trace_field_names[field];
        if (name.len == strlen(field_name) && strncasecmp(name.ptr, field_name, name.len) == 0) return field;
    }
    return TRACE_FIELD_COUNT;
}

void trace_context_set_if_absent(struct trace_context *context, enum trace_field field, struct slice text) {
    assert(field < TRACE_FIELD_COUNT);
    if (!text.len || context->fields[field].ptr) return;
    struct slice trimmed = slice_trim(text);
    if (trimmed.len) context->fields[field] = trimmed;
}

/* Returns the part of `*text` before `delimiter`, or all of it, and advances `*text` past the delimiter. */
static struct slice read_token(struct slice *text, char delimiter) {
    const char *found = memchr(text->ptr, delimiter, text->len);
    struct slice token = {.ptr = text->ptr, .len = found ? (size_t)(found - text->ptr) : text->len};
    size_t consumed_bytes = found ? token.len + 1 : token.len;
    *text = (struct slice){.ptr = text->ptr + consumed_bytes, .len = text->len - consumed_bytes};
    return token;
}

static bool contains_character(struct slice text, char character) {
    return memchr(text.ptr, character, text.len) != nullptr;
}

/* Of the characters that trace headers allow, Java escapes only punctuation. Any other escape sequence is kept, so that
 * validation rejects it. */
static struct slice unescape_property_value(struct arena *arena, struct slice text) {
    if (text.len > 2 * MAX_FIELD_BYTES || !contains_character(text, '\\')) return text;
    char *unescaped = arena_allocate(arena, text.len);
    size_t length = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\\' && i + 1 < text.len && !isalnum((unsigned char)text.ptr[i + 1])) i++;
        unescaped[length++] = text.ptr[i];
    }
    return (struct slice){.ptr = unescaped, .len = length};
}

void trace_context_merge_properties(struct trace_context *context, struct arena *arena, struct slice text) {
    while (text.len) {
        struct slice line = read_token(&text, '\n');
        enum trace_field field = trace_find_field(slice_trim(read_token(&line, '=')));
        if (field < TRACE_FIELD_COUNT)
            trace_context_set_if_absent(context, field, unescape_property_value(arena, line));
    }
}

static bool is_printable_ascii(struct slice text) {
    unsigned char has_invalid_byte = 0;
    for (size_t i = 0; i < text.len; i++)
        has_invalid_byte |= (unsigned char)(text.ptr[i] - ' ') > '~' - ' ' && text.ptr[i] != '\t';
    return !has_invalid_byte;
}

/* The loop has no branch on the data: the digits of an id are random, so such a branch would be mispredicted. */
static bool is_lowercase_hex(const char *digits, size_t length) {
    unsigned char has_invalid_byte = 0;
    for (size_t i = 0; i < length; i++)
        has_invalid_byte |= ((unsigned char)(digits[i] - '0') > 9) & ((unsigned char)(digits[i] - 'a') > 'f' - 'a');
    return !has_invalid_byte;
}

/* Checks the hyphen before `offset` too. An id of only zeros is invalid. */
static bool is_valid_id(const char *traceparent, size_t offset, size_t length) {
    static const char zeros[TRACE_ID_LENGTH + 1] = "00000000000000000000000000000000";
    const char *id = traceparent + offset;
    return id[-1] == '-' && is_lowercase_hex(id, length) && memcmp(id, zeros, length) != 0;
}

static bool is_valid_traceparent(struct slice text) {
    if (text.len < TRACEPARENT_LENGTH) return false;
    if (!is_lowercase_hex(text.ptr, VERSION_LENGTH) || memcmp(text.ptr, "ff", VERSION_LENGTH) == 0) return false;
    if (!is_valid_id(text.ptr, TRACE_ID_OFFSET, TRACE_ID_LENGTH)) return false;
    if (!is_valid_id(text.ptr, SPAN_ID_OFFSET, SPAN_ID_LENGTH)) return false;
    if (text.ptr[FLAGS_OFFSET - 1] != '-' || !is_lowercase_hex(text.ptr + FLAGS_OFFSET, FLAGS_LENGTH)) return false;
    if (text.len == TRACEPARENT_LENGTH) return true;
    /* A version after 00 may append further fields. */
    return memcmp(text.ptr, "00", VERSION_LENGTH) != 0 && text.ptr[TRACEPARENT_LENGTH] == '-' &&
           is_printable_ascii(text);
}

static bool is_valid_key(struct slice key, bool allows_uppercase, const char *allowed_punctuation) {
    for (size_t i = 0; i < key.len; i++) {
        char character = key.ptr[i];
        bool is_alphanumeric = (character >= 'a' && character <= 'z') || (character >= '0' && character <= '9') ||
                               (allows_uppercase && character >= 'A' && character <= 'Z');
        if (!is_alphanumeric && !strchr(allowed_punctuation, character)) return false;
    }
    return key.len > 0;
}

static bool is_valid_tracestate(struct slice text) {
    if (!is_printable_ascii(text)) return false;
    size_t member_count = 0;
    while (text.len) {
        struct slice value = slice_trim(read_token(&text, ','));
        if (!value.len) continue;
        struct slice key = read_token(&value, '=');
        member_count++;
        if (member_count > MAX_TRACESTATE_MEMBERS) return false;
        if (!is_valid_key(key, false, "_-*/@") || key.len > MAX_TRACESTATE_TOKEN_BYTES) return false;
        if (!value.len || value.len > MAX_TRACESTATE_TOKEN_BYTES || contains_character(value, '=')) return false;
    }
    return member_count > 0;
}

static bool is_valid_baggage(struct slice text) {
    if (!is_printable_ascii(text) || contains_character(text, '\\') || contains_character(text, '"')) return false;
    while (text.len) {
        struct slice member = read_token(&text, ',');
        if (!contains_character(member, '=')) return false;
        if (!is_valid_key(slice_trim(read_token(&member, '=')), true, "!#$%&'*+-.^_`|~")) return false;
    }
    return true;
}

enum trace_field trace_context_remove_invalid(struct trace_context *context) {
    static bool (*const validators[TRACE_FIELD_COUNT])(struct slice) = {
        [TRACE_PARENT] = is_valid_traceparent,
        [TRACE_STATE] = is_valid_tracestate,
        [TRACE_BAGGAGE] = is_valid_baggage,
    };
    enum trace_field first_invalid = TRACE_FIELD_COUNT;
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++) {
        struct slice text = context->fields[field];
        if (!text.ptr || (text.len <= MAX_FIELD_BYTES && validators[field](text))) continue;
        context->fields[field] = (struct slice){};
        if (first_invalid == TRACE_FIELD_COUNT) first_invalid = field;
    }
    if (!context->fields[TRACE_PARENT].ptr) context->fields[TRACE_STATE] = (struct slice){};
    return first_invalid;
}
