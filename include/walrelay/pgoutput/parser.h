/* Parses the frames of a logical replication stream: pgoutput, protocol version 1, values in text format. Stateless
 * and usable on any thread. A parsed message borrows from its frame and from the caller's tuple storage. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/model/change.h"

/* PostgreSQL's limit on the columns of a tuple: MaxTupleAttributeNumber. */
constexpr size_t MAX_TUPLE_COLUMNS = 1664;

/* The size of an XLogData frame without its pgoutput message, and of a primary keepalive frame. */
constexpr size_t DATA_FRAME_HEADER_BYTES = 25;
constexpr size_t KEEPALIVE_FRAME_BYTES = 18;

enum pgoutput_message_kind {
    PGOUTPUT_KEEPALIVE,
    PGOUTPUT_BEGIN,
    PGOUTPUT_COMMIT,
    PGOUTPUT_RELATION,
    PGOUTPUT_TYPE,
    PGOUTPUT_INSERT,
    PGOUTPUT_UPDATE,
    PGOUTPUT_DELETE,
    PGOUTPUT_TRUNCATE,
    PGOUTPUT_LOGICAL_MESSAGE,
    PGOUTPUT_ORIGIN, /* Its contents are not parsed. */
};

struct pgoutput_tuple_buffer {
    struct slice values[MAX_TUPLE_COLUMNS];
    bool is_unchanged_toast[MAX_TUPLE_COLUMNS];
};

/* The arrays that the tuples of a parsed message point to. Needs no initialization. */
struct pgoutput_tuple_storage {
    struct pgoutput_tuple_buffer before;
    struct pgoutput_tuple_buffer after;
};

/* Times are in microseconds since PostgreSQL's epoch, on the server's clock. */
struct pgoutput_message {
    enum pgoutput_message_kind kind;
    int64_t send_time_us;
    /* The start LSN of the XLogData frame, or 0. It is not a position: it decreases when transactions overlap. */
    uint64_t wal_start_lsn;
    union {
        struct {
            uint64_t wal_end_lsn;
            bool is_reply_requested;
        } keepalive;
        struct {
            uint64_t commit_lsn;
            int64_t commit_time_us;
            uint32_t xid;
        } begin;
        struct {
            uint64_t commit_lsn;
            uint64_t end_lsn;
        } commit;
        struct relation *relation; /* The caller releases it. */
        struct {
            uint32_t oid;
            bool is_bytea; /* The type is bytea or a domain over it: the server describes a domain by its base type. */
        } type;
        /* An Insert, an Update or a Delete. */
        struct {
            uint32_t relation_oid;
            size_t column_count;
            struct tuple before;
            struct tuple after;
        } row;
        struct {
            size_t relation_count;
            struct slice relation_oids; /* Read them with pgoutput_get_truncated_oid. */
        } truncate;
        struct {
            bool is_transactional;
            uint64_t end_lsn; /* The end of the message's WAL record. */
            const char *prefix;
            struct slice content;
        } logical_message;
    };
};

/* Parses `frame`, an XLogData or keepalive frame, into `message`. Returns false and sets `error` if it is malformed. */
[[nodiscard]] bool pgoutput_parse_frame(struct slice frame, struct pgoutput_tuple_storage *storage,
                                        struct pgoutput_message *message, struct error *error);

/* Like pgoutput_parse_frame, for a pgoutput message without a frame, as the SQL decoding functions return it. */
[[nodiscard]] bool pgoutput_parse_message(struct slice data, struct pgoutput_tuple_storage *storage,
                                          struct pgoutput_message *message, struct error *error);

/* Returns the OID of the relation at `index` in `message`, a PGOUTPUT_TRUNCATE. */
uint32_t pgoutput_get_truncated_oid(const struct pgoutput_message *message, size_t index);

/* Appends to `frame` the XLogData frame in which the stream would carry `data`, a message that was read through SQL.
 * `wal_start_lsn` is 0 if unknown. */
void pgoutput_append_data_frame(struct buffer *frame, struct slice data, uint64_t wal_start_lsn, int64_t send_time_us);

/* Appends to `frame` a keepalive frame for `wal_end_lsn` that requests no reply. */
void pgoutput_append_keepalive_frame(struct buffer *frame, uint64_t wal_end_lsn);

/* Sets `error` to a protocol violation that `format` describes. Returns false. */
PRINTF_LIKE(2, 3) bool pgoutput_set_protocol_error(struct error *error, const char *format, ...);
