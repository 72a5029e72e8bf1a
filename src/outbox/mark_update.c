#include "mark_update.h"

#include <stdio.h>
#include <stdlib.h>

#include "walrelay/base/encoding.h"
#include "walrelay/record/relation_plan.h"

/* A mark must be on disk before the slot advances past its event. An outbox's statistics are usually stale, and could
 * make the planner scan the whole table for each batch. */
#define MARK_SETTINGS_SQL                                                                                              \
    "SET LOCAL synchronous_commit = on; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;"              \
    " SET LOCAL enable_mergejoin = off;"

/* Whether the UPDATE earlier in this transaction has skipped or written the row. A visible row whose xmin is in
 * progress was written by this transaction, or by a trigger's subtransaction. */
#define WAS_UPDATE_TARGET_SQL                                                                                          \
    "CASE WHEN xmin = walrelay_xmin THEN true WHEN age(xmin) NOT BETWEEN -1000000 AND 0 THEN false"                    \
    " ELSE pg_xact_status((pg_current_xact_id_if_assigned()::text::int8 - age(xmin))::text::xid8) = 'in progress' END"

/* Fails the statement with SQLSTATE_CARDINALITY_VIOLATION if that is so. The failure rolls back whatever else the
 * trigger has changed, so the next attempt still recognises the row. */
#define REJECT_UNDONE_MARK_SQL "CASE WHEN " WAS_UPDATE_TARGET_SQL " THEN (SELECT generate_series(1, 2)) END"
#define SQLSTATE_CARDINALITY_VIOLATION "21000"

/* A row that changes between each comparison and the next UPDATE stays unmarked, and so is kept. */
constexpr unsigned MAX_UPDATE_ATTEMPTS = 4;

/* The leading columns of the query for the remaining rows. The compared columns follow them. */
enum remaining_column {
    TARGET_NUMBER, /* from 1 */
    ROW_XMIN,
    UNDONE_MARK_CHECK,
    HAS_FAILURE_MARK,
    NEWEST_DEAD_LETTER,
    FIRST_COMPARED_COLUMN,
};

/* Compares the rows that an UPDATE has left unmarked with their events. */
struct row_comparison {
    const struct mark_update *update;
    struct relation *columns; /* the names of the compared columns */
    int time_index;           /* in `columns`, or negative */
    struct mark_target *matches;
    size_t match_count;
};

bool mark_update_set_key_error(const struct mark_plan *plan, const char *column, struct error *error) {
    error_set(error, ERROR_ACTION_REQUIRED, "the stream omits column \"%s\" of %s, which is in its primary key", column,
              plan->table);
    return error_set_hint(error, "Add the column to the publication's column list, or remove --mark-published.");
}

static void append_array_element(struct buffer *array, struct slice value) {
    buffer_append_char(array, array->len > 0 ? ',' : '{');
    buffer_append_quoted(array, value, '"');
}

/* Appends the non-empty `array` as a literal of type `element_type`[] and a comma, and frees it. */
static void move_array_literal(struct buffer *sql, struct buffer *array, const char *element_type) {
    buffer_append_char(array, '}');
    sql_append(sql, SQL("$1::$2[], ", sql_text_slice(buffer_get_slice(array)), sql_fragment(element_type)));
    buffer_free(array);
}

static bool append_key_array(struct buffer *sql, const struct mark_update *update, const struct key_column *key,
                             struct error *error) {
    struct buffer array = {};
    const struct relation *relation = nullptr;
    int column = NO_COLUMN;
    for (size_t i = 0; i < update->target_count; i++) {
        const struct change *change = &update->targets[i].mark->event->change;
        if (change->relation != relation) {
            relation = change->relation;
            column = relation_find_column(relation, key->name);
        }
        if (column < 0) {
            buffer_free(&array);
            return mark_update_set_key_error(update->plan, key->name, error);
        }
        append_array_element(&array, change->after.values[column]);
    }
    move_array_literal(sql, &array, key->sql_type);
    return true;
}

static void append_reason_array(struct buffer *sql, const struct mark_update *update) {
    struct buffer array = {};
    for (size_t i = 0; i < update->target_count; i++)
        append_array_element(&array, slice_from_string(update->targets[i].mark->event->error->message));
    move_array_literal(sql, &array, "text");
}

static void append_xmin_array(struct buffer *sql, const struct mark_update *update) {
    for (size_t i = 0; i < update->target_count; i++)
        buffer_printf(sql, "%s%" PRIu32, i > 0 ? "," : "'{", update->targets[i].xmin);
    buffer_append_string(sql, "}'::xid[]");
}

/* Appends a FROM item with the targets' keys, xmins and, for failures, reasons, followed by the WHERE clause that joins
 * them by key to the table's unpublished rows. */
static bool append_key_join(struct buffer *sql, const struct mark_update *update, struct error *error) {
    const struct mark_plan *plan = update->plan;
    buffer_append_string(sql, "unnest(");
    for (size_t i = 0; i < plan->key_count; i++)
        if (!append_key_array(sql, update, &plan->keys[i], error)) return false;
    if (update->kind == MARK_FAILED) append_reason_array(sql, update);
    append_xmin_array(sql, update);
    buffer_append_string(sql, ") WITH ORDINALITY marked (");
    for (size_t i = 0; i < plan->key_count; i++) buffer_printf(sql, "walrelay_key_%zu, ", i);
    if (update->kind == MARK_FAILED) buffer_append_string(sql, "walrelay_reason, ");
    buffer_append_string(sql, "walrelay_xmin, walrelay_number) WHERE ");
    for (size_t i = 0; i < plan->key_count; i++)
        sql_append(sql, SQL("$1 = walrelay_key_$2 AND ", sql_identifier(plan->keys[i].name), sql_integer(i)));
    /* IS TRUE keeps the planner from choosing a partial index of all unmarked rows over the primary key. */
    buffer_printf(sql, "(%s) IS TRUE", buffer_get_string(&plan->unmarked_condition));
    if (update->kind == MARK_ALREADY_COMMITTED)
        dead_letter_table_append_exclusion(sql, update->context->dead_letters, update->id_column, nullptr);
    return true;
}

/* A row that a transaction's first command inserted has not replaced another row of that transaction. */
static void append_xmin_condition(struct buffer *sql, const struct mark_update *update) {
    buffer_append_string(sql, " AND xmin = walrelay_xmin");
    uint32_t last_ambiguous_xmin = 0;
    for (size_t i = 0; i < update->target_count; i++) {
        const struct mark_target *target = &update->targets[i];
        if (!target->is_xmin_ambiguous || target->xmin == last_ambiguous_xmin) continue;
        buffer_printf(sql, "%s%" PRIu32, last_ambiguous_xmin ? "," : " AND (cmin = '0' OR xmin <> ALL ('{",
                      target->xmin);
        last_ambiguous_xmin = target->xmin;
    }
    if (last_ambiguous_xmin) buffer_append_string(sql, "}'::xid[]))");
}

static const struct buffer *get_assignments(const struct mark_update *update) {
    return update->kind == MARK_FAILED ? &update->plan->failed_assignments : &update->plan->delivered_assignments;
}

static void append_update(struct buffer *sql, const struct mark_update *update, const struct buffer *key_join) {
    const struct mark_plan *plan = update->plan;
    buffer_printf(sql, "UPDATE %s SET %s", plan->table, buffer_get_string(get_assignments(update)));
    if (update->kind == MARK_REDELIVERED && plan->clear_failed.len > 0)
        buffer_printf(sql, ", %s", buffer_get_string(&plan->clear_failed));
    buffer_append_string(sql, " FROM ");
    buffer_append(sql, buffer_get_slice(key_join));
    append_xmin_condition(sql, update);
    buffer_append_char(sql, ';');
}

/* Adds the columns of `relation` that go into a record, that the table still has, and that no mark assigns. */
static void add_compared_columns(struct row_comparison *comparison, const struct relation *relation) {
    bool *is_used = memory_allocate(relation->column_count, sizeof *is_used);
    relation_plan_find_record_columns(comparison->update->context->record_config, relation, is_used);
    for (size_t i = 0; i < relation->column_count; i++) {
        const char *name = relation->columns[i].name;
        if (!is_used[i] || relation_find_column(comparison->update->plan->other_columns, name) < 0) continue;
        if (relation_find_column(comparison->columns, name) < 0)
            relation_add_column(comparison->columns, name, TYPE_TEXT);
    }
    free(is_used);
}

static void select_compared_columns(struct row_comparison *comparison) {
    const struct mark_update *update = comparison->update;
    comparison->columns = relation_create("", "");
    const struct relation *previous_relation = nullptr;
    for (size_t i = 0; i < update->target_count; i++) {
        const struct relation *relation = update->targets[i].mark->event->change.relation;
        if (relation != previous_relation) add_compared_columns(comparison, relation);
        previous_relation = relation;
    }
    comparison->time_index = relation_find_column_normalized(
        comparison->columns, capture_config_get_time_column(update->context->catalog->config));
}

/* Whether the event has `column_index` of the compared columns, with another value than `row`. */
static bool is_value_different(const struct row_comparison *comparison, const struct change *change,
                               const struct result *row, int column_index) {
    int event_index = relation_find_column(change->relation, comparison->columns->columns[column_index].name);
    if (event_index < 0) return false;
    return !slice_equals(change->after.values[event_index],
                         result_get_slice(row, 0, FIRST_COMPARED_COLUMN + column_index));
}

static bool has_same_values(const struct row_comparison *comparison, const struct change *change,
                            const struct result *row) {
    for (size_t i = 0; i < comparison->columns->column_count; i++)
        if (is_value_different(comparison, change, row, (int)i)) return false;
    return true;
}

/* An operator may have edited the dead letter. Its row still has the failure mark or the original time, and a later
 * event that could explain either has a newer dead letter. */
static bool is_row_of_dead_letter(const struct row_comparison *comparison, const struct change *change,
                                  const struct result *row) {
    struct stored_position position = position_to_stored(change->position);
    char position_text[2 * sizeof "18446744073709551615"];
    snprintf(position_text, sizeof position_text, "%" PRIu64 " %" PRIu64, position.commit_lsn, position.ordinal);
    if (strcmp(position_text, result_get_string(row, 0, NEWEST_DEAD_LETTER)) != 0) return false;
    if (result_get_bool(row, 0, HAS_FAILURE_MARK)) return true;
    int time_index = comparison->time_index;
    if (time_index < 0 || result_is_null(row, 0, FIRST_COMPARED_COLUMN + time_index)) return false;
    if (relation_find_column(change->relation, comparison->columns->columns[time_index].name) < 0) return false;
    return !is_value_different(comparison, change, row, time_index);
}

static bool compare_remaining_row(void *context, const struct result *row, [[maybe_unused]] struct error *error) {
    struct row_comparison *comparison = context;
    const struct mark_update *update = comparison->update;
    uint64_t index = result_get_u64(row, 0, TARGET_NUMBER) - 1;
    if (index >= update->target_count || comparison->match_count == update->target_count) return true;
    const struct mark *mark = update->targets[index].mark;
    bool is_match = has_same_values(comparison, &mark->event->change, row);
    if (!is_match && update->kind == MARK_REDELIVERED)
        is_match = is_row_of_dead_letter(comparison, &mark->event->change, row);
    if (!is_match) return true;
    comparison->matches[comparison->match_count++] =
        (struct mark_target){.mark = mark, .xmin = (uint32_t)result_get_u64(row, 0, ROW_XMIN)};
    return true;
}

/* A poll would send an unmarked row again. */
static bool should_detect_undone_marks(const struct mark_update *update) {
    return update->kind == MARK_DELIVERED && update->context->catalog->config->is_polling;
}

static void append_remaining_query(struct buffer *sql, const struct row_comparison *comparison,
                                   const struct buffer *key_join) {
    const struct mark_update *update = comparison->update;
    const struct mark_plan *plan = update->plan;
    bool is_redelivery = update->kind == MARK_REDELIVERED;
    bool has_failure_flag = is_redelivery && plan->not_failed_condition.len > 0;
    buffer_printf(sql, "SELECT walrelay_number, xmin, %s, NOT (%s), ",
                  should_detect_undone_marks(update) ? REJECT_UNDONE_MARK_SQL : "NULL",
                  has_failure_flag ? buffer_get_string(&plan->not_failed_condition) : "true");
    if (is_redelivery)
        dead_letter_table_append_newest_position(sql, update->context->dead_letters, update->id_column);
    else
        buffer_append_string(sql, "NULL");
    for (size_t i = 0; i < comparison->columns->column_count; i++)
        sql_append(sql, SQL(", $1", sql_identifier(comparison->columns->columns[i].name)));
    buffer_printf(sql, " FROM %s, ", plan->table);
    buffer_append(sql, buffer_get_slice(key_join));
}

/* Runs `sql`, followed in the same transaction by the query for the rows that are still unpublished. Reduces the
 * targets to those whose row matches their event, each with the xmin that was read. */
static bool compare_remaining_rows(struct mark_update *update, struct buffer *sql, const struct buffer *key_join,
                                   struct error *error) {
    struct row_comparison comparison = {.update = update,
                                        .matches = memory_allocate(update->target_count, sizeof *update->targets)};
    select_compared_columns(&comparison);
    append_remaining_query(sql, &comparison, key_join);
    struct row_handler handler = {.handle_row = compare_remaining_row, .context = &comparison};
    bool ok = connection_stream_rows(update->context->dead_letters->connection, MARK_OPERATION,
                                     SQL(MARK_SETTINGS_SQL "$1", sql_buffer(sql)), &handler, error);
    update->target_count = comparison.match_count;
    memcpy(update->targets, comparison.matches, comparison.match_count * sizeof *update->targets);
    free(comparison.matches);
    relation_release(comparison.columns);
    return ok;
}

/* `sql` is the UPDATE. */
static bool update_and_detect_undone_marks(struct mark_update *update, struct buffer *sql,
                                           const struct buffer *key_join, struct error *error) {
    if (compare_remaining_rows(update, sql, key_join, error)) return true;
    if (!connection_has_sqlstate(update->context->dead_letters->connection, SQLSTATE_CARDINALITY_VIOLATION))
        return false;
    error_set(error, ERROR_ACTION_REQUIRED,
              "a delivered row has no mark after its update, so each poll would send it again");
    return error_set_hint(error, "Look for a trigger or a rule on the outbox that skips or undoes updates.");
}

/* Leaves the targets that need another attempt. `key_join` and `sql` are empty buffers that the caller frees. */
static bool attempt_update(struct mark_update *update, struct buffer *key_join, struct buffer *sql,
                           struct error *error) {
    if (!append_key_join(key_join, update, error)) return false;
    append_update(sql, update, key_join);
    if (should_detect_undone_marks(update)) return update_and_detect_undone_marks(update, sql, key_join, error);

    struct result *result = connection_query(update->context->dead_letters->connection, MARK_OPERATION,
                                             SQL(MARK_SETTINGS_SQL "$1", sql_buffer(sql)), error);
    if (!result) return false;
    bool is_every_row_marked = result_get_affected_row_count(result) == update->target_count;
    result_destroy(result);
    if (is_every_row_marked) {
        update->target_count = 0;
        return true;
    }
    buffer_reset(sql);
    return compare_remaining_rows(update, sql, key_join, error);
}

bool mark_update_run(struct mark_update *update, struct error *error) {
    if (get_assignments(update)->len == 0) return true;
    for (unsigned attempt = 0; attempt < MAX_UPDATE_ATTEMPTS && update->target_count > 0; attempt++) {
        struct buffer key_join = {};
        struct buffer sql = {};
        bool ok = attempt_update(update, &key_join, &sql, error);
        buffer_free(&sql);
        buffer_free(&key_join);
        if (!ok) return false;
    }
    return true;
}
