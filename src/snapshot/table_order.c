#include "walrelay/snapshot/table_order.h"

#include <inttypes.h>
#include <stdlib.h>

struct order_builder {
    const struct column_index_info *columns;
    size_t column_count;
    struct table_order *order;
};

static bool is_integer_type(uint32_t type_oid) {
    return type_oid == TYPE_INT2 || type_oid == TYPE_INT4 || type_oid == TYPE_INT8;
}

static uint32_t normalize_type(uint32_t type_oid) {
    return is_integer_type(type_oid) ? TYPE_INT8 : type_oid;
}

bool table_order_is_type_compatible(uint32_t old_type_oid, uint32_t new_type_oid) {
    return normalize_type(old_type_oid) == normalize_type(new_type_oid);
}

static const struct column_index_info *find_column(const struct order_builder *builder, const char *name) {
    for (size_t i = 0; i < builder->column_count; i++)
        if (strcmp(builder->columns[i].name, name) == 0) return &builder->columns[i];
    return nullptr;
}

/* Does nothing if `column` could not break a tie. */
static void add_column(struct table_order *order, const struct outbox_table *table,
                       const struct column_index_info *column) {
    if (order->is_unique) return;
    for (size_t i = 0; i < order->columns.count; i++)
        if (strcmp(order->columns.items[i], column->name) == 0) return;
    if (order->columns.count == 0) {
        order->is_indexed = column->is_indexed;
        order->is_nullable = !column->is_required;
    }
    if (!column->is_primary_key && strcmp(column->name, table->id_column) != 0) order->is_mutable = true;
    order->ends_with_timestamp = column->type_oid == TYPE_TIMESTAMP || column->type_oid == TYPE_TIMESTAMPTZ;
    order->is_unique = column->is_unique && column->is_required;
    string_list_add(&order->columns, slice_from_string(column->name));
    sql_append(&order->signature, SQL("$1$2:$3", sql_fragment(order->columns.count > 1 ? "," : ""),
                                      sql_identifier(column->name), sql_integer(normalize_type(column->type_oid))));
}

/* In a composite key, an integer that no sequence generates is more likely a tenant or a version than a counter. */
static const struct column_index_info *find_integer_primary_key(const struct order_builder *builder) {
    for (size_t i = 0; i < builder->column_count; i++) {
        const struct column_index_info *column = &builder->columns[i];
        if (!column->is_primary_key || !is_integer_type(column->type_oid)) continue;
        if (column->is_serial || builder->order->primary_key.count == 1) return column;
    }
    return nullptr;
}

static const struct column_index_info *find_insertion_order_column(const struct order_builder *builder,
                                                                   const struct capture_config *config,
                                                                   const struct outbox_table *table) {
    const struct column_index_info *id = find_column(builder, table->id_column);
    if (id && is_integer_type(id->type_oid)) return id;
    const struct column_index_info *key = find_integer_primary_key(builder);
    if (key) return key;
    int time_index = relation_find_column_normalized(table->all_columns, capture_config_get_time_column(config));
    return time_index >= 0 ? find_column(builder, table->all_columns->columns[time_index].name) : nullptr;
}

bool table_order_select(const struct capture_config *config, const struct outbox_table *table,
                        const struct column_index_info *columns, size_t column_count, struct table_order *order,
                        struct error *error) {
    *order = (struct table_order){};
    struct order_builder builder = {.columns = columns, .column_count = column_count, .order = order};
    for (size_t i = 0; i < column_count; i++)
        if (columns[i].is_primary_key) string_list_add(&order->primary_key, slice_from_string(columns[i].name));
    for (size_t i = 0; i < config->order_by.count; i++) {
        const struct column_index_info *column = find_column(&builder, config->order_by.items[i]);
        if (!column) {
            error_set(error, ERROR_ACTION_REQUIRED, "table %s has no column \"%s\"", table->sql_name,
                      config->order_by.items[i]);
            return error_set_hint(error, "Correct --order-by.");
        }
        add_column(order, table, column);
    }
    const struct column_index_info *insertion_column = find_insertion_order_column(&builder, config, table);
    if (insertion_column) add_column(order, table, insertion_column);
    return true;
}

enum traits_column { NAME, COLUMN_TYPE, IS_REQUIRED, IS_INDEXED, IS_UNIQUE, IS_PRIMARY_KEY, IS_SERIAL, HAS_CHILDREN };

/* The indexes of an inheritance parent do not cover its children. An `indoption` of 0 is ASC NULLS LAST, and 3 is its
 * reverse. Since PostgreSQL 18, a NOT NULL constraint can be NOT VALID. */
static struct result *query_column_index_info(struct connection *connection, uint32_t oid, struct error *error) {
    return connection_query(
        connection, "look up the table's indexes",
        SQL("WITH t AS (SELECT oid, relkind, EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1::oid) AS has_children"
            "  FROM pg_class WHERE oid = $1::oid),"
            " indexes AS (SELECT i.*, opcdefault AND opcmethod = 403 AS is_default_btree FROM t"
            "  JOIN pg_index i ON indrelid = t.oid JOIN pg_opclass o ON o.oid = indclass[0]"
            "  WHERE indisvalid AND indpred IS NULL AND (relkind = 'p' OR NOT has_children))"
            " SELECT attname, atttypid, attnotnull AND NOT EXISTS (SELECT FROM pg_constraint"
            "  WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND attnum = ANY (conkey)),"
            " is_unique IS NOT NULL, is_unique,"
            " EXISTS (SELECT FROM indexes WHERE indisprimary AND attnum = ANY (indkey[0:indnkeyatts - 1])),"
            " attidentity <> '' OR EXISTS (SELECT FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)"
            "  AND starts_with(pg_get_expr(adbin, adrelid), 'nextval(')), has_children"
            " FROM t JOIN pg_attribute ON attrelid = t.oid,"
            " LATERAL (SELECT bool_or(indisunique AND indnkeyatts = 1) AS is_unique FROM indexes WHERE is_default_btree"
            "  AND indkey[0] = attnum AND indoption[0] IN (0, 3) AND indcollation[0] = attcollation) leading_column"
            " WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum",
            sql_integer(oid)),
        error);
}

bool table_order_load(struct connection *connection, const struct capture_config *config,
                      const struct outbox_table *table, struct table_order *order, struct error *error) {
    *order = (struct table_order){};
    struct result *result = query_column_index_info(connection, table->oid, error);
    if (!result) return false;
    int column_count = result_get_row_count(result);
    struct column_index_info *columns = memory_allocate((size_t)column_count, sizeof *columns);
    for (int row = 0; row < column_count; row++)
        columns[row] = (struct column_index_info){
            .name = result_get_string(result, row, NAME),
            .type_oid = (uint32_t)result_get_u64(result, row, COLUMN_TYPE),
            .is_required = result_get_bool(result, row, IS_REQUIRED),
            .is_indexed = result_get_bool(result, row, IS_INDEXED),
            .is_unique = result_get_bool(result, row, IS_UNIQUE),
            .is_primary_key = result_get_bool(result, row, IS_PRIMARY_KEY),
            .is_serial = result_get_bool(result, row, IS_SERIAL),
        };
    bool ok = table_order_select(config, table, columns, (size_t)column_count, order, error);
    order->has_children = column_count > 0 && result_get_bool(result, 0, HAS_CHILDREN);
    free(columns);
    result_destroy(result);
    return ok;
}

void table_order_free(struct table_order *order) {
    string_list_free(&order->columns);
    string_list_free(&order->primary_key);
    buffer_free(&order->signature);
    *order = (struct table_order){};
}
