/* The blocking half of peek_transport: reads a slot's backlog through SQL, one batch at a time, as the frames that the
 * stream would carry. One thread at a time.
 *
 * A walsender makes a system call for each message and each WAL record. The SQL functions make few, but they decode a
 * whole batch before they send any of it, and they read the WAL from the slot's restart_lsn again for each batch. Two
 * connections therefore alternate: one sends while the other decodes. Each consumes a temporary copy of the other's
 * slot, and the real slot does not move. */
#pragma once

#include "walrelay/postgres/connect.h"
#include "walrelay/source/source_config.h"

struct peek_batches;

/* Does not connect. Borrows `config` and `cancel_token`, and copies `address` and `slot_name`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct peek_batches *
peek_batches_create(const struct source_config *config, const struct server_address *address, const char *slot_name,
                    uint64_t start_lsn, const struct cancel_token *cancel_token);
/* Closes the connections, so the server drops the copies and the decoded data. Does not block. Accepts nullptr. */
void peek_batches_destroy(struct peek_batches *batches);

/* Appends frames in the format of peek_batch_read. Returns false when the stream must continue after those frames;
 * `error` then has the reason, which need not be a fault. */
[[nodiscard]] bool peek_batches_read_frames(struct peek_batches *batches, struct buffer *frames, struct error *error);
