/* The streaming replication protocol, on a replication connection. One thread at a time. Only replication_start and
 * replication_stop block. */
#pragma once

#include "walrelay/base/poll_result.h"
#include "walrelay/postgres/connection.h"
#include "walrelay/postgres/pgoutput_options.h"

/* Starts streaming from `slot` at `start_lsn`. `connection` must never have queried a user table, its catalog rows or
 * the publication: the walsender would decode old WAL with the cached, current definitions, and can crash the server.
 */
[[nodiscard]] bool replication_start(struct connection *connection, const char *slot,
                                     const struct pgoutput_options *options, uint64_t start_lsn, struct error *error);
/* Ends the stream and discards the frames in transit, so that the connection accepts statements again. */
[[nodiscard]] bool replication_stop(struct connection *connection, struct error *error);

/* Returns the next frame that is already buffered, or POLL_PENDING. The connection owns `*frame`, which is valid until
 * the next call of this function or until the connection is closed. */
[[nodiscard]] enum poll_result replication_next_frame(struct connection *connection, struct slice *frame,
                                                      struct error *error);
/* Reads from the socket once, into the connection's buffer. */
[[nodiscard]] bool replication_read_socket(struct connection *connection, struct error *error);
/* Estimates how many bytes further reads would return. Returns 0 only if there are none. */
[[nodiscard]] size_t replication_get_unread_bytes(const struct connection *connection);
/* Call after the socket has closed. Discards the remaining frames, and sets the server's reason as ERROR_TRANSIENT. */
void replication_get_disconnect_error(struct connection *connection, struct error *error);

/* Sends a standby status update. Only `flushed_lsn` advances the slot, and 0 leaves the slot where it is. */
[[nodiscard]] bool replication_send_status(struct connection *connection, uint64_t received_lsn, uint64_t flushed_lsn,
                                           bool should_request_reply, struct error *error);
