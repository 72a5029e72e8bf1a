/* Implements wal_transport with the streaming replication protocol, on a connection of its own. Loop thread only.
 *
 * A walsender writes each message as a separate packet, and each packet that wakes the receiver costs the server CPU.
 * While there is a backlog, the transport therefore reads the socket in bursts, which lets the kernel merge the packets
 * and gives Kafka full batches. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/postgres/connection.h"
#include "walrelay/source/wal_transport.h"

/* Bounds one pg_replication_slot_advance. It is below SERVER_RESPONSE_TIMEOUT_MS, so the connection stays usable. */
constexpr uint64_t SLOT_ADVANCE_TIMEOUT_MS = 10'000;

/* Runs on the worker. Opens a new replication connection into `*connection`, which the transport then owns even on
 * failure, and starts streaming on it at `start_lsn`. */
typedef bool stream_start_function(void *context, uint64_t start_lsn, const struct cancel_token *cancel_token,
                                   struct connection **connection, struct error *error);

struct stream_transport;

/* Borrows `loop`, `context` and `worker`, on which the stream is started and stopped. */
[[nodiscard]] [[gnu::returns_nonnull]] struct stream_transport *
stream_transport_create(uv_loop_t *loop, struct worker *worker, stream_start_function *start_stream, void *context);
/* Cancels the transport's task. Only stream_transport_destroy may follow. Idempotent, and accepts nullptr. */
void stream_transport_cancel(struct stream_transport *transport);
/* Closes the connection. Call it after stream_transport_cancel, once the worker is idle. Accepts nullptr. */
void stream_transport_destroy(struct stream_transport *transport);

/* Returns the interface, which borrows `transport`. */
[[nodiscard]] struct wal_transport stream_transport_get_interface(struct stream_transport *transport);
/* Ends the open stream, and has the server persist `lsn` for `slot_name`, which is borrowed. Polled with the same
 * arguments; the interface may not be used after the first call. A failure to persist is only logged. */
[[nodiscard]] enum poll_result stream_transport_stop(struct stream_transport *transport, const char *slot_name,
                                                     uint64_t lsn, struct error *error);
