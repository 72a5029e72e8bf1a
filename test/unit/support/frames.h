/* Encodes the frames that a walsender sends for pgoutput, protocol version 1. Independent of the test framework. */
#pragma once

#include "walrelay/model/change.h"

/* Initializers of a slice. BYTES includes any NUL characters inside `literal`. */
#define BYTES(literal) {.ptr = (literal), .len = sizeof(literal) - 1}
#define SQL_NULL {.ptr = nullptr}

/* The LSNs in every XLogData header. They are far ahead, which exposes a reader that takes them for positions. */
constexpr uint64_t FRAME_HEADER_LSN = UINT64_MAX;

enum frame_kind {
    FRAME_NONE, /* Terminates an array of frames. */
    FRAME_KEEPALIVE,
    FRAME_BEGIN,
    FRAME_COMMIT,
    FRAME_RELATION,
    FRAME_TYPE,
    FRAME_INSERT,
    FRAME_UPDATE,  /* `values` is the new row; there is no old row. */
    FRAME_DELETE,  /* `values` is the old row's key. */
    FRAME_MESSAGE, /* `name` is the prefix, and `bytes` the content. */
    FRAME_DATA,    /* An XLogData header followed by `bytes`. */
    FRAME_RAW,     /* Only `bytes`. */
};

struct frame_column {
    const char *name;
    uint32_t type_oid;
};

/* Each kind uses only the fields that its message has. */
struct frame {
    enum frame_kind kind;
    int64_t send_time_us;
    uint64_t lsn; /* The LSN of a keepalive or a message, or the start of the commit record. */
    uint64_t end_lsn;
    int64_t commit_time_us;
    uint32_t xid;
    bool is_reply_requested;
    bool is_transactional;
    uint32_t oid;
    const char *schema;
    const char *name;
    size_t column_count;                /* The length of `columns` or `values`. */
    const struct frame_column *columns; /* The first column is the key. */
    const struct slice *values;
    struct slice bytes;
};

/* Designated initializers for the arrays of a frame, together with `column_count`. */
#define FRAME_ARRAY(field, type, ...)                                                                                  \
    .field = (const type[]){__VA_ARGS__}, .column_count = COUNT_OF(((const type[]){__VA_ARGS__}))
#define FRAME_COLUMNS(...) FRAME_ARRAY(columns, struct frame_column, __VA_ARGS__)
#define FRAME_VALUES(...) FRAME_ARRAY(values, struct slice, __VA_ARGS__)
#define FRAME_COLUMN(column_name, type) {.name = (column_name), .type_oid = (type)}

/* Replaces the contents of `output` with the encoding of `frame`, and returns the contents. */
struct slice frame_encode(const struct frame *frame, struct buffer *output);
