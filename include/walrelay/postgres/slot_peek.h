/* Reads a slot's changes through the SQL decoding functions, without advancing the slot. Blocks.
 *
 * Those functions invalidate the backend's caches before they decode, so any connection can be used. The functions that
 * decode a temporary copy of the slot work while a relay reads it; they need a free slot and the REPLICATION privilege.
 */
#pragma once

#include "walrelay/model/source.h"
#include "walrelay/postgres/catalog.h"
#include "walrelay/postgres/pgoutput_options.h"

/* Stores whether `slot` would still send an insert into one of the catalog's tables, or a captured logical message.
 * Decodes the slot itself, which must be inactive. */
[[nodiscard]] bool slot_peek_query_has_events(struct connection *connection, const char *slot,
                                              const struct catalog *catalog, bool *has_events, struct error *error);
/* Stores how long ago the oldest unconfirmed event was committed, or 0 if there is none. Decodes a temporary copy, for
 * a few seconds at most. */
[[nodiscard]] bool slot_peek_measure_lag(struct connection *connection, const char *slot, const struct catalog *catalog,
                                         uint64_t *lag_ms, struct error *error);

/* `message` is one pgoutput message without a frame header, valid during the call. Returning false fails the peek. */
typedef bool pgoutput_message_handler(void *context, struct slice message, struct error *error);

/* Passes the Begin, Relation and Insert messages of `publication` up to `end_lsn` to `handle_message`. Decodes a
 * temporary copy, for a few seconds at most. */
[[nodiscard]] bool slot_peek_read_inserts(struct connection *connection, const char *slot, const char *publication,
                                          uint64_t end_lsn, pgoutput_message_handler *handle_message, void *context,
                                          struct error *error);

/* Bounds the size of the server's temporary file, and the age of the batch's snapshot. */
constexpr uint64_t PEEK_BATCH_TIMEOUT_MS = 5'000;

struct peek_batch_progress {
    int64_t request_time_us; /* on the server's clock, since 2000 */
    bool has_started;        /* the server has decoded the batch and begun to send it */
    bool has_read_header;    /* of the binary COPY format */
    bool is_finished;
    uint64_t message_count;
    uint64_t message_bytes;
};

/* A connection that decodes one WAL range after another from a temporary copy of a slot. A zeroed one is closed. */
struct peek_batch {
    struct connection *connection; /* owned; closing it drops the copy and the decoded data */
    char slot[NAME_SIZE];          /* the name of the copy */
    bool has_slot;
    struct peek_batch_progress progress;
};

/* Takes ownership of the ordinary connection `connection`, also on failure. The caller closes `batch->connection`. */
[[nodiscard]] bool peek_batch_open(struct peek_batch *batch, struct connection *connection, struct error *error);
/* Replaces the batch's copy with a new copy of `source_slot`. */
[[nodiscard]] bool peek_batch_copy_slot(struct peek_batch *batch, const char *source_slot, struct error *error);
/* Requests the changes up to `end_lsn` without waiting for them. When the first row arrives, the copy has advanced to
 * the end of the batch. `server_time_us` becomes the send time of the frames. */
[[nodiscard]] bool peek_batch_request(struct peek_batch *batch, const struct pgoutput_options *options,
                                      uint64_t end_lsn, int64_t server_time_us, struct error *error);
/* Appends about 512 kB of the frames that the stream would carry, each preceded by its length as a size_t. The frames
 * that were appended are complete and valid even on failure. */
[[nodiscard]] bool peek_batch_read(struct peek_batch *batch, struct buffer *frames, struct error *error);
/* Appends a keepalive frame for `lsn` in the same format. */
void peek_batch_append_keepalive(struct buffer *frames, uint64_t lsn);
