/* The checks of row marks, polling and retention, and of the indexes that they need. */
#include "checks.h"
#include "walrelay/outbox/mark_plan.h"
#include "walrelay/outbox/mark_sql.h"
#include "walrelay/outbox/retention.h"
#include "walrelay/snapshot/table_order.h"

#define INDEX_OPERATION "look for an index"

bool check_marks(struct check_context *context) {
    const struct mark_config *marks = &context->config->marks;
    if (!marks->is_enabled) return false;
    struct error error;
    if (!marks_check_tables(context->database.connection, marks, &context->database.catalog, &error))
        return check_report_problem(context, &error);
    return check_report_ok(context, "the role can mark the rows of the outbox tables");
}

bool check_retention(struct check_context *context) {
    const struct retention_config *retention = &context->config->retention;
    if (retention->max_age_ms == 0) return false;
    struct error error;
    if (!retention_check_tables(context->database.connection, retention, &context->database.catalog, &error))
        return check_report_problem(context, &error);
    return check_report_ok(context, "the role can %s old rows", retention->archive_table ? "archive" : "delete");
}

/* Reports `error` as a warning whose hint creates an index on `column`. `condition` is the predicate of a partial
 * index, or nullptr for a full index. */
static void report_missing_index(struct check_context *context, const struct outbox_table *table, const char *column,
                                 const char *condition, struct error *error) {
    bool is_partitioned;
    if (!connection_query_exists(context->database.connection, INDEX_OPERATION,
                                 SQL("SELECT FROM pg_partitioned_table WHERE partrelid = $1", sql_integer(table->oid)),
                                 &is_partitioned, error)) {
        check_report_warning(context, error);
        return;
    }
    struct buffer hint = {};
    /* CONCURRENTLY is not supported on a partitioned table. */
    buffer_append_string(&hint, is_partitioned
                                    ? "This blocks writes, unless each partition has the index already: CREATE INDEX"
                                    : "CREATE INDEX CONCURRENTLY");
    sql_append(&hint, SQL(" ON $1 ($2)", sql_fragment(table->sql_name), sql_identifier(column)));
    if (condition) buffer_printf(&hint, " WHERE %s", condition);
    error_set_hint(error, "%s;", buffer_get_string(&hint));
    buffer_free(&hint);
    check_report_warning(context, error);
}

/* Uses EXPLAIN to determine whether an index covers `condition`, in which case the plan has no Filter. */
static bool query_is_indexed(struct connection *connection, const struct outbox_table *table, const char *condition,
                             bool *is_indexed, struct error *error) {
    struct result *plan =
        connection_query(connection, INDEX_OPERATION,
                         SQL("SET LOCAL enable_seqscan = off; EXPLAIN (FORMAT JSON) SELECT FROM $1 WHERE $2",
                             sql_fragment(table->sql_name), sql_fragment(condition)),
                         error);
    if (!plan) return false;
    *is_indexed = strstr(result_get_string(plan, 0, 0), "\"Filter\":") == nullptr;
    result_destroy(plan);
    return true;
}

/* A partial index may or may not also exclude the failed rows, so both predicates are tried. */
static bool query_has_poll_index(struct connection *connection, const struct outbox_table *table,
                                 struct mark_plan *plan, bool *is_indexed, struct error *error) {
    const char *unpublished = buffer_get_string(&plan->unmarked_condition);
    if (!query_is_indexed(connection, table, unpublished, is_indexed, error)) return false;
    if (*is_indexed || plan->not_failed_condition.len == 0) return true;
    const char *unmarked =
        arena_printf(&plan->arena, "%s AND %s", unpublished, buffer_get_string(&plan->not_failed_condition));
    return query_is_indexed(connection, table, unmarked, is_indexed, error);
}

static void check_table_poll_index(struct check_context *context, const struct outbox_table *table) {
    struct connection *connection = context->database.connection;
    struct mark_plan plan;
    struct error error;
    bool is_indexed = false;
    bool ok = mark_plan_load(connection, &context->config->marks, table->sql_name, &plan, &error);
    if (ok) ok = query_has_poll_index(connection, table, &plan, &is_indexed, &error);
    if (!ok) {
        check_report_warning(context, &error);
    } else if (!is_indexed) {
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "no index covers the unmarked rows of %s, so each poll scans the whole table", table->sql_name);
        report_missing_index(context, table, table->id_column, buffer_get_string(&plan.unmarked_condition), &error);
    }
    mark_plan_free(&plan);
}

bool check_poll_index(struct check_context *context) {
    const struct catalog *catalog = &context->database.catalog;
    for (size_t i = 0; i < catalog->table_count; i++) check_table_poll_index(context, &catalog->tables[i]);
    return check_report_ok(context, "an index covers the unmarked rows");
}

static void check_table_order(struct check_context *context, const struct outbox_table *table) {
    if (outbox_table_has_integer_id(table)) return;
    struct table_order order = {};
    struct error error;
    bool is_loaded = table_order_load(context->database.connection, &context->config->capture, table, &order, &error);
    bool is_unique = order.is_unique;
    table_order_free(&order);
    if (is_loaded && is_unique) return;
    if (is_loaded) {
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "%s has no integer id or primary key, so polled rows are ordered by time and then by their location "
                  "in the table: the events of one transaction may be sent in any order",
                  table->sql_name);
        error_set_hint(&error,
                       "Set --order-by to a column that increases with each insert. To add one, which rewrites the "
                       "table: ALTER TABLE %s ADD seq bigint GENERATED BY DEFAULT AS IDENTITY;",
                       table->sql_name);
    }
    check_report_warning(context, &error);
}

bool check_poll_order(struct check_context *context) {
    if (context->config->capture.order_by.count > 0)
        return check_report_ok(context, "polled rows are ordered by --order-by");
    const struct catalog *catalog = &context->database.catalog;
    for (size_t i = 0; i < catalog->table_count; i++) check_table_order(context, &catalog->tables[i]);
    return check_report_ok(context, "polled rows are ordered by an integer id or a unique column");
}

/* Requires, on the table or on each of its partitions, an index whose first column is the time column. EXPLAIN is not
 * used, because the planner would also accept an index with the time in a later column, and scan that whole index. */
static void check_table_retention_index(struct check_context *context, const struct outbox_table *table) {
    struct error error;
    const char *time_column = catalog_find_time_column(&context->database.catalog, table, &error);
    if (!time_column) {
        check_report_warning(context, &error);
        return;
    }
    bool lacks_index = false;
    bool ok = connection_query_exists(
        context->database.connection, INDEX_OPERATION,
        SQL("WITH RECURSIVE tree (oid) AS (SELECT $1::oid"
            "  UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid)"
            " SELECT FROM tree JOIN pg_class c USING (oid) JOIN pg_attribute ON attrelid = c.oid AND attname = $2"
            " WHERE relkind = 'r' AND NOT EXISTS (SELECT FROM pg_index"
            "  WHERE indrelid = c.oid AND indisvalid AND indkey[0] = attnum AND indpred IS NULL)",
            sql_integer(table->oid), sql_text(time_column)),
        &lacks_index, &error);
    if (!ok) {
        check_report_warning(context, &error);
    } else if (lacks_index) {
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "no index covers the old rows of %s, so each pass of --retain scans the whole table",
                  table->sql_name);
        report_missing_index(context, table, time_column, nullptr, &error);
    }
}

bool check_retention_index(struct check_context *context) {
    const struct catalog *catalog = &context->database.catalog;
    for (size_t i = 0; i < catalog->table_count; i++) check_table_retention_index(context, &catalog->tables[i]);
    return check_report_ok(context, "an index covers the old rows");
}
