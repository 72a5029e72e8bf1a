#include "walrelay/outbox/retention.h"

#include <stdio.h>

#include "retention_partitions.h"
#include "walrelay/outbox/mark_plan.h"
#include "walrelay/postgres/server.h"
#include "walrelay/postgres/table_name.h"

#define RETENTION_OPERATION "clean up the outbox"

constexpr uint64_t BLOCKS_PER_STATEMENT = 128;

/* The table from which rows are removed, and their archive table. */
struct removal {
    struct connection *connection;
    const struct catalog *catalog;
    const struct outbox_table *table;
    const char *archive_table; /* as configured, or nullptr */
};

/* The archive has an outbox's columns, so a relay that discovers tables by their columns could treat it as one. */
static bool check_archive_unpublished(const struct removal *removal, const char *archive_sql_name,
                                      struct error *error) {
    const char *publication = removal->catalog->config->publication;
    bool is_published;
    if (!connection_query_exists(removal->connection, RETENTION_OPERATION,
                                 SQL("SELECT FROM pg_publication_tables"
                                     " WHERE pubname = $1::name AND format('%I.%I', schemaname, tablename) = $2"
                                     " UNION ALL SELECT WHERE $2::regclass = ANY ($3::oid[])",
                                     sql_text(publication), sql_text(archive_sql_name),
                                     sql_text(buffer_get_string(&removal->catalog->captured_table_oids))),
                                 &is_published, error))
        return false;
    if (!is_published) return true;
    error_set(error, ERROR_ACTION_REQUIRED,
              "the archive table %s is an outbox or is in publication \"%s\", so archived rows could be sent again",
              archive_sql_name, publication);
    return error_set_hint(error, "Set --archive-table to a table that is neither an outbox nor in the publication.");
}

static bool append_archive_statement(struct buffer *sql, const struct removal *removal, const char *condition,
                                     struct arena *arena, struct error *error) {
    struct resolved_table archive;
    if (!table_name_resolve(removal->connection, removal->archive_table, arena, &archive, error)) return false;
    if (archive.oid == 0) {
        error_set(error, ERROR_ACTION_REQUIRED, "the archive table %s does not exist", removal->archive_table);
        return error_set_hint(error, "CREATE TABLE %s (LIKE %s);", removal->archive_table, removal->table->sql_name);
    }
    if (!check_archive_unpublished(removal, archive.sql_name, error)) return false;
    struct result *column_list =
        connection_query(removal->connection, RETENTION_OPERATION,
                         SQL("SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
                             " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped",
                             sql_integer(removal->table->oid)),
                         error);
    if (!column_list) return false;
    /* If a column is added later, RETURNING * makes the statement fail instead of losing the column's values. */
    buffer_printf(sql,
                  "WITH deleted AS (DELETE FROM %s WHERE %s RETURNING *)"
                  " INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT * FROM deleted",
                  removal->table->sql_name, condition, archive.sql_name, result_get_string(column_list, 0, 0));
    result_destroy(column_list);
    return true;
}

/* Appends the statement that deletes or archives the rows that meet `condition`. */
static bool append_removal_statement(struct buffer *sql, const struct removal *removal, const char *condition,
                                     struct error *error) {
    if (!removal->archive_table) {
        buffer_printf(sql, "DELETE FROM %s WHERE %s", removal->table->sql_name, condition);
        return true;
    }
    struct arena arena = {};
    bool ok = append_archive_statement(sql, removal, condition, &arena, error);
    arena_free(&arena);
    return ok;
}

/* Adds a hint after the server has rejected the removal statement. Returns false. */
static bool add_removal_hint(const struct removal *removal, struct error *error) {
    if (!error_requires_action(error)) return false;
    if (!connection_has_sqlstate(removal->connection, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return error_set_hint(error, "The rows' age needs a timestamp column, which --time-column names%s.",
                              removal->archive_table ? ", and the archive table needs every column of the outbox" : "");
    struct sql_argument role = sql_identifier(connection_get_user(removal->connection));
    struct buffer grants = {};
    sql_append(&grants, SQL("GRANT SELECT, DELETE ON $1 TO $2;", sql_fragment(removal->table->sql_name), role));
    if (removal->archive_table)
        sql_append(&grants, SQL(" GRANT INSERT ON $1 TO $2;", sql_fragment(removal->archive_table), role));
    error_set_hint(error, "%s", buffer_get_string(&grants));
    buffer_free(&grants);
    return false;
}

static bool check_removal(const struct removal *removal, struct error *error) {
    const char *time_column = catalog_find_time_column(removal->catalog, removal->table, error);
    if (!time_column) return false;
    /* The real condition reads xmin, which needs SELECT on the whole table. */
    struct buffer condition = {};
    sql_append(&condition, SQL("$1 < now() AND xmin = xmin", sql_identifier(time_column)));
    struct buffer statement = {};
    bool ok = append_removal_statement(&statement, removal, buffer_get_string(&condition), error);
    if (ok && !connection_execute(removal->connection, RETENTION_OPERATION,
                                  SQL(SQL_EXPLAIN_ONLY "$1", sql_buffer(&statement)), error))
        ok = add_removal_hint(removal, error);
    buffer_free(&statement);
    buffer_free(&condition);
    return ok;
}

bool retention_check_tables(struct connection *connection, const struct retention_config *config,
                            const struct catalog *catalog, struct error *error) {
    for (size_t i = 0; i < catalog->table_count; i++) {
        struct removal removal = {
            .connection = connection,
            .catalog = catalog,
            .table = &catalog->tables[i],
            .archive_table = config->archive_table,
        };
        if (!check_removal(&removal, error)) return false;
    }
    return true;
}

bool retention_read_watermark(struct connection *connection, const struct retention_config *config, bool is_polling,
                              struct delivery_watermark *watermark, struct error *error) {
    enum { SNAPSHOT_XMIN, CUTOFF_TIME };
    struct result *result =
        connection_query(connection, RETENTION_OPERATION,
                         SQL("SELECT pg_snapshot_xmin(pg_current_snapshot()), now() - $1 * interval '1 ms'",
                             sql_integer(config->max_age_ms)),
                         error);
    if (!result) return false;
    *watermark = (struct delivery_watermark){.xid = result_get_u64(result, 0, SNAPSHOT_XMIN)};
    snprintf(watermark->cutoff_time, sizeof watermark->cutoff_time, "%s", result_get_string(result, 0, CUTOFF_TIME));
    result_destroy(result);
    if (is_polling) return true;
    return server_query_last_commit_lsn(connection, &watermark->lsn, error);
}

/* A row is removed if it meets all three conditions. The last two begin with " AND ". */
struct pass_conditions {
    const char *time_column;
    struct buffer expired; /* older than the cutoff, committed before the watermark, and not dead-lettered */
    struct buffer sent;    /* marked, or carried by the stream or a snapshot */
    struct buffer outside_droppable_partitions; /* not in a partition that will be dropped whole */
};

static void append_expired_condition(struct buffer *sql, const struct delete_pass_target *target,
                                     const char *time_column) {
    const struct outbox_table *table = target->table;
    sql_append(sql, SQL("$1 < $2::timestamptz", sql_identifier(time_column), sql_text(target->watermark->cutoff_time)));
    /* A partition that is attached during the pass has rows that the watermark does not cover. */
    sql_append(sql, SQL(" AND tableoid = ANY ($1::oid[])",
                        sql_text(buffer_get_string(&target->catalog->captured_table_oids))));
    if (!target->should_ignore_row_filter)
        sql_append(sql, SQL(" AND ($1)", sql_fragment(outbox_table_get_row_filter(table))));
    /* A row's xmin has 32 bits and is kept when the row is frozen, so a row counts as later than the watermark only if
     * its xmin lies between the watermark's xid and the current xmax, modulo 2^32. */
    sql_append(sql, SQL(" AND ((xmin::text::int8 - $1) & 4294967295)"
                        " >= (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8 - $1)",
                        sql_integer(target->watermark->xid)));
    dead_letter_table_append_exclusion(sql, target->dead_letters, table->id_column, nullptr);
}

static bool append_sent_condition(struct buffer *sql, const struct delete_pass_target *target, struct error *error) {
    if (!target->mark_config->is_enabled) {
        buffer_printf(sql, " AND NOT %s", target->unsent_condition);
        return true;
    }
    struct mark_plan plan = {};
    bool ok =
        mark_plan_load(target->dead_letters->connection, target->mark_config, target->table->sql_name, &plan, error);
    if (ok) row_condition_append(sql, &(struct row_condition){.plan = &plan, .state = ROW_PUBLISHED});
    mark_plan_free(&plan);
    return ok;
}

/* Drops the expired partitions, and sets `conditions->outside_droppable_partitions`. */
static bool drop_partitions(struct delete_pass *pass, const struct delete_pass_target *target,
                            struct pass_conditions *conditions, struct error *error) {
    struct buffer removable = {};
    buffer_printf(&removable, "%s%s", buffer_get_string(&conditions->expired), buffer_get_string(&conditions->sent));
    struct partition_expiry expiry = {
        .table_oid = target->table->oid,
        .time_column = conditions->time_column,
        .cutoff_time = target->watermark->cutoff_time,
        /* Rows must be archived first, so with an archive only an empty partition is dropped. */
        .removable_condition = target->config->archive_table ? "false" : buffer_get_string(&removable),
    };
    struct buffer excluded_oids = {};
    bool ok = retention_drop_expired_partitions(target->dead_letters->connection, &expiry,
                                                &pass->dropped_partition_count, &excluded_oids, error);
    buffer_printf(&conditions->outside_droppable_partitions, " AND tableoid <> ALL ('{%s}')",
                  buffer_get_string(&excluded_oids));
    buffer_free(&excluded_oids);
    buffer_free(&removable);
    return ok;
}

/* Finds the first and last block with a row to remove, and counts the rows to keep. An index on the time column makes
 * this cheap. Scanning the block range afterwards costs the same with or without an index. */
static bool search_expired_rows(struct delete_pass *pass, const struct removal *removal,
                                const struct pass_conditions *conditions, struct error *error) {
    enum { FIRST_BLOCK, END_BLOCK, KEPT_COUNT, FIRST_KEPT_TIME, LAST_KEPT_TIME };
    connection_allow_long_statements(removal->connection, true);
    struct result *result =
        connection_query(removal->connection, RETENTION_OPERATION,
                         SQL("SET LOCAL statement_timeout = 0;"
                             " SELECT (min(tid) FILTER (WHERE is_sent AND is_due)::text::point)[0]::int8,"
                             " (max(tid) FILTER (WHERE is_sent AND is_due)::text::point)[0]::int8 + 1,"
                             " count(*) FILTER (WHERE NOT is_sent), min(row_time) FILTER (WHERE NOT is_sent),"
                             " max(row_time) FILTER (WHERE NOT is_sent)"
                             " FROM (SELECT ctid, $1, (true$2) IS TRUE, true$3 FROM $4 WHERE $5 OFFSET 0)"
                             " expired (tid, row_time, is_sent, is_due)",
                             sql_identifier(conditions->time_column), sql_buffer(&conditions->sent),
                             sql_buffer(&conditions->outside_droppable_partitions),
                             sql_fragment(removal->table->sql_name), sql_buffer(&conditions->expired)),
                         error);
    connection_allow_long_statements(removal->connection, false);
    if (!result) return false;
    pass->next_block = result_get_u64(result, 0, FIRST_BLOCK);
    pass->end_block = result_get_u64(result, 0, END_BLOCK);
    struct kept_rows *kept = &pass->kept;
    kept->count = result_get_u64(result, 0, KEPT_COUNT);
    snprintf(kept->first_time, sizeof kept->first_time, "%s", result_get_string(result, 0, FIRST_KEPT_TIME));
    snprintf(kept->last_time, sizeof kept->last_time, "%s", result_get_string(result, 0, LAST_KEPT_TIME));
    result_destroy(result);
    return true;
}

/* `conditions` is zeroed, and the caller frees its buffers. */
static bool prepare_pass(struct delete_pass *pass, const struct delete_pass_target *target,
                         struct pass_conditions *conditions, struct error *error) {
    struct removal removal = {
        .connection = target->dead_letters->connection,
        .catalog = target->catalog,
        .table = target->table,
        .archive_table = target->config->archive_table,
    };
    conditions->time_column = catalog_find_time_column(target->catalog, target->table, error);
    if (!conditions->time_column) return false;
    append_expired_condition(&conditions->expired, target, conditions->time_column);
    if (!append_sent_condition(&conditions->sent, target, error)) return false;
    if (!drop_partitions(pass, target, conditions, error)) return false;
    if (!search_expired_rows(pass, &removal, conditions, error)) return false;

    struct buffer condition = {};
    buffer_printf(&condition, "%s%s%s AND ctid >= $1 AND ctid < $2", buffer_get_string(&conditions->expired),
                  buffer_get_string(&conditions->sent), buffer_get_string(&conditions->outside_droppable_partitions));
    bool ok = append_removal_statement(&pass->statement, &removal, buffer_get_string(&condition), error);
    buffer_free(&condition);
    return ok;
}

bool delete_pass_begin(struct delete_pass *pass, const struct delete_pass_target *target, struct error *error) {
    buffer_reset(&pass->statement);
    struct pass_conditions conditions = {};
    bool ok = prepare_pass(pass, target, &conditions, error);
    buffer_free(&conditions.expired);
    buffer_free(&conditions.sent);
    buffer_free(&conditions.outside_droppable_partitions);
    return ok;
}

bool delete_pass_continue(struct delete_pass *pass, struct connection *connection, struct error *error) {
    uint64_t end_block = min_u64(pass->next_block + BLOCKS_PER_STATEMENT, pass->end_block);
    struct result *result =
        connection_query(connection, RETENTION_OPERATION,
                         SQL("DEALLOCATE ALL; PREPARE delete_pass (tid, tid) AS $1;"
                             " EXECUTE delete_pass (format('(%s,0)', $2)::tid, format('(%s,0)', $3)::tid)",
                             sql_buffer(&pass->statement), sql_integer(pass->next_block), sql_integer(end_block)),
                         error);
    if (!result) return false;
    pass->removed_row_count += result_get_affected_row_count(result);
    pass->next_block = end_block;
    result_destroy(result);
    return true;
}
