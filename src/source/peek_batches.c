#include "walrelay/source/peek_batches.h"

#include <stdio.h>
#include <stdlib.h>

#include "walrelay/postgres/slot.h"
#include "walrelay/postgres/slot_peek.h"

/* The next four constants are in bytes of WAL. Rereading a byte costs a tenth of decoding it. */
constexpr uint64_t INITIAL_BATCH_BYTES = 1 << 20; /* enough to measure the size of the messages */
constexpr uint64_t MIN_BATCH_BYTES = 32 << 20;
constexpr uint64_t MAX_BATCH_BYTES = 64 << 20;
constexpr uint64_t MAX_REREAD_BYTES = 256 << 20;
/* Above this average size, the walsender's system call costs less than passing a message through a temporary file. */
constexpr uint64_t MAX_AVERAGE_MESSAGE_BYTES = 512;
/* Left free for other clients of the server. */
constexpr uint64_t RESERVED_SLOT_COUNT = 1;

struct peek_batches {
    const struct source_config *config;
    const struct cancel_token *cancel_token;
    struct server_address address;
    char slot_name[NAME_SIZE];

    struct peek_batch pair[2];
    struct peek_batch *current; /* nullptr before the first request */
    uint64_t next_start_lsn;    /* where the next batch starts */
    uint64_t requested_end_lsn; /* the latest batch ends here, or with the WAL record that spans this LSN */
    bool has_requested_wal_end;
    struct error end_reason; /* set when no batch follows the current one */
};

/* The position of a copy of the slot, and the state of the server. */
struct slot_position {
    uint64_t confirmed_lsn; /* 0 when the copy does not exist */
    uint64_t restart_lsn;
    uint64_t wal_end_lsn;
    bool has_synchronized_standbys;
    int64_t server_time_us;
};

struct peek_batches *peek_batches_create(const struct source_config *config, const struct server_address *address,
                                         const char *slot_name, uint64_t start_lsn,
                                         const struct cancel_token *cancel_token) {
    struct peek_batches *batches = memory_allocate(1, sizeof *batches);
    batches->config = config;
    batches->cancel_token = cancel_token;
    batches->address = *address;
    snprintf(batches->slot_name, sizeof batches->slot_name, "%s", slot_name);
    batches->next_start_lsn = start_lsn;
    return batches;
}

void peek_batches_destroy(struct peek_batches *batches) {
    if (!batches) return;
    for (size_t i = 0; i < COUNT_OF(batches->pair); i++) connection_close(batches->pair[i].connection);
    free(batches);
}

/* Returns false. */
static bool set_end_reason(struct error *error, const char *reason) {
    return error_set(error, ERROR_TRANSIENT, "%s", reason);
}

static bool ensure_connected(const struct peek_batches *batches, struct peek_batch *batch, struct error *error) {
    if (batch->connection) return true;
    struct connection *connection =
        connection_open(batches->config->connection, &batches->address, batches->cancel_token, error);
    if (!connection) return false;
    return peek_batch_open(batch, connection, error);
}

static bool check_free_slots(const struct peek_batch *batch, uint64_t copy_count, struct error *error) {
    if (slot_check_available(batch->connection, copy_count + RESERVED_SLOT_COUNT, error)) return true;
    if (error_requires_action(error)) set_end_reason(error, "max_replication_slots leaves too few free slots");
    return false;
}

static bool query_slot_position(struct connection *connection, const char *slot_name, struct slot_position *position,
                                struct error *error) {
    enum { COLUMN_CONFIRMED, COLUMN_RESTART, COLUMN_WAL_END, COLUMN_HAS_STANDBYS, COLUMN_TIME };
    struct result *result = connection_query(connection, "plan a batch",
                                             SQL("SELECT confirmed_flush_lsn, restart_lsn, pg_current_wal_flush_lsn(),"
                                                 " current_setting('synchronized_standby_slots', true) <> '',"
                                                 " (extract(epoch FROM now() - '2000-01-01Z') * 1000000)::int8"
                                                 " FROM (SELECT) one LEFT JOIN pg_replication_slots ON slot_name = $1",
                                                 sql_text(slot_name)),
                                             error);
    if (!result) return false;
    *position = (struct slot_position){
        .confirmed_lsn = result_get_lsn(result, 0, COLUMN_CONFIRMED),
        .restart_lsn = result_get_lsn(result, 0, COLUMN_RESTART),
        .wal_end_lsn = result_get_lsn(result, 0, COLUMN_WAL_END),
        .has_synchronized_standbys = result_get_bool(result, 0, COLUMN_HAS_STANDBYS),
        .server_time_us = result_get_i64(result, 0, COLUMN_TIME),
    };
    result_destroy(result);
    return true;
}

static bool check_batch_allowed(const struct peek_batches *batches, const struct slot_position *position,
                                struct error *error) {
    /* A copy is not a failover slot, so decoding it would not wait for those standbys. */
    if (position->has_synchronized_standbys) return set_end_reason(error, "synchronized_standby_slots is set");
    if (batches->next_start_lsn - position->restart_lsn > MAX_REREAD_BYTES)
        return set_end_reason(error, "each batch would read too much WAL again");
    return true;
}

static bool request_batch(struct peek_batches *batches, struct peek_batch *batch, const struct slot_position *position,
                          uint64_t wal_bytes, struct error *error) {
    uint64_t end_lsn = batches->next_start_lsn + wal_bytes;
    batches->has_requested_wal_end = end_lsn >= position->wal_end_lsn;
    batches->requested_end_lsn = min_u64(end_lsn, position->wal_end_lsn);
    struct pgoutput_options options = pgoutput_options_from_config(batches->config->capture);
    return peek_batch_request(batch, &options, batches->requested_end_lsn, position->server_time_us, error);
}

static bool request_first_batch(struct peek_batches *batches, struct error *error) {
    struct peek_batch *batch = &batches->pair[0];
    batches->current = batch;
    if (!ensure_connected(batches, batch, error)) return false;
    if (!check_free_slots(batch, COUNT_OF(batches->pair), error)) return false;
    if (!peek_batch_copy_slot(batch, batches->slot_name, error)) return false;

    struct slot_position position;
    if (!query_slot_position(batch->connection, batch->slot, &position, error)) return false;
    if (position.confirmed_lsn > batches->next_start_lsn) return set_end_reason(error, "the slot has moved");
    if (!check_batch_allowed(batches, &position, error)) return false;
    if (position.confirmed_lsn < batches->next_start_lsn &&
        !slot_advance(batch->connection, batch->slot, batches->next_start_lsn, PEEK_BATCH_TIMEOUT_MS, error))
        return false;
    return request_batch(batches, batch, &position, INITIAL_BATCH_BYTES, error);
}

/* Requires that the first rows of `current` have arrived, because its copy is then at the end of that batch. */
static bool request_next_batch(struct peek_batches *batches, const struct peek_batch *current, struct peek_batch *next,
                               struct error *error) {
    struct slot_position position;
    if (!ensure_connected(batches, next, error)) return false;
    if (!query_slot_position(next->connection, current->slot, &position, error)) return false;
    if (position.confirmed_lsn < batches->requested_end_lsn)
        return set_end_reason(error, "a copy of the slot was lost");
    batches->next_start_lsn = position.confirmed_lsn;

    if (batches->has_requested_wal_end) return set_end_reason(error, "the backlog is read");
    if (current->progress.message_bytes > current->progress.message_count * MAX_AVERAGE_MESSAGE_BYTES)
        return set_end_reason(error, "large rows stream faster");
    if (!check_batch_allowed(batches, &position, error)) return false;
    if (!next->has_slot && !check_free_slots(next, 1, error)) return false;
    if (!peek_batch_copy_slot(next, current->slot, error)) return false;
    uint64_t reread_bytes = position.confirmed_lsn - position.restart_lsn;
    return request_batch(batches, next, &position, max_u64(MIN_BATCH_BYTES, min_u64(reread_bytes, MAX_BATCH_BYTES)),
                         error);
}

bool peek_batches_read_frames(struct peek_batches *batches, struct buffer *frames, struct error *error) {
    if (!batches->current && !request_first_batch(batches, error)) return false;
    struct peek_batch *current = batches->current;
    struct peek_batch *next = current == &batches->pair[0] ? &batches->pair[1] : &batches->pair[0];
    bool is_first_read = !current->progress.has_started;
    if (!peek_batch_read(current, frames, error)) return false;
    /* When no batch can follow, the current one is still read to its end. */
    if (is_first_read) request_next_batch(batches, current, next, &batches->end_reason);
    if (!current->progress.is_finished) return true;

    peek_batch_append_keepalive(frames, batches->next_start_lsn);
    batches->current = next;
    if (!batches->end_reason.kind) return true;
    *error = batches->end_reason;
    return false;
}
