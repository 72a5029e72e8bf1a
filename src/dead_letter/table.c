#include "walrelay/dead_letter/table.h"

#include "walrelay/postgres/leader_lock.h"
#include "walrelay/postgres/table_name.h"

/* The table's comment. Stored in users' databases: every later release must recognise it. */
#define FORMAT_COMMENT_PREFIX "walrelay dead letters, format "
#define FORMAT_COMMENT FORMAT_COMMENT_PREFIX "1"

#define SQLSTATE_INVALID_SCHEMA_NAME "3F000"

/* A row without a position is a request to park the event with that id. The check constraint keeps a mistaken edit,
 * such as jsonb_set with a NULL, from erasing a dead letter's data. The ids have a hash index because it accepts values
 * of any length. */
void dead_letter_table_append_definition(struct buffer *sql, const char *sql_name, bool is_multiline) {
    sql_append(
        sql,
        SQL("CREATE TABLE $1 (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,$2"
            "slot text NOT NULL, commit_lsn pg_lsn, ordinal bigint, event_id text, event_key bytea, source text[],$2"
            "data jsonb, types jsonb, bytes bigint, reason text, retry boolean NOT NULL DEFAULT false,$2"
            "parked_at timestamptz NOT NULL DEFAULT now(), UNIQUE (slot, commit_lsn, ordinal),$2"
            "CONSTRAINT data_is_a_row CHECK (commit_lsn IS NULL OR"
            " data IS NOT NULL AND jsonb_typeof(data) = 'object' AND data <> '{}'));$3"
            "CREATE INDEX ON $1 (slot) WHERE reason IS NOT NULL;$3"
            "CREATE INDEX ON $1 USING hash (event_id);$3"
            "COMMENT ON TABLE $1 IS '" FORMAT_COMMENT "';",
            sql_fragment(sql_name), sql_fragment(is_multiline ? "\n    " : " "),
            sql_fragment(is_multiline ? "\n" : " ")));
}

void dead_letter_table_append_exclusion(struct buffer *sql, const struct dead_letter_table *table,
                                        const char *id_column, const struct relation *source) {
    if (!dead_letter_table_exists(table)) return;
    /* The inner query exposes a single column, so the dead-letter table's columns cannot shadow the outbox's. concat
     * formats a value as the stream does. */
    sql_append(sql, SQL(" AND NOT EXISTS (SELECT FROM (SELECT coalesce(event_id, '') FROM $1"
                        " WHERE slot = $2 AND commit_lsn IS NOT NULL",
                        sql_buffer(&table->sql_name), sql_text(table->slot)));
    if (source) sql_append(sql, SQL(" AND source = ARRAY[$1, $2]", sql_text(source->schema), sql_text(source->name)));
    sql_append(sql,
               SQL(") dead_letters (walrelay_parked) WHERE walrelay_parked = concat($1))", sql_identifier(id_column)));
}

void dead_letter_table_append_newest_position(struct buffer *sql, const struct dead_letter_table *table,
                                              const char *id_column) {
    if (!dead_letter_table_exists(table)) {
        buffer_append_string(sql, "NULL");
        return;
    }
    sql_append(sql,
               SQL("(SELECT concat(walrelay_lsn - '0/0', ' ', walrelay_ordinal)"
                   " FROM (SELECT event_id, commit_lsn, ordinal FROM $1 WHERE slot = $2 AND commit_lsn IS NOT NULL)"
                   " dead_letters (walrelay_parked, walrelay_lsn, walrelay_ordinal)"
                   " WHERE walrelay_parked = concat($3) ORDER BY walrelay_lsn DESC, walrelay_ordinal DESC LIMIT 1)",
                   sql_buffer(&table->sql_name), sql_text(table->slot), sql_identifier(id_column)));
}

void dead_letter_table_free(struct dead_letter_table *table) {
    buffer_free(&table->sql_name);
    table->sql_name = (struct buffer){};
}

static bool check_format(const char *sql_name, const char *comment, struct error *error) {
    if (strcmp(comment, FORMAT_COMMENT) == 0) return true;
    error_set(error, ERROR_ACTION_REQUIRED,
              "table %s is not a dead-letter table that this release can read: its comment is not '%s'", sql_name,
              FORMAT_COMMENT);
    return error_set_hint(error, "Name another table with --dead-letter-table; a missing table is created.");
}

/* Returns the name and comment of each readable dead-letter table. Dead letters are sent to Kafka, so a table counts
 * only if its owner already controls the slot or the outbox. */
static struct result *query_trusted_tables(const struct dead_letter_table *table, struct error *error) {
    return connection_query(
        table->connection, "look for dead letters",
        SQL("SELECT relnamespace::regnamespace || '.' || quote_ident(relname), description FROM pg_class c"
            " JOIN pg_description ON (objoid, classoid, objsubid) = (c.oid, c.tableoid, 0)"
            " JOIN pg_roles r ON r.oid = relowner"
            " WHERE starts_with(description, '" FORMAT_COMMENT_PREFIX "') AND relkind = 'r' AND relpersistence = 'p'"
            " AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')"
            " AND (rolsuper OR rolreplication OR rolname = current_user"
            "  OR pg_has_role(r.oid, to_regrole('rds_replication')::oid, 'MEMBER')"
            "  OR r.oid = (SELECT datdba FROM pg_database WHERE datname = current_database())"
            "  OR r.oid IN (SELECT outbox.relowner FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid"
            "   JOIN pg_class outbox ON outbox.oid = prrelid WHERE pubname = $1::name))"
            " ORDER BY c.oid",
            sql_text(table->publication)),
        error);
}

/* Sets `table->sql_name` to the first of `candidates` that has rows of the slot. */
static bool select_table_in_use(struct dead_letter_table *table, const struct result *candidates, struct error *error) {
    enum { SQL_NAME, COMMENT };
    for (int row = 0; row < result_get_row_count(candidates); row++) {
        const char *sql_name = result_get_string(candidates, row, SQL_NAME);
        bool has_rows;
        if (!connection_query_exists(
                table->connection, "read the dead letters",
                SQL("SELECT FROM $1 WHERE slot = $2 LIMIT 1", sql_fragment(sql_name), sql_text(table->slot)), &has_rows,
                error))
            return false;
        if (!has_rows) continue;
        buffer_append_string(&table->sql_name, sql_name);
        return check_format(sql_name, result_get_string(candidates, row, COMMENT), error);
    }
    return true;
}

static bool find_table_in_use(struct dead_letter_table *table, struct error *error) {
    struct result *candidates = query_trusted_tables(table, error);
    if (!candidates) return false;
    bool ok = select_table_in_use(table, candidates, error);
    result_destroy(candidates);
    return ok;
}

/* Replaces `table->sql_name`, which is the table in use or empty, with the configured table. */
static bool find_configured_table(struct dead_letter_table *table, const char *configured_name, struct arena *arena,
                                  struct error *error) {
    const char *name_in_use = arena_copy_string(arena, buffer_get_string(&table->sql_name));
    buffer_reset(&table->sql_name);
    struct resolved_table configured;
    if (!table_name_resolve(table->connection, configured_name, arena, &configured, error)) return false;
    bool exists = configured.oid != 0;
    if (exists && !check_format(configured.sql_name, configured.comment, error)) return false;
    if (*name_in_use && (!exists || strcmp(name_in_use, configured.sql_name) != 0)) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "slot \"%s\" has dead letters in table %s, which must be delivered before later events of their keys",
                  table->slot, name_in_use);
        return error_set_hint(error, "Pass --dead-letter-table %s until they are retried or discarded.", name_in_use);
    }
    if (exists) buffer_append_string(&table->sql_name, configured.sql_name);
    return true;
}

bool dead_letter_table_find(struct dead_letter_table *table, const char *configured_name, struct error *error) {
    buffer_reset(&table->sql_name);
    if (!find_table_in_use(table, error)) return false;
    if (!configured_name) return true;
    struct arena arena = {};
    bool ok = find_configured_table(table, configured_name, &arena, error);
    arena_free(&arena);
    return ok;
}

static void append_grants(struct buffer *sql, const char *sql_name, const char *role) {
    struct table_name name;
    struct error ignored;
    bool has_schema = table_name_parse(sql_name, &name, &ignored) && *name.schema.folded;
    if (has_schema && strcmp(name.schema.folded, "public") != 0)
        sql_append(sql,
                   SQL("GRANT USAGE ON SCHEMA $1 TO $2; ", sql_identifier(name.schema.folded), sql_identifier(role)));
    sql_append(sql, SQL("GRANT " DEAD_LETTER_PRIVILEGES " ON $1 TO $2;", sql_fragment(sql_name), sql_identifier(role)));
}

static bool set_grant_hint(const struct dead_letter_table *table, const char *role, struct error *error) {
    struct buffer grants = {};
    append_grants(&grants, buffer_get_string(&table->sql_name), role);
    error_set_hint(error, "%s", buffer_get_string(&grants));
    buffer_free(&grants);
    return false;
}

bool dead_letter_table_add_grant_hint(const struct dead_letter_table *table, struct error *error) {
    if (!connection_has_sqlstate(table->connection, SQLSTATE_INSUFFICIENT_PRIVILEGE)) return false;
    return set_grant_hint(table, connection_get_user(table->connection), error);
}

/* Sets the hint with which the database's owner can create the table `name`. Returns false. */
static bool set_creation_hint(const struct connection *connection, const struct table_name *name,
                              bool is_schema_missing, struct error *error) {
    struct buffer sql_name = {};
    table_name_append_quoted(&sql_name, name);
    struct buffer statements = {};
    if (*name->schema.folded && is_schema_missing)
        sql_append(&statements, SQL("CREATE SCHEMA $1; ", sql_identifier(name->schema.folded)));
    dead_letter_table_append_definition(&statements, buffer_get_string(&sql_name), false);
    buffer_append_char(&statements, ' ');
    append_grants(&statements, buffer_get_string(&sql_name), connection_get_user(connection));
    error_set_hint(error, "As the database's owner: %s", buffer_get_string(&statements));
    buffer_free(&statements);
    buffer_free(&sql_name);
    return false;
}

static bool create_table(struct connection *connection, const char *configured_name, struct error *error) {
    struct table_name name;
    if (!table_name_parse(configured_name, &name, error)) return false;
    struct buffer sql_name = {};
    table_name_append_quoted(&sql_name, &name);
    struct buffer definition = {};
    dead_letter_table_append_definition(&definition, buffer_get_string(&sql_name), false);
    bool is_created =
        connection_execute(connection, "create the dead-letter table", SQL("$1", sql_buffer(&definition)), error);
    buffer_free(&definition);
    buffer_free(&sql_name);
    if (!is_created && error_requires_action(error))
        return set_creation_hint(connection, &name, connection_has_sqlstate(connection, SQLSTATE_INVALID_SCHEMA_NAME),
                                 error);
    return is_created;
}

bool dead_letter_table_find_or_create(struct dead_letter_table *table, const char *configured_name,
                                      struct error *error) {
    if (!dead_letter_table_find(table, configured_name, error)) return false;
    if (dead_letter_table_exists(table)) return true;
    const char *name = configured_name ? configured_name : DEFAULT_DEAD_LETTER_TABLE;
    if (!dead_letter_table_find(table, name, error)) return false;
    if (dead_letter_table_exists(table)) return true;

    /* A failure is harmless if another session has created the table concurrently. */
    struct error creation_error;
    bool is_created = create_table(table->connection, name, &creation_error);
    if (!dead_letter_table_find(table, name, error)) return false;
    if (dead_letter_table_exists(table)) return true;
    if (is_created) return error_set(error, ERROR_TRANSIENT, "table %s was dropped just after it was created", name);
    *error = creation_error;
    return false;
}

static bool check_creatable(struct connection *connection, const char *configured_name, struct error *error) {
    struct table_name name;
    if (!table_name_parse(configured_name, &name, error)) return false;
    struct result *result = connection_query(connection, "look up the role's privileges",
                                             SQL("SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace"
                                                 " WHERE nspname = coalesce(nullif($1::text, ''), current_schema())",
                                                 sql_text(name.schema.folded)),
                                             error);
    if (!result) return false;
    bool is_schema_missing = result_get_row_count(result) == 0;
    bool has_privilege = !is_schema_missing && result_get_bool(result, 0, 0);
    result_destroy(result);
    if (has_privilege) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "table %s does not exist, and the relay cannot create it", configured_name);
    return set_creation_hint(connection, &name, is_schema_missing, error);
}

bool dead_letter_table_check_privileges(struct dead_letter_table *table, const char *configured_name,
                                        struct error *error) {
    if (!dead_letter_table_find(table, configured_name, error)) return false;
    if (!dead_letter_table_exists(table)) {
        if (!configured_name) return true;
        return check_creatable(table->connection, configured_name, error);
    }
    const char *sql_name = buffer_get_string(&table->sql_name);
    bool has_privileges;
    if (!connection_query_bool(table->connection, "use the dead-letter table",
                               SQL("SELECT bool_and(has_table_privilege($1::text, privilege))"
                                   " FROM string_to_table('" DEAD_LETTER_PRIVILEGES "', ', ') privilege",
                                   sql_text(sql_name)),
                               &has_privileges, error))
        return dead_letter_table_add_grant_hint(table, error);
    if (has_privileges) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "the role may not read and write table %s", sql_name);
    return set_grant_hint(table, connection_get_user(table->connection), error);
}

bool dead_letter_table_check_relay_access(const struct dead_letter_table *table, struct error *error) {
    const char *sql_name = buffer_get_string(&table->sql_name);
    struct buffer holder_pids = {};
    leader_lock_append_holder_pids(&holder_pids, table->slot);
    struct result *denied_roles =
        connection_query(table->connection, "look up the relay's role",
                         SQL("SELECT usename FROM pg_stat_activity, pg_class c WHERE pid IN $1 AND c.oid = $2::regclass"
                             " AND NOT (has_schema_privilege(usename, relnamespace, 'USAGE')"
                             "  AND has_table_privilege(usename, c.oid, 'SELECT'))",
                             sql_buffer(&holder_pids), sql_text(sql_name)),
                         error);
    buffer_free(&holder_pids);
    if (!denied_roles) return false;
    bool has_access = result_get_row_count(denied_roles) == 0;
    if (!has_access) {
        const char *role = result_get_string(denied_roles, 0, 0);
        error_set(error, ERROR_ACTION_REQUIRED,
                  "the park request is stored in table %s, which the relay's role \"%s\" may not read", sql_name, role);
        set_grant_hint(table, role, error);
    }
    result_destroy(denied_roles);
    return has_access;
}
