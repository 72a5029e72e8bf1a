#include "walrelay/postgres/table_discovery.h"

#include <stdlib.h>

#include "walrelay/postgres/publication.h"

/* The result of query_all_columns. */
enum discovery_column {
    TABLE_SCHEMA,
    TABLE_NAME,
    TABLE_SQL_NAME,
    TABLE_OID,
    TABLE_ANCESTOR_OIDS,
    TABLE_IS_PUBLISHABLE, /* the publication has the table, or will have it once it is created */
    COLUMN_NAME,
};

static bool query_tables_hash(struct connection *connection, uint64_t *hash, struct error *error) {
    return connection_query_u64(
        connection, "list the tables",
        SQL("SELECT sum(hashtext(concat(oid, relnamespace, relname, relispartition))::int8 & 4294967295)"
            " FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'"),
        hash, error);
}

/* Returns a row for each column of each user table. Parents precede their partitions and children. */
static struct result *query_all_columns(struct connection *connection, const char *publication, struct error *error) {
    struct buffer member_tables = {};
    publication_append_member_tables(&member_tables, connection, publication);
    struct result *result = connection_query(
        connection, "list the tables",
        SQL("WITH RECURSIVE $1, inheritance (child, parent) AS (SELECT inhrelid, inhparent FROM pg_inherits"
            "  UNION SELECT child, inhparent FROM inheritance JOIN pg_inherits ON inhrelid = parent),"
            " ancestry AS (SELECT child, array_agg(parent) AS ancestors FROM inheritance GROUP BY 1)"
            " SELECT nspname, relname, quote_ident(nspname) || '.' || quote_ident(relname), c.oid, ancestors,"
            " relpersistence = 'p' AND NOT EXISTS (SELECT FROM publication) OR c.oid IN (SELECT relid FROM published"
            "  UNION SELECT parent FROM inheritance JOIN published ON relid = child), attname"
            " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid"
            " LEFT JOIN ancestry ON child = c.oid WHERE relkind IN ('r', 'p') AND relpersistence <> 't'"
            " AND nspname !~ '^(pg_|information_schema$)' AND attnum > 0 AND NOT attisdropped"
            " ORDER BY cardinality(ancestors) NULLS FIRST, 1, 2, attnum",
            sql_buffer(&member_tables)),
        error);
    buffer_free(&member_tables);
    return result;
}

static bool contains_oid(const struct table_discovery *discovery, uint64_t oid) {
    for (size_t i = 0; i < discovery->tables.count; i++)
        if (discovery->oids[i] == oid) return true;
    return false;
}

/* `oid_array` is the text of an oid[], or empty. */
static bool contains_any_oid(const struct table_discovery *discovery, const char *oid_array) {
    for (const char *item = oid_array + strspn(oid_array, "{"); *item; item += strspn(item, ",}")) {
        if (contains_oid(discovery, strtoull(item, nullptr, 10))) return true;
        item += strcspn(item, ",}");
    }
    return false;
}

static void add_table(struct table_discovery *discovery, const struct result *columns, int row) {
    size_t index = discovery->tables.count;
    discovery->oids = memory_reallocate(discovery->oids, (index + 1) * sizeof *discovery->oids);
    discovery->oids[index] = (uint32_t)result_get_u64(columns, row, TABLE_OID);
    string_list_add(&discovery->tables, result_get_slice(columns, row, TABLE_SQL_NAME));
}

/* Returns the first row after those of the table that starts at `first_row`. */
static int find_table_end(const struct result *columns, int first_row) {
    uint64_t oid = result_get_u64(columns, first_row, TABLE_OID);
    int row = first_row + 1;
    while (row < result_get_row_count(columns) && result_get_u64(columns, row, TABLE_OID) == oid) row++;
    return row;
}

struct table_search {
    const struct capture_config *config;
    table_selector *select_table;
    const struct result *columns;
    const struct table_discovery *previous;
    struct table_discovery *found;
};

static bool run_selector(const struct table_search *search, int first_row, bool *is_outbox, struct error *error) {
    const struct result *columns = search->columns;
    struct relation *relation = relation_create(result_get_string(columns, first_row, TABLE_SCHEMA),
                                                result_get_string(columns, first_row, TABLE_NAME));
    int end_row = find_table_end(columns, first_row);
    for (int row = first_row; row < end_row; row++)
        relation_add_column(relation, result_get_string(columns, row, COLUMN_NAME), TYPE_TEXT);
    bool ok = search->select_table(search->config, relation, is_outbox, error);
    relation_release(relation);
    return ok;
}

static bool classify_table(const struct table_search *search, int first_row, bool *is_outbox, struct error *error) {
    const struct result *columns = search->columns;
    *is_outbox = false;
    if (contains_any_oid(search->found, result_get_string(columns, first_row, TABLE_ANCESTOR_OIDS))) return true;
    if (search->config->table_filter.included.count > 0) return run_selector(search, first_row, is_outbox, error);

    *is_outbox = contains_oid(search->previous, result_get_u64(columns, first_row, TABLE_OID));
    if (*is_outbox) return true;
    bool is_publishable = search->config->publication_mode == PUBLICATION_MODE_FILTERED ||
                          result_get_bool(columns, first_row, TABLE_IS_PUBLISHABLE);
    if (!is_publishable) return true;
    return run_selector(search, first_row, is_outbox, error);
}

static bool select_tables(const struct table_search *search, struct error *error) {
    for (int row = 0; row < result_get_row_count(search->columns); row = find_table_end(search->columns, row)) {
        bool is_outbox;
        if (!classify_table(search, row, &is_outbox, error)) return false;
        if (is_outbox) add_table(search->found, search->columns, row);
    }
    return true;
}

bool table_discovery_refresh(struct table_discovery *discovery, struct connection *connection,
                             const struct capture_config *config, table_selector *select_table, bool only_if_changed,
                             struct error *error) {
    struct table_discovery found = {};
    if (!query_tables_hash(connection, &found.tables_hash, error)) return false;
    if (only_if_changed && found.tables_hash == discovery->tables_hash) return true;
    struct result *columns = query_all_columns(connection, config->publication, error);
    if (!columns) return false;
    struct table_search search = {
        .config = config, .select_table = select_table, .columns = columns, .previous = discovery, .found = &found};
    bool ok = select_tables(&search, error);
    result_destroy(columns);
    if (!ok) {
        table_discovery_free(&found);
        return false;
    }
    table_discovery_free(discovery);
    *discovery = found;
    return true;
}

void table_discovery_free(struct table_discovery *discovery) {
    string_list_free(&discovery->tables);
    free(discovery->oids);
    *discovery = (struct table_discovery){};
}
