#include "walrelay/postgres/column_metadata.h"

#include <inttypes.h>
#include <stdlib.h>

/* Debezium represents these types by something other than their text. */
#define UNSUPPORTED_TYPE_NAMES                                                                                         \
    "'interval', 'money', 'point', 'box', 'lseg', 'path', 'polygon', 'circle', 'line',"                                \
    " 'tsvector', 'hstore', 'ltree', 'geometry', 'geography', 'vector', 'halfvec', 'sparsevec'"

enum metadata_column {
    COLUMN_INDEX,
    BASE_TYPE_OID,
    TYPE_MODIFIER,
    ELEMENT_TYPE_OID,
    IS_UNSUPPORTED,
    IS_REQUIRED,
    ENUM_LABELS,
    DEFAULT_EXPRESSION,
};

static char *copy_nullable_string(const struct result *result, int row, int column) {
    if (result_is_null(result, row, column)) return nullptr;
    return memory_copy_string(result_get_string(result, row, column));
}

static void store_metadata(struct column *column, const struct result *result, int row) {
    column->type_oid = (uint32_t)result_get_u64(result, row, BASE_TYPE_OID);
    column->type_modifier = (int32_t)result_get_i64(result, row, TYPE_MODIFIER);
    column->element_type_oid = (uint32_t)result_get_u64(result, row, ELEMENT_TYPE_OID);
    column->is_unsupported = result_get_bool(result, row, IS_UNSUPPORTED);
    column->is_required = result_get_bool(result, row, IS_REQUIRED);
    free(column->enum_labels);
    free(column->default_expression);
    column->enum_labels = copy_nullable_string(result, row, ENUM_LABELS);
    column->default_expression = copy_nullable_string(result, row, DEFAULT_EXPRESSION);
}

/* Appends a VALUES row for each column: its index, type, type modifier, false for NOT NULL, and name. */
static void append_column_rows(struct buffer *sql, const struct relation *relation) {
    for (size_t i = 0; i < relation->column_count; i++) {
        const struct column *column = &relation->columns[i];
        buffer_printf(sql, "%s(%zu, %" PRIu32 "::oid, %" PRId32 ", false, ", i > 0 ? "," : "", i, column->type_oid,
                      column->type_modifier);
        sql_append(sql, SQL("$1)", sql_text(column->name)));
    }
}

bool column_metadata_load(struct connection *connection, uint32_t oid, struct relation *relation, struct error *error) {
    if (relation->column_count == 0) return true;
    struct buffer column_rows = {};
    append_column_rows(&column_rows, relation);
    /* `chain` follows each domain to its base type. Like Debezium, this reads no default for a domain's column. */
    struct result *result = connection_query(
        connection, "look up the columns' types",
        SQL("WITH RECURSIVE chain (column_index, type, modifier, required, name) AS (VALUES $1 UNION ALL"
            " SELECT column_index, typbasetype, greatest(modifier, typtypmod), required OR typnotnull, name FROM chain"
            " JOIN pg_type t ON t.oid = type AND typtype = 'd')"
            " SELECT column_index, type, modifier, e.oid,"
            " coalesce(e.typname, t.typname) IN (" UNSUPPORTED_TYPE_NAMES ") OR e.typname IN ('bit', 'varbit'),"
            " required OR attnotnull,"
            " (SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid IN (t.oid, "
            "e.oid)),"
            " CASE WHEN atttypid = type AND attgenerated = '' THEN pg_get_expr(adbin, adrelid) END"
            " FROM chain JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'"
            " LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid"
            " LEFT JOIN pg_attribute ON attrelid = $2 AND attname = name"
            " LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)",
            sql_buffer(&column_rows), sql_integer(oid)),
        error);
    buffer_free(&column_rows);
    if (!result) return false;
    for (int row = 0; row < result_get_row_count(result); row++)
        store_metadata(&relation->columns[result_get_u64(result, row, COLUMN_INDEX)], result, row);
    result_destroy(result);
    return true;
}
