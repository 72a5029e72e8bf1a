/* One connection to PostgreSQL; connect.h opens and closes it. One thread at a time. The functions that take an
 * `operation` block, so they belong on a worker, and fail with "cannot <operation>: <cause>". Their waits end when the
 * connection's cancel token is cancelled, or when the server sends nothing for SERVER_RESPONSE_TIMEOUT_MS.
 *
 * Text arguments are sent as bound parameters where the protocol allows it. They are quoted into the statement on a
 * replication connection, in multi-statement text and in utility statements. */
#pragma once

#include "walrelay/async/cancel_token.h"
#include "walrelay/base/error.h"
#include "walrelay/postgres/result.h"
#include "walrelay/postgres/sql.h"

/* After this long without a message, each side considers the other dead, and the server releases the leader lock. */
constexpr uint64_t SERVER_RESPONSE_TIMEOUT_MS = 15'000;

#define SQLSTATE_CLASS_DATA_EXCEPTION "22"
#define SQLSTATE_INSUFFICIENT_PRIVILEGE "42501"

/* A statement prefix that plans the statement without running it. The lock timeout matters because a backend that
 * waits for a table lock keeps the leader lock meanwhile. */
#define SQL_EXPLAIN_ONLY "SET LOCAL lock_timeout = '2s'; EXPLAIN "

struct connection;

/* Runs `statement`, which may be several separated by semicolons, and returns the last result. Returns nullptr on
 * failure. */
[[nodiscard]] struct result *connection_query(struct connection *connection, const char *operation,
                                              struct sql_statement statement, struct error *error);
/* Runs `statement` and discards its result. */
[[nodiscard]] bool connection_execute(struct connection *connection, const char *operation,
                                      struct sql_statement statement, struct error *error);
/* Runs a query that returns exactly one row, and stores its first column. NULL is stored as false or 0. */
[[nodiscard]] bool connection_query_bool(struct connection *connection, const char *operation,
                                         struct sql_statement statement, bool *value, struct error *error);
[[nodiscard]] bool connection_query_u64(struct connection *connection, const char *operation,
                                        struct sql_statement statement, uint64_t *value, struct error *error);
/* Runs a query and stores whether it returned any row. */
[[nodiscard]] bool connection_query_exists(struct connection *connection, const char *operation,
                                           struct sql_statement statement, bool *has_rows, struct error *error);

struct row_handler {
    /* `row` has one row, number 0, and is valid during the call. After a false return the remaining rows are
     * discarded, and the query fails with `error`. */
    bool (*handle_row)(void *context, const struct result *row, struct error *error);
    void *context;
};

/* Runs `statement` and passes its rows to `handler` one at a time, so memory use does not depend on their number. */
[[nodiscard]] bool connection_stream_rows(struct connection *connection, const char *operation,
                                          struct sql_statement statement, const struct row_handler *handler,
                                          struct error *error);
/* Has the server parse `sql` without planning or running it. Fails for more than one statement. Not on a replication
 * connection. */
[[nodiscard]] bool connection_check_syntax(struct connection *connection, const char *operation, const char *sql,
                                           struct error *error);

/* Discards the LISTEN notifications received so far, and returns whether there was one. Does not block. */
bool connection_drain_notifications(struct connection *connection);
/* Waits up to `timeout_ms` (at least 1) for a notification, unless one was received already, and drains them. */
[[nodiscard]] bool connection_wait_for_notification(struct connection *connection, const char *operation,
                                                    uint64_t timeout_ms, bool *is_notified, struct error *error);

/* Replaces the token that ends waits. It must outlive its use by the connection; nullptr is never cancelled. */
void connection_set_cancel_token(struct connection *connection, const struct cancel_token *cancel_token);
/* With `is_allowed`, waits are not bounded by SERVER_RESPONSE_TIMEOUT_MS. The server's statement_timeout still applies.
 */
void connection_allow_long_statements(struct connection *connection, bool is_allowed);

/* Whether the last statement failed with `sqlstate`, which is a full code or a two-character class. */
[[nodiscard]] bool connection_has_sqlstate(const struct connection *connection, const char *sqlstate);
/* Whether the last statement failed because a row-level security policy would have hidden rows. */
[[nodiscard]] bool connection_has_row_security_error(const struct connection *connection);
/* Whether the connection is alive, outside a transaction and ready for a statement. */
[[nodiscard]] bool connection_is_idle(const struct connection *connection);
/* False for a Unix-domain socket. */
[[nodiscard]] bool connection_is_tcp(const struct connection *connection);
[[nodiscard]] bool connection_is_superuser(const struct connection *connection);
/* Whether the server's major version is `major_version` or later. */
[[nodiscard]] bool connection_has_version(const struct connection *connection, int major_version);

/* The server's version in the form of server_version_num, for example 170005. */
[[nodiscard]] int connection_get_version_number(const struct connection *connection);
[[nodiscard]] int connection_get_backend_pid(const struct connection *connection);
/* The socket, for polling only. */
[[nodiscard]] int connection_get_socket(const struct connection *connection);
/* These strings are valid until the connection is closed. */
[[nodiscard]] const char *connection_get_version_string(const struct connection *connection);
[[nodiscard]] const char *connection_get_host(const struct connection *connection);
[[nodiscard]] const char *connection_get_port(const struct connection *connection);
[[nodiscard]] const char *connection_get_database(const struct connection *connection);
[[nodiscard]] const char *connection_get_user(const struct connection *connection);
