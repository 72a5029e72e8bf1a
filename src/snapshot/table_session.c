#include "walrelay/snapshot/table_session.h"

#include <stdlib.h>

#include "walrelay/postgres/column_metadata.h"

#define SQLSTATE_UNDEFINED_COLUMN "42703"

/* The lock must precede the statement's snapshot: a table that was rewritten after the snapshot appears empty in it. */
#define BEGIN_READING_SQL                                                                                              \
    "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;"                          \
    " LOCK TABLE $1 IN ACCESS SHARE MODE; "

static void add_privilege_hint(const struct connection *connection, const struct outbox_table *table,
                               struct error *error) {
    struct sql_argument role = sql_identifier(connection_get_user(connection));
    struct buffer hint = {};
    if (connection_has_row_security_error(connection))
        sql_append(&hint, SQL("As a superuser, since the stream ignores policies too: ALTER ROLE $1 BYPASSRLS;", role));
    else
        sql_append(&hint, SQL("GRANT USAGE ON SCHEMA $1 TO $2; GRANT SELECT ON $3 TO $2;",
                              sql_identifier(table->all_columns->schema), role, sql_fragment(table->sql_name)));
    error_set_hint(error, "%s", buffer_get_string(&hint));
    buffer_free(&hint);
}

static bool validate_query(struct table_session *session, struct error *error) {
    struct buffer select = {};
    row_query_append_rows(&select, &session->query, &(struct key_range){}, 0);
    bool ok = connection_execute(session->connection, SNAPSHOT_OPERATION,
                                 SQL("SET TRANSACTION READ ONLY; $1", sql_buffer(&select)), error);
    buffer_free(&select);
    if (!ok && connection_has_sqlstate(session->connection, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        add_privilege_hint(session->connection, session->query.table, error);
    return ok;
}

/* Returns a relation with the columns of `names`, each with its type in `types` if it is there. */
static struct relation *create_relation(const struct outbox_table *table, const struct relation *names,
                                        const struct relation *types) {
    struct relation *relation = relation_create(table->all_columns->schema, table->all_columns->name);
    relation->oid = table->oid;
    for (size_t i = 0; i < names->column_count; i++) {
        int index = relation_find_column(types, names->columns[i].name);
        const struct column *column = index >= 0 ? &types->columns[index] : &names->columns[i];
        relation_add_column(relation, column->name, column->type_oid)->type_modifier = column->type_modifier;
    }
    return relation;
}

static bool add_current_relation(struct table_session *session, struct error *error) {
    const struct outbox_table *table = session->query.table;
    struct relation *relation = create_relation(table, table->published_columns, session->declared_columns);
    session->relations = (struct relation **)memory_reallocate(
        (void *)session->relations, (session->relation_count + 1) * sizeof(struct relation *));
    session->relations[session->relation_count++] = relation;
    return column_metadata_load(session->connection, table->oid, relation, error);
}

bool table_session_open(struct table_session *session, struct connection *connection, const struct catalog *catalog,
                        const struct outbox_table *table, const struct row_filter *filter,
                        const struct snapshot_origin *origin, struct error *error) {
    *session = (struct table_session){
        .connection = connection,
        .declared_columns = create_relation(table, table->all_columns, table->all_columns),
    };
    if (!row_query_set_filter(&session->query, catalog, table, filter, origin, error)) return false;
    if (!table_order_load(connection, catalog->config, table, &session->query.order, error)) return false;
    if (!validate_query(session, error)) return false;
    return add_current_relation(session, error);
}

void table_session_close(struct table_session *session) {
    row_query_free(&session->query);
    relation_release(session->declared_columns);
    for (size_t i = 0; i < session->relation_count; i++) relation_release(session->relations[i]);
    free((void *)session->relations);
    *session = (struct table_session){};
}

const struct relation *table_session_get_relation(const struct table_session *session) {
    return session->relations[session->relation_count - 1];
}

/* A column that was dropped or renamed after table_session_open is not in the next catalog. Returns false. */
static bool classify_failure(const struct table_session *session, struct error *error) {
    if (connection_has_sqlstate(session->connection, SQLSTATE_UNDEFINED_COLUMN)) error->kind = ERROR_TRANSIENT;
    return false;
}

struct result *table_session_query(struct table_session *session, const struct buffer *statements,
                                   struct error *error) {
    struct result *result = connection_query(
        session->connection, SNAPSHOT_OPERATION,
        SQL(BEGIN_READING_SQL "$2", sql_fragment(session->query.table->sql_name), sql_buffer(statements)), error);
    if (!result) classify_failure(session, error);
    return result;
}

static bool is_order_column(const struct table_order *order, const char *name) {
    for (size_t i = 0; i < order->columns.count; i++)
        if (strcmp(order->columns.items[i], name) == 0) return true;
    return false;
}

/* `columns` has a row for each column of the table that now has the configured name. */
static bool update_definition(struct table_session *session, const struct result *columns, struct error *error) {
    enum { TABLE_OID, NAME, COLUMN_TYPE, TYPE_MODIFIER };
    const struct outbox_table *table = session->query.table;
    bool has_changed = false;
    for (int row = 0; row < result_get_row_count(columns); row++) {
        if (result_get_u64(columns, row, TABLE_OID) != table->oid)
            return error_set(error, ERROR_TRANSIENT, "table %s was replaced while it was read", table->sql_name);
        int index = relation_find_column(session->declared_columns, result_get_string(columns, row, NAME));
        if (index < 0) continue;
        struct column *column = &session->declared_columns->columns[index];
        uint32_t type_oid = (uint32_t)result_get_u64(columns, row, COLUMN_TYPE);
        int32_t type_modifier = (int32_t)result_get_i64(columns, row, TYPE_MODIFIER);
        if (column->type_oid == type_oid && column->type_modifier == type_modifier) continue;
        if (is_order_column(&session->query.order, column->name) &&
            !table_order_is_type_compatible(column->type_oid, type_oid))
            return error_set(error, ERROR_TRANSIENT, "the type of sort column \"%s\" changed while table %s was read",
                             column->name, table->sql_name);
        column->type_oid = type_oid;
        column->type_modifier = type_modifier;
        has_changed = true;
    }
    return !has_changed || add_current_relation(session, error);
}

bool table_session_copy_rows(struct table_session *session, const struct buffer *select, bool should_force_index,
                             const struct copy_handler *handler, struct error *error) {
    const char *table_name = session->query.table->sql_name;
    struct result *columns = copy_read_rows(
        session->connection, SNAPSHOT_OPERATION,
        SQL(BEGIN_READING_SQL "SET LOCAL enable_memoize = off; SET LOCAL enable_sort = $2; COPY ($3) TO STDOUT;"
                              " SELECT attrelid, attname, atttypid, atttypmod FROM pg_attribute"
                              " WHERE attrelid = $4::regclass AND attnum > 0 AND NOT attisdropped",
            sql_fragment(table_name), sql_bool(!should_force_index), sql_buffer(select), sql_text(table_name)),
        handler, error);
    if (!columns) return classify_failure(session, error);
    bool ok = update_definition(session, columns, error);
    result_destroy(columns);
    return ok;
}
