#include "walrelay/postgres/replication.h"

#include <endian.h>
#include <sys/ioctl.h>
#include <time.h>

#include "connection_private.h"
#include "walrelay/model/change.h"

#define STREAM_OPERATION "stream from PostgreSQL"
#define SQLSTATE_UNDEFINED_OBJECT "42704"

/* publication_names is a list of identifiers inside a literal, in a grammar that has no backslash escapes. */
static void append_publication_names(struct buffer *sql, const char *publication) {
    buffer_append_string(sql, "'\"");
    for (const char *character = publication; *character; character++) {
        if (*character == '"' || *character == '\'') buffer_append_char(sql, *character);
        buffer_append_char(sql, *character);
    }
    buffer_append_string(sql, "\"'");
}

bool replication_start(struct connection *connection, const char *slot, const struct pgoutput_options *options,
                       uint64_t start_lsn, struct error *error) {
    /* The relay applies back-pressure by not reading, which TCP would treat as a dead peer. wal_sender_timeout detects
     * a dead peer instead. */
    if (!connection_execute(connection, STREAM_OPERATION, SQL("SET tcp_user_timeout = 0"), error)) return false;

    struct buffer command = {};
    sql_append(&command, SQL("START_REPLICATION SLOT $1", sql_identifier(slot)));
    buffer_printf(&command, " LOGICAL " LSN_FORMAT " (proto_version '1', publication_names ",
                  LSN_FORMAT_ARGS(start_lsn));
    append_publication_names(&command, options->publication);
    buffer_append_string(&command, options->should_send_messages ? ", messages 'true')" : ")");
    bool is_started = connection_execute(connection, STREAM_OPERATION, SQL("$1", sql_buffer(&command)), error);
    buffer_free(&command);
    return is_started;
}

static void add_missing_publication_hint(struct error *error) {
    error_set_code(error, ERROR_CODE_GAP);
    error_set_default_cause(error, CAUSE_GAP);
    error_set_hint(error, "The slot holds changes from a time when the publication did not exist, and cannot be read "
                          "past them. Run `walrelay slot recover`, which sends those rows from the tables.");
}

/* Sets `error` to the reason for which the server ended the COPY. */
static void set_stream_end_error(struct connection *connection, struct error *error) {
    PGresult *result = PQisBusy(connection->libpq) ? nullptr : PQgetResult(connection->libpq);
    connection_set_error(connection, result, STREAM_OPERATION, error);
    PQclear(result);
    if (connection_has_sqlstate(connection, SQLSTATE_UNDEFINED_OBJECT)) add_missing_publication_hint(error);
}

enum poll_result replication_next_frame(struct connection *connection, struct slice *frame, struct error *error) {
    int length = connection_next_copy_data(connection);
    if (length < 0) {
        set_stream_end_error(connection, error);
        return POLL_FAILED;
    }
    if (connection->missing_publication_warning) {
        error_set(error, ERROR_ACTION_REQUIRED, "cannot " STREAM_OPERATION ": %s",
                  connection->missing_publication_warning);
        add_missing_publication_hint(error);
        return POLL_FAILED;
    }
    *frame = (struct slice){.ptr = connection->copy_data, .len = (size_t)length};
    return length == COPY_DATA_PENDING ? POLL_PENDING : POLL_DONE;
}

bool replication_read_socket(struct connection *connection, struct error *error) {
    return connection_read_input(connection, STREAM_OPERATION, error);
}

size_t replication_get_unread_bytes(const struct connection *connection) {
    int socket_bytes = 0;
    ioctl(PQsocket(connection->libpq), FIONREAD, &socket_bytes);
    return (size_t)socket_bytes + connection_has_tls_input(connection);
}

/* Discards the buffered frames, and returns whether the COPY has ended or failed. Does not free
 * `connection->copy_data`, since the caller may still be reading that frame. */
static bool discard_buffered_frames(struct connection *connection) {
    for (;;) {
        char *frame;
        int length = PQgetCopyData(connection->libpq, &frame, true);
        if (length <= 0) return length != COPY_DATA_PENDING;
        PQfreemem(frame);
    }
}

void replication_get_disconnect_error(struct connection *connection, struct error *error) {
    bool has_ended = discard_buffered_frames(connection);
    while (!has_ended && replication_get_unread_bytes(connection) > 0 && PQconsumeInput(connection->libpq))
        has_ended = discard_buffered_frames(connection);
    if (has_ended)
        set_stream_end_error(connection, error);
    else
        connection_set_error(connection, nullptr, STREAM_OPERATION, error);
    error->kind = ERROR_TRANSIENT;
}

bool replication_stop(struct connection *connection, struct error *error) {
    const char *operation = "end the stream";
    if (PQputCopyEnd(connection->libpq, nullptr) != 1 || PQflush(connection->libpq) != 0)
        return connection_set_error(connection, nullptr, operation, error);
    while (!discard_buffered_frames(connection))
        if (!connection_wait_for_input(connection, operation, error)) return false;
    /* The server may send a last keepalive after its own CopyDone; libpq skips it. */
    for (;;) {
        PGresult *result;
        if (!connection_next_result(connection, operation, &result, error)) return false;
        if (!result) return true;
        PQclear(result);
    }
}

bool replication_send_status(struct connection *connection, uint64_t received_lsn, uint64_t flushed_lsn,
                             bool should_request_reply, struct error *error) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t now_us = (uint64_t)now.tv_sec * 1'000'000 + (uint64_t)now.tv_nsec / 1'000 - POSTGRES_EPOCH_US;
    const struct [[gnu::packed]] {
        char type;
        uint64_t written_lsn;
        uint64_t flushed_lsn;
        uint64_t applied_lsn;
        uint64_t send_time_us;
        bool should_reply;
    } update = {
        .type = 'r',
        .written_lsn = htobe64(received_lsn),
        .flushed_lsn = htobe64(flushed_lsn),
        .applied_lsn = htobe64(flushed_lsn),
        .send_time_us = htobe64(now_us),
        .should_reply = should_request_reply,
    };
    if (PQputCopyData(connection->libpq, (const char *)&update, sizeof update) >= 0 && PQflush(connection->libpq) >= 0)
        return true;
    replication_get_disconnect_error(connection, error);
    return false;
}
