#include "walrelay/snapshot/row_query.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "walrelay/snapshot/sort_key.h"

#define CMIN_SQL "cmin::text::int8"

/* The rank of snapshot_origin.xmin. A row that is updated after the start has this rank or a higher one. */
constexpr uint32_t ORIGIN_XID_RANK = (uint32_t)(UINT32_MAX - MAX_SNAPSHOT_XID_SPAN + 1);

bool row_query_set_filter(struct row_query *query, const struct catalog *catalog, const struct outbox_table *table,
                          const struct row_filter *filter, const struct snapshot_origin *origin, struct error *error) {
    assert(filter->conditions.count == 0 || filter->conditions.count == catalog->table_count);
    query->table = table;
    query->xid_offset = ORIGIN_XID_RANK - (uint32_t)origin->xmin;
    struct buffer *sql = &query->condition;
    buffer_printf(sql, "(%s)", outbox_table_get_row_filter(table));
    size_t row_filter_length = sql->len;
    if (filter->conditions.count) buffer_append_string(sql, filter->conditions.items[table - catalog->tables]);
    if (origin->min_time) {
        const char *time_column = catalog_find_time_column(catalog, table, error);
        if (!time_column) return false;
        /* IS NOT TRUE includes the rows whose time is NULL. */
        sql_append(sql, SQL(" AND ($1 < $2::timestamptz) IS NOT TRUE", sql_identifier(time_column),
                            sql_text(origin->min_time)));
    }
    query->is_filtered = table->row_filter || sql->len > row_filter_length;
    return true;
}

/* The lower limit on age() excludes frozen rows whose xmin is in the future modulo 2^32. */
void row_query_select_changed_rows(struct row_query *query, const struct snapshot_origin *origin) {
    sql_append(&query->condition, SQL(" AND (age(xmin) BETWEEN 0 AND age($1::text::xid)"
                                      " OR xmin = ANY ($2::xid8[]::xid[]))",
                                      sql_integer((uint32_t)max_u64(origin->xmax, origin->xmin)),
                                      sql_text(origin->running_xids ? origin->running_xids : "{}")));
}

void snapshot_origin_free(struct snapshot_origin *origin) {
    free(origin->running_xids);
    free(origin->min_time);
    *origin = (struct snapshot_origin){};
}

void row_query_free(struct row_query *query) {
    table_order_free(&query->order);
    buffer_free(&query->condition);
}

size_t row_query_get_key_field_count(const struct row_query *query) {
    return query->order.columns.count + (query->order.is_unique ? 0 : TIE_BREAKER_COUNT);
}

static void append_xid_rank(struct buffer *sql, const struct row_query *query) {
    buffer_printf(sql, "((xmin::text::int8 + %" PRIu32 ") & 4294967295)", query->xid_offset);
}

static void append_leading_cmin(struct buffer *sql, const struct row_query *query) {
    const struct string_list *columns = &query->order.columns;
    if (!query->order.ends_with_timestamp) {
        buffer_append_string(sql, "0::int8");
        return;
    }
    sql_append(sql, SQL("CASE WHEN date_part('microseconds', $1)::int % 1000 <> 0 THEN " CMIN_SQL " ELSE 0 END",
                        sql_identifier(columns->items[columns->count - 1])));
}

/* Appends the tie breakers before TIE_BREAKER_TABLE_OID, which identify the inserting statement. */
static void append_statement_fields(struct buffer *sql, const struct row_query *query) {
    append_leading_cmin(sql, query);
    buffer_append_string(sql, ", ");
    append_xid_rank(sql, query);
    buffer_append_string(sql, ", " CMIN_SQL);
}

static uint32_t parse_u32(const char *text) {
    return text ? (uint32_t)strtoull(text, nullptr, 10) : 0;
}

/* Two kinds of rows count as unread although they sort before `key`:
 * - An update can give a row any xmin from the origin's on. The key's own transaction is exempt, because it had
 *   committed when the key was read.
 * - An update or delete that has not committed, or was rolled back, overwrites cmin. It also sets xmax. */
static void append_tie_condition(struct buffer *sql, const struct row_query *query, struct slice key) {
    const char *fields[TIE_BREAKER_COUNT] = {};
    for (size_t i = 0; i < TIE_BREAKER_COUNT && key.len > 0; i++) fields[i] = sort_key_take_field(&key);
    uint32_t rank = parse_u32(fields[TIE_BREAKER_XID_RANK]);
    char xmin[sizeof "4294967295"];
    snprintf(xmin, sizeof xmin, "%" PRIu32, rank - query->xid_offset);
    struct buffer leading_cmin = {};
    struct buffer xid_rank = {};
    append_leading_cmin(&leading_cmin, query);
    append_xid_rank(&xid_rank, query);
    sql_append(sql, SQL("(($1, $2, " CMIN_SQL ", tableoid, ctid) > ($3, $4, $5, $6::oid, $7::tid)"
                        " OR xmin <> $8::xid AND $2 >= $9"
                        " OR xmax <> '0'::xid AND ($1 < $3 OR xmin = $8::xid AND " CMIN_SQL " < $5)"
                        " OR xmin = $8::xid AND tableoid = $6::oid AND pg_relation_filenode(tableoid) <> $10::oid"
                        " AND " CMIN_SQL " = $5)",
                        sql_buffer(&leading_cmin), sql_buffer(&xid_rank),
                        sql_integer(parse_u32(fields[TIE_BREAKER_LEADING_CMIN])), sql_integer(rank),
                        sql_integer(parse_u32(fields[TIE_BREAKER_CMIN])), sql_text(fields[TIE_BREAKER_TABLE_OID]),
                        sql_text(fields[TIE_BREAKER_CTID]), sql_text(xmin), sql_integer(ORIGIN_XID_RANK),
                        sql_text(fields[TIE_BREAKER_FILENODE])));
    buffer_free(&xid_rank);
    buffer_free(&leading_cmin);
}

/* A row comparison cannot be used, because NULL sorts last. */
static void append_after_condition(struct buffer *sql, const struct row_query *query, struct slice key) {
    const struct string_list *columns = &query->order.columns;
    size_t depth = 0;
    for (; depth < columns->count && key.len > 0; depth++) {
        struct sql_argument column = sql_identifier(columns->items[depth]);
        const char *value = sort_key_take_field(&key);
        if (value)
            sql_append(sql, SQL("($1 > $2 OR $1 IS NULL OR $1 = $2 AND ", column, sql_text(value)));
        else
            sql_append(sql, SQL("($1 IS NULL AND ", column));
    }
    if (key.len > 0)
        append_tie_condition(sql, query, key);
    else
        buffer_append_string(sql, "false");
    for (size_t i = 0; i < depth; i++) buffer_append_char(sql, ')');
}

/* Without NULLs, the bounds on the first column are plain comparisons, which an index can evaluate. */
static void append_range_conditions(struct buffer *sql, const struct row_query *query, const struct key_range *range) {
    struct slice other_fields = range->after;
    const char *min = nullptr;
    if (query->order.columns.count > 0) {
        struct sql_argument column = sql_identifier(query->order.columns.items[0]);
        if (range->nulls == NULLS_ONLY) {
            sql_append(sql, SQL(" AND $1 IS NULL", column));
        } else if (range->nulls == NULLS_EXCLUDED || !query->order.is_nullable) {
            if (other_fields.len > 0) min = sort_key_take_field(&other_fields);
            if (min)
                sql_append(sql,
                           SQL(" AND $1 $2 $3", column, sql_fragment(other_fields.len ? ">=" : ">"), sql_text(min)));
            if (range->max) sql_append(sql, SQL(" AND $1 <= $2", column, sql_text(range->max)));
            if (!range->max && range->nulls == NULLS_EXCLUDED) sql_append(sql, SQL(" AND $1 IS NOT NULL", column));
        } else if (range->max) {
            sql_append(sql, SQL(" AND ($1 <= $2 OR $1 IS NULL)", column, sql_text(range->max)));
        }
    }
    if (range->after.len == 0 || (min && other_fields.len == 0)) return;
    buffer_append_string(sql, " AND ");
    append_after_condition(sql, query, range->after);
}

void row_query_append_source(struct buffer *sql, const struct row_query *query, const struct key_range *range) {
    sql_append(sql, SQL(" FROM $1 WHERE $2", sql_fragment(query->table->sql_name), sql_buffer(&query->condition)));
    append_range_conditions(sql, query, range);
}

void row_query_append_columns(struct buffer *sql, const struct relation *relation) {
    buffer_append_string(sql, "xmin");
    for (size_t i = 0; i < relation->column_count; i++)
        sql_append(sql, SQL(", $1", sql_identifier(relation->columns[i].name)));
}

static void append_select_key(struct buffer *sql, const struct row_query *query, bool has_tie_breakers) {
    const struct string_list *columns = &query->order.columns;
    buffer_append_string(sql, "SELECT ");
    for (size_t i = 0; i < columns->count; i++)
        sql_append(sql, SQL("$1$2", sql_fragment(i > 0 ? ", " : ""), sql_identifier(columns->items[i])));
    if (!has_tie_breakers) return;
    if (columns->count > 0) buffer_append_string(sql, ", ");
    append_statement_fields(sql, query);
    buffer_append_string(sql, ", tableoid, ctid, pg_relation_filenode(tableoid)");
}

static void append_order(struct buffer *sql, const struct row_query *query, bool is_descending) {
    size_t field_count = query->order.columns.count + (query->order.is_unique ? 0 : TIE_BREAKER_FILENODE);
    for (size_t i = 0; i < field_count; i++)
        buffer_printf(sql, "%s%zu%s", i == 0 ? " ORDER BY " : ", ", i + 1, is_descending ? " DESC" : "");
}

static void append_limit(struct buffer *sql, uint64_t row_count) {
    buffer_printf(sql, " LIMIT %" PRIu64, min_u64(row_count, INT64_MAX));
}

void row_query_append_rows(struct buffer *sql, const struct row_query *query, const struct key_range *range,
                           uint64_t row_count) {
    append_select_key(sql, query, !query->order.is_unique);
    buffer_append_string(sql, ", ");
    row_query_append_columns(sql, query->table->published_columns);
    row_query_append_source(sql, query, range);
    append_order(sql, query, false);
    append_limit(sql, row_count);
}

void row_query_append_keys(struct buffer *sql, const struct row_query *query, const struct key_selection *selection) {
    bool is_sorted_after_limit = selection->limit == KEY_LIMIT_LAST || selection->limit == KEY_LIMIT_ANY;
    if (is_sorted_after_limit) buffer_append_string(sql, "SELECT * FROM (");
    append_select_key(sql, query, true);
    for (size_t i = 0; i < query->order.primary_key.count; i++)
        sql_append(sql, SQL(", $1", sql_identifier(query->order.primary_key.items[i])));
    row_query_append_source(sql, query, &selection->range);
    if (is_sorted_after_limit) {
        if (selection->limit == KEY_LIMIT_LAST) append_order(sql, query, true);
        append_limit(sql, selection->row_count);
        buffer_append_string(sql, ") limited_keys");
    }
    if (!selection->is_unordered) append_order(sql, query, false);
    if (selection->limit == KEY_LIMIT_FIRST) append_limit(sql, selection->row_count);
}

/* Appends an array literal with `column` of each key in `span`. That column is never NULL. */
static void append_array(struct buffer *sql, struct key_span span, size_t column) {
    struct buffer array = {};
    for (int row = span.start; row < span.end; row++) {
        buffer_append_string(&array, row == span.start ? "{\"" : "\",\"");
        for (const char *text = result_get_string(span.keys, row, (int)column);;) {
            size_t run_length = strcspn(text, "\"\\");
            buffer_append(&array, (struct slice){.ptr = text, .len = run_length});
            if (!text[run_length]) break;
            buffer_printf(&array, "\\%c", text[run_length]);
            text += run_length + 1;
        }
    }
    buffer_append_string(&array, "\"}");
    sql_append(sql, SQL("$1", sql_text_slice(buffer_get_slice(&array))));
    buffer_free(&array);
}

/* A tuple with the same file, ctid and xmin is the same version of the same row, so it is still selected. */
static void append_ctid_locator(struct buffer *arrays, struct buffer *condition, const struct row_query *query,
                                struct key_span span) {
    size_t first_tie_breaker = query->order.columns.count;
    append_array(arrays, span, first_tie_breaker + TIE_BREAKER_CTID);
    buffer_append_string(arrays, "::tid[], ");
    append_array(arrays, span, first_tie_breaker + TIE_BREAKER_XID_RANK);
    buffer_append_string(arrays, "::int8[], ");
    append_array(arrays, span, first_tie_breaker + TIE_BREAKER_FILENODE);
    buffer_append_string(arrays, "::oid[]) WITH ORDINALITY walrelay_key (tid, xid_rank, filenode, walrelay_number)");
    buffer_append_string(condition, "ctid = walrelay_key.tid AND pg_relation_filenode(tableoid) = walrelay_key.filenode"
                                    " AND walrelay_key.xid_rank = ");
    append_xid_rank(condition, query);

    /* A ctid is looked up in every partition that these bounds do not prune. */
    if (!query->order.has_children || first_tie_breaker == 0 || result_is_null(span.keys, span.end - 1, 0)) return;
    sql_append(condition, SQL(" AND $1 BETWEEN $2 AND $3", sql_identifier(query->order.columns.items[0]),
                              sql_text(result_get_string(span.keys, span.start, 0)),
                              sql_text(result_get_string(span.keys, span.end - 1, 0))));
}

/* coalesce gives each literal the array type of its column, whatever that type is now. */
static void append_primary_key_locator(struct buffer *arrays, struct buffer *condition, const struct row_query *query,
                                       struct key_span span) {
    const struct string_list *primary_key = &query->order.primary_key;
    buffer_append(condition, buffer_get_slice(&query->condition));
    for (size_t i = 0; i < primary_key->count; i++) {
        struct sql_argument column = sql_identifier(primary_key->items[i]);
        buffer_append_string(arrays, i > 0 ? ", coalesce(" : "coalesce(");
        append_array(arrays, span, query->order.columns.count + TIE_BREAKER_COUNT + i);
        sql_append(arrays, SQL(", ARRAY[(NULL::$1).$2])", sql_fragment(query->table->sql_name), column));
        sql_append(condition, SQL(" AND $1 = walrelay_key.walrelay_key_$2", column, sql_integer(i)));
    }
    buffer_append_string(arrays, ") WITH ORDINALITY walrelay_key (");
    for (size_t i = 0; i < primary_key->count; i++) buffer_printf(arrays, "walrelay_key_%zu, ", i);
    buffer_append_string(arrays, "walrelay_number)");
}

void row_query_append_lookup(struct buffer *sql, const struct row_query *query, struct key_span span,
                             enum row_locator locator) {
    assert(span.start < span.end);
    struct buffer condition = {};
    buffer_append_string(sql, "SELECT walrelay_key.walrelay_number, walrelay_row.* FROM unnest(");
    if (locator == LOCATOR_CTID)
        append_ctid_locator(sql, &condition, query, span);
    else
        append_primary_key_locator(sql, &condition, query, span);
    buffer_append_string(sql, ", LATERAL (SELECT ");
    row_query_append_columns(sql, query->table->published_columns);
    /* OFFSET forces a nested loop, which keeps the order of the keys without a sort. */
    sql_append(sql, SQL(" FROM $1 WHERE $2 OFFSET 0) walrelay_row ORDER BY 1", sql_fragment(query->table->sql_name),
                        sql_buffer(&condition)));
    buffer_free(&condition);
}
