#include "walrelay/base/utf8.h"

#include <ctype.h>
#include <jansson.h>

#include "walrelay/base/buffer.h"
#include "walrelay/base/strings.h"

constexpr uint32_t MAX_CODE_POINT = 0x10ffff;
constexpr uint32_t FIRST_SUPPLEMENTARY_CODE_POINT = 0x10000;
constexpr uint32_t FIRST_HIGH_SURROGATE = 0xd800;
constexpr uint32_t FIRST_LOW_SURROGATE = 0xdc00;
constexpr uint32_t LAST_SURROGATE = 0xdfff;
constexpr uint32_t SURROGATE_TAG_MASK = 0xfc00;

size_t utf8_encode(uint32_t code_point, char *out) {
    static const unsigned char lead_bytes[] = {0, 0xc0, 0xe0, 0xf0};
    size_t continuation_count =
        (size_t)(code_point >= 0x80) + (code_point >= 0x800) + (code_point >= FIRST_SUPPLEMENTARY_CODE_POINT);
    for (size_t i = continuation_count; i > 0; i--) {
        out[i] = (char)(0x80 | (code_point & 0x3f));
        code_point >>= 6;
    }
    out[0] = (char)(lead_bytes[continuation_count] | code_point);
    return continuation_count + 1;
}

/* Returns the length of the multibyte sequence at `bytes`, or 0 when it is not valid. */
static size_t get_multibyte_length(const char *bytes, size_t available_bytes) {
    static const uint32_t min_code_point_by_length[] = {[2] = 0x80, [3] = 0x800, [4] = FIRST_SUPPLEMENTARY_CODE_POINT};
    unsigned char lead_byte = (unsigned char)*bytes;
    if (lead_byte < 0xc0 || lead_byte >= 0xf8) return 0;
    size_t length = (size_t)2 + (lead_byte >= 0xe0) + (lead_byte >= 0xf0);
    if (length > available_bytes) return 0;

    uint32_t code_point = lead_byte & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if (!utf8_is_continuation_byte(bytes[i])) return 0;
        code_point = code_point << 6 | (bytes[i] & 0x3f);
    }
    if (code_point < min_code_point_by_length[length] || code_point > MAX_CODE_POINT) return 0;
    return code_point >= FIRST_HIGH_SURROGATE && code_point <= LAST_SURROGATE ? 0 : length;
}

bool utf8_is_valid(struct slice text) {
    constexpr uint64_t HIGH_BIT_OF_EACH_BYTE = 0x8080808080808080;
    for (size_t offset = 0; offset < text.len;) {
        /* The fast path skips eight ASCII bytes at a time. */
        uint64_t word = UINT64_MAX;
        if (text.len - offset >= sizeof word) memcpy(&word, text.ptr + offset, sizeof word);
        if (!(word & HIGH_BIT_OF_EACH_BYTE)) {
            offset += sizeof word;
            continue;
        }
        size_t length = text.ptr[offset] & 0x80 ? get_multibyte_length(text.ptr + offset, text.len - offset) : 1;
        if (length == 0) return false;
        offset += length;
    }
    return true;
}

/* Parses one \uXXXX, which is a UTF-16 code unit. */
static bool parse_code_unit(const char **position, const char *end, uint32_t *code_unit) {
    constexpr size_t ESCAPE_LENGTH = sizeof "\\uXXXX" - 1;
    const char *escape = *position;
    if ((size_t)(end - escape) < ESCAPE_LENGTH || escape[0] != '\\' || escape[1] != 'u') return false;
    uint32_t value = 0;
    for (size_t i = 2; i < ESCAPE_LENGTH; i++) {
        if (!isxdigit((unsigned char)escape[i])) return false;
        value = value << 4 | hex_decode_digit(escape[i]);
    }
    *code_unit = value;
    *position += ESCAPE_LENGTH;
    return true;
}

bool utf8_parse_unicode_escape(const char **position, const char *end, uint32_t *code_point) {
    if (!parse_code_unit(position, end, code_point)) return false;
    if ((*code_point & SURROGATE_TAG_MASK) != FIRST_HIGH_SURROGATE) return true;

    const char *lookahead = *position;
    uint32_t low;
    if (parse_code_unit(&lookahead, end, &low) && (low & SURROGATE_TAG_MASK) == FIRST_LOW_SURROGATE) {
        *code_point =
            FIRST_SUPPLEMENTARY_CODE_POINT + ((*code_point - FIRST_HIGH_SURROGATE) << 10) + (low - FIRST_LOW_SURROGATE);
        *position = lookahead;
    }
    return true;
}

/* Returns the length of the first byte of `text` and the continuation bytes after it, or 0 unless they form one valid
 * character. */
static size_t get_character_length(const char *text) {
    if ((unsigned char)*text < 0x80) return 1;
    size_t length = 1;
    while (length < MAX_UTF8_SEQUENCE_BYTES && utf8_is_continuation_byte(text[length])) length++;
    return utf8_is_valid((struct slice){.ptr = text, .len = length}) ? length : 0;
}

json_t *utf8_create_json_string(const char *text) {
    json_t *string = json_string(text);
    if (string) return string;

    struct buffer escaped = {};
    while (*text) {
        size_t length = get_character_length(text);
        if (length)
            buffer_append(&escaped, (struct slice){.ptr = text, .len = length});
        else
            buffer_printf(&escaped, "\\x%02x", (unsigned char)*text);
        text += max_u64(length, 1);
    }
    string = json_string(buffer_get_string(&escaped));
    buffer_free(&escaped);
    return string;
}
