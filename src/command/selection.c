#include "walrelay/command/selection.h"

#include <assert.h>
#include <inttypes.h>
#include <time.h>

#include "walrelay/command/instant.h"
#include "walrelay/record/relation_plan.h"

/* Builds the condition for one table. */
struct condition_builder {
    struct connection *connection;
    const struct catalog *catalog;
    const struct outbox_table *table;
    struct buffer sql; /* the terms so far, each preceded by " AND " */
    struct error *error;
};

/* Leaves `instant` unchanged when `text` is nullptr. */
static bool parse_time_option(const char *option, const char *text, struct instant *instant, struct error *error) {
    if (!text || instant_parse(text, instant)) return true;
    error_set(error, ERROR_USAGE, "%s \"%s\" is neither an age nor a time", option, text);
    return error_set_hint(error, "Write an age such as 90m, 2h or 7d, or an ISO 8601 time such as 2027-01-31, "
                                 "2027-01-31T14:00 (UTC) or 2027-01-31T14:00:00+01:00.");
}

bool selection_validate(const struct row_selection_config *selection, struct error *error) {
    struct instant since = {};
    struct instant until = {};
    if (!parse_time_option("--since", selection->since, &since, error)) return false;
    if (!parse_time_option("--until", selection->until, &until, error)) return false;
    int64_t now_us = (int64_t)time(nullptr) * 1'000'000;
    if (selection->since && selection->until && !instant_is_before(since, until, now_us)) {
        error_set(error, ERROR_USAGE, "--since %s is not before --until %s, so no row can match", selection->since,
                  selection->until);
        return error_set_hint(error, "Pass the earlier time, or the greater age, to --since.");
    }
    if (selection->where && slice_trim(slice_from_string(selection->where)).len == 0) {
        error_set(error, ERROR_USAGE, "--where is empty");
        return error_set_hint(error, "Pass a condition, or --where true for every row.");
    }
    return true;
}

void selection_append_timestamp(struct buffer *sql, const char *text) {
    struct instant instant = {};
    [[maybe_unused]] bool is_valid = instant_parse(text, &instant);
    assert(is_valid);
    /* Multiplied, because PostgreSQL 14 limits each field of an interval literal to 32 bits. */
    buffer_printf(sql, "(%s + %" PRId64 " * interval '1 second' + %" PRId64 " * interval '1 microsecond')",
                  instant.is_relative ? "now()" : "timestamptz 'epoch'", instant.offset_us / 1'000'000,
                  instant.offset_us % 1'000'000);
}

/* Checks the syntax of the WHERE clause `prefix` + `condition` + `suffix` on the server. Each option is checked
 * separately, so that `operation` can name the invalid one. */
static bool check_condition(struct condition_builder *builder, const char *operation, const char *prefix,
                            const char *condition, const char *suffix) {
    struct buffer query = {};
    buffer_printf(&query, "SELECT FROM %s WHERE %s%s%s", builder->table->sql_name, prefix, condition, suffix);
    bool ok = connection_check_syntax(builder->connection, operation, buffer_get_string(&query), builder->error);
    buffer_free(&query);
    if (!ok && error_requires_action(builder->error)) builder->error->kind = ERROR_USAGE;
    return ok;
}

/* Checks the term that starts at `term_offset` in `builder->sql`, and removes it if it is invalid. */
static bool check_last_term(struct condition_builder *builder, const char *operation, size_t term_offset) {
    if (check_condition(builder, operation, "true", builder->sql.data + term_offset, "")) return true;
    buffer_truncate(&builder->sql, term_offset);
    return false;
}

static bool add_time_bound(struct condition_builder *builder, const char *operation, const char *comparison,
                           const char *text) {
    if (!text) return true;
    const char *column = catalog_find_time_column(builder->catalog, builder->table, builder->error);
    if (!column) return false;
    size_t term_offset = builder->sql.len;
    sql_append(&builder->sql, SQL(" AND $1 $2 ", sql_identifier(column), sql_fragment(comparison)));
    selection_append_timestamp(&builder->sql, text);
    if (check_last_term(builder, operation, term_offset)) return true;
    return error_set_hint(builder->error, "Name a timestamp column with --time-column.");
}

static bool add_in_list(struct condition_builder *builder, const char *operation, const char *column, const char *cast,
                        const struct string_list *values) {
    size_t term_offset = builder->sql.len;
    sql_append(&builder->sql, SQL(" AND $1$2 IN (", sql_identifier(column), sql_fragment(cast)));
    for (size_t i = 0; i < values->count; i++) {
        if (i > 0) buffer_append_string(&builder->sql, ", ");
        sql_append(&builder->sql, SQL("$1", sql_text(values->items[i])));
    }
    buffer_append_char(&builder->sql, ')');
    return check_last_term(builder, operation, term_offset);
}

/* Compares in the column's own type, so that an index on it can be used. With several tables, a value that is invalid
 * for this type may be meant for another table, so the column is then compared as text. */
static bool add_values(struct condition_builder *builder, const char *operation, int column_index,
                       const struct string_list *values) {
    if (values->count == 0) return true;
    if (column_index < 0) {
        buffer_append_string(&builder->sql, " AND false");
        return true;
    }
    const char *column = builder->table->published_columns->columns[column_index].name;
    if (add_in_list(builder, operation, column, "", values)) return true;
    if (!connection_has_sqlstate(builder->connection, SQLSTATE_CLASS_DATA_EXCEPTION)) return false;
    if (builder->catalog->table_count > 1) return add_in_list(builder, operation, column, "::text", values);
    return error_set_hint(builder->error, "Pass a value that is valid for column \"%s\" of %s.", column,
                          builder->table->sql_name);
}

/* Text that parses as one statement both in parentheses and in CASE ... END closes neither construct, so it cannot
 * affect the surrounding SQL. The line break terminates a trailing comment. */
static bool add_where(struct condition_builder *builder, const char *where) {
    if (!where) return true;
    if (!check_condition(builder, "use --where", "(", where, "\n)") ||
        !check_condition(builder, "use --where", "CASE WHEN ", where, "\nTHEN true END"))
        return error_set_hint(builder->error,
                              "Write one SQL condition on the columns of %s, such as \"type = 'OrderPaid'\".",
                              builder->table->sql_name);
    buffer_printf(&builder->sql, " AND (%s\n)", where);
    return true;
}

static bool add_terms(struct condition_builder *builder, const struct row_selection_config *selection,
                      struct identity_columns columns) {
    if (!add_time_bound(builder, "use --since", ">=", selection->since)) return false;
    if (!add_time_bound(builder, "use --until", "<", selection->until)) return false;
    if (!add_values(builder, "use --id", columns.id, &selection->ids)) return false;
    if (!add_values(builder, "use --key", columns.key, &selection->keys)) return false;
    return add_where(builder, selection->where);
}

bool selection_build_conditions(const struct row_selection_config *selection, const struct database_client *database,
                                struct string_list *conditions, struct error *error) {
    if (!selection_validate(selection, error)) return false;
    for (size_t i = 0; i < database->catalog.table_count; i++) {
        const struct outbox_table *table = &database->catalog.tables[i];
        struct condition_builder builder = {
            .connection = database->connection, .catalog = &database->catalog, .table = table, .error = error};
        struct identity_columns columns =
            relation_plan_find_identity_columns(database->config->record, table->published_columns);
        bool ok = add_terms(&builder, selection, columns);
        string_list_add(conditions, buffer_get_slice(&builder.sql));
        buffer_free(&builder.sql);
        if (!ok) return false;
    }
    return true;
}

bool selection_add_where_hint(const struct row_selection_config *selection, struct error *error) {
    if (!selection->where || !error_requires_action(error) || *error->hint) return false;
    return error_set_hint(error, "Check --where: the condition must be valid for every row, and must not write.");
}
