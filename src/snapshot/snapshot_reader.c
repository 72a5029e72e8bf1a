#include "walrelay/snapshot/snapshot_reader.h"

#include <stdlib.h>

#include "walrelay/snapshot/slot_inserts.h"
#include "walrelay/snapshot/table_scan.h"

constexpr uint64_t MAX_CHECKED_XID_COUNT = 1'000'000;

struct snapshot_reader {
    struct connection *connection;
    bool is_for_command;
    struct snapshot_totals start; /* immutable after opening, like `size` */
    struct snapshot_size size;
    struct slot_inserts *slot_inserts; /* nullptr without row_filter.slot */
    size_t table_index;                /* of the table that is being read */
    /* Only for snapshot_reader_read_item. */
    struct row_batch batch;
    uint64_t row_sequence;
    size_t table_count;
    struct table_scan scans[];
};

static struct snapshot_reader *create_reader(struct connection *connection, const struct catalog *catalog) {
    struct snapshot_reader *reader = memory_allocate(1, sizeof *reader + catalog->table_count * sizeof *reader->scans);
    reader->connection = connection;
    reader->table_count = catalog->table_count;
    return reader;
}

void snapshot_reader_destroy(struct snapshot_reader *reader) {
    if (!reader) return;
    slot_inserts_destroy(reader->slot_inserts);
    for (size_t i = 0; i < reader->table_count; i++) table_scan_close(&reader->scans[i]);
    row_batch_free(&reader->batch);
    snapshot_origin_free(&reader->start.origin);
    free(reader);
}

/* Whether the xid ranks of a snapshot that started at `origin` are still in order, with a margin for its duration. */
static bool can_resume(const struct snapshot_origin *origin, const struct row_filter *filter, uint64_t current_xmin) {
    if ((origin->min_time != nullptr) != (filter->max_age_ms > 0)) return false;
    return origin->xmin <= current_xmin && current_xmin - origin->xmin < MAX_SNAPSHOT_XID_SPAN / 2;
}

/* Sets `reader->start` from `*token`, or for a new snapshot. Sets `*token` to nullptr if it cannot be used. */
static bool load_start(struct snapshot_reader *reader, const struct row_filter *filter, const json_t **token,
                       struct error *error) {
    enum { XMIN, MIN_TIME, XMAX, RUNNING_XIDS };
    /* pg_snapshot_xip omits subtransactions, and pg_xact_status does not. Beyond the limit, all count as running. */
    struct result *result = connection_query(
        reader->connection, SNAPSHOT_OPERATION,
        SQL("SELECT low, now() - $1 * interval '1 ms', least(high, low + $2),"
            " (SELECT array_agg(xid) FROM generate_series(low, least(high, low + $2) - 1) xid"
            "  WHERE pg_xact_status(xid::text::xid8) = 'in progress')"
            " FROM pg_current_snapshot() s, LATERAL (SELECT pg_snapshot_xmin(s)::text::int8 AS low,"
            "  pg_snapshot_xmax(s)::text::int8 AS high) bounds",
            sql_integer(filter->max_age_ms), sql_integer(filter->is_point_in_time ? 0 : MAX_CHECKED_XID_COUNT)),
        error);
    if (!result) return false;
    uint64_t xmin = result_get_u64(result, 0, XMIN);
    struct snapshot_totals *start = &reader->start;
    if (!snapshot_token_read_totals(*token, start) || !can_resume(&start->origin, filter, xmin)) {
        *token = nullptr;
        snapshot_origin_free(&start->origin);
        *start = (struct snapshot_totals){.origin = {.xmin = xmin, .xmax = result_get_u64(result, 0, XMAX)}};
        if (!result_is_null(result, 0, RUNNING_XIDS))
            start->origin.running_xids = memory_copy_string(result_get_string(result, 0, RUNNING_XIDS));
        if (filter->max_age_ms) start->origin.min_time = memory_copy_string(result_get_string(result, 0, MIN_TIME));
    }
    result_destroy(result);
    return true;
}

static bool open_sessions(struct snapshot_reader *reader, const struct catalog *catalog,
                          const struct row_filter *filter, struct error *error) {
    for (size_t i = 0; i < reader->table_count; i++)
        if (!table_session_open(&reader->scans[i].session, reader->connection, catalog, &catalog->tables[i], filter,
                                &reader->start.origin, error))
            return false;
    return true;
}

bool snapshot_reader_check_tables(struct connection *connection, const struct catalog *catalog,
                                  const struct row_filter *filter, struct error *error) {
    struct snapshot_reader *reader = create_reader(connection, catalog);
    const json_t *token = nullptr;
    bool ok = load_start(reader, filter, &token, error) && open_sessions(reader, catalog, filter, error);
    snapshot_reader_destroy(reader);
    return ok;
}

/* A resumed snapshot keeps its first estimate, so that it need not scan a large table before it continues. */
static bool measure_size(struct snapshot_reader *reader, struct error *error) {
    struct snapshot_size *size = &reader->size;
    struct snapshot_totals *start = &reader->start;
    size->resumed_row_count = start->row_count;
    for (size_t i = 0; i < reader->table_count; i++) {
        struct table_scan *scan = &reader->scans[i];
        uint64_t row_count = scan->row_count;
        bool is_exact = scan->has_row_count || reader->is_for_command;
        if (!scan->has_row_count && start->row_count == 0 && !table_scan_count_rows(scan, &is_exact, &row_count, error))
            return false;
        size->remaining_row_count += row_count;
        if (!is_exact || (row_count == 0 && scan->needs_second_pass)) size->is_estimate = true;
    }
    if (size->is_estimate) {
        uint64_t previous_estimate = max_u64(start->total_row_count, start->row_count + 1) - start->row_count;
        size->remaining_row_count = max_u64(size->remaining_row_count, previous_estimate);
    }
    start->total_row_count = size->resumed_row_count + size->remaining_row_count;
    return true;
}

static bool start_scans(struct snapshot_reader *reader, const struct catalog *catalog, const struct row_filter *filter,
                        const json_t *token, struct error *error) {
    if (!connection_execute(reader->connection, SNAPSHOT_OPERATION, SQL("CLOSE ALL"), error)) return false;
    if (!load_start(reader, filter, &token, error)) return false;
    if (!open_sessions(reader, catalog, filter, error)) return false;
    for (size_t i = 0; i < reader->table_count; i++) {
        struct table_scan *scan = &reader->scans[i];
        scan->start = snapshot_token_read_table(token, &scan->session.query);
        scan->is_resumed = token != nullptr;
        if (!reader->is_for_command && !filter->is_point_in_time) scan->origin = &reader->start.origin;
        if (!table_scan_start(scan, filter, error)) return false;
    }
    if (!filter->slot) return true;
    reader->slot_inserts = slot_inserts_create(reader->connection, filter->slot, catalog, reader->scans, error);
    return reader->slot_inserts != nullptr;
}

static struct snapshot_reader *open_reader(struct connection *connection, const struct catalog *catalog,
                                           const struct row_filter *filter, const json_t *token, bool is_for_command,
                                           struct error *error) {
    struct snapshot_reader *reader = create_reader(connection, catalog);
    reader->is_for_command = is_for_command;
    connection_allow_long_statements(connection, true);
    bool ok = start_scans(reader, catalog, filter, token, error) && measure_size(reader, error);
    connection_allow_long_statements(connection, false);
    if (ok) return reader;
    snapshot_reader_destroy(reader);
    return nullptr;
}

struct snapshot_reader *snapshot_reader_open(struct connection *connection, const struct catalog *catalog,
                                             const struct row_filter *filter, const json_t *token,
                                             struct error *error) {
    return open_reader(connection, catalog, filter, token, false, error);
}

struct snapshot_reader *snapshot_reader_open_for_command(struct connection *connection, const struct catalog *catalog,
                                                         const struct row_filter *filter, struct error *error) {
    if (!connection_execute(connection, SNAPSHOT_OPERATION, SQL("SET idle_session_timeout = 0"), error)) return nullptr;
    return open_reader(connection, catalog, filter, nullptr, true, error);
}

struct snapshot_size snapshot_reader_get_size(const struct snapshot_reader *reader) {
    return reader->size;
}

const char *snapshot_reader_get_min_time(const struct snapshot_reader *reader) {
    return reader->start.origin.min_time;
}

static bool read_next_rows(struct snapshot_reader *reader, struct row_batch *batch, struct error *error) {
    row_batch_reset(batch, nullptr);
    while (batch->row_count == 0 && reader->table_index < reader->table_count) {
        if (!table_scan_read_batch(&reader->scans[reader->table_index], batch, error)) return false;
        batch->table_index = reader->table_index;
        if (batch->row_count == 0)
            reader->table_index++;
        else if (reader->slot_inserts && !slot_inserts_filter_batch(reader->slot_inserts, batch, error))
            return false;
    }
    return true;
}

bool snapshot_reader_read_batch(struct snapshot_reader *reader, struct row_batch *batch, struct error *error) {
    connection_allow_long_statements(reader->connection, true);
    bool ok = read_next_rows(reader, batch, error);
    connection_allow_long_statements(reader->connection, false);
    return ok;
}

enum item_kind snapshot_reader_read_item(struct snapshot_reader *reader, struct change *change, struct error *error) {
    struct row_batch *batch = &reader->batch;
    if (batch->row_count == 0 && !snapshot_reader_read_batch(reader, batch, error)) return ITEM_FAILED;
    if (batch->row_count == 0) return ITEM_END;
    *change = row_batch_take_change(batch, ORIGIN_SNAPSHOT, ++reader->row_sequence);
    return ITEM_CHANGE;
}

json_t *snapshot_reader_create_token(const struct snapshot_reader *reader, size_t table_index, struct slice key,
                                     uint64_t row_count) {
    struct snapshot_totals totals = reader->start;
    totals.row_count += row_count;
    json_t *token = snapshot_token_create(&totals);
    for (size_t i = 0; i < reader->table_count; i++) {
        const struct table_scan *scan = &reader->scans[i];
        struct table_progress progress = scan->start;
        if (row_count > 0 && i < table_index) progress.is_done = true;
        bool is_current = row_count > 0 && i == table_index;
        if (is_current && key.len == 0) progress.is_scanned = true;
        snapshot_token_add_table(token, &scan->session.query, &progress,
                                 is_current ? key : buffer_get_slice(&progress.after));
    }
    return token;
}
