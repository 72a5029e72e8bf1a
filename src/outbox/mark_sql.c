#include "walrelay/outbox/mark_sql.h"

#include <assert.h>
#include <stdlib.h>

#include "mark_update.h"

bool marks_load_checked_plan(struct connection *connection, const struct mark_config *config,
                             const struct outbox_table *table, struct mark_plan *plan, struct error *error) {
    if (!mark_plan_load(connection, config, table->sql_name, plan, error)) return false;
    if (!plan->table)
        return error_set(error, ERROR_TRANSIENT, "table %s was dropped while it was being looked up", table->sql_name);
    for (size_t i = 0; i < plan->key_count; i++)
        if (relation_find_column(table->published_columns, plan->keys[i].name) < 0)
            return mark_update_set_key_error(plan, plan->keys[i].name, error);
    return true;
}

/* Planning the update reveals a value that does not fit its column, and a missing privilege. */
static bool check_assignments(struct connection *connection, const struct mark_plan *plan,
                              const struct buffer *assignments, struct error *error) {
    if (assignments->len == 0) return true;
    if (connection_execute(connection, MARK_OPERATION,
                           SQL(SQL_EXPLAIN_ONLY "UPDATE $1 SET $2 FROM (SELECT '') r (walrelay_reason) WHERE $3",
                               sql_fragment(plan->table), sql_buffer(assignments),
                               sql_buffer(&plan->unmarked_condition)),
                           error))
        return true;
    if (error_requires_action(error)) error_set_hint(error, "Correct --published-column and --failed-column.");
    return false;
}

/* Column privileges do not cover xmin, by which a mark finds its row. */
static bool check_select_privilege(struct connection *connection, const struct mark_plan *plan, struct error *error) {
    bool has_privilege;
    if (!connection_query_bool(connection, MARK_OPERATION,
                               SQL("SELECT has_table_privilege($1::text, 'SELECT')", sql_text(plan->table)),
                               &has_privilege, error))
        return false;
    if (has_privilege) return true;
    const char *role = connection_get_user(connection);
    error_set(error, ERROR_ACTION_REQUIRED, "role \"%s\" may not read the whole of %s, which marking a row requires",
              role, plan->table);
    struct buffer grant = {};
    sql_append(&grant, SQL("GRANT SELECT ON $1 TO $2;", sql_fragment(plan->table), sql_identifier(role)));
    error_set_hint(error, "%s", buffer_get_string(&grant));
    buffer_free(&grant);
    return false;
}

static bool check_table(struct connection *connection, const struct mark_config *config,
                        const struct outbox_table *table, struct mark_plan *plan, struct error *error) {
    if (!marks_load_checked_plan(connection, config, table, plan, error)) return false;
    if (!check_select_privilege(connection, plan, error)) return false;
    if (!check_assignments(connection, plan, &plan->delivered_assignments, error)) return false;
    return check_assignments(connection, plan, &plan->failed_assignments, error);
}

bool marks_check_tables(struct connection *connection, const struct mark_config *config, const struct catalog *catalog,
                        struct error *error) {
    for (size_t i = 0; i < catalog->table_count; i++) {
        struct mark_plan plan;
        bool ok = check_table(connection, config, &catalog->tables[i], &plan, error);
        mark_plan_free(&plan);
        if (!ok) return false;
    }
    return true;
}

/* The first row of `snapshot` is its xmax, and the others are the transactions in progress. `xid` is 0 for a row that
 * was read from a table. */
static bool is_transaction_visible(const struct result *snapshot, uint32_t xid) {
    if (xid == 0) return true;
    for (int row = 1; row < result_get_row_count(snapshot); row++)
        if (result_get_u64(snapshot, row, 0) == xid) return false;
    /* Transaction ids wrap around, so they are compared modulo 2^32. */
    return (int32_t)(xid - (uint32_t)result_get_u64(snapshot, 0, 0)) < 0;
}

bool marks_count_visible(struct connection *connection, const struct mark *marks, size_t mark_count,
                         size_t *visible_count, struct error *error) {
    struct result *snapshot =
        connection_query(connection, MARK_OPERATION,
                         SQL("SELECT x::xid FROM (SELECT pg_snapshot_xmax(pg_current_snapshot()) UNION ALL"
                             " SELECT pg_snapshot_xip(pg_current_snapshot())) s (x) ORDER BY s.x DESC"),
                         error);
    if (!snapshot) return false;
    size_t count = 0;
    while (count < mark_count && is_transaction_visible(snapshot, marks[count].event->change.xid)) count++;
    *visible_count = count;
    result_destroy(snapshot);
    return true;
}

/* Loads the plan under the current name of table `oid`. The plan has no table if that was dropped. */
static bool load_plan_by_oid(const struct mark_context *context, uint32_t oid, struct mark_plan *plan,
                             struct error *error) {
    struct connection *connection = context->dead_letters->connection;
    struct result *name = connection_query(
        connection, MARK_OPERATION, SQL("SELECT oid::regclass FROM pg_class WHERE oid = $1", sql_integer(oid)), error);
    if (!name) return false;
    bool ok = true;
    if (result_get_row_count(name) > 0)
        ok = mark_plan_load(connection, context->config, result_get_string(name, 0, 0), plan, error);
    result_destroy(name);
    return ok;
}

/* The stream uses the name that a table had when the row was inserted. With a single outbox, an unknown name can only
 * be the outbox or a partition that was renamed or dropped since, unless a table filter has admitted another table. */
static bool load_plan_for_relation(const struct mark_context *context, const struct relation *relation,
                                   struct mark_plan *plan, struct error *error) {
    const struct catalog *catalog = context->catalog;
    const struct outbox_table *outbox = catalog->table_count == 1
                                            ? catalog->tables
                                            : catalog_find_table_by_name(catalog, relation->schema, relation->name);
    struct buffer sql_name = {};
    if (outbox && !catalog->config->should_discover_tables)
        buffer_append_string(&sql_name, outbox->sql_name);
    else
        sql_append(&sql_name, SQL("$1.$2", sql_identifier(relation->schema), sql_identifier(relation->name)));
    bool ok =
        mark_plan_load(context->dead_letters->connection, context->config, buffer_get_string(&sql_name), plan, error);
    buffer_free(&sql_name);
    if (!ok) return false;
    if (plan->table || !outbox) return true;
    return load_plan_by_oid(context, outbox->oid, plan, error);
}

/* Falls back to the first outbox's id column for a table that the catalog does not have under `sql_name`. */
static const char *find_id_column(const struct catalog *catalog, const char *sql_name) {
    assert(catalog->table_count > 0);
    for (size_t i = 0; i < catalog->table_count; i++)
        if (strcmp(catalog->tables[i].sql_name, sql_name) == 0) return catalog->tables[i].id_column;
    return catalog->tables[0].id_column;
}

/* `targets` are those of one table, sorted by kind. The caller frees `plan`. */
static bool write_table_marks(const struct mark_context *context, struct mark_target *targets, size_t target_count,
                              struct mark_plan *plan, struct error *error) {
    const struct relation *relation = targets[0].mark->event->change.relation;
    if (relation_is_logical_message(relation) || context->catalog->table_count == 0) return true;
    if (!load_plan_for_relation(context, relation, plan, error)) return false;
    if (!plan->table) return true;
    size_t start = 0;
    while (start < target_count) {
        size_t end = start + 1;
        while (end < target_count && targets[end].mark->kind == targets[start].mark->kind) end++;
        struct mark_update update = {
            .context = context,
            .plan = plan,
            .id_column = find_id_column(context->catalog, plan->table),
            .kind = targets[start].mark->kind,
            .targets = targets + start,
            .target_count = end - start,
        };
        if (!mark_update_run(&update, error)) return false;
        start = end;
    }
    return true;
}

static int compare_tables(const struct mark_target *left_target, const struct mark_target *right_target) {
    const struct relation *left = left_target->mark->event->change.relation;
    const struct relation *right = right_target->mark->event->change.relation;
    if (left == right) return 0;
    int name_order = strcmp(left->name, right->name);
    return name_order != 0 ? name_order : strcmp(left->schema, right->schema);
}

/* By table, then by kind, then in delivery order. */
static int compare_targets(const void *left_pointer, const void *right_pointer) {
    const struct mark_target *left = left_pointer;
    const struct mark_target *right = right_pointer;
    int table_order = compare_tables(left, right);
    if (table_order != 0) return table_order;
    if (left->mark->kind != right->mark->kind) return left->mark->kind < right->mark->kind ? -1 : 1;
    return (left->mark > right->mark) - (left->mark < right->mark);
}

static bool write_sorted_marks(const struct mark_context *context, struct mark_target *targets, size_t target_count,
                               struct error *error) {
    size_t start = 0;
    while (start < target_count) {
        size_t end = start + 1;
        while (end < target_count && compare_tables(&targets[start], &targets[end]) == 0) end++;
        struct mark_plan plan = {};
        bool ok = write_table_marks(context, targets + start, end - start, &plan, error);
        mark_plan_free(&plan);
        if (!ok) return false;
        start = end;
    }
    return true;
}

bool marks_write(const struct mark_context *context, const struct mark *marks, size_t mark_count, struct error *error) {
    struct mark_target *targets = memory_allocate(mark_count, sizeof *targets);
    mark_targets_init(targets, marks, mark_count);
    qsort(targets, mark_count, sizeof *targets, compare_targets);
    bool ok = write_sorted_marks(context, targets, mark_count, error);
    free(targets);
    return ok;
}
