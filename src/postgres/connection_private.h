/* The state of a connection and its low-level operations, for the files of this directory that use libpq. */
#pragma once

#include <libpq-fe.h>

#include "walrelay/postgres/connection.h"

constexpr size_t SQLSTATE_SIZE = 6;

struct connection {
    PGconn *libpq;
    const struct cancel_token *cancel_token;
    bool is_replication; /* a replication connection does not support the extended query protocol */
    bool allows_long_statements;
    char sqlstate[SQLSTATE_SIZE]; /* of the last statement; empty unless the server rejected it */
    bool has_row_security_error;  /* of the last statement */
    /* The server's warning that pgoutput is skipping changes because their publication does not exist, or nullptr. */
    char *missing_publication_warning;
    char *copy_data; /* the last message of connection_next_copy_data, or nullptr */
};

/* A struct result is a PGresult under an opaque name, so wrapping one costs no allocation. */
static inline struct result *result_from_libpq(PGresult *result) {
    return (struct result *)result;
}

static inline const PGresult *result_to_libpq(const struct result *result) {
    return (const PGresult *)result;
}

/* Sets `error` from the failed `result`, or with nullptr from the connection's own failure. Returns false. */
bool connection_set_error(struct connection *connection, const PGresult *result, const char *operation,
                          struct error *error);

/* Sends `statement` without waiting for its results. */
[[nodiscard]] bool connection_send_statement(struct connection *connection, const char *operation,
                                             struct sql_statement statement, struct error *error);
/* Waits for the next result of the statement that was sent. Stores nullptr after the last one. */
[[nodiscard]] bool connection_next_result(struct connection *connection, const char *operation, PGresult **result,
                                          struct error *error);
/* Waits until the statement that was sent has succeeded or has started to COPY out. */
[[nodiscard]] bool connection_wait_for_completion(struct connection *connection, const char *operation,
                                                  struct error *error);
/* Waits for more bytes from the server and reads them into libpq's buffer. */
[[nodiscard]] bool connection_wait_for_input(struct connection *connection, const char *operation, struct error *error);
/* Reads the available bytes into libpq's buffer. Does not block. */
[[nodiscard]] bool connection_read_input(struct connection *connection, const char *operation, struct error *error);
/* Whether TLS has decrypted bytes that polling the socket would not report. */
[[nodiscard]] bool connection_has_tls_input(const struct connection *connection);

/* The results of connection_next_copy_data that are not a length. Any other negative result is a failure. */
constexpr int COPY_DATA_PENDING = 0;
constexpr int COPY_DATA_END = -1;

/* Replaces `connection->copy_data` with the next buffered CopyData message, and returns its length. Does not block. */
static inline int connection_next_copy_data(struct connection *connection) {
    PQfreemem(connection->copy_data);
    connection->copy_data = nullptr;
    return PQgetCopyData(connection->libpq, &connection->copy_data, true);
}
