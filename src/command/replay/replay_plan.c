#include "walrelay/command/replay/replay_plan.h"

#include <inttypes.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/command/selection.h"
#include "walrelay/outbox/mark_plan.h"
#include "walrelay/postgres/server.h"

#define READ_OPERATION "read the table"

/* How long to wait for a running relay to confirm the captured rows. */
constexpr uint64_t SLOT_WAIT_TIMEOUT_MS = 5'000;
constexpr uint64_t SLOT_POLL_INTERVAL_MS = 50;

/* Logs a warning when `table` has no row as old as `since`, because older rows may have been deleted. */
static bool check_oldest_row(const struct database_client *database, const struct outbox_table *table,
                             const char *since, struct replay_plan *plan, struct error *error) {
    const char *time_column = catalog_find_time_column(&database->catalog, table, error);
    if (!time_column) return false;
    struct buffer since_sql = {};
    selection_append_timestamp(&since_sql, since);
    struct result *result =
        connection_query(database->connection, READ_OPERATION,
                         SQL("SET LOCAL statement_timeout = 0; SELECT (SELECT min($1) FROM $2 WHERE $3)"
                             " WHERE NOT EXISTS (SELECT FROM $2 WHERE ($3) AND $1 <= $4)",
                             sql_identifier(time_column), sql_fragment(table->sql_name),
                             sql_fragment(outbox_table_get_row_filter(table)), sql_buffer(&since_sql)),
                         error);
    buffer_free(&since_sql);
    if (!result) return false;
    if (result_get_row_count(result) > 0) {
        const char *oldest_time = result_get_string(result, 0, 0);
        log_message(LOG_LEVEL_WARNING, "table %s has no row as old as --since %s: %s%s", table->sql_name, since,
                    *oldest_time ? "its oldest row is from " : "it has no row with a time", oldest_time);
        plan->is_since_before_oldest_row = true;
    }
    result_destroy(result);
    return true;
}

/* Appends the terms for rows that have no dead letter and, with --mark-published, are marked as published. */
static bool append_completed_condition(struct buffer *sql, const struct database_client *database,
                                       const struct dead_letter_table *dead_letters, const struct outbox_table *table,
                                       struct error *error) {
    const struct mark_config *marks = database->config->marks;
    struct mark_plan mark_plan = {};
    bool ok = true;
    if (marks->is_enabled) ok = mark_plan_load(database->connection, marks, table->sql_name, &mark_plan, error);
    struct row_condition condition = {
        .plan = mark_plan.table ? &mark_plan : nullptr,
        .state = ROW_PUBLISHED,
        .dead_letters = dead_letters,
        .id_column = table->id_column,
        .source = table->all_columns,
    };
    if (ok) row_condition_append(sql, &condition);
    mark_plan_free(&mark_plan);
    return ok;
}

/* Adds the rows that satisfy `selected_condition` but not `completed_condition` to `plan->excluded_row_count`. */
static bool count_excluded_rows(struct connection *connection, const struct outbox_table *table,
                                const char *selected_condition, const struct buffer *completed_condition,
                                struct replay_plan *plan, struct error *error) {
    if (completed_condition->len == 0) return true;
    uint64_t row_count;
    if (!connection_query_u64(connection, READ_OPERATION,
                              SQL("SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = 0;"
                                  " SELECT (SELECT count(*) FROM $1 WHERE ($2)$3) -"
                                  " (SELECT count(*) FROM $1 WHERE ($2)$3$4)",
                                  sql_fragment(table->sql_name), sql_fragment(outbox_table_get_row_filter(table)),
                                  sql_fragment(selected_condition), sql_buffer(completed_condition)),
                              &row_count, error))
        return false;
    plan->excluded_row_count += row_count;
    return true;
}

/* Narrows `conditions` to the rows that the relay has delivered. In the original topic, a copy of an event that the
 * relay has yet to send could overtake an earlier event with the same key. */
static bool exclude_undelivered_rows(const struct database_client *database, struct string_list *conditions,
                                     struct replay_plan *plan, struct error *error) {
    struct dead_letter_table dead_letters = {
        .connection = database->connection,
        .slot = database->slot_name,
        .publication = database->config->capture->publication,
    };
    struct string_list narrowed_conditions = {};
    bool ok = dead_letter_table_find(&dead_letters, database->config->dead_letter->table, error);
    for (size_t i = 0; ok && i < database->catalog.table_count; i++) {
        const struct outbox_table *table = &database->catalog.tables[i];
        struct buffer completed = {};
        ok = append_completed_condition(&completed, database, &dead_letters, table, error);
        if (ok) ok = count_excluded_rows(database->connection, table, conditions->items[i], &completed, plan, error);
        struct buffer narrowed = {};
        buffer_printf(&narrowed, "%s%s", conditions->items[i], buffer_get_string(&completed));
        string_list_add(&narrowed_conditions, buffer_get_slice(&narrowed));
        buffer_free(&narrowed);
        buffer_free(&completed);
    }
    dead_letter_table_free(&dead_letters);
    string_list_free(conditions);
    *conditions = narrowed_conditions;
    return ok;
}

static struct snapshot_reader *open_reader(const struct database_client *database, const struct command_config *command,
                                           struct replay_plan *plan, struct error *error) {
    /* Only the rows that exist now are checked against the relay's progress. */
    struct row_filter filter = {.is_point_in_time = command->replay.uses_original_topics};
    bool ok = selection_build_conditions(&command->selection, database, &filter.conditions, error);
    if (ok && command->replay.uses_original_topics)
        ok = exclude_undelivered_rows(database, &filter.conditions, plan, error);
    struct snapshot_reader *reader =
        ok ? snapshot_reader_open_for_command(database->connection, &database->catalog, &filter, error) : nullptr;
    string_list_free(&filter.conditions);
    if (!reader) selection_add_where_hint(&command->selection, error);
    return reader;
}

/* Sets `plan->is_slot_behind`. Without marks, the only proof that the captured rows were delivered is a slot that has
 * confirmed the WAL up to the capture. */
static bool wait_for_slot(const struct database_client *database, struct replay_plan *plan, struct error *error) {
    uint64_t capture_lsn;
    bool is_slot_in_use;
    if (!server_query_flush_lsn(database->connection, &capture_lsn, error)) return false;
    if (!server_query_slot_in_use(database->connection, database->slot_name, &is_slot_in_use, error)) return false;
    uint64_t deadline_ms = clock_get_monotonic_ms() + SLOT_WAIT_TIMEOUT_MS;
    while (true) {
        if (!connection_query_exists(
                database->connection, "look up the slot",
                SQL("SELECT FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2",
                    sql_text(database->slot_name), sql_lsn(capture_lsn)),
                &plan->is_slot_behind, error))
            return false;
        if (!plan->is_slot_behind || !is_slot_in_use || clock_get_monotonic_ms() >= deadline_ms) return true;
        cancel_token_sleep(nullptr, SLOT_POLL_INTERVAL_MS);
    }
}

static uint64_t count_distinct_strings(const struct string_list *list) {
    uint64_t distinct_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        size_t first_index = 0;
        while (strcmp(list->items[first_index], list->items[i]) != 0) first_index++;
        if (first_index == i) distinct_count++;
    }
    return distinct_count;
}

static void log_warnings(const struct database_client *database, const struct row_selection_config *selection,
                         const struct replay_plan *plan) {
    if (plan->excluded_row_count > 0)
        log_message(LOG_LEVEL_WARNING, "%" PRIu64 " of the selected rows are left to the relay: they are parked%s",
                    plan->excluded_row_count,
                    database->config->marks->is_enabled ? " or not yet marked" : ", or queued behind a parked event");
    if (plan->missing_id_count > 0)
        log_message(LOG_LEVEL_WARNING,
                    "%" PRIu64 " of the %zu ids match no selected row; `walrelay find ID` shows an event's status",
                    plan->missing_id_count, selection->ids.count);
    if (plan->is_slot_behind)
        log_message(LOG_LEVEL_WARNING,
                    "slot \"%s\" is inactive or behind: a selected row that the relay has not delivered yet is sent "
                    "now, possibly before earlier events of its key, and later again by the relay",
                    database->slot_name);
}

struct snapshot_reader *replay_plan_capture_rows(const struct database_client *database,
                                                 const struct command_config *command, struct replay_plan *plan,
                                                 struct error *error) {
    const struct row_selection_config *selection = &command->selection;
    *plan = (struct replay_plan){};
    /* These queries may scan whole tables. */
    server_enable_connection_check(database->connection);
    connection_allow_long_statements(database->connection, true);
    struct snapshot_reader *reader = open_reader(database, command, plan, error);
    bool ok = reader != nullptr;
    for (size_t i = 0; ok && selection->since && i < database->catalog.table_count; i++)
        ok = check_oldest_row(database, &database->catalog.tables[i], selection->since, plan, error);
    connection_allow_long_statements(database->connection, false);

    if (ok) plan->row_count = snapshot_reader_get_size(reader).remaining_row_count;
    bool can_overtake_relay = command->replay.uses_original_topics && !database->config->marks->is_enabled;
    if (ok && can_overtake_relay && plan->row_count > 0) ok = wait_for_slot(database, plan, error);
    if (!ok) {
        snapshot_reader_destroy(reader);
        return nullptr;
    }
    uint64_t id_count = count_distinct_strings(&selection->ids);
    plan->missing_id_count = id_count - min_u64(id_count, plan->row_count + plan->excluded_row_count);
    log_warnings(database, selection, plan);
    return reader;
}
