/* Builds the SQL that reads one table in the order of table_order.h. No I/O; any thread.
 *
 * A row's sort key has the order columns. Unless those are unique, the fields of enum tie_breaker follow. */
#pragma once

#include "walrelay/snapshot/row_filter.h"
#include "walrelay/snapshot/table_order.h"

enum tie_breaker {
    /* The cmin if the last order column is a time with microseconds, otherwise 0. Rows with the same such time are from
     * one transaction, and its subtransactions' xids are not in the order of their statements. */
    TIE_BREAKER_LEADING_CMIN,
    TIE_BREAKER_XID_RANK, /* the xmin, shifted modulo 2^32 so that it increases with time */
    TIE_BREAKER_CMIN,     /* the number of the statement in its transaction */
    TIE_BREAKER_TABLE_OID,
    TIE_BREAKER_CTID,
    TIE_BREAKER_FILENODE, /* not sorted on; a rewrite changes it, and invalidates the ctid */
    TIE_BREAKER_COUNT,
};

/* The xid ranks are in order for this many transactions after the start of a snapshot. */
constexpr uint64_t MAX_SNAPSHOT_XID_SPAN = 1 << 30;

/* What is fixed when a snapshot first starts. */
struct snapshot_origin {
    uint64_t xmin;      /* an xid8: every earlier transaction had ended */
    uint64_t xmax;      /* an xid8: every earlier transaction had ended too, except for `running_xids` */
    char *running_xids; /* the text of an xid8[] that includes subtransactions, or nullptr for none; owned */
    char *min_time;     /* the text of the timestamptz that row_filter.max_age_ms stands for, or nullptr; owned */
};

/* Frees the contents and zeroes `origin`. */
void snapshot_origin_free(struct snapshot_origin *origin);

struct row_query {
    const struct outbox_table *table;
    struct table_order order;
    struct buffer condition; /* the SQL condition for the selected rows */
    bool is_filtered;        /* `condition` may exclude rows */
    uint32_t xid_offset;     /* an xmin plus this is its rank */
};

/* Sets the fields of `query` other than `order`, for `table`, an element of `catalog`. Fails when `origin` has a
 * `min_time` and the table has no time column. */
[[nodiscard]] bool row_query_set_filter(struct row_query *query, const struct catalog *catalog,
                                        const struct outbox_table *table, const struct row_filter *filter,
                                        const struct snapshot_origin *origin, struct error *error);
/* Narrows `query->condition` to the rows that were inserted or updated after `origin`. */
void row_query_select_changed_rows(struct row_query *query, const struct snapshot_origin *origin);
/* Frees the contents of `query`. */
void row_query_free(struct row_query *query);

/* The number of fields in a row's sort key. */
[[nodiscard]] size_t row_query_get_key_field_count(const struct row_query *query);

/* A part of a table's order. A zeroed range has all rows. */
struct key_range {
    /* Only the rows after this sort key. A key with fewer fields than a row's follows all rows that it is a prefix of.
     * Rows that tie with it in the order columns are included if an update or a rewrite may have moved them. */
    struct slice after;
    const char *max; /* only the rows whose first order column is at most this, or NULL; nullptr: no limit */
    enum { NULLS_INCLUDED, NULLS_EXCLUDED, NULLS_ONLY } nulls; /* by the first order column */
};

/* Appends FROM and WHERE for the selected rows in `range`. */
void row_query_append_source(struct buffer *sql, const struct row_query *query, const struct key_range *range);

/* Appends a query for up to `row_count` rows of `range` in order. Each has its sort key, xmin and published columns. */
void row_query_append_rows(struct buffer *sql, const struct row_query *query, const struct key_range *range,
                           uint64_t row_count);

enum key_limit {
    KEY_LIMIT_NONE,
    KEY_LIMIT_FIRST,
    KEY_LIMIT_LAST,
    KEY_LIMIT_ANY, /* whichever rows the server finds fastest */
};

struct key_selection {
    struct key_range range;
    enum key_limit limit;
    uint64_t row_count; /* for `limit` */
    bool is_unordered;
};

/* Appends a query for the selected keys in order. Each has the order columns, the tie breakers and the primary key. */
void row_query_append_keys(struct buffer *sql, const struct row_query *query, const struct key_selection *selection);

/* Consecutive rows of the result of row_query_append_keys. */
struct key_span {
    const struct result *keys;
    int start;
    int end;
};

enum row_locator {
    LOCATOR_CTID,        /* finds only a row that has not been updated or rewritten */
    LOCATOR_PRIMARY_KEY, /* finds the current version of a row, if it is still selected */
};

/* Appends a query for the rows of `span`, which must not be empty, in that order. Each has its number in the span,
 * counted from 1, its xmin and its published columns. */
void row_query_append_lookup(struct buffer *sql, const struct row_query *query, struct key_span span,
                             enum row_locator locator);

/* Appends "xmin" and the columns of `relation`, separated by commas. */
void row_query_append_columns(struct buffer *sql, const struct relation *relation);
