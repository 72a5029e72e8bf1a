/* Implements a finite wal_transport that reads a large backlog in batches through SQL, which is faster than the stream.
 *
 * Any failure of a batch only ends the transport, and the stream then starts where the batches stopped. Positions are
 * confirmed by advancing the slot on the lock connection. Loop thread only. */
#pragma once

#include "walrelay/source/leader_term.h"
#include "walrelay/source/wal_transport.h"

struct peek_transport;

/* Whether a backlog of `backlog_bytes` of WAL is worth reading in batches, and the server and the kind of `connection`
 * are safe for that. Does no I/O; any thread that may use `connection`. */
[[nodiscard]] bool peek_transport_is_suitable(const struct connection *connection, uint64_t backlog_bytes);

/* Borrows `workers` and `term`. Its tasks on the term's worker keep `term->slot.confirmed_lsn` current. */
[[nodiscard]] [[gnu::returns_nonnull]] struct peek_transport *peek_transport_create(struct worker_group *workers,
                                                                                    struct leader_term *term);
/* Cancels the transport's tasks. Only peek_transport_destroy may follow. Idempotent, and accepts nullptr. */
void peek_transport_cancel(struct peek_transport *transport);
/* Call it after peek_transport_cancel, once the term's worker is idle. Accepts nullptr. */
void peek_transport_destroy(struct peek_transport *transport);

/* Returns the interface, which borrows `transport`. */
[[nodiscard]] struct wal_transport peek_transport_get_interface(struct peek_transport *transport);
