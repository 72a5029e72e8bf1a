#include "walrelay/pgoutput/parser.h"

#include <stdlib.h>

#include "support/frames.h"
#include "support/suite.h"

static const struct valid_case {
    const char *name;
    const char *message_name; /* As it appears in errors. */
    struct frame frame;
    const char *expected;
} valid_cases[] = {
    {.name = "keepalive",
     .message_name = "Keepalive",
     .frame = {.kind = FRAME_KEEPALIVE, .lsn = 0x16B374D848, .send_time_us = 7},
     .expected = "keepalive 16/B374D848 reply 0, sent 7"},
    {.name = "keepalive that requests a reply",
     .message_name = "Keepalive",
     .frame = {.kind = FRAME_KEEPALIVE, .lsn = 1, .is_reply_requested = true},
     .expected = "keepalive 0/1 reply 1, sent 0"},
    {.name = "begin",
     .message_name = "Begin",
     .frame = {.kind = FRAME_BEGIN, .lsn = 0xFF00000080, .commit_time_us = -5, .xid = UINT32_MAX, .send_time_us = 9},
     .expected = "begin FF/80 at -5 xid 4294967295, sent 9"},
    {.name = "commit",
     .message_name = "Commit",
     .frame = {.kind = FRAME_COMMIT, .lsn = 0x80, .end_lsn = 0xB0, .commit_time_us = 3},
     .expected = "commit 0/80 to 0/B0, sent 0"},
    {.name = "relation",
     .message_name = "Relation",
     .frame = {.kind = FRAME_RELATION,
               .oid = 16384,
               .schema = "app",
               .name = "Outbox",
               FRAME_COLUMNS(FRAME_COLUMN("id", TYPE_INT8), FRAME_COLUMN("pay load", TYPE_BYTEA))},
     .expected = "relation 16384 app.Outbox identity d [id 20 key] [pay load 17], sent 0"},
    {.name = "relation without columns",
     .message_name = "Relation",
     .frame = {.kind = FRAME_RELATION, .oid = 1, .schema = "a", .name = "b"},
     .expected = "relation 1 a.b identity d, sent 0"},
    {.name = "domain over bytea",
     .message_name = "Type",
     .frame = {.kind = FRAME_TYPE, .oid = 70000, .schema = "", .name = "bytea"},
     .expected = "type 70000 bytea 1, sent 0"},
    {.name = "domain over text",
     .message_name = "Type",
     .frame = {.kind = FRAME_TYPE, .oid = 70000, .schema = "", .name = "text"},
     .expected = "type 70000 bytea 0, sent 0"},
    {.name = "user-defined type named bytea",
     .message_name = "Type",
     .frame = {.kind = FRAME_TYPE, .oid = 70000, .schema = "app", .name = "bytea"},
     .expected = "type 70000 bytea 0, sent 0"},
    {.name = "insert distinguishes null from empty",
     .message_name = "Insert",
     .frame = {.kind = FRAME_INSERT, .oid = 5, FRAME_VALUES(BYTES("abc"), SQL_NULL, BYTES(""))},
     .expected = "insert 5 new [abc] [NULL] [], sent 0"},
    {.name = "insert without columns",
     .message_name = "Insert",
     .frame = {.kind = FRAME_INSERT, .oid = 5},
     .expected = "insert 5 new, sent 0"},
    {.name = "update without an old row",
     .message_name = "Update",
     .frame = {.kind = FRAME_UPDATE, .oid = 5, FRAME_VALUES(BYTES("a"))},
     .expected = "update 5 new [a], sent 0"},
    {.name = "transactional message",
     .message_name = "Message",
     .frame = {.kind = FRAME_MESSAGE, .is_transactional = true, .lsn = 0x90, .name = "outbox", .bytes = BYTES("{}")},
     .expected = "message 0/90 transactional 1 outbox [{}], sent 0"},
    {.name = "empty non-transactional message",
     .message_name = "Message",
     .frame = {.kind = FRAME_MESSAGE, .lsn = 1, .name = "", .bytes = BYTES("")},
     .expected = "message 0/1 transactional 0  [], sent 0"},

    /* These are literal bytes, so that frame_encode and the parser cannot share a mistake. */
    {.name = "literal begin",
     .message_name = "Begin",
     .frame = {.kind = FRAME_RAW,
               .bytes = BYTES("w"
                              "\0\0\0\0\0\0\0\1"
                              "\0\0\0\0\0\0\0\2"
                              "\0\0\0\0\0\0\0\3"
                              "B"
                              "\0\0\0\4\0\0\0\5"
                              "\0\0\0\0\0\0\0\6"
                              "\0\0\1\0")},
     .expected = "begin 4/5 at 6 xid 256, sent 3"},
    {.name = "literal insert",
     .message_name = "Insert",
     .frame = {.kind = FRAME_DATA, .bytes = BYTES("I\0\0\1\0N\0\2t\0\0\0\2hin")},
     .expected = "insert 256 new [hi] [NULL], sent 0"},
    {.name = "literal update with an old key and an unchanged TOAST value",
     .message_name = "Update",
     .frame = {.kind = FRAME_DATA, .bytes = BYTES("U\0\0\1\0K\0\2t\0\0\0\1xnN\0\2nu")},
     .expected = "update 256 old [x] [NULL] new [NULL] [unchanged], sent 0"},
    {.name = "literal update with a whole old row",
     .message_name = "Update",
     .frame = {.kind = FRAME_DATA, .bytes = BYTES("U\0\0\1\0O\0\1t\0\0\0\1xN\0\1t\0\0\0\1y")},
     .expected = "update 256 old [x] new [y], sent 0"},
    {.name = "literal delete",
     .message_name = "Delete",
     .frame = {.kind = FRAME_DATA, .bytes = BYTES("D\0\0\0\1K\0\1n")},
     .expected = "delete 1 old [NULL], sent 0"},
    {.name = "literal truncate",
     .message_name = "Truncate",
     .frame = {.kind = FRAME_DATA, .bytes = BYTES("T\0\0\0\2\1\0\0\0\1\0\0\1\0")},
     .expected = "truncate 1 256, sent 0"},
    {.name = "literal message",
     .message_name = "Message",
     .frame = {.kind = FRAME_DATA, .bytes = BYTES("M\1\0\0\0\4\0\0\0\5p\0\0\0\0\2hi")},
     .expected = "message 4/5 transactional 1 p [hi], sent 0"},
};

static const struct invalid_case {
    const char *name;
    enum frame_kind kind;
    struct slice bytes;
    const char *expected_error;
} invalid_cases[] = {
    {.name = "empty frame",
     .kind = FRAME_RAW,
     .bytes = BYTES(""),
     .expected_error = "unrecognized replication message type 0x00"},
    {.name = "unknown frame type",
     .kind = FRAME_RAW,
     .bytes = BYTES("?"),
     .expected_error = "unrecognized replication message type 0x3f"},
    {.name = "unknown message type",
     .kind = FRAME_DATA,
     .bytes = BYTES("?"),
     .expected_error = "unrecognized pgoutput message type 0x3f"},
    {.name = "streamed transaction",
     .kind = FRAME_DATA,
     .bytes = BYTES("S\0\0\0\1\1"),
     .expected_error = "unrecognized pgoutput message type 0x53"},
    {.name = "insert with an old row",
     .kind = FRAME_DATA,
     .bytes = BYTES("I\0\0\0\1K\0\0"),
     .expected_error = "Insert message has no new row"},
    {.name = "too many columns",
     .kind = FRAME_DATA,
     .bytes = BYTES("I\0\0\0\1N\x06\x81"),
     .expected_error = "Insert message has 1665 columns"},
    {.name = "unchanged TOAST value in an insert",
     .kind = FRAME_DATA,
     .bytes = BYTES("I\0\0\0\1N\0\2nu"),
     .expected_error = "Insert message has no text value for column 2 (format 0x75)"},
    {.name = "binary value",
     .kind = FRAME_DATA,
     .bytes = BYTES("I\0\0\0\1N\0\1b\0\0\0\0"),
     .expected_error = "Insert message has no text value for column 1 (format 0x62)"},
    {.name = "negative value length",
     .kind = FRAME_DATA,
     .bytes = BYTES("I\0\0\0\1N\0\1t\xff\xff\xff\xffx"),
     .expected_error = "Insert message is truncated"},
    {.name = "update without its relation",
     .kind = FRAME_DATA,
     .bytes = BYTES("U\0\0"),
     .expected_error = "Update message is truncated"},
    {.name = "update with two old rows",
     .kind = FRAME_DATA,
     .bytes = BYTES("U\0\0\0\1K\0\1nO\0\1n"),
     .expected_error = "Update message has no new row"},
    {.name = "update whose rows differ in width",
     .kind = FRAME_DATA,
     .bytes = BYTES("U\0\0\0\1K\0\1nN\0\2nn"),
     .expected_error = "Update message has 1 columns in its old row and 2 in its new row"},
    {.name = "delete with a new row",
     .kind = FRAME_DATA,
     .bytes = BYTES("D\0\0\0\1N\0\1n"),
     .expected_error = "Delete message has no old row"},
    {.name = "truncate with a negative relation count",
     .kind = FRAME_DATA,
     .bytes = BYTES("T\xff\xff\xff\xff\0\0\0\0\1"),
     .expected_error = "Truncate message is truncated"},
    {.name = "negative message length",
     .kind = FRAME_DATA,
     .bytes = BYTES("M\0\0\0\0\0\0\0\0\1p\0\xff\xff\xff\xffx"),
     .expected_error = "Message message is truncated"},
    {.name = "relation with fewer columns than declared",
     .kind = FRAME_DATA,
     .bytes = BYTES("R\0\0\0\1a\0b\0d\xff\xff"),
     .expected_error = "Relation message is truncated"},
};

static struct pgoutput_tuple_storage storage;

static void format_relation(const struct relation *relation, struct buffer *text) {
    buffer_printf(text, "relation %u %s.%s identity %c", relation->oid, relation->schema, relation->name,
                  relation->replica_identity);
    for (size_t i = 0; i < relation->column_count; i++) {
        const struct column *column = &relation->columns[i];
        buffer_printf(text, " [%s %u%s]", column->name, column->type_oid, column->is_key ? " key" : "");
    }
}

static void format_tuple(const char *label, struct tuple tuple, size_t column_count, struct buffer *text) {
    if (!tuple.values) return;
    buffer_printf(text, " %s", label);
    for (size_t i = 0; i < column_count; i++) {
        if (tuple.is_unchanged_toast && tuple.is_unchanged_toast[i])
            buffer_append_string(text, " [unchanged]");
        else
            buffer_printf(text, " [%.*s]", SLICE_FORMAT_ARGS(tuple.values[i]));
    }
}

static void format_row(const char *operation, const struct pgoutput_message *message, struct buffer *text) {
    buffer_printf(text, "%s %u", operation, message->row.relation_oid);
    format_tuple("old", message->row.before, message->row.column_count, text);
    format_tuple("new", message->row.after, message->row.column_count, text);
}

static void format_message(const struct pgoutput_message *message, struct buffer *text) {
    switch (message->kind) {
    case PGOUTPUT_KEEPALIVE:
        buffer_printf(text, "keepalive " LSN_FORMAT " reply %d", LSN_FORMAT_ARGS(message->keepalive.wal_end_lsn),
                      message->keepalive.is_reply_requested);
        break;
    case PGOUTPUT_BEGIN:
        buffer_printf(text, "begin " LSN_FORMAT " at %" PRId64 " xid %u", LSN_FORMAT_ARGS(message->begin.commit_lsn),
                      message->begin.commit_time_us, message->begin.xid);
        break;
    case PGOUTPUT_COMMIT:
        buffer_printf(text, "commit " LSN_FORMAT " to " LSN_FORMAT, LSN_FORMAT_ARGS(message->commit.commit_lsn),
                      LSN_FORMAT_ARGS(message->commit.end_lsn));
        break;
    case PGOUTPUT_RELATION:
        format_relation(message->relation, text);
        break;
    case PGOUTPUT_TYPE:
        buffer_printf(text, "type %u bytea %d", message->type.oid, message->type.is_bytea);
        break;
    case PGOUTPUT_INSERT:
        format_row("insert", message, text);
        break;
    case PGOUTPUT_UPDATE:
        format_row("update", message, text);
        break;
    case PGOUTPUT_DELETE:
        format_row("delete", message, text);
        break;
    case PGOUTPUT_TRUNCATE:
        buffer_append_string(text, "truncate");
        for (size_t i = 0; i < message->truncate.relation_count; i++)
            buffer_printf(text, " %u", pgoutput_get_truncated_oid(message, i));
        break;
    case PGOUTPUT_LOGICAL_MESSAGE:
        buffer_printf(text, "message " LSN_FORMAT " transactional %d %s [%.*s]",
                      LSN_FORMAT_ARGS(message->logical_message.end_lsn), message->logical_message.is_transactional,
                      message->logical_message.prefix, SLICE_FORMAT_ARGS(message->logical_message.content));
        break;
    case PGOUTPUT_ORIGIN:
        break;
    }
    buffer_printf(text, ", sent %" PRId64, message->send_time_us);
}

/* Parses a copy of exactly the size of `frame`, so that the sanitizer detects any read beyond its end. */
static void assert_frame_is_rejected(struct slice frame, const char *expected_error) {
    char *copy = memcpy(memory_reallocate(nullptr, frame.len), frame.ptr, frame.len);
    struct pgoutput_message message;
    struct error error = {};
    assert_false(pgoutput_parse_frame((struct slice){.ptr = copy, .len = frame.len}, &storage, &message, &error));
    free(copy);
    struct error expected;
    error_set(&expected, ERROR_ACTION_REQUIRED, "the replication stream is corrupt: %s", expected_error);
    assert_error(&error, ERROR_ACTION_REQUIRED, expected.message,
                 "No later position is confirmed. Check any proxy between walrelay and PostgreSQL.");
}

static void assert_other_lengths_are_rejected(const char *message_name, struct buffer *frame) {
    struct buffer expected_error = {};
    for (size_t length = 1; length < frame->len; length++) {
        bool is_in_header = frame->data[0] == 'w' && length <= DATA_FRAME_HEADER_BYTES;
        buffer_reset(&expected_error);
        buffer_printf(&expected_error, "%s message is truncated", is_in_header ? "XLogData" : message_name);
        assert_frame_is_rejected((struct slice){.ptr = frame->data, .len = length}, buffer_get_string(&expected_error));
    }
    buffer_append_string(frame, "xy");
    buffer_reset(&expected_error);
    buffer_printf(&expected_error, "%s message has 2 bytes too many", message_name);
    assert_frame_is_rejected(buffer_get_slice(frame), buffer_get_string(&expected_error));
    buffer_free(&expected_error);
}

static struct pgoutput_message parse_valid_frame(struct slice frame) {
    struct pgoutput_message message;
    struct error error;
    assert_true(pgoutput_parse_frame(frame, &storage, &message, &error));
    return message;
}

static void check_valid_case(void **state) {
    const struct valid_case *valid_case = *state;
    struct buffer frame = {};
    struct buffer text = {};
    struct pgoutput_message message = parse_valid_frame(frame_encode(&valid_case->frame, &frame));
    format_message(&message, &text);
    if (message.kind == PGOUTPUT_RELATION) relation_release(message.relation);
    assert_string_equal(buffer_get_string(&text), valid_case->expected);
    assert_other_lengths_are_rejected(valid_case->message_name, &frame);
    buffer_free(&frame);
    buffer_free(&text);
}

static void check_invalid_case(void **state) {
    const struct invalid_case *invalid_case = *state;
    struct buffer frame = {};
    frame_encode(&(struct frame){.kind = invalid_case->kind, .bytes = invalid_case->bytes}, &frame);
    assert_frame_is_rejected(buffer_get_slice(&frame), invalid_case->expected_error);
    buffer_free(&frame);
}

static void test_origin_message_is_accepted_without_a_frame(void **) {
    struct slice data = BYTES("O\0\0\0\0\0\0\0\1node\0");
    struct pgoutput_message message;
    struct error error;
    assert_true(pgoutput_parse_message(data, &storage, &message, &error));
    assert_int_equal(message.kind, PGOUTPUT_ORIGIN);
}

static void test_row_with_maximum_column_count_is_parsed(void **) {
    static const struct slice values[MAX_TUPLE_COLUMNS] = {[MAX_TUPLE_COLUMNS - 1] = BYTES("last")};
    struct frame insert = {.kind = FRAME_INSERT, .values = values, .column_count = MAX_TUPLE_COLUMNS};
    struct buffer frame = {};
    struct pgoutput_message message = parse_valid_frame(frame_encode(&insert, &frame));
    assert_int_equal(message.row.column_count, MAX_TUPLE_COLUMNS);
    assert_slice(message.row.after.values[MAX_TUPLE_COLUMNS - 1], slice_from_string("last"));
    buffer_free(&frame);
}

static void test_toast_flags_do_not_carry_over_to_next_message(void **) {
    struct pgoutput_message message;
    struct error error;
    assert_true(pgoutput_parse_message((struct slice)BYTES("U\0\0\0\1N\0\2un"), &storage, &message, &error));
    assert_true(pgoutput_parse_message((struct slice)BYTES("U\0\0\0\1N\0\2nu"), &storage, &message, &error));
    assert_false(message.row.after.is_unchanged_toast[0]);
    assert_true(message.row.after.is_unchanged_toast[1]);
    assert_true(pgoutput_parse_message((struct slice)BYTES("U\0\0\0\1N\0\2nn"), &storage, &message, &error));
    assert_null(message.row.after.is_unchanged_toast);
}

static void test_appended_frames_are_parsed_back(void **) {
    struct buffer frame = {};
    struct slice data = BYTES("I\0\0\0\1N\0\0");
    pgoutput_append_data_frame(&frame, data, 70, 80);
    assert_int_equal(frame.len, DATA_FRAME_HEADER_BYTES + data.len);
    struct pgoutput_message message = parse_valid_frame(buffer_get_slice(&frame));
    assert_int_equal(message.kind, PGOUTPUT_INSERT);
    assert_int_equal(message.wal_start_lsn, 70);
    assert_int_equal(message.send_time_us, 80);

    buffer_reset(&frame);
    pgoutput_append_keepalive_frame(&frame, 90);
    assert_int_equal(frame.len, KEEPALIVE_FRAME_BYTES);
    message = parse_valid_frame(buffer_get_slice(&frame));
    assert_int_equal(message.keepalive.wal_end_lsn, 90);
    assert_false(message.keepalive.is_reply_requested);
    buffer_free(&frame);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, valid_cases, check_valid_case);
    SUITE_ADD_TABLE(&suite, invalid_cases, check_invalid_case);
    SUITE_ADD(&suite, test_origin_message_is_accepted_without_a_frame);
    SUITE_ADD(&suite, test_row_with_maximum_column_count_is_parsed);
    SUITE_ADD(&suite, test_toast_flags_do_not_carry_over_to_next_message);
    SUITE_ADD(&suite, test_appended_frames_are_parsed_back);
    return suite_run(&suite, "parser");
}
