/* The simulated PostgreSQL server: its WAL, the replication slot and the leader lock. */
#pragma once

#include "outbox.h"

struct simulation;

struct transaction {
    uint64_t commit_lsn;
    uint64_t end_lsn;
    uint32_t xid;
    int64_t commit_time_us;
    size_t first_row_id;
    size_t row_count;
};

struct database {
    struct transaction commits[2 * MAX_ROWS];
    size_t commit_count;
    uint64_t wal_end_lsn;
    int64_t last_commit_time_us;
    unsigned restore_count; /* Identifies the WAL history. */

    bool has_slot;
    uint64_t confirmed_lsn; /* That of the staging slot until the slot exists; 0 if neither exists. */
    uint64_t creation_lsn;  /* Where the slot was created. */
    uint64_t persisted_lsn; /* The confirmed LSN that survives a restart. */

    uint64_t last_session_id;
    uint64_t leader_session_id; /* The session that holds the leader lock, or 0. */
    uint64_t leader_expiry_ms;
    bool is_table_unpublished; /* Every request fails until an operator fixes the publication. */
};

/* Writes one transaction, which may roll back, be empty, or write to another published table. */
void database_write_transaction(struct simulation *simulation);

/* Writes WAL that contains no published change. */
void database_write_unrelated_wal(struct simulation *simulation);

/* Returns the id of a new session that holds the leader lock, or 0 while another session holds the lock. */
uint64_t database_try_lock(struct simulation *simulation);

/* Ends `session_id`, which keeps the lock until the server detects that, `delay_ms` from now. */
void database_end_session(struct simulation *simulation, uint64_t session_id, uint64_t delay_ms);

/* Returns whether `session_id` is alive and holds the leader lock. */
bool database_is_session_alive(const struct simulation *simulation, uint64_t session_id);

/* Advances the slot to `lsn`, unless it is ahead of that. */
void database_confirm_lsn(struct simulation *simulation, uint64_t lsn, bool should_persist);

/* Ends every session, and rewinds the slot to its persisted LSN. */
void database_restart(struct simulation *simulation);

/* Ends every session, and moves the slot to a random later LSN, as advancing or recreating it does. */
void database_advance_slot(struct simulation *simulation);

/* Ends every session, and returns the WAL and the slot to a random earlier state, on the same timeline. */
void database_restore(struct simulation *simulation);
