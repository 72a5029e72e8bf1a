#include "walrelay/postgres/leader_lock.h"

/* The lock's key, where $1 is the slot's name. Relays of different releases exclude each other through it. */
#define LOCK_KEY_SQL "hashtextextended('walrelay:' || $1, 0)"

bool leader_lock_try_acquire(struct connection *connection, const char *slot, uint64_t *backend_pid,
                             struct error *error) {
    /* Callers poll, because a statement that waited for the lock would hold a snapshot and delay vacuum. */
    return connection_query_u64(
        connection, "take the leader lock",
        SQL("SELECT CASE WHEN pg_try_advisory_lock(" LOCK_KEY_SQL ") THEN pg_backend_pid() END", sql_text(slot)),
        backend_pid, error);
}

bool leader_lock_check_held(struct connection *connection, uint64_t backend_pid, struct error *error) {
    bool is_running;
    if (!connection_query_exists(connection, "check the leader lock",
                                 SQL("SELECT FROM pg_stat_get_activity($1)", sql_integer(backend_pid)), &is_running,
                                 error))
        return false;
    if (is_running) return true;
    return error_set(error, ERROR_TRANSIENT, "this relay is no longer the leader");
}

void leader_lock_append_holder_pids(struct buffer *sql, const char *slot) {
    sql_append(sql, SQL("(SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1 UNION"
                        " SELECT pid FROM pg_locks WHERE locktype = 'advisory'"
                        " AND (classid::int8 << 32 | objid::int8) = " LOCK_KEY_SQL
                        " AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
                        sql_text(slot)));
}
