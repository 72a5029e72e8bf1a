#include "catalog_private.h"
#include "walrelay/postgres/publication.h"
#include "walrelay/postgres/table_name.h"

/* The catalog rows that put a table into a publication. Schemas can be published from PostgreSQL 15. */
#define TABLE_ENTRIES_SQL "SELECT xmin AS entry_xid, prpubid, prrelid FROM pg_publication_rel"
#define SCHEMA_ENTRIES_SQL                                                                                             \
    " UNION ALL SELECT n.xmin, pnpubid, c.oid FROM pg_publication_namespace n"                                         \
    " JOIN pg_class c ON relnamespace = pnnspid"

/* The values of pg_class.relkind. */
constexpr char RELKIND_TABLE = 'r';
constexpr char RELKIND_PARTITIONED_TABLE = 'p';

struct catalog_loader {
    struct connection *connection;
    struct catalog *catalog;
    const char *publication;
    struct buffer member_tables; /* the common table expressions of publication_append_member_tables */
    struct arena arena;
};

static bool set_missing_table_error(const struct catalog_loader *loader, const char *table_name, struct error *error) {
    if (loader->catalog->config->should_discover_tables)
        return error_set(error, ERROR_TRANSIENT, "table %s no longer exists, so the outboxes are discovered again",
                         table_name);
    error_set(error, ERROR_ACTION_REQUIRED, "table %s does not exist in database \"%s\"", table_name,
              connection_get_database(loader->connection));
    return error_set_hint(error,
                          "Name your outbox with --table, or create it: CREATE TABLE %s (id uuid PRIMARY KEY, "
                          "aggregate_type text NOT NULL, aggregate_id text NOT NULL, type text, payload jsonb, "
                          "created_at timestamptz DEFAULT now());",
                          table_name);
}

static struct sql_argument get_entries_sql(const struct catalog_loader *loader) {
    bool can_publish_schemas = connection_has_version(loader->connection, 15);
    return sql_fragment(can_publish_schemas ? TABLE_ENTRIES_SQL SCHEMA_ENTRIES_SQL : TABLE_ENTRIES_SQL);
}

/* An `xid` of 0 means that table `oid` has no entry. */
static void add_entry(struct outbox_table *table, uint32_t oid, uint64_t xid) {
    if (xid == 0) return;
    table->entries = memory_reallocate(table->entries, (table->entry_count + 1) * sizeof *table->entries);
    table->entries[table->entry_count++] = (struct publication_entry){.table_oid = oid, .xid = (uint32_t)xid};
}

static bool load_columns(struct catalog_loader *loader, struct outbox_table *table, struct error *error) {
    enum { NAME, TYPE_OID_COLUMN, TYPE_MODIFIER, IS_PUBLISHED, IS_GENERATED, ENTRY_XID };
    /* A partition is also published through its ancestors. The oldest entry shows since when it has been a member. */
    struct result *result = connection_query(
        loader->connection, "look up the table's columns",
        SQL("WITH $1 SELECT attname, atttypid, atttypmod, coalesce(attnum = ANY (attrs), attgenerated = ''),"
            " attgenerated <> '', (SELECT entry_xid FROM ($2) e JOIN publication p ON p.oid = prpubid"
            "  WHERE prrelid = ANY ($3::oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors($3::oid)))"
            "  ORDER BY age(entry_xid) DESC LIMIT 1)"
            " FROM pg_attribute LEFT JOIN published ON relid = attrelid"
            " WHERE attrelid = $3 AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            sql_buffer(&loader->member_tables), get_entries_sql(loader), sql_integer(table->oid)),
        error);
    if (!result) return false;
    if (result_get_row_count(result) > 0) add_entry(table, table->oid, result_get_u64(result, 0, ENTRY_XID));
    for (int row = 0; row < result_get_row_count(result); row++) {
        const char *name = result_get_string(result, row, NAME);
        uint32_t type_oid = (uint32_t)result_get_u64(result, row, TYPE_OID_COLUMN);
        relation_add_column(table->all_columns, name, type_oid);
        if (!result_get_bool(result, row, IS_PUBLISHED)) {
            if (!result_get_bool(result, row, IS_GENERATED)) table->has_column_list = true;
            continue;
        }
        struct column *column = relation_add_column(table->published_columns, name, type_oid);
        column->type_modifier = (int32_t)result_get_i64(result, row, TYPE_MODIFIER);
    }
    result_destroy(result);
    return true;
}

/* The result of query_members. */
enum member_column {
    MEMBER_OID,
    MEMBER_SQL_NAME,
    MEMBER_RELKIND,
    MEMBER_IS_LOGGED,
    MEMBER_PUBLISHED_AS_OID, /* the table under whose name the publication sends the member's rows, or NULL */
    MEMBER_ROW_FILTER,
    MEMBER_IS_PARTITION,
    MEMBER_HAS_REPLICA_IDENTITY,
    PUBLICATION_SQL_NAME,
    MEMBER_ENTRY_XID, /* of the member's own oldest entry in the publication, or NULL */
};

/* Returns a row for table `oid`, and for each of its partitions and inheritance children at any depth. */
static struct result *query_members(const struct catalog_loader *loader, uint32_t oid, struct error *error) {
    return connection_query(
        loader->connection, "look up the table's partitions",
        SQL("WITH RECURSIVE $1, tree (oid, published_as) AS ("
            " SELECT $2::oid, (SELECT relid FROM published WHERE relid = $2)"
            " UNION ALL SELECT c.oid, CASE WHEN relispartition THEN coalesce(published_as, relid) ELSE relid END"
            "  FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid"
            "  LEFT JOIN published ON relid = c.oid)"
            " SELECT c.oid, relnamespace::regnamespace || '.' || quote_ident(relname), relkind, relpersistence = 'p',"
            " published_as, filter, relispartition,"
            " relreplident = 'f' OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid"
            "  AND (indisreplident OR indisprimary AND indimmediate AND relreplident = 'd')), quote_ident($3),"
            " (SELECT entry_xid FROM ($4) e WHERE prpubid = (SELECT oid FROM publication) AND prrelid = c.oid"
            "  ORDER BY age(entry_xid) DESC LIMIT 1)"
            " FROM tree JOIN pg_class c USING (oid) LEFT JOIN published ON relid = published_as",
            sql_buffer(&loader->member_tables), sql_integer(oid), sql_text(loader->publication),
            get_entries_sql(loader)),
        error);
}

/* Records the first member that the existing publication omits. */
static void record_unpublished_member(const struct catalog_loader *loader, const struct result *members, int row) {
    struct catalog *catalog = loader->catalog;
    struct error *error = &catalog->unpublished_error;
    if (catalog->publication_state == PUBLICATION_ABSENT || error->kind != ERROR_NONE) return;
    const char *sql_name = result_get_string(members, row, MEMBER_SQL_NAME);
    error_set(error, ERROR_ACTION_REQUIRED, "table %s is not in publication \"%s\"", sql_name, loader->publication);
    struct buffer *hint = &catalog->publish_hint;
    if (!result_get_bool(members, row, MEMBER_HAS_REPLICA_IDENTITY) && catalog->publishes_updates_or_deletes)
        buffer_printf(hint, "ALTER TABLE %s REPLICA IDENTITY FULL; ", sql_name);
    if (publication_is_shard(loader->publication))
        buffer_append_string(hint, "Add the table to each shard's publication, with a row filter like those in "
                                   "pg_publication_tables.");
    else
        buffer_printf(hint, "ALTER PUBLICATION %s ADD TABLE %s;", result_get_string(members, row, PUBLICATION_SQL_NAME),
                      sql_name);
    error_set_hint(error,
                   "%s Rows inserted before that are not in the stream. To send them too, run `walrelay slot recover` "
                   "instead, which also publishes the table.",
                   buffer_get_string(hint));
}

/* Checks a member that stores rows, and adds its properties to `table`. */
static bool add_leaf_member(const struct catalog_loader *loader, struct outbox_table *table,
                            const struct result *members, int row, struct error *error) {
    bool is_ordinary_table = *result_get_string(members, row, MEMBER_RELKIND) == RELKIND_TABLE;
    if (!is_ordinary_table || !result_get_bool(members, row, MEMBER_IS_LOGGED)) {
        const char *sql_name = result_get_string(members, row, MEMBER_SQL_NAME);
        error_set(error, ERROR_ACTION_REQUIRED, "table %s is unlogged or foreign, so its rows never reach the WAL",
                  sql_name);
        return error_set_hint(error,
                              "ALTER TABLE %s SET LOGGED; Rows inserted before that are not in the stream; `walrelay "
                              "slot recover --resend all` sends every row.",
                              sql_name);
    }
    if (!result_get_bool(members, row, MEMBER_HAS_REPLICA_IDENTITY)) table->lacks_replica_identity = true;
    uint64_t published_as_oid = result_get_u64(members, row, MEMBER_PUBLISHED_AS_OID);
    if (published_as_oid == 0) {
        table->is_unpublished = true;
        record_unpublished_member(loader, members, row);
    } else if (published_as_oid != table->oid) {
        table->is_published_by_partition = true;
    }
    return true;
}

static bool have_same_row_filter(const struct result *members) {
    const char *first_filter = result_get_string(members, 0, MEMBER_ROW_FILTER);
    for (int row = 1; row < result_get_row_count(members); row++)
        if (strcmp(first_filter, result_get_string(members, row, MEMBER_ROW_FILTER)) != 0) return false;
    return true;
}

/* Returns the condition for the published rows of all members, which the caller frees, or nullptr if all rows are. */
static char *build_row_filter(const struct result *members) {
    /* A shared filter also holds for partitions that are created later, and its cost does not depend on their number.
     */
    if (have_same_row_filter(members)) {
        const char *filter = result_get_string(members, 0, MEMBER_ROW_FILTER);
        return *filter ? memory_copy_string(filter) : nullptr;
    }
    struct buffer combined_filter = {};
    for (int row = 0; row < result_get_row_count(members); row++) {
        const char *filter = result_get_string(members, row, MEMBER_ROW_FILTER);
        buffer_printf(&combined_filter, "%s(tableoid = %s AND %s)", row > 0 ? " OR " : "",
                      result_get_string(members, row, MEMBER_OID), *filter ? filter : "true");
    }
    return combined_filter.data;
}

static bool add_members(const struct catalog_loader *loader, struct outbox_table *table, const struct result *members,
                        struct error *error) {
    if (result_get_row_count(members) == 0)
        return error_set(error, ERROR_TRANSIENT, "table %s was dropped while it was being looked up", table->sql_name);
    struct buffer *captured_table_oids = &loader->catalog->captured_table_oids;
    bool has_root_entry = table->entry_count > 0;
    for (int row = 0; row < result_get_row_count(members); row++) {
        uint32_t oid = (uint32_t)result_get_u64(members, row, MEMBER_OID);
        bool is_partition = result_get_bool(members, row, MEMBER_IS_PARTITION);
        if (oid == table->oid)
            table->is_partition = is_partition;
        else if (!is_partition || !has_root_entry)
            add_entry(table, oid, result_get_u64(members, row, MEMBER_ENTRY_XID));
        buffer_printf(captured_table_oids, "%c%s", captured_table_oids->len > 0 ? ',' : '{',
                      result_get_string(members, row, MEMBER_OID));
        if (*result_get_string(members, row, MEMBER_RELKIND) == RELKIND_PARTITIONED_TABLE) continue;
        if (!add_leaf_member(loader, table, members, row, error)) return false;
    }
    table->row_filter = build_row_filter(members);
    return true;
}

/* A table that is named twice is loaded once. */
static bool load_table(struct catalog_loader *loader, const char *table_name, struct error *error) {
    struct catalog *catalog = loader->catalog;
    struct resolved_table resolved;
    if (!table_name_resolve(loader->connection, table_name, &loader->arena, &resolved, error)) return false;
    if (resolved.oid == 0) return set_missing_table_error(loader, table_name, error);
    for (size_t i = 0; i < catalog->table_count; i++)
        if (catalog->tables[i].oid == resolved.oid) return true;

    struct outbox_table *table = &catalog->tables[catalog->table_count++];
    *table = (struct outbox_table){
        .oid = resolved.oid,
        .sql_name = memory_copy_string(resolved.sql_name),
        .all_columns = relation_create(resolved.schema, resolved.name),
        .published_columns = relation_create(resolved.schema, resolved.name),
    };
    if (!load_columns(loader, table, error)) return false;
    struct result *members = query_members(loader, table->oid, error);
    if (!members) return false;
    bool ok = add_members(loader, table, members, error);
    result_destroy(members);
    return ok;
}

static bool load_tables(struct catalog_loader *loader, const struct string_list *table_names, struct error *error) {
    for (size_t i = 0; i < table_names->count; i++)
        if (!load_table(loader, table_names->items[i], error)) return false;
    return true;
}

static bool find_unconfigured_table(const struct catalog_loader *loader, struct error *error) {
    struct catalog *catalog = loader->catalog;
    if (!catalog_is_publication_exclusive(catalog)) return true;
    struct result *result = connection_query(
        loader->connection, "list the publication's tables",
        SQL("WITH $1 SELECT relnamespace::regnamespace || '.' || quote_ident(relname), quote_ident($2) FROM published"
            " JOIN pg_class c ON c.oid = relid WHERE relid <> ALL ($3::oid[]) AND NOT relispartition"
            " ORDER BY 1 LIMIT 1",
            sql_buffer(&loader->member_tables), sql_text(loader->publication),
            sql_text(buffer_get_string(&catalog->captured_table_oids))),
        error);
    if (!result) return false;
    if (result_get_row_count(result) > 0)
        catalog_set_unconfigured_error(catalog, result_get_string(result, 0, 0), result_get_string(result, 0, 1),
                                       &catalog->unconfigured_error);
    result_destroy(result);
    return true;
}

static bool load_contents(struct catalog_loader *loader, const struct string_list *table_names, const char *slot,
                          struct error *error) {
    struct catalog *catalog = loader->catalog;
    bool are_tables_loaded =
        publication_load_state(loader->connection, slot, catalog, error) && load_tables(loader, table_names, error);
    /* The array is closed after a failure too, since callers may measure the tables that were loaded. */
    buffer_append_string(&catalog->captured_table_oids, catalog->captured_table_oids.len > 0 ? "}" : "{}");
    if (!are_tables_loaded) return false;
    if (!find_unconfigured_table(loader, error)) return false;
    /* Polling needs no publication, but every shard would read all rows of a table that has no row filter. */
    if (catalog->config->is_polling && publication_is_shard(loader->publication))
        return catalog_check_published(catalog, error);
    return true;
}

bool catalog_load(struct connection *connection, const struct capture_config *config,
                  const struct string_list *table_names, const char *slot, struct catalog *catalog,
                  struct error *error) {
    *catalog =
        (struct catalog){.config = config, .tables = memory_allocate(table_names->count, sizeof *catalog->tables)};
    struct catalog_loader loader = {.connection = connection, .catalog = catalog, .publication = config->publication};
    publication_append_member_tables(&loader.member_tables, connection, config->publication);
    bool ok = load_contents(&loader, table_names, slot, error);
    buffer_free(&loader.member_tables);
    arena_free(&loader.arena);
    return ok;
}
