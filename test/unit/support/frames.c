#include "frames.h"

static void append_integer(struct buffer *output, uint64_t value, size_t width) {
    char *bytes = buffer_extend(output, width);
    for (size_t i = 0; i < width; i++) bytes[i] = (char)(value >> 8 * (width - 1 - i));
}

static void append_string(struct buffer *output, const char *text) {
    buffer_append(output, (struct slice){.ptr = text, .len = strlen(text) + 1});
}

static void append_header(struct buffer *output, const struct frame *frame, const char *tag) {
    append_integer(output, 'w', 1);
    append_integer(output, FRAME_HEADER_LSN, 8);
    append_integer(output, FRAME_HEADER_LSN, 8);
    append_integer(output, (uint64_t)frame->send_time_us, 8);
    buffer_append_string(output, tag);
}

static void append_keepalive(struct buffer *output, const struct frame *frame) {
    append_integer(output, 'k', 1);
    append_integer(output, frame->lsn, 8);
    append_integer(output, (uint64_t)frame->send_time_us, 8);
    append_integer(output, frame->is_reply_requested, 1);
}

static void append_begin(struct buffer *output, const struct frame *frame) {
    append_header(output, frame, "B");
    append_integer(output, frame->lsn, 8);
    append_integer(output, (uint64_t)frame->commit_time_us, 8);
    append_integer(output, frame->xid, 4);
}

static void append_commit(struct buffer *output, const struct frame *frame) {
    append_header(output, frame, "C");
    append_integer(output, 0, 1); /* The flags. */
    append_integer(output, frame->lsn, 8);
    append_integer(output, frame->end_lsn, 8);
    append_integer(output, (uint64_t)frame->commit_time_us, 8);
}

static void append_oid_and_name(struct buffer *output, const struct frame *frame, const char *tag) {
    append_header(output, frame, tag);
    append_integer(output, frame->oid, 4);
    append_string(output, frame->schema);
    append_string(output, frame->name);
}

static void append_type(struct buffer *output, const struct frame *frame) {
    append_oid_and_name(output, frame, "Y");
}

static void append_relation(struct buffer *output, const struct frame *frame) {
    append_oid_and_name(output, frame, "R");
    append_integer(output, REPLICA_IDENTITY_DEFAULT, 1);
    append_integer(output, frame->column_count, 2);
    for (size_t i = 0; i < frame->column_count; i++) {
        append_integer(output, i == 0, 1); /* The key flag. */
        append_string(output, frame->columns[i].name);
        append_integer(output, frame->columns[i].type_oid, 4);
        append_integer(output, UINT32_MAX, 4); /* A type modifier of -1. */
    }
}

static void append_row_message(struct buffer *output, const struct frame *frame, const char *tag, char tuple_tag) {
    append_header(output, frame, tag);
    append_integer(output, frame->oid, 4);
    buffer_append_char(output, tuple_tag);
    append_integer(output, frame->column_count, 2);
    for (size_t i = 0; i < frame->column_count; i++) {
        struct slice value = frame->values[i];
        append_integer(output, value.ptr ? 't' : 'n', 1);
        if (!value.ptr) continue;
        append_integer(output, value.len, 4);
        buffer_append(output, value);
    }
}

static void append_insert(struct buffer *output, const struct frame *frame) {
    append_row_message(output, frame, "I", 'N');
}

static void append_update(struct buffer *output, const struct frame *frame) {
    append_row_message(output, frame, "U", 'N');
}

static void append_delete(struct buffer *output, const struct frame *frame) {
    append_row_message(output, frame, "D", 'K');
}

static void append_message(struct buffer *output, const struct frame *frame) {
    append_header(output, frame, "M");
    append_integer(output, frame->is_transactional, 1);
    append_integer(output, frame->lsn, 8);
    append_string(output, frame->name);
    append_integer(output, frame->bytes.len, 4);
    buffer_append(output, frame->bytes);
}

static void append_raw(struct buffer *output, const struct frame *frame) {
    buffer_append(output, frame->bytes);
}

static void append_data(struct buffer *output, const struct frame *frame) {
    append_header(output, frame, "");
    append_raw(output, frame);
}

struct slice frame_encode(const struct frame *frame, struct buffer *output) {
    static void (*const encoders[])(struct buffer *, const struct frame *) = {
        [FRAME_KEEPALIVE] = append_keepalive, [FRAME_BEGIN] = append_begin,   [FRAME_COMMIT] = append_commit,
        [FRAME_RELATION] = append_relation,   [FRAME_TYPE] = append_type,     [FRAME_INSERT] = append_insert,
        [FRAME_UPDATE] = append_update,       [FRAME_DELETE] = append_delete, [FRAME_MESSAGE] = append_message,
        [FRAME_DATA] = append_data,           [FRAME_RAW] = append_raw,
    };
    buffer_reset(output);
    encoders[frame->kind](output, frame);
    return buffer_get_slice(output);
}
