#include "walrelay/record/codec/protobuf.h"

#include <ctype.h>

#include "walrelay/base/cursor.h"
#include "walrelay/record/codec/avro_scalars.h"

constexpr int MAX_NESTING_DEPTH = 100;
constexpr size_t MAX_MESSAGE_NAME_LENGTH = 1000;

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_LENGTH_DELIMITED, WIRE_START_GROUP, WIRE_END_GROUP, WIRE_FIXED32 };

struct protobuf_message {
    const struct protobuf_message *parent;
    const char *name; /* qualified by the enclosing messages, but not by the package */
    int64_t index;    /* among the messages of `parent` */
    int64_t nested_count;
    /* A map field or a group declares a nested message implicitly. Some clients count that message and some do not, so
     * the indexes of the nested messages declared after it are ambiguous. */
    bool has_implicit_message;
    bool has_ambiguous_index;
};

struct protobuf_schema {
    struct slice package;
    struct member_list messages;  /* by name, in order of declaration */
    struct protobuf_message root; /* the parent of the top-level messages */
};

struct protobuf_parser {
    struct arena *arena;
    struct protobuf_schema *schema;
    const char *position;
};

static const char *skip_whitespace_and_comments(const char *position) {
    for (;;) {
        position += strspn(position, " \t\r\n\f\v");
        if (string_starts_with(position, "//")) {
            position += strcspn(position, "\n");
        } else if (string_starts_with(position, "/*")) {
            const char *comment_end = strstr(position + 2, "*/");
            position = comment_end ? comment_end + 2 : position + strlen(position);
        } else {
            return position;
        }
    }
}

static bool is_identifier_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character == '.';
}

/* Returns the position after the string literal whose opening quote is at `start`, or the end of the text. */
static const char *skip_string_literal(const char *start) {
    const char *position = start + 1;
    while (*position && *position != *start) position += *position == '\\' && position[1] ? 2 : 1;
    return *position ? position + 1 : position;
}

/* Returns an identifier, a string literal or a single character; at the end of the text, an empty slice. */
static struct slice read_token(struct protobuf_parser *parser) {
    const char *start = skip_whitespace_and_comments(parser->position);
    const char *end = start;
    if (*start == '"' || *start == '\'') {
        end = skip_string_literal(start);
    } else if (is_identifier_character(*start)) {
        while (is_identifier_character(*end)) end++;
    } else if (*start) {
        end++;
    }
    parser->position = end;
    return slice_from_range(start, end);
}

static bool is_token(struct slice token, const char *expected) {
    return slice_equals(token, slice_from_string(expected));
}

static struct protobuf_message *add_message(struct protobuf_parser *parser, struct protobuf_message *parent,
                                            struct slice name) {
    struct protobuf_message *message = ARENA_NEW(parser->arena, struct protobuf_message, 1);
    *message = (struct protobuf_message){
        .parent = parent,
        .name =
            arena_printf(parser->arena, "%s%s%.*s", parent->name, *parent->name ? "." : "", (int)name.len, name.ptr),
        .index = parent->nested_count,
        .has_ambiguous_index = parent->has_implicit_message || parent->has_ambiguous_index,
    };
    parent->nested_count++;
    member_list_put(&parser->schema->messages, parser->arena, slice_from_string(message->name), message);
    return message;
}

/* Parses up to the brace that closes the current block, or at depth 0 to the end of the text. `message` is the
 * innermost enclosing message: enums, oneofs and options are blocks that declare none. */
static bool parse_block(struct protobuf_parser *parser, struct protobuf_message *message, int depth) {
    struct slice token = slice_from_string("");
    struct slice previous = token;
    for (;;) {
        struct slice before_previous = previous;
        previous = token;
        token = read_token(parser);
        if (token.len == 0) return depth == 0;
        if (is_token(token, "}")) return depth > 0;
        if (depth == 0 && is_token(before_previous, "package") && is_token(token, ";"))
            parser->schema->package = arena_copy(parser->arena, previous);
        if (is_token(previous, "map") && is_token(token, "<")) message->has_implicit_message = true;
        if (is_token(before_previous, "group") && is_token(token, "=")) message->has_implicit_message = true;
        if (!is_token(token, "{")) continue;

        if (depth == MAX_NESTING_DEPTH) return false;
        struct protobuf_message *block_message = message;
        if (is_token(before_previous, "message") && is_identifier_character(*previous.ptr)) {
            if (strlen(message->name) + previous.len > MAX_MESSAGE_NAME_LENGTH) return false;
            block_message = add_message(parser, message, previous);
        }
        if (!parse_block(parser, block_message, depth + 1)) return false;
    }
}

const struct protobuf_schema *protobuf_parse_schema(struct arena *arena, const char *text, struct error *error) {
    struct protobuf_schema *schema = ARENA_NEW(arena, struct protobuf_schema, 1);
    schema->root.name = "";
    struct protobuf_parser parser = {.arena = arena, .schema = schema, .position = text};
    if (!parse_block(&parser, &schema->root, 0) || schema->messages.count == 0) {
        error_set(error, ERROR_ACTION_REQUIRED, "the schema is not a .proto file with a message");
        return nullptr;
    }
    return schema;
}

size_t protobuf_get_message_count(const struct protobuf_schema *schema) {
    return (size_t)schema->root.nested_count;
}

/* Checks the wire format only: the fields are not compared with a message's definition. */
static bool is_well_formed(struct slice payload) {
    struct cursor cursor = cursor_from_slice(payload);
    uint64_t open_groups[MAX_NESTING_DEPTH]; /* their field numbers */
    size_t open_group_count = 0;
    while (cursor.remaining_bytes) {
        uint64_t tag = cursor_read_varint(&cursor);
        uint64_t field_number = tag >> 3;
        if (field_number == 0 || tag > UINT32_MAX) return false;
        switch (tag & 7) {
        case WIRE_VARINT:
            cursor_read_varint(&cursor);
            break;
        case WIRE_FIXED64:
            cursor_read_bytes(&cursor, sizeof(uint64_t));
            break;
        case WIRE_FIXED32:
            cursor_read_bytes(&cursor, sizeof(uint32_t));
            break;
        case WIRE_LENGTH_DELIMITED:
            cursor_read_bytes(&cursor, cursor_read_varint(&cursor));
            break;
        case WIRE_START_GROUP:
            if (open_group_count == MAX_NESTING_DEPTH) return false;
            open_groups[open_group_count++] = field_number;
            break;
        case WIRE_END_GROUP:
            if (open_group_count == 0 || open_groups[open_group_count - 1] != field_number) return false;
            open_group_count--;
            break;
        default:
            return false;
        }
    }
    return !cursor.has_failed && open_group_count == 0;
}

/* Returns `name` without the prefix "<package>.", or a null slice when it does not have that prefix. */
static struct slice strip_package(struct slice name, struct slice package) {
    if (package.len == 0 || name.len <= package.len + 1) return (struct slice){};
    if (name.ptr[package.len] != '.' || memcmp(name.ptr, package.ptr, package.len) != 0) return (struct slice){};
    return slice_from_range(name.ptr + package.len + 1, name.ptr + name.len);
}

static const struct protobuf_message *find_message(const struct protobuf_schema *schema, struct slice name) {
    if (!name.ptr) return schema->messages.entries[0].item;
    const struct member *member = member_list_find(&schema->messages, name, 0);
    if (member) return member->item;
    struct slice unqualified_name = strip_package(name, schema->package);
    if (unqualified_name.ptr) member = member_list_find(&schema->messages, unqualified_name, 0);
    return member ? member->item : nullptr;
}

/* Appends the number of indexes, then each index from the outermost message. They are zigzag varints, like Avro's
 * longs. `descendant_count` is the number of indexes that follow the one of `message`. */
static void append_index_path(const struct protobuf_message *message, int64_t descendant_count, struct buffer *out) {
    if (!message->parent) {
        avro_append_long(out, descendant_count);
        return;
    }
    append_index_path(message->parent, descendant_count + 1, out);
    avro_append_long(out, message->index);
}

bool protobuf_append_message_indexes(const struct protobuf_schema *schema, struct slice message_name,
                                     struct slice payload, struct buffer *out, struct error *error) {
    const struct protobuf_message *message = find_message(schema, message_name);
    if (!message) {
        error_set(error, ERROR_UNDELIVERABLE, "the schema has no message \"%.*s\"", SLICE_FORMAT_ARGS(message_name));
        return error_set_hint(error, "Specify the payload's message type with --protobuf-message.");
    }
    if (message->has_ambiguous_index) {
        error_set(error, ERROR_UNDELIVERABLE,
                  "message %s is nested after a map or a group, and clients disagree on its index", message->name);
        return error_set_hint(error, "Declare the message before the map or group field, or at the top level.");
    }
    if (!is_well_formed(payload)) {
        error_set(error, ERROR_UNDELIVERABLE, "the payload is not valid Protobuf");
        return error_set_hint(error, "Store the serialized message without the schema registry's prefix.");
    }
    /* The wire format abbreviates the path of the first message to an empty one. */
    bool is_first_message = message == schema->messages.entries[0].item;
    append_index_path(is_first_message ? &schema->root : message, 0, out);
    return true;
}
