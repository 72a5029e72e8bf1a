#include "walrelay/postgres/catalog.h"

#include <stdlib.h>

#include "catalog_private.h"
#include "walrelay/postgres/publication.h"

bool outbox_table_has_integer_id(const struct outbox_table *table) {
    int id_index = relation_find_column(table->all_columns, table->id_column);
    uint32_t type_oid = table->all_columns->columns[id_index].type_oid;
    return type_oid == TYPE_INT2 || type_oid == TYPE_INT4 || type_oid == TYPE_INT8;
}

void catalog_free(struct catalog *catalog) {
    for (size_t i = 0; i < catalog->table_count; i++) {
        struct outbox_table *table = &catalog->tables[i];
        relation_release(table->all_columns);
        relation_release(table->published_columns);
        free(table->sql_name);
        free(table->row_filter);
        free(table->entries);
    }
    free(catalog->tables);
    buffer_free(&catalog->captured_table_oids);
    buffer_free(&catalog->publish_hint);
    *catalog = (struct catalog){};
}

bool catalog_check_published(const struct catalog *catalog, struct error *error) {
    if (catalog->publication_state == PUBLICATION_ABSENT)
        return error_set(error, ERROR_ACTION_REQUIRED, "publication \"%s\" does not exist",
                         catalog->config->publication);
    if (catalog->unpublished_error.kind == ERROR_NONE) return true;
    *error = catalog->unpublished_error;
    return false;
}

const struct outbox_table *catalog_find_table_by_name(const struct catalog *catalog, const char *schema,
                                                      const char *name) {
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct relation *relation = catalog->tables[i].all_columns;
        if (strcmp(relation->schema, schema) == 0 && strcmp(relation->name, name) == 0) return &catalog->tables[i];
    }
    return nullptr;
}

bool catalog_contains_table(const struct catalog *catalog, uint32_t oid, const char *schema, const char *name) {
    for (size_t i = 0; i < catalog->table_count; i++)
        if (catalog->tables[i].oid == oid) return true;
    return catalog_find_table_by_name(catalog, schema, name) != nullptr;
}

const char *catalog_find_time_column(const struct catalog *catalog, const struct outbox_table *table,
                                     struct error *error) {
    const char *configured_name = capture_config_get_time_column(catalog->config);
    int index = relation_find_column_normalized(table->all_columns, configured_name);
    if (index >= 0) return table->all_columns->columns[index].name;
    error_set(error, ERROR_ACTION_REQUIRED, "table %s has no %s column, so its rows have no age", table->sql_name,
              configured_name);
    error_set_hint(error, "Name a timestamp column with --time-column, or remove the option that selects rows by age.");
    return nullptr;
}

bool catalog_is_publication_exclusive(const struct catalog *catalog) {
    if (catalog->config->has_table_filters) return false;
    return catalog->publication_state == PUBLICATION_OWNED || catalog->publication_state == PUBLICATION_UNFINISHED;
}

bool catalog_set_unconfigured_error(const struct catalog *catalog, const char *table_sql_name,
                                    const char *publication_sql_name, struct error *error) {
    error_set(error, ERROR_ACTION_REQUIRED, "publication \"%s\" has table %s, which is not a configured outbox",
              catalog->config->publication, table_sql_name);
    return error_set_hint(error, "Add --table %s, or, if its rows are not events: ALTER PUBLICATION %s DROP TABLE %s;",
                          table_sql_name, publication_sql_name, table_sql_name);
}

static bool has_same_columns(const struct relation *left, const struct relation *right) {
    if (left->column_count != right->column_count) return false;
    for (size_t i = 0; i < left->column_count; i++)
        if (relation_find_column(right, left->columns[i].name) < 0) return false;
    return true;
}

/* A partition that was dropped or detached while its events were still in the WAL is recognisable only by its columns.
 */
static bool may_be_former_partition(const struct catalog *catalog, const struct relation *relation) {
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        if (table->is_published_by_partition && has_same_columns(table->published_columns, relation)) return true;
    }
    return false;
}

/* The result of query_ancestors. */
enum ancestor_column {
    IS_TRANSACTION_VISIBLE,
    ANCESTOR_IS_PUBLISHED,
    ANCESTOR_OID,
    ANCESTOR_SCHEMA,
    ANCESTOR_NAME,
    ANCESTOR_SQL_NAME,
    PUBLICATION_SQL_NAME,
};

/* Returns a row for table `oid`, even if it was dropped, followed by a row for each of its ancestors. */
static struct result *query_ancestors(struct connection *connection, const char *publication, uint32_t oid,
                                      uint32_t xid, struct error *error) {
    struct buffer member_tables = {};
    publication_append_member_tables(&member_tables, connection, publication);
    struct result *result = connection_query(
        connection, "look up the table of a Relation message",
        SQL("WITH RECURSIVE $1, ancestors (oid, depth) AS (SELECT $2::oid, 0"
            " UNION ALL SELECT inhparent, depth + 1 FROM pg_inherits JOIN ancestors ON inhrelid = ancestors.oid)"
            " SELECT age($3::text::xid) > age(pg_snapshot_xmax(s)::xid)"
            "  AND $3::text::xid NOT IN (SELECT pg_snapshot_xip(s)::xid),"
            " EXISTS (SELECT FROM published WHERE relid = ancestors.oid), ancestors.oid, nspname, relname,"
            " quote_ident(nspname) || '.' || quote_ident(relname), quote_ident($4)"
            " FROM pg_current_snapshot() s, ancestors"
            " LEFT JOIN pg_class c USING (oid) LEFT JOIN pg_namespace n ON n.oid = relnamespace ORDER BY depth",
            sql_buffer(&member_tables), sql_integer(oid), sql_integer(xid), sql_text(publication)),
        error);
    buffer_free(&member_tables);
    return result;
}

static bool has_configured_ancestor(const struct catalog *catalog, const struct result *ancestors) {
    for (int row = 0; row < result_get_row_count(ancestors); row++)
        if (catalog_contains_table(catalog, (uint32_t)result_get_u64(ancestors, row, ANCESTOR_OID),
                                   result_get_string(ancestors, row, ANCESTOR_SCHEMA),
                                   result_get_string(ancestors, row, ANCESTOR_NAME)))
            return true;
    return false;
}

static bool classify_by_ancestors(const struct catalog *catalog, const struct relation *relation,
                                  const struct result *ancestors, enum table_classification *classification,
                                  struct error *error) {
    if (!result_get_bool(ancestors, 0, IS_TRANSACTION_VISIBLE)) {
        *classification = TABLE_NOT_YET_VISIBLE;
        return true;
    }
    bool is_still_published = result_get_bool(ancestors, 0, ANCESTOR_IS_PUBLISHED);
    bool may_be_partition = may_be_former_partition(catalog, relation);
    if (has_configured_ancestor(catalog, ancestors) || (may_be_partition && !is_still_published)) {
        *classification = TABLE_OUTBOX;
        return true;
    }
    *classification = TABLE_IGNORED;
    if (!is_still_published) return true;

    const char *table_sql_name = result_get_string(ancestors, 0, ANCESTOR_SQL_NAME);
    const char *publication_sql_name = result_get_string(ancestors, 0, PUBLICATION_SQL_NAME);
    if (may_be_partition) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "table %s has the columns of an outbox that publication \"%s\" sends by partition, so it may be a "
                  "partition that was detached with events undelivered",
                  table_sql_name, catalog->config->publication);
        return error_set_hint(error,
                              "If the table is a detached partition, attach it again or configure it as an outbox. "
                              "Otherwise: ALTER PUBLICATION %s SET (publish_via_partition_root = true);",
                              publication_sql_name);
    }
    if (!catalog_is_publication_exclusive(catalog)) return true;
    return catalog_set_unconfigured_error(catalog, table_sql_name, publication_sql_name, error);
}

bool catalog_classify_table(struct connection *connection, const struct catalog *catalog, uint32_t oid,
                            const struct relation *relation, uint32_t xid, enum table_classification *classification,
                            struct error *error) {
    struct result *ancestors = query_ancestors(connection, catalog->config->publication, oid, xid, error);
    if (!ancestors) return false;
    bool ok = classify_by_ancestors(catalog, relation, ancestors, classification, error);
    result_destroy(ancestors);
    return ok;
}
