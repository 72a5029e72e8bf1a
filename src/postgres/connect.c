#include "walrelay/postgres/connect.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "connect_failure.h"
#include "connection_private.h"
#include "conninfo.h"
#include "password.h"
#include "walrelay/async/clock.h"
#include "walrelay/base/strings.h"

#define CONNECT_OPERATION "connect to PostgreSQL"

constexpr int MIN_SERVER_MAJOR_VERSION = 14;
constexpr uint64_t LOCK_TIMEOUT_MS = 2'000;
/* The server cancels a statement before the client times out, so that the connection stays usable. */
constexpr uint64_t STATEMENT_TIMEOUT_MS = SERVER_RESPONSE_TIMEOUT_MS - 1'000;
/* libpq raises a smaller connect_timeout to this. */
constexpr uint64_t MIN_CONNECT_TIMEOUT_SECONDS = 2;

/* The state of one connection_open call. */
struct connect_attempt {
    const struct connection_config *config;
    const struct cancel_token *cancel_token;
    bool is_replication;
    struct arena arena;
    const char *password;
    struct host_list hosts;         /* overrides the configured hosts, unless it is empty */
    struct buffer timeout_messages; /* a line for each address that timed out */
    const char *failure_cause;      /* why the last handshake was abandoned; empty if libpq failed it */
    bool is_tls_setup_rejected;     /* see struct connect_failure */
};

enum handshake_result { HANDSHAKE_SUCCEEDED, HANDSHAKE_FAILED, HANDSHAKE_TIMED_OUT, HANDSHAKE_CANCELLED };

static PGconn *start_handshake(const struct connect_attempt *attempt) {
    const struct connection_config *config = attempt->config;
    bool has_timeout_variable = environment_find_variable(config->environment, "PGCONNECT_TIMEOUT") != nullptr;
    bool has_sslmode_variable = environment_find_variable(config->environment, "PGSSLMODE") != nullptr;
    /* The server requests an RDS token as a cleartext password. */
    bool should_require_tls = config->auth == DATABASE_AUTH_RDS_IAM && !has_sslmode_variable;
    /* The options before dbname are defaults that --database may override. libpq skips null and empty values. */
    const struct {
        const char *keyword;
        const char *value;
    } options[] = {
        {.keyword = "fallback_application_name", .value = "walrelay"},
        {.keyword = "connect_timeout", .value = has_timeout_variable ? nullptr : "5"},
        {.keyword = "keepalives_idle", .value = "5"},
        {.keyword = "keepalives_interval", .value = "3"},
        {.keyword = "tcp_user_timeout", .value = "15000"},
        {.keyword = "sslmode", .value = should_require_tls ? "require" : nullptr},
        {.keyword = "dbname", .value = config->database},
        {.keyword = "password", .value = attempt->password},
        {.keyword = "target_session_attrs", .value = "primary"},
        {.keyword = "replication", .value = attempt->is_replication ? "database" : "false"},
        {.keyword = "host", .value = attempt->hosts.hosts},
        {.keyword = "hostaddr", .value = attempt->hosts.ips},
        {.keyword = "port", .value = attempt->hosts.ports},
    };
    const char *keywords[COUNT_OF(options) + 1] = {};
    const char *values[COUNT_OF(options) + 1] = {};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        keywords[i] = options[i].keyword;
        values[i] = options[i].value;
    }
    PGconn *libpq = PQconnectStartParams(keywords, values, true);
    PQsetErrorVerbosity(libpq, PQERRORS_VERBOSE);
    return libpq;
}

static void get_current_address(const PGconn *libpq, struct server_address *address) {
    snprintf(address->host, sizeof address->host, "%s", PQhost(libpq));
    snprintf(address->ip, sizeof address->ip, "%s", PQhostaddr(libpq));
    snprintf(address->port, sizeof address->port, "%s", PQport(libpq));
}

static bool is_same_address(const struct server_address *left, const struct server_address *right) {
    return strcmp(left->host, right->host) == 0 && strcmp(left->ip, right->ip) == 0 &&
           strcmp(left->port, right->port) == 0;
}

/* Stores the effective connect_timeout, which applies to each address. Zero and negative values mean no timeout. */
static bool read_connect_timeout(struct connect_attempt *attempt, PGconn *libpq, uint64_t *timeout_ms) {
    PQconninfoOption *options = PQconninfo(libpq);
    const char *value = conninfo_copy_value(&attempt->arena, options, "connect_timeout");
    PQconninfoFree(options);
    *timeout_ms = NO_TIMEOUT;
    if (!value) return true;
    char *digits_end;
    long seconds = strtol(value, &digits_end, 10);
    if (digits_end == value || slice_trim(slice_from_string(digits_end)).len > 0 || seconds > INT32_MAX) {
        attempt->failure_cause = arena_printf(&attempt->arena, "connect_timeout \"%s\" is not an integer", value);
        return false;
    }
    if (seconds > 0) *timeout_ms = max_u64((uint64_t)seconds, MIN_CONNECT_TIMEOUT_SECONDS) * 1'000;
    return true;
}

/* Whether the next step continues a TLS negotiation with a PostgreSQL server that is still connected. If that step
 * fails, libpq has rejected the server's response or its own key files. A proxy that closes the connection, and a
 * server that responds with an error, are transient errors instead. */
static bool is_negotiating_tls(PGconn *libpq) {
    if (PQstatus(libpq) != CONNECTION_SSL_STARTUP) return false;
    struct pollfd peer_close = {.fd = PQsocket(libpq), .events = POLLRDHUP};
    if (poll(&peer_close, 1, 0) != 0) return false;
    if (PQsslStruct(libpq, "OpenSSL")) return true;
    char ssl_response;
    if (recv(peer_close.fd, &ssl_response, 1, MSG_PEEK | MSG_DONTWAIT) != 1) return false;
    return ssl_response == 'S' || ssl_response == 'N';
}

/* Drives PQconnectPoll, which moves on to the next address after a failure but does not apply connect_timeout. */
static enum handshake_result run_handshake(struct connect_attempt *attempt, PGconn *libpq) {
    if (PQstatus(libpq) == CONNECTION_BAD) return HANDSHAKE_FAILED;
    uint64_t timeout_ms;
    if (!read_connect_timeout(attempt, libpq, &timeout_ms)) return HANDSHAKE_FAILED;
    struct server_address timed_address = {};
    uint64_t deadline_ms = 0;
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;
    while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
        uint64_t now_ms = clock_get_monotonic_ms();
        struct server_address address;
        get_current_address(libpq, &address);
        if (!is_same_address(&address, &timed_address)) {
            timed_address = address;
            deadline_ms = now_ms + timeout_ms;
        }
        if (timeout_ms != NO_TIMEOUT && now_ms >= deadline_ms) return HANDSHAKE_TIMED_OUT;
        short events = status == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        uint64_t remaining_ms = timeout_ms == NO_TIMEOUT ? NO_TIMEOUT : deadline_ms - now_ms;
        enum wait_result wait = cancel_token_wait_for_fd(attempt->cancel_token, PQsocket(libpq), events, remaining_ms);
        if (wait == WAIT_CANCELLED) return HANDSHAKE_CANCELLED;
        if (wait == WAIT_TIMEOUT) return HANDSHAKE_TIMED_OUT;

        bool was_negotiating_tls = is_negotiating_tls(libpq);
        status = PQconnectPoll(libpq);
        attempt->is_tls_setup_rejected = was_negotiating_tls && status == PGRES_POLLING_FAILED;
    }
    return status == PGRES_POLLING_OK ? HANDSHAKE_SUCCEEDED : HANDSHAKE_FAILED;
}

/* libpq cannot be told to skip an address, so the handshake starts again without the one that timed out. Returns false
 * if no address is left. */
static bool exclude_current_address(struct connect_attempt *attempt, PGconn *libpq) {
    PQconninfoOption *options = PQconninfo(libpq);
    attempt->hosts = (struct host_list){
        .hosts = conninfo_copy_value(&attempt->arena, options, "host"),
        .ips = conninfo_copy_value(&attempt->arena, options, "hostaddr"),
        .ports = conninfo_copy_value(&attempt->arena, options, "port"),
    };
    PQconninfoFree(options);
    return host_list_remove_address(&attempt->hosts, &attempt->arena, PQhost(libpq), PQhostaddr(libpq), PQport(libpq));
}

/* Returns libpq's connection, also when `*result` is a failure. The caller calls PQfinish. */
static PGconn *connect_to_any_host(struct connect_attempt *attempt, enum handshake_result *result) {
    for (;;) {
        PGconn *libpq = start_handshake(attempt);
        attempt->failure_cause = "";
        *result = run_handshake(attempt, libpq);
        if (*result != HANDSHAKE_TIMED_OUT) return libpq;
        attempt->failure_cause = "timeout expired";
        if (!exclude_current_address(attempt, libpq)) return libpq;
        buffer_printf(&attempt->timeout_messages, "connection to server at \"%s\", port %s failed: timeout expired\n",
                      PQhost(libpq), PQport(libpq));
        PQfinish(libpq);
    }
}

/* The server reports max_wal_senders = 0 like a temporary shortage, so an ordinary connection reads the setting. */
static bool are_wal_senders_disabled(struct connect_attempt *attempt) {
    attempt->is_replication = false;
    enum handshake_result result;
    struct connection connection = {.libpq = connect_to_any_host(attempt, &result),
                                    .cancel_token = attempt->cancel_token};
    bool is_disabled = false;
    struct error ignored;
    bool is_known =
        result == HANDSHAKE_SUCCEEDED &&
        connection_query_bool(&connection, "read max_wal_senders",
                              SQL("SELECT current_setting('max_wal_senders') = '0'"), &is_disabled, &ignored);
    PQfinish(connection.libpq);
    return is_known && is_disabled;
}

static void set_connect_error(struct connect_attempt *attempt, PGconn *libpq, enum handshake_result result,
                              struct error *error) {
    if (result == HANDSHAKE_CANCELLED && !cancel_token_check(attempt->cancel_token, CONNECT_OPERATION, error)) return;
    const char *in_hot_standby = PQparameterStatus(libpq, "in_hot_standby");
    /* During a handshake, libpq's message already ends with "connection to server at ... failed: ". */
    struct connect_failure failure = {
        .verbose_message = arena_printf(&attempt->arena, "%s%s%s", buffer_get_string(&attempt->timeout_messages),
                                        PQerrorMessage(libpq), attempt->failure_cause),
        .user = PQuser(libpq),
        .is_replication = attempt->is_replication,
        .is_password_missing = PQconnectionNeedsPassword(libpq),
        .is_password_requested = PQconnectionUsedPassword(libpq),
        .is_tls_setup_rejected = attempt->is_tls_setup_rejected,
        .is_hot_standby = in_hot_standby && strcmp(in_hot_standby, "on") == 0,
    };
    enum connect_failure_reason reason = connect_failure_classify(&failure);
    if (reason == CONNECT_WAL_SENDERS_EXHAUSTED && are_wal_senders_disabled(attempt))
        reason = CONNECT_WAL_SENDERS_DISABLED;
    connect_failure_set_error(&failure, reason, error);
}

static PGconn *connect_libpq(struct connect_attempt *attempt, struct error *error) {
    if (!password_load(&attempt->arena, attempt->config, attempt->cancel_token, &attempt->password, error))
        return nullptr;
    enum handshake_result result;
    PGconn *libpq = connect_to_any_host(attempt, &result);
    if (result == HANDSHAKE_SUCCEEDED) return libpq;
    set_connect_error(attempt, libpq, result, error);
    PQfinish(libpq);
    return nullptr;
}

/* From PostgreSQL 18, pgoutput skips the changes of a publication that it cannot find, and only sends a warning. */
static void handle_notice(void *context, const PGresult *notice) {
    struct connection *connection = context;
    const char *sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    if (!sqlstate || !function || !message) return;
    if (strcmp(sqlstate, "55000") != 0 || strcmp(function, "LoadPublications") != 0) return;
    free(connection->missing_publication_warning);
    connection->missing_publication_warning = memory_copy_string(message);
}

static bool set_session_parameters(struct connection *connection, struct error *error) {
    /* A SQL_ASCII database may contain any bytes, and converting them to UTF-8 would fail at every retry. */
    const char *server_encoding = PQparameterStatus(connection->libpq, "server_encoding");
    bool is_sql_ascii = server_encoding && strcmp(server_encoding, "SQL_ASCII") == 0;
    /* Of the server's timeouts, only tcp_user_timeout ends a session that is blocked sending a result to a client that
     * has disappeared. */
    return connection_execute(
        connection, "prepare the session",
        SQL("SET client_encoding = $1; SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = 'UTC';"
            "SET extra_float_digits = 3; SET bytea_output = hex; SET row_security = off;"
            " SET client_min_messages = warning;"
            "SET jit = off; SET lock_timeout = $2; SET statement_timeout = $3; SET wal_sender_timeout = $4;"
            "SET idle_session_timeout = $4; SET idle_in_transaction_session_timeout = $4;"
            "SET tcp_user_timeout = $4; SET default_transaction_isolation = 'read committed'; $5",
            sql_text(is_sql_ascii ? "SQL_ASCII" : "UTF8"),
            sql_integer(connection->is_replication ? 0 : LOCK_TIMEOUT_MS),
            sql_integer(connection->is_replication ? 0 : STATEMENT_TIMEOUT_MS), sql_integer(SERVER_RESPONSE_TIMEOUT_MS),
            sql_fragment(connection_has_version(connection, 17) ? "SET transaction_timeout = 0" : "")),
        error);
}

static bool prepare_session(struct connection *connection, struct error *error) {
    if (!connection_has_version(connection, MIN_SERVER_MAJOR_VERSION)) {
        error_set(error, ERROR_ACTION_REQUIRED, "PostgreSQL %s is too old", connection_get_version_string(connection));
        return error_set_hint(error, "Upgrade the server to version %d or later.", MIN_SERVER_MAJOR_VERSION);
    }
    PQsetErrorVerbosity(connection->libpq, PQERRORS_DEFAULT);
    PQsetNoticeReceiver(connection->libpq, handle_notice, connection);
    if (PQsetnonblocking(connection->libpq, 1) != 0)
        return connection_set_error(connection, nullptr, CONNECT_OPERATION, error);
    return set_session_parameters(connection, error);
}

static struct connection *open_connection(const struct connection_config *config, const struct server_address *address,
                                          bool is_replication, const struct cancel_token *cancel_token,
                                          struct error *error) {
    struct connect_attempt attempt = {.config = config, .cancel_token = cancel_token, .is_replication = is_replication};
    if (address) attempt.hosts = (struct host_list){.hosts = address->host, .ips = address->ip, .ports = address->port};
    PGconn *libpq = connect_libpq(&attempt, error);
    buffer_free(&attempt.timeout_messages);
    arena_free(&attempt.arena);
    if (!libpq) return nullptr;

    struct connection *connection = memory_allocate(1, sizeof *connection);
    *connection = (struct connection){.libpq = libpq, .cancel_token = cancel_token, .is_replication = is_replication};
    if (prepare_session(connection, error)) return connection;
    connection_close(connection);
    return nullptr;
}

struct connection *connection_open(const struct connection_config *config, const struct server_address *address,
                                   const struct cancel_token *cancel_token, struct error *error) {
    return open_connection(config, address, false, cancel_token, error);
}

struct connection *connection_open_replication(const struct connection_config *config,
                                               const struct server_address *address,
                                               const struct cancel_token *cancel_token, struct error *error) {
    return open_connection(config, address, true, cancel_token, error);
}

void connection_get_address(const struct connection *connection, struct server_address *address) {
    get_current_address(connection->libpq, address);
}

void connection_close(struct connection *connection) {
    if (!connection) return;
    PQfreemem(connection->copy_data);
    PQfinish(connection->libpq);
    free(connection->missing_publication_warning);
    free(connection);
}
