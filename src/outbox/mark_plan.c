#include "walrelay/outbox/mark_plan.h"

const char *const DEFAULT_PUBLISHED_COLUMNS[] = {"published", "published_at", nullptr};
const char *const DEFAULT_FAILED_COLUMNS[] = {"failed", "failed_at", "failure_reason", "last_error", nullptr};

/* The values of pg_type.typcategory. */
constexpr char CATEGORY_BOOLEAN = 'B';
constexpr char CATEGORY_DATETIME = 'D';
constexpr char CATEGORY_STRING = 'S';

/* The result of query_columns, which has a row for each column of the table. */
enum attribute_column {
    TABLE_SQL_NAME,
    TABLE_HAS_CHILDREN, /* by inheritance, as opposed to partitions */
    ROLE_SQL_NAME,
    COLUMN_NAME,
    COLUMN_SQL_NAME,
    COLUMN_SQL_TYPE,
    COLUMN_TYPE_CATEGORY,
    COLUMN_IS_NOT_NULL,
    COLUMN_HAS_DEFAULT,
    COLUMN_DEFAULTS_TO_TRUE,
    COLUMN_IS_IN_PRIMARY_KEY,
    COLUMN_IS_WRITABLE,
};

struct plan_builder {
    const struct result *columns;
    struct relation *relation; /* has the names of `columns`, for lookups */
    struct mark_plan *plan;
    size_t published_column_count; /* the leading items of plan->column_names */
};

/* A column that holds a mark. The strings borrow from the query's result and the configuration. */
struct mark_column {
    const char *name;
    const char *sql_name;
    const char *sql_type;
    const char *value; /* the configured value, or nullptr for the one that the type implies */
    char type_category;
    bool is_not_null;
    bool has_default;
    bool defaults_to_true;
};

static struct result *query_columns(struct connection *connection, const char *sql_name, struct error *error) {
    return connection_query(
        connection, "look up the columns to mark",
        SQL("SELECT relnamespace::regnamespace || '.' || quote_ident(relname),"
            " relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),"
            " quote_ident(current_user), attname, quote_ident(attname),"
            " CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,"
            " typcategory, attnotnull, default_sql !~ '^[(]*NULL', default_sql = 'true',"
            " EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND attnum = ANY (conkey)),"
            " has_column_privilege(c.oid, attnum, 'UPDATE') AND has_column_privilege(c.oid, attnum, 'SELECT')"
            " FROM to_regclass($1) named JOIN pg_class c ON c.oid = coalesce(pg_partition_root(named), named)"
            " JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid"
            " LEFT JOIN pg_attrdef ON (adrelid, adnum) = (c.oid, attnum),"
            " coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) default_sql"
            " WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum",
            sql_text(sql_name)),
        error);
}

/* Whether the column is a flag: it has a configured value, or a type that implies one. */
static bool has_mark_value(const struct mark_column *column) {
    return column->value || column->type_category == CATEGORY_BOOLEAN || column->type_category == CATEGORY_DATETIME;
}

/* Appends "<column> = " to an assignment list. */
static void begin_assignment(struct buffer *assignments, const struct mark_column *column) {
    buffer_printf(assignments, "%s%s = ", assignments->len > 0 ? ", " : "", column->sql_name);
}

static void append_assignment(struct buffer *assignments, const struct mark_column *column) {
    begin_assignment(assignments, column);
    if (column->value)
        sql_append(assignments, SQL("$1", sql_text(column->value)));
    else if (column->type_category == CATEGORY_BOOLEAN)
        buffer_append_string(assignments, "true");
    else if (column->type_category == CATEGORY_DATETIME)
        buffer_append_string(assignments, "now()");
    else /* A cast truncates a reason that is too long for the column, whereas an assignment would fail. */
        buffer_printf(assignments, "walrelay_reason::%s", column->sql_type);
}

/* The condition has the form that partial indexes usually have, so that the planner can use an existing one. */
static void append_unset_condition(struct buffer *sql, const struct mark_column *column) {
    const char *format;
    if (column->value) {
        format = column->is_not_null ? "$1 <> $2" : "$1 IS DISTINCT FROM $2";
        sql_append(sql, SQL(format, sql_fragment(column->sql_name), sql_text(column->value)));
        return;
    }
    if (column->type_category == CATEGORY_BOOLEAN)
        format = column->is_not_null ? "NOT $1" : "$1 IS NOT TRUE";
    else
        format = "$1 IS NULL";
    sql_append(sql, SQL(format, sql_fragment(column->sql_name)));
}

/* Fails if a newly inserted row would already be marked in `column`, a boolean or a timestamp. */
static bool check_initially_unset(const char *table, const struct mark_column *column, struct error *error) {
    bool is_datetime = column->type_category == CATEGORY_DATETIME;
    const char *problem = "has a default";
    const char *alteration;
    if (is_datetime && column->has_default) {
        alteration = "SET DEFAULT NULL";
    } else if (!is_datetime && column->defaults_to_true) {
        alteration = "SET DEFAULT false";
    } else if (is_datetime && column->is_not_null) {
        problem = "is NOT NULL";
        alteration = "DROP NOT NULL";
    } else {
        return true;
    }
    error_set(error, ERROR_ACTION_REQUIRED, "column %s of %s %s, so every new row would look published",
              column->sql_name, table, problem);
    return error_set_hint(error, "Name another column with --published-column, or: ALTER TABLE %s ALTER %s %s;", table,
                          column->sql_name, alteration);
}

/* The first published column decides whether a row is published. */
static bool add_published_column(struct plan_builder *builder, const struct mark_column *column, struct error *error) {
    struct mark_plan *plan = builder->plan;
    if (!has_mark_value(column)) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "column %s of %s has type %s, which implies no value for the published mark", column->sql_name,
                  plan->table, column->sql_type);
        return error_set_hint(error, "Specify the value: --published-column %s=VALUE.", column->name);
    }
    append_assignment(&plan->delivered_assignments, column);
    builder->published_column_count++;
    if (plan->unmarked_condition.len > 0) return true;
    append_unset_condition(&plan->unmarked_condition, column);
    if (column->value) return true;
    return check_initially_unset(plan->table, column, error);
}

static bool is_published_column(const struct plan_builder *builder, const char *name) {
    for (size_t i = 0; i < builder->published_column_count; i++)
        if (strcmp(builder->plan->column_names.items[i], name) == 0) return true;
    return false;
}

/* A column without a mark value receives the reason. The first flag that starts unset decides whether a row has failed.
 */
static bool add_failed_column(struct plan_builder *builder, const struct mark_column *column, struct error *error) {
    struct mark_plan *plan = builder->plan;
    if (!has_mark_value(column) && column->type_category != CATEGORY_STRING) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "column %s of %s has type %s, which implies no value for the failure mark", column->sql_name,
                  plan->table, column->sql_type);
        return error_set_hint(error,
                              "Name other columns with --failed-column, or give the value: --failed-column %s=VALUE.",
                              column->name);
    }
    append_assignment(&plan->failed_assignments, column);
    bool is_initially_set = column->type_category == CATEGORY_DATETIME && column->has_default;
    if (has_mark_value(column) && !is_initially_set && plan->not_failed_condition.len == 0)
        append_unset_condition(&plan->not_failed_condition, column);
    /* A status column that marks both outcomes may be assigned only once in an UPDATE. */
    if (!is_published_column(builder, column->name)) {
        begin_assignment(&plan->clear_failed, column);
        buffer_append_string(&plan->clear_failed, "DEFAULT");
    }
    return true;
}

/* The published columns or the failed columns. */
struct column_group {
    const char *flag;
    const struct string_list *configured_columns; /* each COLUMN[=VALUE] */
    const char *const *default_columns;           /* used if none is configured; these may be missing */
    bool (*add_column)(struct plan_builder *builder, const struct mark_column *column, struct error *error);
};

static bool add_column_at_row(struct plan_builder *builder, const struct column_group *group, int row,
                              const char *value, struct error *error) {
    const struct result *columns = builder->columns;
    struct mark_plan *plan = builder->plan;
    struct mark_column column = {
        .name = result_get_string(columns, row, COLUMN_NAME),
        .sql_name = result_get_string(columns, row, COLUMN_SQL_NAME),
        .sql_type = result_get_string(columns, row, COLUMN_SQL_TYPE),
        .value = value,
        .type_category = *result_get_string(columns, row, COLUMN_TYPE_CATEGORY),
        .is_not_null = result_get_bool(columns, row, COLUMN_IS_NOT_NULL),
        .has_default = result_get_bool(columns, row, COLUMN_HAS_DEFAULT),
        .defaults_to_true = result_get_bool(columns, row, COLUMN_DEFAULTS_TO_TRUE),
    };
    if (!result_get_bool(columns, row, COLUMN_IS_WRITABLE)) {
        const char *role = result_get_string(columns, row, ROLE_SQL_NAME);
        error_set(error, ERROR_ACTION_REQUIRED, "role %s may not mark rows in column %s of %s", role, column.sql_name,
                  plan->table);
        return error_set_hint(error, "GRANT SELECT, UPDATE ON %s TO %s;", plan->table, role);
    }
    string_list_add(&plan->column_names, slice_from_string(column.name));
    return group->add_column(builder, &column, error);
}

static bool add_default_columns(struct plan_builder *builder, const struct column_group *group, struct error *error) {
    for (const char *const *name = group->default_columns; *name; name++) {
        int row = relation_find_column_normalized(builder->relation, *name);
        if (row >= 0 && !add_column_at_row(builder, group, row, nullptr, error)) return false;
    }
    return true;
}

static bool add_column_group(struct plan_builder *builder, const struct column_group *group, struct error *error) {
    if (group->configured_columns->count == 0) return add_default_columns(builder, group, error);
    for (size_t i = 0; i < group->configured_columns->count; i++) {
        const char *assignment = group->configured_columns->items[i];
        struct slice name = arena_copy(&builder->plan->arena, assignment_get_name(assignment));
        int row = relation_find_column_normalized(builder->relation, name.ptr);
        if (row < 0) {
            error_set(error, ERROR_ACTION_REQUIRED, "table %s has no column \"%.*s\"", builder->plan->table,
                      SLICE_FORMAT_ARGS(name));
            return error_set_hint(error, "Correct %s.", group->flag);
        }
        if (!add_column_at_row(builder, group, row, assignment_get_value(assignment), error)) return false;
    }
    return true;
}

static bool read_primary_key(struct mark_plan *plan, const struct result *columns, struct error *error) {
    if (result_get_bool(columns, 0, TABLE_HAS_CHILDREN)) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "other tables inherit from %s, and its primary key does not cover them, so a mark could update the "
                  "wrong row",
                  plan->table);
        return error_set_hint(error, "Turn them into partitions or separate outboxes, or remove --mark-published.");
    }
    plan->keys = ARENA_NEW(&plan->arena, struct key_column, (size_t)result_get_row_count(columns));
    for (int row = 0; row < result_get_row_count(columns); row++) {
        if (!result_get_bool(columns, row, COLUMN_IS_IN_PRIMARY_KEY)) continue;
        plan->keys[plan->key_count++] = (struct key_column){
            .name = arena_copy_string(&plan->arena, result_get_string(columns, row, COLUMN_NAME)),
            .sql_type = arena_copy_string(&plan->arena, result_get_string(columns, row, COLUMN_SQL_TYPE)),
        };
    }
    if (plan->key_count > 0) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "table %s has no primary key, so a mark could update the wrong row",
              plan->table);
    return error_set_hint(
        error, "Add a primary key, with the partition key if there is one: ALTER TABLE %s ADD PRIMARY KEY (id);",
        plan->table);
}

static bool is_mark_column(const struct mark_plan *plan, const char *name) {
    for (size_t i = 0; i < plan->column_names.count; i++)
        if (strcmp(plan->column_names.items[i], name) == 0) return true;
    return false;
}

static void set_other_columns(struct mark_plan *plan, const struct relation *all_columns) {
    plan->other_columns = relation_create("", "");
    for (size_t i = 0; i < all_columns->column_count; i++)
        if (!is_mark_column(plan, all_columns->columns[i].name))
            relation_add_column(plan->other_columns, all_columns->columns[i].name, TYPE_TEXT);
}

static bool build_plan(struct plan_builder *builder, const struct mark_config *config, struct error *error) {
    struct mark_plan *plan = builder->plan;
    const struct result *columns = builder->columns;
    if (result_get_row_count(columns) == 0) return true;
    plan->table = arena_copy_string(&plan->arena, result_get_string(columns, 0, TABLE_SQL_NAME));
    if (!read_primary_key(plan, columns, error)) return false;
    for (int row = 0; row < result_get_row_count(columns); row++)
        relation_add_column(builder->relation, result_get_string(columns, row, COLUMN_NAME), TYPE_TEXT);

    const struct column_group published = {
        .flag = "--published-column",
        .configured_columns = &config->published_columns,
        .default_columns = DEFAULT_PUBLISHED_COLUMNS,
        .add_column = add_published_column,
    };
    if (!add_column_group(builder, &published, error)) return false;
    if (builder->published_column_count == 0) {
        error_set(error, ERROR_ACTION_REQUIRED, "table %s has neither a published nor a published_at column",
                  plan->table);
        return error_set_hint(
            error, "Name the column with --published-column, or: ALTER TABLE %s ADD published_at timestamptz;",
            plan->table);
    }
    const struct column_group failed = {
        .flag = "--failed-column",
        .configured_columns = &config->failed_columns,
        .default_columns = DEFAULT_FAILED_COLUMNS,
        .add_column = add_failed_column,
    };
    if (!add_column_group(builder, &failed, error)) return false;
    set_other_columns(plan, builder->relation);
    return true;
}

bool mark_plan_load(struct connection *connection, const struct mark_config *config, const char *sql_name,
                    struct mark_plan *plan, struct error *error) {
    *plan = (struct mark_plan){};
    struct result *columns = query_columns(connection, sql_name, error);
    if (!columns) return false;
    struct plan_builder builder = {.columns = columns, .relation = relation_create("", ""), .plan = plan};
    bool ok = build_plan(&builder, config, error);
    relation_release(builder.relation);
    result_destroy(columns);
    return ok;
}

void mark_plan_free(struct mark_plan *plan) {
    string_list_free(&plan->column_names);
    relation_release(plan->other_columns);
    buffer_free(&plan->delivered_assignments);
    buffer_free(&plan->failed_assignments);
    buffer_free(&plan->clear_failed);
    buffer_free(&plan->unmarked_condition);
    buffer_free(&plan->not_failed_condition);
    arena_free(&plan->arena);
    *plan = (struct mark_plan){};
}

static void append_state_condition(struct buffer *sql, const struct mark_plan *plan, enum row_state state) {
    if (!plan->table) {
        buffer_append_string(sql, " AND false");
        return;
    }
    const char *unpublished = buffer_get_string(&plan->unmarked_condition);
    if (state == ROW_PUBLISHED)
        buffer_printf(sql, " AND NOT (%s)", unpublished);
    else
        buffer_printf(sql, " AND %s", unpublished);
    if (state == ROW_UNMARKED && plan->not_failed_condition.len > 0)
        buffer_printf(sql, " AND %s", buffer_get_string(&plan->not_failed_condition));
}

void row_condition_append(struct buffer *sql, const struct row_condition *condition) {
    if (condition->plan) append_state_condition(sql, condition->plan, condition->state);
    if (condition->dead_letters)
        dead_letter_table_append_exclusion(sql, condition->dead_letters, condition->id_column, condition->source);
}
