#include "walrelay/postgres/connection.h"

#include <assert.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdio.h>

#include "connection_private.h"
#include "walrelay/async/clock.h"
#include "walrelay/base/arena.h"
#include "walrelay/base/strings.h"

constexpr int VERSION_NUMBERS_PER_MAJOR = 10'000;

/* An empty `sqlstate` is a failure of the connection itself. */
static bool is_transient_sqlstate(const char *sqlstate) {
    static const char *const TRANSIENT_PREFIXES[] = {
        "08",    /* connection exception */
        "40",    /* transaction rollback */
        "53",    /* insufficient resources */
        "57",    /* operator intervention */
        "55006", /* object in use */
        "55P03", /* lock not available */
        "25P03", /* idle in transaction session timeout */
        nullptr,
    };
    return !*sqlstate || string_starts_with_any(sqlstate, TRANSIENT_PREFIXES);
}

static const char *get_error_field(const PGresult *result, int field_code) {
    const char *text = PQresultErrorField(result, field_code);
    return text ? text : "";
}

bool connection_set_error(struct connection *connection, const PGresult *result, const char *operation,
                          struct error *error) {
    snprintf(connection->sqlstate, sizeof connection->sqlstate, "%s", get_error_field(result, PG_DIAG_SQLSTATE));
    /* Row-level security shares its SQLSTATE with missing privileges. The function's name is never translated. */
    connection->has_row_security_error =
        strcmp(get_error_field(result, PG_DIAG_SOURCE_FUNCTION), "check_enable_rls") == 0;

    /* The server's DETAIL is omitted, because it can quote a row. */
    const char *cause =
        *connection->sqlstate ? get_error_field(result, PG_DIAG_MESSAGE_PRIMARY) : PQerrorMessage(connection->libpq);
    if (!*cause) cause = "the server ended the connection";
    enum error_kind kind = is_transient_sqlstate(connection->sqlstate) ? ERROR_TRANSIENT : ERROR_ACTION_REQUIRED;
    error_set(error, kind, "cannot %s: %.*s", operation, (int)strcspn(cause, "\n"), cause);
    return error_set_hint(error, "%s", get_error_field(result, PG_DIAG_MESSAGE_HINT));
}

bool connection_has_tls_input(const struct connection *connection) {
    const SSL *tls = PQsslStruct(connection->libpq, "OpenSSL");
    return tls && SSL_pending(tls) > 0;
}

bool connection_read_input(struct connection *connection, const char *operation, struct error *error) {
    if (PQconsumeInput(connection->libpq)) return true;
    return connection_set_error(connection, nullptr, operation, error);
}

/* Waits for `events` on the socket and reads what has arrived. `*has_timed_out` distinguishes a timeout from new input.
 */
static bool poll_socket(struct connection *connection, short events, uint64_t timeout_ms, const char *operation,
                        bool *has_timed_out, struct error *error) {
    int socket = PQsocket(connection->libpq);
    if (socket < 0) return connection_set_error(connection, nullptr, operation, error);
    if (!cancel_token_check(connection->cancel_token, operation, error)) return false;
    enum wait_result result = cancel_token_wait_for_fd(connection->cancel_token, socket, events, timeout_ms);
    *has_timed_out = result == WAIT_TIMEOUT;
    if (result == WAIT_READY) return connection_read_input(connection, operation, error);
    return cancel_token_check(connection->cancel_token, operation, error);
}

static bool wait_for_socket(struct connection *connection, short events, const char *operation, struct error *error) {
    uint64_t timeout_ms = connection->allows_long_statements ? NO_TIMEOUT : SERVER_RESPONSE_TIMEOUT_MS;
    bool has_timed_out = false;
    if (!poll_socket(connection, events, timeout_ms, operation, &has_timed_out, error)) return false;
    if (!has_timed_out) return true;
    return error_set(error, ERROR_TRANSIENT, "cannot %s: PostgreSQL has not responded for %" PRIu64 " s", operation,
                     SERVER_RESPONSE_TIMEOUT_MS / 1'000);
}

bool connection_wait_for_input(struct connection *connection, const char *operation, struct error *error) {
    if (connection_has_tls_input(connection)) return connection_read_input(connection, operation, error);
    return wait_for_socket(connection, POLLIN, operation, error);
}

/* Completes a PQsend* call, whose result is `is_queued`. */
static bool flush_statement(struct connection *connection, bool is_queued, const char *operation, struct error *error) {
    connection->sqlstate[0] = '\0';
    connection->has_row_security_error = false;
    if (!is_queued) return connection_set_error(connection, nullptr, operation, error);
    for (;;) {
        int flush_result = PQflush(connection->libpq);
        if (flush_result == 0) return true;
        if (flush_result < 0) return connection_set_error(connection, nullptr, operation, error);
        if (!wait_for_socket(connection, POLLIN | POLLOUT, operation, error)) return false;
    }
}

static bool queue_with_parameters(PGconn *libpq, const char *sql, const struct sql_parameters *parameters) {
    /* libpq takes text parameters as NUL-terminated strings. */
    struct arena arena = {};
    const char *values[MAX_SQL_PARAMETERS];
    for (size_t i = 0; i < parameters->count; i++) values[i] = arena_copy(&arena, parameters->values[i]).ptr;
    bool is_queued = PQsendQueryParams(libpq, sql, (int)parameters->count, nullptr, values, nullptr, nullptr, 0);
    arena_free(&arena);
    return is_queued;
}

bool connection_send_statement(struct connection *connection, const char *operation, struct sql_statement statement,
                               struct error *error) {
    struct buffer sql = {};
    struct sql_parameters parameters = {};
    if (connection->is_replication)
        sql_append(&sql, statement);
    else
        sql_append_parameterized(&sql, statement, &parameters);
    bool is_queued = parameters.count > 0
                         ? queue_with_parameters(connection->libpq, buffer_get_string(&sql), &parameters)
                         : PQsendQuery(connection->libpq, buffer_get_string(&sql));
    buffer_free(&sql);
    return flush_statement(connection, is_queued, operation, error);
}

/* After an error result, reads up to ReadyForQuery, so that a live connection accepts the next statement. */
static void finish_failed_statement(struct connection *connection, const char *operation) {
    struct error ignored;
    while (PQisBusy(connection->libpq))
        if (!connection_wait_for_input(connection, operation, &ignored)) return;
    PQclear(PQgetResult(connection->libpq));
}

bool connection_next_result(struct connection *connection, const char *operation, PGresult **result,
                            struct error *error) {
    *result = nullptr;
    while (PQisBusy(connection->libpq))
        if (!connection_wait_for_input(connection, operation, error)) return false;
    PGresult *next = PQgetResult(connection->libpq);
    if (!next || PQresultStatus(next) != PGRES_FATAL_ERROR) {
        *result = next;
        return true;
    }
    connection_set_error(connection, next, operation, error);
    PQclear(next);
    finish_failed_statement(connection, operation);
    return false;
}

/* Returns the last result of the statement that was sent, or the one that starts a COPY. */
static PGresult *wait_for_last_result(struct connection *connection, const char *operation, struct error *error) {
    PGresult *last = nullptr;
    for (;;) {
        PGresult *next;
        if (!connection_next_result(connection, operation, &next, error)) {
            PQclear(last);
            return nullptr;
        }
        if (!next) break;
        PQclear(last);
        last = next;
        if (PQresultStatus(last) == PGRES_COPY_BOTH || PQresultStatus(last) == PGRES_COPY_OUT) break;
    }
    if (!last) connection_set_error(connection, nullptr, operation, error);
    return last;
}

bool connection_wait_for_completion(struct connection *connection, const char *operation, struct error *error) {
    PGresult *result = wait_for_last_result(connection, operation, error);
    if (!result) return false;
    PQclear(result);
    return true;
}

struct result *connection_query(struct connection *connection, const char *operation, struct sql_statement statement,
                                struct error *error) {
    if (!connection_send_statement(connection, operation, statement, error)) return nullptr;
    return result_from_libpq(wait_for_last_result(connection, operation, error));
}

bool connection_execute(struct connection *connection, const char *operation, struct sql_statement statement,
                        struct error *error) {
    if (!connection_send_statement(connection, operation, statement, error)) return false;
    return connection_wait_for_completion(connection, operation, error);
}

bool connection_query_bool(struct connection *connection, const char *operation, struct sql_statement statement,
                           bool *value, struct error *error) {
    struct result *result = connection_query(connection, operation, statement, error);
    if (!result) return false;
    *value = result_get_bool(result, 0, 0);
    result_destroy(result);
    return true;
}

bool connection_query_u64(struct connection *connection, const char *operation, struct sql_statement statement,
                          uint64_t *value, struct error *error) {
    struct result *result = connection_query(connection, operation, statement, error);
    if (!result) return false;
    *value = result_get_u64(result, 0, 0);
    result_destroy(result);
    return true;
}

bool connection_query_exists(struct connection *connection, const char *operation, struct sql_statement statement,
                             bool *has_rows, struct error *error) {
    struct result *result = connection_query(connection, operation, statement, error);
    if (!result) return false;
    *has_rows = result_get_row_count(result) > 0;
    result_destroy(result);
    return true;
}

bool connection_stream_rows(struct connection *connection, const char *operation, struct sql_statement statement,
                            const struct row_handler *handler, struct error *error) {
    if (!connection_send_statement(connection, operation, statement, error)) return false;
    if (!PQsetSingleRowMode(connection->libpq)) return connection_set_error(connection, nullptr, operation, error);
    bool is_handler_ok = true;
    for (;;) {
        PGresult *result;
        if (!connection_next_result(connection, operation, &result, error)) return false;
        if (!result) return is_handler_ok;
        bool is_row = PQresultStatus(result) == PGRES_SINGLE_TUPLE;
        if (is_row && is_handler_ok)
            is_handler_ok = handler->handle_row(handler->context, result_from_libpq(result), error);
        PQclear(result);
    }
}

bool connection_check_syntax(struct connection *connection, const char *operation, const char *sql,
                             struct error *error) {
    assert(!connection->is_replication);
    bool is_queued = PQsendPrepare(connection->libpq, "", sql, 0, nullptr);
    if (!flush_statement(connection, is_queued, operation, error)) return false;
    return connection_wait_for_completion(connection, operation, error);
}

bool connection_drain_notifications(struct connection *connection) {
    bool has_notification = false;
    for (PGnotify *next = PQnotifies(connection->libpq); next; next = PQnotifies(connection->libpq)) {
        PQfreemem(next);
        has_notification = true;
    }
    return has_notification;
}

bool connection_wait_for_notification(struct connection *connection, const char *operation, uint64_t timeout_ms,
                                      bool *is_notified, struct error *error) {
    uint64_t deadline_ms = clock_get_monotonic_ms() + timeout_ms;
    for (;;) {
        *is_notified = connection_drain_notifications(connection);
        uint64_t now_ms = clock_get_monotonic_ms();
        if (*is_notified || now_ms >= deadline_ms) return true;
        bool has_timed_out;
        if (!poll_socket(connection, POLLIN, deadline_ms - now_ms, operation, &has_timed_out, error)) return false;
    }
}

void connection_set_cancel_token(struct connection *connection, const struct cancel_token *cancel_token) {
    connection->cancel_token = cancel_token;
}

void connection_allow_long_statements(struct connection *connection, bool is_allowed) {
    connection->allows_long_statements = is_allowed;
}

bool connection_has_sqlstate(const struct connection *connection, const char *sqlstate) {
    return string_starts_with(connection->sqlstate, sqlstate);
}

bool connection_has_row_security_error(const struct connection *connection) {
    return connection->has_row_security_error;
}

bool connection_is_idle(const struct connection *connection) {
    return PQtransactionStatus(connection->libpq) == PQTRANS_IDLE;
}

bool connection_is_tcp(const struct connection *connection) {
    return *PQhostaddr(connection->libpq) != '\0';
}

bool connection_is_superuser(const struct connection *connection) {
    const char *value = PQparameterStatus(connection->libpq, "is_superuser");
    return value && strcmp(value, "on") == 0;
}

bool connection_has_version(const struct connection *connection, int major_version) {
    return PQserverVersion(connection->libpq) >= major_version * VERSION_NUMBERS_PER_MAJOR;
}

int connection_get_version_number(const struct connection *connection) {
    return PQserverVersion(connection->libpq);
}

int connection_get_backend_pid(const struct connection *connection) {
    return PQbackendPID(connection->libpq);
}

int connection_get_socket(const struct connection *connection) {
    return PQsocket(connection->libpq);
}

const char *connection_get_version_string(const struct connection *connection) {
    const char *version = PQparameterStatus(connection->libpq, "server_version");
    return version ? version : "(unknown version)";
}

const char *connection_get_host(const struct connection *connection) {
    return PQhost(connection->libpq);
}

const char *connection_get_port(const struct connection *connection) {
    return PQport(connection->libpq);
}

const char *connection_get_database(const struct connection *connection) {
    return PQdb(connection->libpq);
}

const char *connection_get_user(const struct connection *connection) {
    return PQuser(connection->libpq);
}
