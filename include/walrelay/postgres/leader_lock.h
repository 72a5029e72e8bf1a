/* The advisory lock that makes one relay the leader of a slot. It is held for the life of the connection that acquired
 * it. The functions that take a connection block. */
#pragma once

#include "walrelay/postgres/connection.h"

struct catalog;

/* What the modules that write to the database for the leader know about the current term. The source owns it, and
 * changes it only while none of their tasks is queued or running. */
struct leader_state {
    const char *slot;
    uint64_t backend_pid;          /* of the connection that holds the lock */
    const struct catalog *catalog; /* as loaded when the term began */
    bool has_nothing_to_send;      /* the term reads no events, so the dead-letter table is not needed */
};

/* Tries to acquire the lock of `slot` without waiting. Stores this connection's backend pid, or 0 if another session
 * holds the lock. */
[[nodiscard]] bool leader_lock_try_acquire(struct connection *connection, const char *slot, uint64_t *backend_pid,
                                           struct error *error);
/* On another connection: fails with ERROR_TRANSIENT unless backend `backend_pid`, the lock's holder, still runs. */
[[nodiscard]] bool leader_lock_check_held(struct connection *connection, uint64_t backend_pid, struct error *error);
/* Appends a parenthesised subquery for the pids of the backends that hold `slot` or its lock. */
void leader_lock_append_holder_pids(struct buffer *sql, const char *slot);
