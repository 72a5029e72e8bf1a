#include "walrelay/pgoutput/parser.h"

#include <assert.h>
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#include "walrelay/base/cursor.h"

/* The flag bits of a Relation message's column, and of a logical decoding message. */
constexpr uint8_t COLUMN_FLAG_KEY = 1;
constexpr uint8_t MESSAGE_FLAG_TRANSACTIONAL = 1;

/* The state of parsing one message. */
struct parser {
    struct cursor cursor;
    const char *message_name; /* The protocol's name for the message type, for errors. */
    struct pgoutput_tuple_storage *storage;
    struct pgoutput_message *message;
    struct error *error;
};

bool pgoutput_set_protocol_error(struct error *error, const char *format, ...) {
    char description[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
    error_set(error, ERROR_ACTION_REQUIRED, "the replication stream is corrupt: %s", description);
    return error_set_hint(error, "No later position is confirmed. Check any proxy between walrelay and PostgreSQL.");
}

static void begin_message(struct parser *parser, enum pgoutput_message_kind kind, const char *name) {
    parser->message->kind = kind;
    parser->message_name = name;
}

/* Fails if the message had too few bytes, or has unread ones. */
static bool end_message(const struct parser *parser) {
    if (parser->cursor.has_failed)
        return pgoutput_set_protocol_error(parser->error, "%s message is truncated", parser->message_name);
    if (parser->cursor.remaining_bytes > 0)
        return pgoutput_set_protocol_error(parser->error, "%s message has %zu bytes too many", parser->message_name,
                                           parser->cursor.remaining_bytes);
    return true;
}

static bool parse_keepalive(struct parser *parser) {
    struct pgoutput_message *message = parser->message;
    begin_message(parser, PGOUTPUT_KEEPALIVE, "Keepalive");
    message->wal_start_lsn = 0;
    message->keepalive.wal_end_lsn = cursor_read_u64(&parser->cursor);
    message->send_time_us = (int64_t)cursor_read_u64(&parser->cursor);
    message->keepalive.is_reply_requested = cursor_read_u8(&parser->cursor) != 0;
    return end_message(parser);
}

static bool parse_begin(struct parser *parser) {
    struct pgoutput_message *message = parser->message;
    begin_message(parser, PGOUTPUT_BEGIN, "Begin");
    message->begin.commit_lsn = cursor_read_u64(&parser->cursor);
    message->begin.commit_time_us = (int64_t)cursor_read_u64(&parser->cursor);
    message->begin.xid = cursor_read_u32(&parser->cursor);
    return end_message(parser);
}

static bool parse_commit(struct parser *parser) {
    struct pgoutput_message *message = parser->message;
    begin_message(parser, PGOUTPUT_COMMIT, "Commit");
    cursor_read_u8(&parser->cursor); /* The flags are unused. */
    message->commit.commit_lsn = cursor_read_u64(&parser->cursor);
    message->commit.end_lsn = cursor_read_u64(&parser->cursor);
    cursor_read_u64(&parser->cursor); /* The commit time repeats that of the Begin message. */
    return end_message(parser);
}

static bool parse_relation(struct parser *parser) {
    struct cursor *cursor = &parser->cursor;
    begin_message(parser, PGOUTPUT_RELATION, "Relation");
    uint32_t oid = cursor_read_u32(cursor);
    const char *schema = cursor_read_string(cursor);
    const char *name = cursor_read_string(cursor);
    struct relation *relation = relation_create(schema, name);
    relation->oid = oid;
    relation->replica_identity = (enum replica_identity)cursor_read_u8(cursor);
    size_t column_count = min_u64(cursor_read_u16(cursor), MAX_TUPLE_COLUMNS);
    for (size_t i = 0; i < column_count && !cursor->has_failed; i++) {
        uint8_t flags = cursor_read_u8(cursor);
        const char *column_name = cursor_read_string(cursor);
        struct column *column = relation_add_column(relation, column_name, cursor_read_u32(cursor));
        column->type_modifier = (int32_t)cursor_read_u32(cursor);
        column->is_key = flags & COLUMN_FLAG_KEY;
    }
    if (!end_message(parser)) {
        relation_release(relation);
        return false;
    }
    parser->message->relation = relation;
    return true;
}

static bool parse_type(struct parser *parser) {
    begin_message(parser, PGOUTPUT_TYPE, "Type");
    parser->message->type.oid = cursor_read_u32(&parser->cursor);
    const char *schema = cursor_read_string(&parser->cursor); /* An empty name means pg_catalog. */
    const char *name = cursor_read_string(&parser->cursor);
    parser->message->type.is_bytea = schema[0] == '\0' && strcmp(name, "bytea") == 0;
    return end_message(parser);
}

/* Flags the value at `index` as unchanged TOAST. The flags are initialized only for a tuple that needs them. */
static void set_unchanged_toast(struct pgoutput_tuple_buffer *buffer, struct tuple *tuple, size_t index,
                                size_t column_count) {
    if (!tuple->is_unchanged_toast) memset(buffer->is_unchanged_toast, 0, column_count * sizeof(bool));
    tuple->is_unchanged_toast = buffer->is_unchanged_toast;
    buffer->is_unchanged_toast[index] = true;
}

/* Parses TupleData into `buffer`, points `tuple` to it, and sets the message's column count. A truncated tuple is left
 * for end_message to report. */
static bool parse_tuple(struct parser *parser, struct pgoutput_tuple_buffer *buffer, struct tuple *tuple) {
    /* A local cursor stays in registers, since the stores to `buffer` cannot alias it. */
    struct cursor cursor = parser->cursor;
    size_t column_count = cursor_read_u16(&cursor);
    if (column_count > MAX_TUPLE_COLUMNS)
        return pgoutput_set_protocol_error(parser->error, "%s message has %zu columns", parser->message_name,
                                           column_count);
    parser->message->row.column_count = column_count;
    *tuple = (struct tuple){.values = buffer->values};
    for (size_t i = 0; i < column_count; i++) {
        uint8_t format = cursor_read_u8(&cursor);
        if (cursor.has_failed) break;
        buffer->values[i] = format == 't' ? cursor_read_bytes(&cursor, cursor_read_u32(&cursor)) : (struct slice){};
        if (format == 't' || format == 'n') continue;
        /* An inserted row has no earlier version from which an unchanged value could be taken. */
        if (format != 'u' || parser->message->kind == PGOUTPUT_INSERT)
            return pgoutput_set_protocol_error(parser->error,
                                               "%s message has no text value for column %zu (format 0x%02x)",
                                               parser->message_name, i + 1, format);
        set_unchanged_toast(buffer, tuple, i, column_count);
    }
    parser->cursor = cursor;
    return true;
}

static void begin_row_message(struct parser *parser, enum pgoutput_message_kind kind, const char *name) {
    begin_message(parser, kind, name);
    parser->message->row.relation_oid = cursor_read_u32(&parser->cursor);
    parser->message->row.before = (struct tuple){};
    parser->message->row.after = (struct tuple){};
}

/* 'K' introduces the old row's replica identity columns, and 'O' the whole old row. */
static bool is_old_tuple_tag(uint8_t tag) {
    return tag == 'K' || tag == 'O';
}

static bool parse_new_tuple(struct parser *parser, uint8_t tag) {
    if (tag != 'N' && !parser->cursor.has_failed)
        return pgoutput_set_protocol_error(parser->error, "%s message has no new row", parser->message_name);
    if (!parse_tuple(parser, &parser->storage->after, &parser->message->row.after)) return false;
    return end_message(parser);
}

static bool parse_insert(struct parser *parser) {
    begin_row_message(parser, PGOUTPUT_INSERT, "Insert");
    return parse_new_tuple(parser, cursor_read_u8(&parser->cursor));
}

static bool parse_update(struct parser *parser) {
    struct pgoutput_message *message = parser->message;
    begin_row_message(parser, PGOUTPUT_UPDATE, "Update");
    uint8_t tag = cursor_read_u8(&parser->cursor);
    if (!is_old_tuple_tag(tag)) return parse_new_tuple(parser, tag);

    if (!parse_tuple(parser, &parser->storage->before, &message->row.before)) return false;
    size_t old_column_count = message->row.column_count;
    if (!parse_new_tuple(parser, cursor_read_u8(&parser->cursor))) return false;
    if (message->row.column_count != old_column_count)
        return pgoutput_set_protocol_error(parser->error,
                                           "Update message has %zu columns in its old row and %zu in its new row",
                                           old_column_count, message->row.column_count);
    return true;
}

static bool parse_delete(struct parser *parser) {
    begin_row_message(parser, PGOUTPUT_DELETE, "Delete");
    uint8_t tag = cursor_read_u8(&parser->cursor);
    if (!is_old_tuple_tag(tag) && !parser->cursor.has_failed)
        return pgoutput_set_protocol_error(parser->error, "Delete message has no old row");
    if (!parse_tuple(parser, &parser->storage->before, &parser->message->row.before)) return false;
    return end_message(parser);
}

static bool parse_truncate(struct parser *parser) {
    begin_message(parser, PGOUTPUT_TRUNCATE, "Truncate");
    size_t relation_count = cursor_read_u32(&parser->cursor);
    cursor_read_u8(&parser->cursor); /* The CASCADE and RESTART IDENTITY options are unused. */
    parser->message->truncate.relation_count = relation_count;
    parser->message->truncate.relation_oids = cursor_read_bytes(&parser->cursor, relation_count * sizeof(uint32_t));
    return end_message(parser);
}

static bool parse_logical_message(struct parser *parser) {
    struct pgoutput_message *message = parser->message;
    struct cursor *cursor = &parser->cursor;
    begin_message(parser, PGOUTPUT_LOGICAL_MESSAGE, "Message");
    message->logical_message.is_transactional = cursor_read_u8(cursor) & MESSAGE_FLAG_TRANSACTIONAL;
    message->logical_message.end_lsn = cursor_read_u64(cursor);
    message->logical_message.prefix = cursor_read_string(cursor);
    message->logical_message.content = cursor_read_bytes(cursor, cursor_read_u32(cursor));
    return end_message(parser);
}

static bool parse_message(struct parser *parser) {
    uint8_t tag = cursor_read_u8(&parser->cursor);
    switch (tag) {
    case 'B':
        return parse_begin(parser);
    case 'C':
        return parse_commit(parser);
    case 'R':
        return parse_relation(parser);
    case 'Y':
        return parse_type(parser);
    case 'I':
        return parse_insert(parser);
    case 'U':
        return parse_update(parser);
    case 'D':
        return parse_delete(parser);
    case 'T':
        return parse_truncate(parser);
    case 'M':
        return parse_logical_message(parser);
    case 'O':
        begin_message(parser, PGOUTPUT_ORIGIN, "Origin");
        return true;
    default:
        if (parser->cursor.has_failed)
            return pgoutput_set_protocol_error(parser->error, "XLogData message is truncated");
        return pgoutput_set_protocol_error(parser->error, "unrecognized pgoutput message type 0x%02x", tag);
    }
}

bool pgoutput_parse_frame(struct slice frame, struct pgoutput_tuple_storage *storage, struct pgoutput_message *message,
                          struct error *error) {
    struct parser parser = {.cursor = cursor_from_slice(frame), .storage = storage, .message = message, .error = error};
    uint8_t tag = cursor_read_u8(&parser.cursor);
    if (tag == 'k') return parse_keepalive(&parser);
    if (tag != 'w') return pgoutput_set_protocol_error(error, "unrecognized replication message type 0x%02x", tag);
    message->wal_start_lsn = cursor_read_u64(&parser.cursor);
    cursor_read_bytes(&parser.cursor, sizeof(uint64_t)); /* In logical replication the end LSN repeats the start LSN. */
    message->send_time_us = (int64_t)cursor_read_u64(&parser.cursor);
    return parse_message(&parser);
}

bool pgoutput_parse_message(struct slice data, struct pgoutput_tuple_storage *storage, struct pgoutput_message *message,
                            struct error *error) {
    struct parser parser = {.cursor = cursor_from_slice(data), .storage = storage, .message = message, .error = error};
    message->wal_start_lsn = 0;
    message->send_time_us = 0;
    return parse_message(&parser);
}

uint32_t pgoutput_get_truncated_oid(const struct pgoutput_message *message, size_t index) {
    assert(message->kind == PGOUTPUT_TRUNCATE && index < message->truncate.relation_count);
    struct cursor cursor = cursor_from_slice(message->truncate.relation_oids);
    cursor_read_bytes(&cursor, index * sizeof(uint32_t));
    return cursor_read_u32(&cursor);
}

void pgoutput_append_data_frame(struct buffer *frame, struct slice data, uint64_t wal_start_lsn, int64_t send_time_us) {
    uint64_t header[] = {htobe64(wal_start_lsn), htobe64(wal_start_lsn), htobe64((uint64_t)send_time_us)};
    buffer_append_char(frame, 'w');
    buffer_append(frame, (struct slice){.ptr = (const char *)header, .len = sizeof header});
    buffer_append(frame, data);
}

void pgoutput_append_keepalive_frame(struct buffer *frame, uint64_t wal_end_lsn) {
    uint64_t lsn_and_send_time[] = {htobe64(wal_end_lsn), 0};
    buffer_append_char(frame, 'k');
    buffer_append(frame, (struct slice){.ptr = (const char *)lsn_and_send_time, .len = sizeof lsn_and_send_time});
    buffer_append_char(frame, '\0'); /* No reply is requested. */
}
