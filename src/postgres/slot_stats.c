#include "walrelay/postgres/slot_stats.h"

#include <stdio.h>

#include "walrelay/postgres/server.h"
#include "walrelay/postgres/slot.h"

static bool load_sizes(struct connection *connection, const char *slot, const struct catalog *catalog,
                       struct slot_stats *stats, struct error *error) {
    enum { WAL_END_LSN, UNCONFIRMED_BYTES, RETAINED_BYTES, HAS_LIMIT, HEADROOM_BYTES, OUTBOX_BYTES, OUTBOX_ROWS };
    /* During the initial snapshot, the staging slot retains the WAL. */
    char staging_slot[NAME_SIZE];
    slot_get_staging_name(slot, staging_slot);
    struct result *result = connection_query(
        connection, "measure the slot",
        SQL("SELECT wal_end, greatest(wal_end - confirmed, 0), greatest(wal_end - restart, 0),"
            " current_setting('max_slot_wal_keep_size') <> '-1' AND slots > 0, greatest(headroom, 0), bytes, rows"
            " FROM pg_current_wal_lsn() wal_end, (SELECT count(*), min(confirmed_flush_lsn), min(restart_lsn),"
            "  min(safe_wal_size) FROM pg_replication_slots WHERE slot_name IN ($1, $2))"
            "  s (slots, confirmed, restart, headroom),"
            " (SELECT sum(pg_total_relation_size(oid)), sum(greatest(reltuples, 0))::int8 FROM pg_class"
            "  WHERE oid = ANY ($3::oid[]) AND relkind = 'r') t (bytes, rows)",
            sql_text(slot), sql_text(staging_slot),
            sql_text(catalog->table_count > 0 ? buffer_get_string(&catalog->captured_table_oids) : "{}")),
        error);
    if (!result) return false;
    *stats = (struct slot_stats){
        .wal_end_lsn = result_get_lsn(result, 0, WAL_END_LSN),
        .unconfirmed_bytes = result_get_u64(result, 0, UNCONFIRMED_BYTES),
        .retained_bytes = result_get_u64(result, 0, RETAINED_BYTES),
        .has_retention_limit = result_get_bool(result, 0, HAS_LIMIT),
        .headroom_bytes = result_get_u64(result, 0, HEADROOM_BYTES),
        .outbox_bytes = result_get_u64(result, 0, OUTBOX_BYTES),
        .outbox_row_count = result_get_u64(result, 0, OUTBOX_ROWS),
    };
    result_destroy(result);
    return true;
}

bool slot_stats_load(struct connection *connection, const char *slot, const struct catalog *catalog,
                     struct slot_stats *stats, struct error *error) {
    struct slot_status status;
    if (!slot_query_status(connection, slot, &status, error)) return false;
    if (!load_sizes(connection, slot, catalog, stats, error)) return false;
    stats->state = status.state;

    struct buffer holder = {};
    bool ok = server_describe_slot_holder(connection, slot, status.is_active, &holder, error);
    snprintf(stats->holder, sizeof stats->holder, "%s", buffer_get_string(&holder));
    buffer_free(&holder);
    return ok;
}
