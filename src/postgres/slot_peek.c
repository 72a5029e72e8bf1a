#include "walrelay/postgres/slot_peek.h"

#include <stdio.h>

#include "connection_private.h"
#include "walrelay/base/cursor.h"
#include "walrelay/pgoutput/parser.h"
#include "walrelay/postgres/server.h"

#define BATCH_OPERATION "read a batch"

/* The name of this connection's temporary copy of a slot. */
#define TEMPORARY_COPY_NAME_SQL "'walrelay_copy_' || pg_backend_pid()"
/* Bounds a peek at a temporary copy. */
#define SET_PEEK_TIMEOUT_SQL "SET LOCAL statement_timeout = '3s';"
/* Whether a change's `data` is a logical message, or an insert into a table whose oid is in the array $1. An Insert
 * message starts with 'I' and the table's oid. */
#define IS_CAPTURED_CHANGE_SQL                                                                                         \
    "substr(data, 1, 1) = 'M' OR substr(data, 1, 5) = ANY (ARRAY(SELECT 'I'::bytea || oidsend(t)"                      \
    " FROM unnest($1::oid[]) t))"

/* The server buffers everything that one call decodes, so a search starts with few messages and multiplies the limit.
 */
constexpr uint64_t EVENT_SEARCH_INITIAL_LIMIT = 100;
constexpr uint64_t EVENT_SEARCH_GROWTH_FACTOR = 10;
constexpr uint64_t LAG_SEARCH_INITIAL_LIMIT = 1;
constexpr uint64_t LAG_SEARCH_GROWTH_FACTOR = 100;

constexpr size_t BATCH_READ_BYTES = 512 << 10;
constexpr size_t COPY_SIGNATURE_AND_FLAGS_BYTES = 15;
constexpr uint16_t COPY_TRAILER = 0xffff;

struct decoding_call {
    const char *slot; /* nullptr: this connection's temporary copy */
    struct pgoutput_options options;
    bool should_advance_slot;
    bool has_end_lsn;
    uint64_t end_lsn;
    uint64_t max_message_count; /* 0: no limit. The server finishes the transaction in which it is reached. */
};

/* Appends the call of the decoding function, which returns (lsn, xid, data). The statement that contains it must not
 * reference a user table: that would cache the table's current definition while older WAL is decoded. */
static void append_decoding_call(struct buffer *sql, const struct decoding_call *call) {
    struct sql_argument null = sql_fragment("NULL");
    sql_append(sql, SQL("$1($2, $3, $4, 'proto_version', '1', 'publication_names', quote_ident($5), 'messages', $6)",
                        sql_fragment(call->should_advance_slot ? "pg_logical_slot_get_binary_changes"
                                                               : "pg_logical_slot_peek_binary_changes"),
                        call->slot ? sql_text(call->slot) : sql_fragment(TEMPORARY_COPY_NAME_SQL),
                        call->has_end_lsn ? sql_lsn(call->end_lsn) : null,
                        call->max_message_count ? sql_integer(min_u64(call->max_message_count, INT32_MAX)) : null,
                        sql_text(call->options.publication),
                        sql_text(call->options.should_send_messages ? "true" : "false")));
}

/* The server also drops the copy when any statement on the connection fails. */
static bool create_temporary_copy(struct connection *connection, const char *slot, struct error *error) {
    return connection_execute(
        connection, "copy the slot",
        SQL("SELECT pg_copy_logical_replication_slot($1, " TEMPORARY_COPY_NAME_SQL ", true)", sql_text(slot)), error);
}

static bool drop_temporary_copy(struct connection *connection, struct error *error) {
    return connection_execute(connection, "drop the slot's copy",
                              SQL("SELECT pg_drop_replication_slot(" TEMPORARY_COPY_NAME_SQL ")"), error);
}

/* The row has the number of messages, and whether one is an event. */
static struct result *query_has_event(struct connection *connection, const char *slot, const struct catalog *catalog,
                                      uint64_t limit, struct error *error) {
    struct buffer changes = {};
    append_decoding_call(&changes, &(struct decoding_call){.slot = slot,
                                                           .options = pgoutput_options_from_config(catalog->config),
                                                           .max_message_count = limit});
    struct result *result =
        connection_query(connection, "look for undelivered events",
                         SQL("SELECT count(*), bool_or(" IS_CAPTURED_CHANGE_SQL ") FROM $2",
                             sql_text_slice(buffer_get_slice(&catalog->captured_table_oids)), sql_buffer(&changes)),
                         error);
    buffer_free(&changes);
    return result;
}

bool slot_peek_query_has_events(struct connection *connection, const char *slot, const struct catalog *catalog,
                                bool *has_events, struct error *error) {
    enum { MESSAGE_COUNT, HAS_EVENT };
    for (uint64_t limit = EVENT_SEARCH_INITIAL_LIMIT;; limit *= EVENT_SEARCH_GROWTH_FACTOR) {
        struct result *result = query_has_event(connection, slot, catalog, limit, error);
        if (!result) return false;
        *has_events = result_get_bool(result, 0, HAS_EVENT);
        bool has_reached_end = result_get_u64(result, 0, MESSAGE_COUNT) < limit;
        result_destroy(result);
        if (connection->missing_publication_warning)
            return error_set(error, ERROR_ACTION_REQUIRED, "%s", connection->missing_publication_warning);
        if (*has_events || has_reached_end) return true;
    }
}

/* The row has the number of messages, and the age in milliseconds of the first event, or NULL. A Begin message has its
 * commit time at its tenth byte, in microseconds since 2000. */
static struct result *query_first_event_age(struct connection *connection, const struct catalog *catalog,
                                            uint64_t limit, struct error *error) {
    struct buffer changes = {};
    append_decoding_call(&changes, &(struct decoding_call){.options = pgoutput_options_from_config(catalog->config),
                                                           .max_message_count = limit});
    struct result *result = connection_query(
        connection, "find the oldest unconfirmed event",
        SQL(SET_PEEK_TIMEOUT_SQL "WITH changes AS MATERIALIZED (SELECT substr(data, 1, 17) AS data, n"
                                 " FROM $2 WITH ORDINALITY c (lsn, xid, data, n))"
                                 " SELECT (SELECT count(*) FROM changes),"
                                 " (SELECT greatest(1, extract(epoch FROM now() - '2000-01-01Z') * 1000"
                                 "  - ('x' || encode(substr(data, 10, 8), 'hex'))::bit(64)::int8 / 1000)::int8"
                                 " FROM changes WHERE substr(data, 1, 1) = 'B' AND n < (SELECT min(n) FROM changes "
                                 "WHERE " IS_CAPTURED_CHANGE_SQL ")"
                                 " ORDER BY n DESC LIMIT 1)",
            sql_text_slice(buffer_get_slice(&catalog->captured_table_oids)), sql_buffer(&changes)),
        error);
    buffer_free(&changes);
    return result;
}

bool slot_peek_measure_lag(struct connection *connection, const char *slot, const struct catalog *catalog,
                           uint64_t *lag_ms, struct error *error) {
    enum { MESSAGE_COUNT, AGE_MS };
    if (!create_temporary_copy(connection, slot, error)) return false;
    for (uint64_t limit = LAG_SEARCH_INITIAL_LIMIT;; limit *= LAG_SEARCH_GROWTH_FACTOR) {
        struct result *result = query_first_event_age(connection, catalog, limit, error);
        if (!result) return false;
        *lag_ms = result_get_u64(result, 0, AGE_MS);
        bool has_reached_end = result_get_u64(result, 0, MESSAGE_COUNT) < limit;
        result_destroy(result);
        if (*lag_ms > 0 || has_reached_end) return drop_temporary_copy(connection, error);
    }
}

struct message_reader {
    pgoutput_message_handler *handle_message;
    void *context;
    struct buffer message;
};

static bool handle_message_row(void *context, const struct result *row, struct error *error) {
    struct message_reader *reader = context;
    return reader->handle_message(reader->context, result_get_bytea(row, 0, 0, &reader->message), error);
}

bool slot_peek_read_inserts(struct connection *connection, const char *slot, const char *publication, uint64_t end_lsn,
                            pgoutput_message_handler *handle_message, void *context, struct error *error) {
    if (!create_temporary_copy(connection, slot, error)) return false;
    struct buffer changes = {};
    append_decoding_call(
        &changes,
        &(struct decoding_call){.options = {.publication = publication}, .has_end_lsn = true, .end_lsn = end_lsn});
    struct message_reader reader = {.handle_message = handle_message, .context = context};
    bool ok = connection_stream_rows(
        connection, "list the undelivered events",
        SQL(SET_PEEK_TIMEOUT_SQL " SELECT data FROM $1 WHERE substr(data, 1, 1) IN ('B', 'R', 'I')",
            sql_buffer(&changes)),
        &(struct row_handler){.handle_row = handle_message_row, .context = &reader}, error);
    buffer_free(&reader.message);
    buffer_free(&changes);
    if (!ok) return false;
    return drop_temporary_copy(connection, error);
}

bool peek_batch_open(struct peek_batch *batch, struct connection *connection, struct error *error) {
    *batch = (struct peek_batch){.connection = connection};
    server_enable_connection_check(connection);
    struct result *result = connection_query(
        connection, BATCH_OPERATION,
        SQL("SET statement_timeout = $1; SELECT " TEMPORARY_COPY_NAME_SQL, sql_integer(PEEK_BATCH_TIMEOUT_MS)), error);
    if (!result) return false;
    snprintf(batch->slot, sizeof batch->slot, "%s", result_get_string(result, 0, 0));
    result_destroy(result);
    return true;
}

bool peek_batch_copy_slot(struct peek_batch *batch, const char *source_slot, struct error *error) {
    if (batch->has_slot) {
        batch->has_slot = false;
        if (!drop_temporary_copy(batch->connection, error)) return false;
    }
    batch->has_slot = create_temporary_copy(batch->connection, source_slot, error);
    return batch->has_slot;
}

bool peek_batch_request(struct peek_batch *batch, const struct pgoutput_options *options, uint64_t end_lsn,
                        int64_t server_time_us, struct error *error) {
    batch->progress = (struct peek_batch_progress){.request_time_us = server_time_us};
    struct buffer changes = {};
    append_decoding_call(&changes, &(struct decoding_call){.slot = batch->slot,
                                                           .options = *options,
                                                           .should_advance_slot = true,
                                                           .has_end_lsn = true,
                                                           .end_lsn = end_lsn});
    bool is_sent = connection_send_statement(
        batch->connection, BATCH_OPERATION,
        SQL("COPY (SELECT data FROM $1) TO STDOUT (FORMAT binary)", sql_buffer(&changes)), error);
    buffer_free(&changes);
    return is_sent;
}

static void append_frame_length(struct buffer *frames, size_t length) {
    memcpy(buffer_extend(frames, sizeof length), &length, sizeof length);
}

void peek_batch_append_keepalive(struct buffer *frames, uint64_t lsn) {
    append_frame_length(frames, KEEPALIVE_FRAME_BYTES);
    pgoutput_append_keepalive_frame(frames, lsn);
}

/* Converts one row of the binary COPY format to a frame. The format's header precedes the first row, or the trailer. */
static bool append_row_as_frame(struct peek_batch_progress *progress, struct slice row, struct buffer *frames,
                                struct error *error) {
    struct cursor cursor = cursor_from_slice(row);
    if (!progress->has_read_header) {
        cursor_read_bytes(&cursor, COPY_SIGNATURE_AND_FLAGS_BYTES);
        cursor_read_bytes(&cursor, cursor_read_u32(&cursor)); /* the header extension */
        progress->has_read_header = true;
    }
    if (cursor_read_u16(&cursor) == COPY_TRAILER) return true;
    struct slice message = cursor_read_bytes(&cursor, cursor_read_u32(&cursor));
    if (cursor.has_failed || cursor.remaining_bytes)
        return pgoutput_set_protocol_error(error, "a row of a peek batch does not contain exactly one message");
    append_frame_length(frames, DATA_FRAME_HEADER_BYTES + message.len);
    pgoutput_append_data_frame(frames, message, 0, progress->request_time_us);
    progress->message_count++;
    progress->message_bytes += message.len;
    return true;
}

/* Handles the next buffered row, or waits for one. */
static bool read_next_row(struct peek_batch *batch, struct buffer *frames, struct error *error) {
    struct connection *connection = batch->connection;
    int length = connection_next_copy_data(connection);
    batch->progress.is_finished = length == COPY_DATA_END;
    if (connection->missing_publication_warning)
        return error_set(error, ERROR_ACTION_REQUIRED, "cannot " BATCH_OPERATION ": %s",
                         connection->missing_publication_warning);
    if (length > 0) {
        struct slice row = {.ptr = connection->copy_data, .len = (size_t)length};
        return append_row_as_frame(&batch->progress, row, frames, error);
    }
    if (length == COPY_DATA_END) return connection_wait_for_completion(connection, BATCH_OPERATION, error);
    if (length == COPY_DATA_PENDING) return connection_wait_for_input(connection, BATCH_OPERATION, error);
    return connection_set_error(connection, nullptr, BATCH_OPERATION, error);
}

bool peek_batch_read(struct peek_batch *batch, struct buffer *frames, struct error *error) {
    if (!batch->progress.has_started) {
        batch->progress.has_started = true;
        if (!connection_wait_for_completion(batch->connection, BATCH_OPERATION, error)) return false;
    }
    size_t target_length = frames->len + BATCH_READ_BYTES;
    while (!batch->progress.is_finished && frames->len < target_length)
        if (!read_next_row(batch, frames, error)) return false;
    return true;
}
