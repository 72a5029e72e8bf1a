/* Parses the format of java.util.Properties. In addition, a line that starts with "//" is a comment. */
#include "walrelay/base/utf8.h"
#include "walrelay/config/file_parsers.h"

#define BLANKS " \t\f"

struct scanner {
    const char *position;
    const char *end;
    int line;
    bool is_latin1; /* Java's default encoding for these files; assumed when the text is not valid UTF-8 */
};

static void skip_blanks(struct scanner *scanner) {
    scanner->position += strspn(scanner->position, BLANKS);
}

/* Skips one line break and the indentation of the next line. Returns false when the scanner is not at a line break. */
static bool skip_line_break(struct scanner *scanner) {
    if (*scanner->position != '\r' && *scanner->position != '\n') return false;
    scanner->position += string_starts_with(scanner->position, "\r\n") ? 2 : 1;
    scanner->line++;
    skip_blanks(scanner);
    return true;
}

static void append_code_point(struct buffer *output, uint32_t code_point) {
    char bytes[MAX_UTF8_SEQUENCE_BYTES];
    buffer_append(output, (struct slice){.ptr = bytes, .len = utf8_encode(code_point, bytes)});
}

static char decode_escaped_character(char character) {
    switch (character) {
    case 't':
        return '\t';
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case 'f':
        return '\f';
    default:
        return character;
    }
}

/* Reads the escape sequence or line continuation at the scanner's backslash. Returns false for a malformed \u. */
static bool read_escape(struct scanner *scanner, struct buffer *output) {
    if (scanner->position[1] == 'u') {
        uint32_t code_point;
        if (!utf8_parse_unicode_escape(&scanner->position, scanner->end, &code_point)) return false;
        append_code_point(output, code_point);
        return true;
    }
    scanner->position++;
    /* Blanks between the backslash and the line break are invisible and never intended, so they are ignored. */
    const char *after_blanks = scanner->position + strspn(scanner->position, BLANKS);
    if (*after_blanks == '\r' || *after_blanks == '\n') scanner->position = after_blanks;
    if (skip_line_break(scanner)) return true;
    /* The caller decodes a non-ASCII character as if it had no backslash. */
    if (!*scanner->position || (unsigned char)*scanner->position > INT8_MAX) return true;
    buffer_append_char(output, decode_escaped_character(*scanner->position++));
    return true;
}

/* Replaces `output` with the text up to the first unescaped character of `delimiters`, or the end of the input. */
static bool read_token(struct scanner *scanner, const char *delimiters, struct buffer *output) {
    buffer_reset(output);
    while (*scanner->position && !strchr(delimiters, *scanner->position)) {
        if (*scanner->position == '\\') {
            if (!read_escape(scanner, output)) return false;
        } else if (scanner->is_latin1) {
            append_code_point(output, (unsigned char)*scanner->position++);
        } else {
            buffer_append_char(output, *scanner->position++);
        }
    }
    return true;
}

static bool read_entry(struct scanner *scanner, struct buffer *key, struct buffer *value) {
    if (!read_token(scanner, "=:\r\n" BLANKS, key)) return false;
    skip_blanks(scanner);
    if (*scanner->position == '=' || *scanner->position == ':') scanner->position++;
    return read_token(scanner, "\r\n", value);
}

bool file_parse_properties(struct properties *properties, const char *text, struct error *error) {
    struct scanner scanner = {
        .position = text,
        .end = text + strlen(text),
        .line = 1,
        .is_latin1 = !utf8_is_valid(slice_from_string(text)),
    };
    struct buffer key = {};
    struct buffer value = {};
    bool ok = true;
    skip_blanks(&scanner);
    while (ok && *scanner.position) {
        if (string_starts_with_any(scanner.position, STRING_ARRAY("#", "!", "//")))
            scanner.position += strcspn(scanner.position, "\r\n");
        if (skip_line_break(&scanner) || !*scanner.position) continue;
        int first_line = scanner.line;
        ok = read_entry(&scanner, &key, &value);
        if (ok)
            properties_put(properties, buffer_get_slice(&key), buffer_get_slice(&value), first_line);
        else
            properties_set_error(properties, scanner.line, error, "\\u is not followed by four hexadecimal digits");
    }
    buffer_free(&key);
    buffer_free(&value);
    return ok;
}
