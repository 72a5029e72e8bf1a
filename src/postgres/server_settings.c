#include "walrelay/postgres/server_settings.h"

#include "walrelay/postgres/server.h"

/* pg_stat_replication hides most columns of other roles' rows, but a physical walsender is one without a database. */
#define STANDBYS_CTE                                                                                                   \
    "standbys AS (SELECT a.application_name AS name FROM pg_stat_replication JOIN pg_stat_activity a USING (pid)"      \
    " WHERE datid IS NULL AND a.application_name !~ '^(pg_basebackup|pg_receivewal|barman_.*)$')"

/* Returns nullptr for NULL. */
static const char *copy_column(struct arena *arena, const struct result *result, int column) {
    return arena_copy(arena, result_get_slice(result, 0, column)).ptr;
}

static bool load_limits(struct connection *connection, const char *slot, struct arena *arena,
                        struct server_settings *settings, struct error *error) {
    enum { MAX_SENDERS, FREE_SENDERS, WAL_LIMIT, RETAINED_WAL, IS_PAST_LIMIT, IS_FAILOVER };
    struct result *result = connection_query(
        connection, "read the server's settings",
        SQL("SELECT max_senders, max_senders - (SELECT count(*) FROM pg_stat_replication),"
            " nullif(current_setting('max_slot_wal_keep_size'), '-1'),"
            " pg_size_pretty(pg_current_wal_lsn() - restart_lsn), wal_status = 'unreserved', $1"
            " FROM CAST(current_setting('max_wal_senders') AS int) max_senders"
            " LEFT JOIN pg_replication_slots ON slot_name = $2",
            sql_fragment(connection_has_version(connection, 17) ? "failover" : "false"), sql_text(slot)),
        error);
    if (!result) return false;
    settings->max_wal_senders = result_get_u64(result, 0, MAX_SENDERS);
    settings->free_wal_sender_count = result_get_u64(result, 0, FREE_SENDERS);
    settings->max_slot_wal_keep_size = copy_column(arena, result, WAL_LIMIT);
    settings->retained_wal_size = copy_column(arena, result, RETAINED_WAL);
    settings->is_slot_past_wal_limit = result_get_bool(result, 0, IS_PAST_LIMIT);
    settings->is_failover_slot = result_get_bool(result, 0, IS_FAILOVER);
    result_destroy(result);
    return true;
}

/* The setting is "a, b" or "[FIRST|ANY] n (a, b)". Names match application_name in any letter case, and * matches every
 * name. The corrected list has the connected standbys in place of *. */
static bool load_synchronous_standby_names(struct connection *connection, struct arena *arena,
                                           struct server_settings *settings, struct error *error) {
    enum { CURRENT_NAMES, CORRECTED_NAMES };
    struct result *result = connection_query(
        connection, "read synchronous_standby_names",
        SQL("WITH " STANDBYS_CTE ","
            " setting AS (SELECT name_list, coalesce(substring(name_list FROM '^[^(\"]*[(]'), '') AS prefix"
            "  FROM current_setting('synchronous_standby_names') name_list),"
            " listed AS (SELECT coalesce(replace(m[1], '\"\"', '\"'), m[2]) AS name, list_index FROM setting,"
            "  regexp_matches(substr(name_list, length(prefix) + 1), '\"((?:[^\"]|\"\")*)\"|([^[:space:],)]+)', 'g')"
            "  WITH ORDINALITY matches (m, list_index)),"
            " relay AS (SELECT name FROM listed WHERE lower(name) IN ('*', "
            "lower(current_setting('application_name')))),"
            " expanded AS (SELECT coalesce(s.name, l.name) AS name, min(list_index) AS list_index FROM listed l"
            "  LEFT JOIN standbys s ON l.name = '*' GROUP BY 1)"
            " SELECT nullif(name_list, ''), CASE WHEN EXISTS (SELECT FROM relay) THEN quote_literal(coalesce(prefix ||"
            "  (SELECT string_agg(quote_ident(name), ', ' ORDER BY list_index) FROM expanded"
            "   WHERE name NOT IN (TABLE relay)) ||"
            "  CASE prefix WHEN '' THEN '' ELSE ')' END, '')) END FROM setting"),
        error);
    if (!result) return false;
    settings->synchronous_standby_names = copy_column(arena, result, CURRENT_NAMES);
    settings->corrected_standby_names = copy_column(arena, result, CORRECTED_NAMES);
    result_destroy(result);
    return true;
}

static bool load_standbys(struct connection *connection, struct arena *arena, struct server_settings *settings,
                          struct error *error) {
    enum { STANDBY_COUNT, HAS_SYNC_WORKER, ACTIVE_SLOTS, SYNCHRONIZED_SLOTS, INACTIVE_SLOTS };
    struct result *result = connection_query(
        connection, "look for standbys",
        SQL("WITH " STANDBYS_CTE ", active_slots AS (SELECT slot_name::text FROM pg_replication_slots"
            "  WHERE slot_type = 'physical' AND active AND NOT temporary)"
            " SELECT (SELECT count(*) FROM standbys),"
            " EXISTS (SELECT FROM pg_stat_activity WHERE application_name ~ 'slotsync worker$'),"
            " (SELECT string_agg(slot_name, ', ' ORDER BY slot_name) FROM active_slots), synchronized_slots,"
            " (SELECT string_agg(m[1], ', ') FROM regexp_matches(lower(synchronized_slots), '([a-z0-9_]+)', 'g') m"
            "  WHERE m[1] NOT IN (TABLE active_slots))"
            " FROM nullif(current_setting('synchronized_standby_slots', true), '') synchronized_slots"),
        error);
    if (!result) return false;
    settings->standby_count = result_get_u64(result, 0, STANDBY_COUNT);
    settings->has_slot_sync_worker = result_get_bool(result, 0, HAS_SYNC_WORKER);
    settings->active_physical_slots = copy_column(arena, result, ACTIVE_SLOTS);
    settings->synchronized_standby_slots = copy_column(arena, result, SYNCHRONIZED_SLOTS);
    settings->inactive_standby_slots = copy_column(arena, result, INACTIVE_SLOTS);
    result_destroy(result);
    return true;
}

bool server_settings_load(struct connection *connection, const char *slot, struct arena *arena,
                          struct server_settings *settings, struct error *error) {
    if (!load_limits(connection, slot, arena, settings, error)) return false;
    if (!server_query_slot_in_use(connection, slot, &settings->is_slot_in_use, error)) return false;
    if (!load_synchronous_standby_names(connection, arena, settings, error)) return false;
    return load_standbys(connection, arena, settings, error);
}
