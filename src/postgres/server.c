#include "walrelay/postgres/server.h"

#include <stdio.h>
#include <stdlib.h>

#include "walrelay/postgres/leader_lock.h"

#define DESCRIBE_SESSIONS_SQL                                                                                          \
    "SELECT 'process ' || pid || ' (' || concat_ws(', ', nullif(application_name, ''), 'user ' || usename,"            \
    " 'from ' || host(client_addr)) || ')' FROM pg_stat_activity"
#define SQLSTATE_SYNTAX_ERROR "42601"

constexpr uint64_t WRITER_POLL_INTERVAL_MS = 50;

bool server_check_wal_level(struct connection *connection, struct error *error) {
    struct result *result = connection_query(connection, "read wal_level", SQL("SHOW wal_level"), error);
    if (!result) return false;
    const char *wal_level = result_get_string(result, 0, 0);
    bool is_logical = strcmp(wal_level, "logical") == 0;
    if (!is_logical) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "cannot stream from database \"%s\": wal_level is \"%s\", not \"logical\"",
                  connection_get_database(connection), wal_level);
        error_set_hint(error, "As a superuser: ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL.");
    }
    result_destroy(result);
    return is_logical;
}

bool server_read_identity(struct connection *connection, struct source_identity *identity, struct error *error) {
    enum { SYSTEM_ID, TIMELINE, FLUSH_LSN, DATABASE, COLUMN_COUNT };
    struct result *result = connection_query(connection, "identify the server", SQL("IDENTIFY_SYSTEM"), error);
    if (!result && !connection_has_sqlstate(connection, SQLSTATE_SYNTAX_ERROR)) return false;
    bool is_replication = result_get_row_count(result) == 1 && result_get_column_count(result) >= COLUMN_COUNT;
    if (is_replication) {
        identity->system_id = result_get_u64(result, 0, SYSTEM_ID);
        identity->timeline = (uint32_t)result_get_u64(result, 0, TIMELINE);
        snprintf(identity->database, sizeof identity->database, "%s", result_get_string(result, 0, DATABASE));
    }
    result_destroy(result);
    if (is_replication) return true;
    error_set(error, ERROR_ACTION_REQUIRED,
              "%s:%s opened an ordinary connection instead of a replication connection, as a pooler does",
              connection_get_host(connection), connection_get_port(connection));
    return error_set_hint(error, "Point --database at PostgreSQL itself.");
}

bool server_identify(struct connection *connection, struct source_identity *identity, struct error *error) {
    if (!server_read_identity(connection, identity, error)) return false;
    return server_check_wal_level(connection, error);
}

static bool query_lsn(struct connection *connection, struct sql_statement statement, uint64_t *lsn,
                      struct error *error) {
    struct result *result = connection_query(connection, "read the end of the WAL", statement, error);
    if (!result) return false;
    *lsn = result_get_lsn(result, 0, 0);
    result_destroy(result);
    return true;
}

bool server_query_flush_lsn(struct connection *connection, uint64_t *lsn, struct error *error) {
    return query_lsn(connection, SQL("SELECT pg_current_wal_flush_lsn()"), lsn, error);
}

bool server_query_last_commit_lsn(struct connection *connection, uint64_t *lsn, struct error *error) {
    /* Asynchronous commits may not be flushed yet. Assigning a transaction id writes a commit record after them, which
     * the server flushes and the stream passes. */
    return query_lsn(connection,
                     SQL("SELECT CASE WHEN inserted = pg_current_wal_flush_lsn() THEN inserted"
                         "            WHEN pg_current_xact_id() IS NOT NULL THEN inserted END"
                         " FROM pg_current_wal_insert_lsn() AS inserted"),
                     lsn, error);
}

/* Stores the LSN at which the history of `timeline` left `ancestor_timeline`, or 0 if that is not an ancestor. The
 * history file has a line for each ancestor: its timeline, a tab, and that LSN. */
static bool query_switch_lsn(struct connection *connection, uint32_t timeline, uint32_t ancestor_timeline,
                             uint64_t *lsn, struct error *error) {
    enum { FILE_NAME, CONTENTS };
    struct result *result = connection_query(connection, "read the timeline's history",
                                             SQL("TIMELINE_HISTORY $1", sql_integer(timeline)), error);
    if (!result) return false;
    *lsn = 0;
    const char *line = result_get_string(result, 0, CONTENTS);
    while (*line) {
        char *timeline_end;
        if (strtoul(line, &timeline_end, 10) == ancestor_timeline)
            *lsn = lsn_parse(timeline_end + strspn(timeline_end, " \t"));
        line += strcspn(line, "\n");
        line += strspn(line, "\n");
    }
    result_destroy(result);
    return true;
}

bool server_query_timeline_end(struct connection *connection, const struct source_identity *identity,
                               const struct checkpoint *checkpoint, uint64_t *lsn, struct error *error) {
    *lsn = 0;
    if (checkpoint->system_id != identity->system_id || checkpoint->timeline > identity->timeline) return true;
    if (checkpoint->timeline == identity->timeline) return server_query_flush_lsn(connection, lsn, error);
    return query_switch_lsn(connection, identity->timeline, checkpoint->timeline, lsn, error);
}

bool server_wait_for_writers(struct connection *connection, const struct cancel_token *cancel_token,
                             struct error *error) {
    static const char operation[] = "wait for the open transactions";
    /* The xmax of an MVCC snapshot can precede open transactions, whereas a newly assigned id follows all of them. */
    uint64_t barrier_xid;
    if (!connection_query_u64(connection, operation, SQL("SELECT pg_current_xact_id()"), &barrier_xid, error))
        return false;
    for (;;) {
        uint64_t oldest_xid;
        if (!connection_query_u64(connection, operation, SQL("SELECT pg_snapshot_xmin(pg_current_snapshot())"),
                                  &oldest_xid, error))
            return false;
        if (oldest_xid > barrier_xid) return true;
        cancel_token_sleep(cancel_token, WRITER_POLL_INTERVAL_MS);
        if (!cancel_token_check(cancel_token, operation, error)) return false;
    }
}

/* Replaces `description` with the first row of `statement`, or with `default_description` if there is none. */
static bool query_description(struct connection *connection, const char *operation, struct sql_statement statement,
                              const char *default_description, struct buffer *description, struct error *error) {
    struct result *result = connection_query(connection, operation, statement, error);
    if (!result) return false;
    buffer_reset(description);
    buffer_append_string(description,
                         result_get_row_count(result) > 0 ? result_get_string(result, 0, 0) : default_description);
    result_destroy(result);
    return true;
}

bool server_describe_slot_holder(struct connection *connection, const char *slot, bool is_known_to_be_held,
                                 struct buffer *description, struct error *error) {
    struct buffer holder_pids = {};
    leader_lock_append_holder_pids(&holder_pids, slot);
    /* A streaming relay has two sessions, and the description prefers the walsender. */
    bool ok = query_description(connection, "look up the session that holds the slot",
                                SQL(DESCRIBE_SESSIONS_SQL
                                    " WHERE pid <> pg_backend_pid() AND pid IN $1"
                                    " ORDER BY pid IN (SELECT active_pid FROM pg_replication_slots WHERE active) DESC",
                                    sql_buffer(&holder_pids)),
                                is_known_to_be_held ? "another process" : "", description, error);
    buffer_free(&holder_pids);
    return ok;
}

bool server_query_slot_in_use(struct connection *connection, const char *slot, bool *is_in_use, struct error *error) {
    struct buffer holder = {};
    bool ok = server_describe_slot_holder(connection, slot, false, &holder, error);
    if (ok) *is_in_use = holder.len > 0;
    buffer_free(&holder);
    return ok;
}

bool server_describe_oldest_writer(struct connection *connection, struct buffer *description, struct error *error) {
    return query_description(
        connection, "list the open transactions",
        SQL(DESCRIBE_SESSIONS_SQL " WHERE backend_xid IS NOT NULL ORDER BY age(backend_xid) DESC LIMIT 1"),
        "an unknown process", description, error);
}

void server_enable_connection_check(struct connection *connection) {
    /* Servers on some operating systems reject the setting, and then notice the disconnect when the statement ends. */
    struct error ignored;
    result_destroy(connection_query(connection, "set client_connection_check_interval",
                                    SQL("SET client_connection_check_interval = 1000"), &ignored));
}
