#include "walrelay/postgres/publication.h"

#include <fnmatch.h>
#include <stdio.h>

#include "walrelay/model/source.h"

/* Follows the slot's name in the comment until the bootstrap has finished. Stored in users' databases. */
#define UNFINISHED_SUFFIX "; first start unfinished"

struct publication_comment {
    char text[sizeof PUBLICATION_COMMENT_PREFIX + sizeof UNFINISHED_SUFFIX + NAME_SIZE];
};

static struct publication_comment format_comment(const char *slot, bool is_bootstrap_finished) {
    struct publication_comment comment;
    snprintf(comment.text, sizeof comment.text, PUBLICATION_COMMENT_PREFIX "%s%s", slot,
             is_bootstrap_finished ? "" : UNFINISHED_SUFFIX);
    return comment;
}

bool publication_is_shard(const char *name) {
    return fnmatch("*_shard_[1-9]*_of_[1-9]*", name, 0) == 0;
}

static enum publication_state classify_comment(const char *comment, const char *slot) {
    struct publication_comment finished = format_comment(slot, true);
    if (strcmp(comment, finished.text) == 0) return PUBLICATION_OWNED;
    struct publication_comment unfinished = format_comment(slot, false);
    return strcmp(comment, unfinished.text) == 0 ? PUBLICATION_UNFINISHED : PUBLICATION_ADOPTED;
}

/* The result of query_state. */
enum state_column {
    STATE_FLUSH_LSN,
    STATE_INSERT_LSN,
    STATE_OLDEST_XID,
    STATE_NEXT_XID,
    STATE_TIME_US,
    STATE_START_TIME_US,
    STATE_SQL_NAME,
    STATE_COMMENT,
    STATE_PUBLISHES_INSERTS,
    STATE_PUBLISHES_UPDATES_OR_DELETES,
    STATE_OID,
    STATE_ROW_XID,
    STATE_SETTINGS_HASH,
    STATE_DEAD_ROW_COUNT,
};

/* The statement's MVCC snapshot is taken before it reads the insert position, as struct xid_watermark requires. */
static struct result *query_state(struct connection *connection, const char *name, struct error *error) {
    return connection_query(
        connection, "look up the publication",
        SQL("SELECT pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn(), pg_snapshot_xmin(s), pg_snapshot_xmax(s),"
            " (extract(epoch FROM statement_timestamp()) * 1000000)::int8,"
            " (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8,"
            " quote_ident(pubname), description, pubinsert, pubupdate OR pubdelete, p.oid, p.xmin,"
            " hashtext(p::text) & 2147483647, (p.ctid::text::point)[0] * 65536 + (p.ctid::text::point)[1]"
            "  - (SELECT count(*) FROM pg_publication other WHERE other.ctid <= p.ctid)"
            " FROM pg_current_snapshot() s LEFT JOIN pg_publication p ON pubname = $1::name"
            " LEFT JOIN pg_description ON objoid = p.oid AND classoid = p.tableoid",
            sql_text(name)),
        error);
}

static void read_server_state(const struct result *result, struct catalog *catalog) {
    catalog->wal_end_lsn = result_get_lsn(result, 0, STATE_FLUSH_LSN);
    catalog->watermark = (struct xid_watermark){
        .xid = result_get_u64(result, 0, STATE_OLDEST_XID),
        .lsn = result_get_lsn(result, 0, STATE_INSERT_LSN),
        .time_us = result_get_i64(result, 0, STATE_TIME_US),
    };
    catalog->next_xid = result_get_u64(result, 0, STATE_NEXT_XID);
    catalog->server_start_time_us = result_get_i64(result, 0, STATE_START_TIME_US);
}

static void read_publication(const struct result *result, const char *slot, struct catalog *catalog) {
    catalog->publication_state = classify_comment(result_get_string(result, 0, STATE_COMMENT), slot);
    catalog->publishes_inserts = result_get_bool(result, 0, STATE_PUBLISHES_INSERTS);
    catalog->publishes_updates_or_deletes = result_get_bool(result, 0, STATE_PUBLISHES_UPDATES_OR_DELETES);
    catalog->publication_version = (struct publication_version){
        .oid = (uint32_t)result_get_u64(result, 0, STATE_OID),
        .xid = (uint32_t)result_get_u64(result, 0, STATE_ROW_XID),
        .settings_hash = (uint32_t)result_get_u64(result, 0, STATE_SETTINGS_HASH),
        .dead_row_count = (uint32_t)result_get_u64(result, 0, STATE_DEAD_ROW_COUNT),
    };
    if (catalog->publishes_inserts) return;
    buffer_printf(&catalog->publish_hint, "ALTER PUBLICATION %s SET (publish = 'insert');",
                  result_get_string(result, 0, STATE_SQL_NAME));
    error_set(&catalog->unpublished_error, ERROR_ACTION_REQUIRED, "publication \"%s\" does not publish inserts",
              catalog->config->publication);
    error_set_hint(&catalog->unpublished_error, "%s", buffer_get_string(&catalog->publish_hint));
}

bool publication_load_state(struct connection *connection, const char *slot, struct catalog *catalog,
                            struct error *error) {
    const char *name = catalog->config->publication;
    struct result *result = query_state(connection, name, error);
    if (!result) return false;
    read_server_state(result, catalog);
    bool exists = !result_is_null(result, 0, STATE_SQL_NAME);
    catalog->publication_state = PUBLICATION_ABSENT;
    if (exists) read_publication(result, slot, catalog);
    result_destroy(result);
    if (exists || !publication_is_shard(name)) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "publication \"%s\" does not exist, and it holds this shard's row filter",
              name);
    return error_set_hint(error, "Correct --publication, or run the script that `walrelay sql --shards N` prints.");
}

void publication_append_member_tables(struct buffer *sql, const struct connection *connection, const char *name) {
    /* Column lists and row filters exist from PostgreSQL 15. */
    const char *attrs_and_filter = connection_has_version(connection, 15)
                                       ? "g.attrs::int2[], pg_get_expr(g.qual, g.relid)"
                                       : "NULL::int2[], NULL::text";
    /* From PostgreSQL 16, pg_get_publication_tables waits for a lock on every published table, so it is not called for
     * a publication FOR ALL TABLES. */
    sql_append(sql, SQL("publication AS (SELECT * FROM pg_publication WHERE pubname = $1),"
                        " published (relid, attrs, filter) AS ("
                        " SELECT g.relid, $2 FROM (SELECT pubname FROM publication WHERE NOT puballtables OFFSET 0) p,"
                        " pg_get_publication_tables(p.pubname::text) g"
                        " UNION ALL SELECT c.oid, NULL, NULL FROM publication, pg_class c"
                        " WHERE puballtables AND relpersistence = 'p'"
                        " AND CASE WHEN pubviaroot THEN relkind IN ('r', 'p') AND NOT relispartition"
                        " ELSE relkind = 'r' END)",
                        sql_text(name), sql_fragment(attrs_and_filter)));
}

void publication_append_definition(struct buffer *sql, const struct connection *connection,
                                   const struct catalog *catalog) {
    const struct capture_config *config = catalog->config;
    bool should_publish_updates = config->should_publish_updates;
    bool should_publish_via_root = true;
    for (size_t i = 0; i < catalog->table_count; i++) {
        /* Publishing updates would make the application's own updates fail on such a table. */
        if (catalog->tables[i].lacks_replica_identity) should_publish_updates = false;
        if (catalog->tables[i].is_partition) should_publish_via_root = false;
    }
    bool is_all_tables_requested =
        config->publication_mode == PUBLICATION_MODE_ALL_TABLES && config->should_discover_tables;

    sql_append(sql, SQL("CREATE PUBLICATION $1", sql_identifier(config->publication)));
    if (is_all_tables_requested && !should_publish_updates && connection_is_superuser(connection)) {
        buffer_append_string(sql, " FOR ALL TABLES");
    } else {
        for (size_t i = 0; i < catalog->table_count; i++)
            buffer_printf(sql, "%s%s", i > 0 ? ", " : " FOR TABLE ", catalog->tables[i].sql_name);
    }
    sql_append(sql,
               SQL(" WITH (publish = $1, publish_via_partition_root = $2);",
                   sql_text(should_publish_updates ? "insert, update" : "insert"), sql_bool(should_publish_via_root)));
}

bool publication_can_add_table(const struct catalog *catalog, const struct outbox_table *table) {
    if (table->lacks_replica_identity && catalog->publishes_updates_or_deletes) return false;
    return !publication_is_shard(catalog->config->publication);
}

bool publication_add_table(struct connection *connection, const char *name, const struct outbox_table *table,
                           struct error *error) {
    return connection_execute(
        connection, "add a table to the publication",
        SQL("ALTER PUBLICATION $1 ADD TABLE $2", sql_identifier(name), sql_fragment(table->sql_name)), error);
}

/* Runs the statement that `query` returns in its only column, if it returns a row. */
static bool execute_generated_statement(struct connection *connection, const char *operation,
                                        struct sql_statement query, struct error *error) {
    struct result *result = connection_query(connection, operation, query, error);
    if (!result) return false;
    bool ok =
        result_get_row_count(result) == 0 ||
        connection_execute(connection, operation, SQL("$1", sql_fragment(result_get_string(result, 0, 0))), error);
    result_destroy(result);
    return ok;
}

bool publication_remove_table(struct connection *connection, const char *name, uint32_t oid, struct error *error) {
    return execute_generated_statement(
        connection, "remove a table from the publication",
        SQL("SELECT format('ALTER PUBLICATION %I DROP TABLE %s', pubname, prrelid::regclass) FROM pg_publication p"
            " JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname = $1::name AND prrelid = $2::oid",
            sql_text(name), sql_integer(oid)),
        error);
}

bool publication_enable_inserts(struct connection *connection, const char *name, struct error *error) {
    return execute_generated_statement(
        connection, "publish inserts",
        SQL("SELECT format('ALTER PUBLICATION %I SET (publish = %L)', pubname, concat_ws(', ', 'insert',"
            " CASE WHEN pubupdate THEN 'update' END, CASE WHEN pubdelete THEN 'delete' END,"
            " CASE WHEN pubtruncate THEN 'truncate' END)) FROM pg_publication WHERE pubname = $1::name",
            sql_text(name)),
        error);
}

bool publication_query_privileges(struct connection *connection, const struct catalog *catalog, bool *has_privileges,
                                  struct error *error) {
    return connection_query_bool(
        connection, "look up the role's privileges",
        SQL("SELECT coalesce((SELECT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE pubname = $1::name),"
            " has_database_privilege(current_database(), 'CREATE')) AND NOT EXISTS (SELECT FROM pg_class"
            " WHERE oid = ANY ($2::oid[]) AND NOT relispartition AND NOT pg_has_role(relowner, 'USAGE'))",
            sql_text(catalog->config->publication), sql_text(buffer_get_string(&catalog->captured_table_oids))),
        has_privileges, error);
}

/* Sets the hint with which the tables' owner can create the publication. Returns false. */
static bool add_definition_hint(const struct connection *connection, const struct catalog *catalog,
                                struct error *error) {
    struct buffer definition = {};
    publication_append_definition(&definition, connection, catalog);
    error_set_hint(error, "As the tables' owner: %s Then run `walrelay slot create` once.",
                   buffer_get_string(&definition));
    buffer_free(&definition);
    return false;
}

static bool check_creation_enabled(const struct connection *connection, const struct catalog *catalog,
                                   struct error *error) {
    const struct capture_config *config = catalog->config;
    if (config->publication_mode != PUBLICATION_MODE_DISABLED) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "publication \"%s\" does not exist, and %s does not let it be created",
              config->publication, config->config_path);
    return add_definition_hint(connection, catalog, error);
}

bool publication_check_creatable(struct connection *connection, const struct catalog *catalog, struct error *error) {
    if (!check_creation_enabled(connection, catalog, error)) return false;
    bool has_privileges;
    if (!publication_query_privileges(connection, catalog, &has_privileges, error)) return false;
    if (has_privileges) return true;
    error_set(error, ERROR_ACTION_REQUIRED,
              "publication \"%s\" does not exist, and creating it requires CREATE on the database and ownership of the "
              "tables",
              catalog->config->publication);
    return add_definition_hint(connection, catalog, error);
}

bool publication_create(struct connection *connection, const struct catalog *catalog, const char *slot,
                        struct error *error) {
    if (!check_creation_enabled(connection, catalog, error)) return false;
    struct buffer definition = {};
    publication_append_definition(&definition, connection, catalog);
    struct publication_comment comment = format_comment(slot, false);
    bool is_created = connection_execute(connection, "create the publication",
                                         SQL("$1 COMMENT ON PUBLICATION $2 IS $3", sql_buffer(&definition),
                                             sql_identifier(catalog->config->publication), sql_text(comment.text)),
                                         error);
    buffer_free(&definition);
    if (!is_created && connection_has_sqlstate(connection, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return add_definition_hint(connection, catalog, error);
    return is_created;
}

bool publication_finish_bootstrap(struct connection *connection, const char *name, const char *slot,
                                  struct error *error) {
    struct publication_comment comment = format_comment(slot, true);
    return connection_execute(connection, "mark the publication as finished",
                              SQL("COMMENT ON PUBLICATION $1 IS $2", sql_identifier(name), sql_text(comment.text)),
                              error);
}
