#include "retention_partitions.h"

#define DROP_OPERATION "drop an expired partition"
#define SQLSTATE_LOCK_NOT_AVAILABLE "55P03"
#define SQLSTATE_DEPENDENT_OBJECTS_STILL_EXIST "2BP01"

/* Inserts queue behind a DROP that waits for its lock. This is also less than the default deadlock_timeout, after which
 * a deadlock would abort one of them. */
constexpr uint64_t DROP_LOCK_TIMEOUT_MS = 100;

enum drop_result {
    DROP_SUCCEEDED,
    DROP_NOT_POSSIBLE, /* the partition has a row that must be kept, or other objects depend on it */
    DROP_DEFERRED,     /* the partition has not expired, or is locked */
    DROP_ROOT_LOCKED,
    DROP_FAILED,
};

/* The result of query_partitions. */
enum partition_column { PARTITION_SQL_NAME, PARTITION_IS_EXPIRED, PARTITION_MEMBER_OIDS };

/* Returns, oldest first, the partitions that the role owns and whose upper bound is a finite time. */
static struct result *query_partitions(struct connection *connection, const struct partition_expiry *expiry,
                                       struct error *error) {
    return connection_query(
        connection, "look for expired partitions",
        SQL("WITH bounded AS MATERIALIZED (SELECT c.*,"
            "  substring(pg_get_expr(relpartbound, c.oid) FROM ' TO [(]''([^'']*)''[)]$') AS bound"
            "  FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])"
            "  JOIN pg_inherits ON inhparent = partrelid JOIN pg_class c ON c.oid = inhrelid"
            "  WHERE partrelid = $1 AND partstrat = 'r' AND partnatts = 1 AND attname = $2"
            "  AND pg_has_role(relowner, 'USAGE'))"
            " SELECT relnamespace::regnamespace || '.' || quote_ident(relname), bound::timestamptz <= $3,"
            " (SELECT string_agg(relid::oid::text, ',') FROM pg_partition_tree(oid))"
            " FROM bounded WHERE isfinite(bound::timestamptz) ORDER BY bound::timestamptz",
            sql_integer(expiry->table_oid), sql_text(expiry->time_column), sql_text(expiry->cutoff_time)),
        error);
}

/* Leaves a transaction open unless it returns DROP_SUCCEEDED. The SHARE lock blocks writers of this partition only
 * while its rows are counted; only the DROP locks the root. */
static enum drop_result lock_and_drop(struct connection *connection, const char *sql_name,
                                      const char *removable_condition, struct error *error) {
    uint64_t remaining_row_count;
    connection_allow_long_statements(connection, true);
    bool is_counted = connection_query_u64(
        connection, DROP_OPERATION,
        SQL("BEGIN; SET LOCAL lock_timeout = $1; SET LOCAL statement_timeout = 0; LOCK TABLE $2 IN SHARE MODE;"
            " SELECT (SELECT count(*) FROM $2) - (SELECT count(*) FROM $2 WHERE $3)",
            sql_integer(DROP_LOCK_TIMEOUT_MS), sql_fragment(sql_name), sql_fragment(removable_condition)),
        &remaining_row_count, error);
    connection_allow_long_statements(connection, false);
    if (!is_counted)
        return connection_has_sqlstate(connection, SQLSTATE_LOCK_NOT_AVAILABLE) ? DROP_DEFERRED : DROP_FAILED;
    if (remaining_row_count > 0) return DROP_NOT_POSSIBLE;

    if (connection_execute(connection, DROP_OPERATION, SQL("DROP TABLE $1; COMMIT", sql_fragment(sql_name)), error))
        return DROP_SUCCEEDED;
    if (connection_has_sqlstate(connection, SQLSTATE_LOCK_NOT_AVAILABLE)) return DROP_ROOT_LOCKED;
    if (connection_has_sqlstate(connection, SQLSTATE_DEPENDENT_OBJECTS_STILL_EXIST)) return DROP_NOT_POSSIBLE;
    return DROP_FAILED;
}

static enum drop_result try_drop_partition(struct connection *connection, const char *sql_name,
                                           const char *removable_condition, struct error *error) {
    enum drop_result result = lock_and_drop(connection, sql_name, removable_condition, error);
    if (result == DROP_SUCCEEDED) return result;
    /* The first failure is the one to report. */
    struct error ignored;
    struct error *rollback_error = result == DROP_FAILED ? &ignored : error;
    return connection_execute(connection, DROP_OPERATION, SQL("ROLLBACK"), rollback_error) ? result : DROP_FAILED;
}

bool retention_drop_expired_partitions(struct connection *connection, const struct partition_expiry *expiry,
                                       uint64_t *dropped_count, struct buffer *excluded_oids, struct error *error) {
    struct result *partitions = query_partitions(connection, expiry, error);
    if (!partitions) return false;
    /* Once the root is found locked, trying the next partition would only delay the writers again. */
    bool is_root_locked = false;
    enum drop_result result = DROP_SUCCEEDED;
    for (int row = 0; result != DROP_FAILED && row < result_get_row_count(partitions); row++) {
        result = DROP_DEFERRED;
        if (!is_root_locked && result_get_bool(partitions, row, PARTITION_IS_EXPIRED))
            result = try_drop_partition(connection, result_get_string(partitions, row, PARTITION_SQL_NAME),
                                        expiry->removable_condition, error);
        if (result == DROP_SUCCEEDED) (*dropped_count)++;
        if (result == DROP_ROOT_LOCKED) is_root_locked = true;
        if (result == DROP_DEFERRED || result == DROP_ROOT_LOCKED)
            buffer_printf(excluded_oids, "%s%s", excluded_oids->len > 0 ? "," : "",
                          result_get_string(partitions, row, PARTITION_MEMBER_OIDS));
    }
    result_destroy(partitions);
    return result != DROP_FAILED;
}
