/* Parses a connector in JSON. jansson rejects comments and trailing commas and reports no positions, so a first pass
 * removes both, and records the line of each key. */
#include <jansson.h>

#include "walrelay/config/file_parsers.h"

/* Returns the position after the string that starts at `opening_quote`, or the end of the line if it is not closed. */
static char *skip_string(char *opening_quote) {
    char *position = opening_quote + 1;
    while (*position && *position != '"' && *position != '\n') position += position[0] == '\\' && position[1] ? 2 : 1;
    return *position == '"' ? position + 1 : position;
}

/* Overwrites the comment at `start` with spaces, except its line breaks. Returns the position after the comment, or
 * nullptr when a block comment is not closed. */
static char *erase_comment(char *start) {
    bool is_block_comment = start[1] == '*';
    char *end = is_block_comment ? strstr(start + 2, "*/") : start + strcspn(start, "\r\n");
    if (!end) return nullptr;
    if (is_block_comment) end += strlen("*/");
    for (char *position = start; position < end; position++)
        if (*position != '\n') *position = ' ';
    return end;
}

/* When the string from `opening_quote` to `end` is a key, records its line in `key_locations`. The recorded value is
 * the text of an unquoted number, because jansson would change 1.10 to 1.1; it is empty for any other value. */
static void record_key_location(struct properties *key_locations, const char *opening_quote, const char *end,
                                int line) {
    const char *colon = end + strspn(end, " \t");
    if (end - opening_quote < 2 || *colon != ':') return;
    const char *value = colon + 1 + strspn(colon + 1, " \t\r\n");
    struct slice number = {.ptr = value, .len = strspn(value, "+-.eE0123456789")};
    properties_put(key_locations, slice_from_range(opening_quote + 1, end - 1), number, line);
}

/* Erases the comments and trailing commas of `text`, limits its nesting, and fills `key_locations`. */
static bool preprocess_text(struct properties *key_locations, char *text, struct error *error) {
    int depth = 0;
    int line = 1;
    char *pending_comma = nullptr; /* the last token, when it is a comma */
    for (char *token = text; *token;) {
        char *token_end = token + 1;
        if (*token == '"') {
            token_end = skip_string(token);
            record_key_location(key_locations, token, token_end, line);
        } else if (token[0] == '/' && (token[1] == '/' || token[1] == '*')) {
            token_end = erase_comment(token);
            if (!token_end)
                return properties_set_error(key_locations, line, error, "a comment that opens with /* is never closed");
        } else if (*token == '{' || *token == '[') {
            depth++;
        } else if (*token == '}' || *token == ']') {
            depth--;
            if (pending_comma) *pending_comma = ' ';
        }
        if (depth > MAX_FILE_NESTING_DEPTH)
            return properties_set_error(key_locations, line, error, "the nesting depth exceeds %d",
                                        MAX_FILE_NESTING_DEPTH);
        if (!strchr(" \t\r\n", *token)) pending_comma = *token == ',' ? token : nullptr;
        for (; token < token_end; token++)
            if (*token == '\n') line++;
    }
    return true;
}

/* Appends a scalar, or the items of an array separated by commas. Returns false when `value` contains an object. */
static bool append_value(struct buffer *text, const json_t *value) {
    if (json_is_object(value)) return false;
    if (json_is_string(value)) buffer_append_string(text, json_string_value(value));
    if (json_is_integer(value)) buffer_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value)) buffer_printf(text, "%.15g", json_real_value(value));
    if (json_is_boolean(value)) buffer_append_string(text, json_is_true(value) ? "true" : "false");
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (i > 0) buffer_append_char(text, ',');
        if (!append_value(text, json_array_get(value, i))) return false;
    }
    return true;
}

static bool add_property(struct properties *properties, const struct properties *key_locations, const char *key,
                         const json_t *value, struct error *error) {
    if (json_is_null(value)) return true;
    const struct property *location = properties_find(key_locations, key);
    int line = location ? location->line : 0;
    if (json_is_real(value) && location && *location->value) {
        properties_put(properties, slice_from_string(key), slice_from_string(location->value), line);
        return true;
    }
    struct buffer text = {};
    bool is_flat = append_value(&text, value);
    if (is_flat) properties_put(properties, slice_from_string(key), buffer_get_slice(&text), line);
    buffer_free(&text);
    if (is_flat) return true;
    return properties_set_error(properties, line, error,
                                "\"%s\" is an object; connector keys must be at the top level or under \"config\"",
                                key);
}

/* Records the members of `root` that are siblings of "config" and are not part of Kafka Connect's REST format. */
static void add_misplaced_keys(struct properties *properties, const struct properties *key_locations, json_t *root) {
    const char *key;
    json_t *value;
    json_object_foreach(root, key, value) {
        if (string_is_one_of(key, STRING_ARRAY("name", "config", "tasks", "type", "initial_state"))) continue;
        const struct property *location = properties_find(key_locations, key);
        properties_put_misplaced(properties, key, location ? location->line : 0);
    }
}

static bool add_connector(struct properties *properties, const struct properties *key_locations, json_t *root,
                          struct error *error) {
    if (!json_is_object(root))
        return properties_set_error(properties, 1, error, "the top-level value is an array, not one connector");
    const char *name = json_string_value(json_object_get(root, "name"));
    if (name) properties_put(properties, slice_from_string("name"), slice_from_string(name), 0);

    json_t *config = json_object_get(root, "config");
    json_t *members = json_is_object(config) ? config : root;
    const char *key;
    json_t *value;
    json_object_foreach(members, key, value) {
        if (!add_property(properties, key_locations, key, value, error)) return false;
    }
    if (members != root) add_misplaced_keys(properties, key_locations, root);
    return true;
}

static void set_syntax_error(const struct properties *properties, const char *text, const json_error_t *json_error,
                             struct error *error) {
    /* The end of jansson's message quotes the input, which may be a password. */
    const char *quotation = strstr(json_error->text, " near '");
    size_t length = quotation ? (size_t)(quotation - json_error->text) : strlen(json_error->text);
    properties_set_error(properties, json_error->line, error, "not valid JSON at column %d: %.*s", json_error->column,
                         (int)length, json_error->text);
    if (json_error_code(json_error) == json_error_invalid_utf8)
        error_set_hint(error, "Save the file as UTF-8.");
    else
        file_syntax_add_paste_hint(text, error);
}

bool file_parse_json(struct properties *properties, char *text, struct error *error) {
    struct properties *key_locations = properties_create(properties->arena, properties->path);
    if (!preprocess_text(key_locations, text, error)) return false;
    json_error_t json_error;
    json_t *root = json_loads(text, 0, &json_error);
    if (!root) {
        set_syntax_error(properties, text, &json_error, error);
        return false;
    }
    bool ok = add_connector(properties, key_locations, root, error);
    json_decref(root);
    return ok;
}
