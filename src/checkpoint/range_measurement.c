#include "range_measurement.h"

#include <stdio.h>
#include <stdlib.h>

#include "walrelay/base/encoding.h"
#include "walrelay/pgoutput/parser.h"
#include "walrelay/postgres/slot_peek.h"

#define MEASURE_OPERATION "find the rows that were not sent"

/* work_mem lets the server hash the list of streamed rows instead of searching it for each row. */
#define MEASURE_SETTINGS_SQL                                                                                           \
    "SET LOCAL lock_timeout = '1s'; SET LOCAL statement_timeout = 0; SET LOCAL work_mem = '128MB';"

/* The sessions and prepared transactions that may have inserted into a table whose oid is in the array $1. */
#define WRITER_LOCKS_SQL                                                                                               \
    " FROM pg_locks WHERE relation = ANY ($1::oid[]) AND mode = 'RowExclusiveLock' AND granted"                        \
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"

constexpr unsigned MAX_WRITER_CHECKS = 50; /* 20 ms apart */
/* These bound the time and the memory of a peek. Rows beyond them count as unsent. */
constexpr uint64_t MAX_PEEK_WAL_BYTES = 64 << 20;
constexpr size_t MAX_STREAMED_ROWS_BYTES = 8 << 20;
/* Types from this oid on are defined by users, and may be domains over a timestamp. */
constexpr uint32_t FIRST_NORMAL_OBJECT_ID = 16'384;

/* The latest Relation message of one table. */
struct table_layout {
    uint32_t oid;
    size_t column_count;
    int id_index;
    int time_index;
};

/* Collects the inserts that a slot holds for one outbox. */
struct insert_collector {
    const struct range_measurement *measurement;
    const char *time_column;
    struct pgoutput_tuple_storage *storage;
    struct table_layout *layouts;
    size_t layout_count;
    struct buffer row_text;
    struct buffer rows; /* the elements of a text[]: each row's id, a space and its time */
};

static struct table_layout *find_layout(const struct insert_collector *collector, uint32_t oid) {
    for (size_t i = 0; i < collector->layout_count; i++)
        if (collector->layouts[i].oid == oid) return &collector->layouts[i];
    return nullptr;
}

static bool oid_array_contains(const char *array, uint32_t oid) {
    for (char *end; *array && *array != '}'; array = end)
        if (strtoul(array + 1, &end, 10) == oid) return true;
    return false;
}

static void add_relation(struct insert_collector *collector, const struct relation *relation) {
    if (!oid_array_contains(collector->measurement->member_oids, relation->oid)) return;
    struct table_layout *layout = find_layout(collector, relation->oid);
    if (!layout) {
        collector->layouts = memory_reallocate(collector->layouts, (collector->layout_count + 1) * sizeof *layout);
        layout = &collector->layouts[collector->layout_count++];
    }
    *layout = (struct table_layout){
        .oid = relation->oid,
        .column_count = relation->column_count,
        .id_index = relation_find_column(relation, collector->measurement->table->id_column),
        .time_index = relation_find_column(relation, collector->time_column),
    };
}

static void add_insert(struct insert_collector *collector, const struct pgoutput_message *insert) {
    const struct table_layout *layout = find_layout(collector, insert->row.relation_oid);
    if (!layout || collector->rows.len >= MAX_STREAMED_ROWS_BYTES) return;
    if (layout->id_index < 0 || layout->time_index < 0 || insert->row.column_count != layout->column_count) return;
    buffer_reset(&collector->row_text);
    buffer_append(&collector->row_text, insert->row.after.values[layout->id_index]);
    buffer_append_char(&collector->row_text, ' ');
    buffer_append(&collector->row_text, insert->row.after.values[layout->time_index]);
    buffer_append_char(&collector->rows, collector->rows.len > 0 ? ',' : '{');
    buffer_append_quoted(&collector->rows, buffer_get_slice(&collector->row_text), '"');
}

static bool collect_message(void *context, struct slice data, struct error *error) {
    struct insert_collector *collector = context;
    struct pgoutput_message message;
    if (!pgoutput_parse_message(data, collector->storage, &message, error)) return false;
    if (message.kind == PGOUTPUT_RELATION) {
        add_relation(collector, message.relation);
        relation_release(message.relation);
    }
    if (message.kind == PGOUTPUT_INSERT) add_insert(collector, &message);
    return true;
}

/* Stores the WAL flush position, or 0 if the slot has nothing to decode or too much. */
static bool query_peek_end_lsn(const struct range_measurement *measurement, uint64_t *end_lsn, struct error *error) {
    return connection_query_u64(measurement->connection, MEASURE_OPERATION,
                                SQL("SELECT (SELECT flushed - '0/0' FROM pg_replication_slots,"
                                    " pg_current_wal_flush_lsn() flushed WHERE slot_name = $1::name"
                                    " AND flushed - confirmed_flush_lsn BETWEEN 1 AND $2)",
                                    sql_text(measurement->slot), sql_integer(MAX_PEEK_WAL_BYTES)),
                                end_lsn, error);
}

/* Extends `rows_sql` to exclude the rows that the slot will send. An id alone may be reused or NULL. */
static bool exclude_streamed_rows(const struct range_measurement *measurement, const char *time_column,
                                  struct buffer *rows_sql, struct error *error) {
    uint64_t end_lsn;
    if (!query_peek_end_lsn(measurement, &end_lsn, error)) return false;
    if (end_lsn == 0) return true;
    struct insert_collector collector = {
        .measurement = measurement,
        .time_column = time_column,
        .storage = memory_allocate(1, sizeof *collector.storage),
    };
    bool ok =
        slot_peek_read_inserts(measurement->connection, measurement->slot, measurement->catalog->config->publication,
                               end_lsn, collect_message, &collector, error);
    if (ok && collector.rows.len > 0) {
        buffer_append_char(&collector.rows, '}');
        sql_append(rows_sql, SQL(" AND concat($1, ' ', $2) NOT IN (SELECT unnest($3::text[]))",
                                 sql_identifier(measurement->table->id_column), sql_identifier(time_column),
                                 sql_text_slice(buffer_get_slice(&collector.rows))));
    }
    free(collector.layouts);
    free(collector.storage);
    buffer_free(&collector.row_text);
    buffer_free(&collector.rows);
    return ok;
}

/* Appends the FROM and WHERE clauses. A partition is read through its root, on which the role has its privileges; the
 * partition constraint lets the server skip the other partitions. */
static bool append_rows_sql(struct buffer *sql, const struct range_measurement *measurement, struct error *error) {
    sql_append(sql, SQL(" FROM $1 WHERE ($2) AND ($3)", sql_fragment(measurement->table->sql_name),
                        sql_fragment(outbox_table_get_row_filter(measurement->table)),
                        sql_fragment(measurement->condition ? measurement->condition : "true")));
    if (measurement->partition_oid == 0) return true;
    struct sql_argument partition_oid = sql_integer(measurement->partition_oid);
    struct result *constraint =
        connection_query(measurement->connection, MEASURE_OPERATION,
                         SQL("SELECT coalesce(pg_get_partition_constraintdef($1), 'true')", partition_oid), error);
    if (!constraint) return false;
    sql_append(sql,
               SQL(" AND tableoid = $1 AND ($2)", partition_oid, sql_fragment(result_get_string(constraint, 0, 0))));
    result_destroy(constraint);
    return true;
}

static bool query_rows_exist(struct connection *connection, const struct buffer *rows_sql, bool *has_rows,
                             struct error *error) {
    return connection_query_bool(connection, MEASURE_OPERATION,
                                 SQL(MEASURE_SETTINGS_SQL "SELECT EXISTS (SELECT $1)", sql_buffer(rows_sql)), has_rows,
                                 error);
}

/* The result of query_time_range. The times are NULL if no row has one. */
enum range_column { FIRST_TIME_MS, LAST_TIME_MS, SPANS_CURRENT_TIME };

/* `comparison` completes a condition on `time_column`. */
static struct result *query_time_range(struct connection *connection, const struct buffer *rows_sql,
                                       const char *time_column, const char *comparison, struct error *error) {
    return connection_query(
        connection, MEASURE_OPERATION,
        SQL("SELECT least(greatest(floor(extract(epoch FROM first_time) * 1000), -$4 - 1), $4),"
            " least(greatest(ceil(extract(epoch FROM last_time) * 1000), -$4 - 1), $4),"
            " first_time <= now() AND last_time > now()"
            " FROM (SELECT min($1)::timestamptz, max($1)::timestamptz $2 AND $1 $3) times (first_time, last_time)"
            " WHERE first_time IS NOT NULL",
            sql_identifier(time_column), sql_buffer(rows_sql), sql_fragment(comparison), sql_integer(INT64_MAX)),
        error);
}

static void add_time_range(struct unsent_table *entry, uint32_t partition_oid, const struct result *range) {
    if (result_get_row_count(range) == 0) return;
    unsent_table_add_range(entry, (struct unsent_range){.partition_oid = partition_oid,
                                                        .first_time_ms = result_get_i64(range, 0, FIRST_TIME_MS),
                                                        .last_time_ms = result_get_i64(range, 0, LAST_TIME_MS)});
}

/* Rows with a future time get a range of their own, so that they do not keep every row that is inserted until then. */
static bool add_time_ranges(const struct range_measurement *measurement, const struct buffer *rows_sql,
                            struct unsent_table *entry, struct error *error) {
    static const char *const COMPARISONS[] = {"IS NOT NULL", "<= now()", "> now()"};
    for (size_t i = 0; i < COUNT_OF(COMPARISONS); i++) {
        struct result *range =
            query_time_range(measurement->connection, rows_sql, entry->time_column, COMPARISONS[i], error);
        if (!range) return false;
        bool should_split = result_get_row_count(range) > 0 && result_get_bool(range, 0, SPANS_CURRENT_TIME);
        if (!should_split) add_time_range(entry, measurement->partition_oid, range);
        result_destroy(range);
        if (i == 0 && !should_split) break;
    }
    return true;
}

/* Returns the column of the existing ranges, or else the configured one. Returns nullptr unless it can hold a time. */
static const char *find_time_column(const struct range_measurement *measurement, const struct unsent_table *entry) {
    const struct relation *columns = measurement->table->all_columns;
    int index =
        *entry->time_column
            ? relation_find_column(columns, entry->time_column)
            : relation_find_column_normalized(columns, capture_config_get_time_column(measurement->catalog->config));
    if (index < 0) return nullptr;
    uint32_t type_oid = columns->columns[index].type_oid;
    bool is_time = type_oid == TYPE_TIMESTAMPTZ || type_oid == TYPE_TIMESTAMP || type_oid == TYPE_DATE;
    return is_time || type_oid >= FIRST_NORMAL_OBJECT_ID ? columns->columns[index].name : nullptr;
}

/* Returns MEASUREMENT_FAILED after any failed statement. One snapshot serves every query and precedes the peek, so the
 * peek has each streamed row that the queries see. */
static enum measurement_result measure_in_transaction(const struct range_measurement *measurement,
                                                      struct unsent_table *entry, struct buffer *rows_sql,
                                                      struct error *error) {
    struct connection *connection = measurement->connection;
    if (!connection_execute(connection, MEASURE_OPERATION,
                            SQL("BEGIN ISOLATION LEVEL REPEATABLE READ;" MEASURE_SETTINGS_SQL), error))
        return MEASUREMENT_FAILED;
    if (!append_rows_sql(rows_sql, measurement, error)) return MEASUREMENT_FAILED;
    bool has_rows;
    if (!query_rows_exist(connection, rows_sql, &has_rows, error)) return MEASUREMENT_FAILED;
    if (!has_rows) return MEASUREMENT_DONE;
    const char *time_column = find_time_column(measurement, entry);
    if (!time_column) return MEASUREMENT_IMPOSSIBLE;
    if (measurement->slot) {
        if (!exclude_streamed_rows(measurement, time_column, rows_sql, error)) return MEASUREMENT_FAILED;
        if (!query_rows_exist(connection, rows_sql, &has_rows, error)) return MEASUREMENT_FAILED;
        if (!has_rows) return MEASUREMENT_DONE;
    }
    snprintf(entry->time_column, sizeof entry->time_column, "%s", time_column);
    return add_time_ranges(measurement, rows_sql, entry, error) ? MEASUREMENT_DONE : MEASUREMENT_FAILED;
}

static enum measurement_result measure_rows(const struct range_measurement *measurement, struct unsent_table *entry,
                                            struct error *error) {
    struct connection *connection = measurement->connection;
    struct buffer rows_sql = {};
    struct error statement_error = {};
    connection_allow_long_statements(connection, true);
    enum measurement_result result = measure_in_transaction(measurement, entry, &rows_sql, &statement_error);
    connection_allow_long_statements(connection, false);
    buffer_free(&rows_sql);
    if (result == MEASUREMENT_FAILED)
        result = error_requires_action(&statement_error) ? MEASUREMENT_IMPOSSIBLE : MEASUREMENT_DEFERRED;
    if (connection_execute(connection, MEASURE_OPERATION, SQL("ROLLBACK"), error)) return result;
    if (statement_error.kind != ERROR_NONE) *error = statement_error;
    return MEASUREMENT_FAILED;
}

/* A session's transaction that is prepared meanwhile keeps its lock without a pid. */
static enum measurement_result wait_for_transactions(const struct range_measurement *measurement,
                                                     const char *virtual_xids, struct error *error) {
    for (unsigned i = 0; i < MAX_WRITER_CHECKS; i++) {
        bool has_writer;
        if (!connection_query_exists(measurement->connection, MEASURE_OPERATION,
                                     SQL("SELECT pg_sleep(0.02)" WRITER_LOCKS_SQL
                                         " AND (virtualtransaction = ANY ($2::text[]) OR pid IS NULL) LIMIT 1",
                                         sql_text(measurement->member_oids), sql_text(virtual_xids)),
                                     &has_writer, error))
            return MEASUREMENT_FAILED;
        if (!has_writer) return MEASUREMENT_DONE;
    }
    return MEASUREMENT_DEFERRED;
}

/* Waits for the transactions that are writing to the table now, and not for later ones. */
static enum measurement_result wait_for_writers(const struct range_measurement *measurement, struct error *error) {
    struct result *writers = connection_query(
        measurement->connection, MEASURE_OPERATION,
        SQL("SELECT array_agg(virtualtransaction)" WRITER_LOCKS_SQL, sql_text(measurement->member_oids)), error);
    if (!writers) return MEASUREMENT_FAILED;
    enum measurement_result result = MEASUREMENT_DONE;
    if (!result_is_null(writers, 0, 0))
        result = wait_for_transactions(measurement, result_get_string(writers, 0, 0), error);
    result_destroy(writers);
    return result;
}

enum measurement_result range_measurement_run(const struct range_measurement *measurement, struct unsent_table *entry,
                                              struct error *error) {
    enum measurement_result result = MEASUREMENT_DONE;
    if (measurement->should_wait_for_writers) result = wait_for_writers(measurement, error);
    if (result != MEASUREMENT_DONE) return result;
    result = measure_rows(measurement, entry, error);
    if (result == MEASUREMENT_DONE || result == MEASUREMENT_FAILED || !measurement->slot) return result;
    /* The peek may be what failed, for example because no replication slot is free. */
    struct range_measurement without_peek = *measurement;
    without_peek.slot = nullptr;
    return measure_rows(&without_peek, entry, error);
}
