/* The insertion order of a table's rows, and how its indexes support reading in that order.
 *
 * The order is --order-by, followed by an integer id, an integer primary key or the time column, whichever exists
 * first. Rows that still tie are ordered by the enum tie_breaker of row_query.h. */
#pragma once

#include "walrelay/postgres/catalog.h"

/* What the catalog says about one column. */
struct column_index_info {
    const char *name;
    uint32_t type_oid;
    bool is_required;    /* validated NOT NULL */
    bool is_indexed;     /* the first column of a B-tree index that returns all rows in the default order */
    bool is_unique;      /* the only key column of such an index that is unique */
    bool is_primary_key; /* one of its columns */
    bool is_serial;      /* an identity column, or its default is a sequence's next value */
};

struct table_order {
    struct string_list columns;     /* may be empty */
    struct buffer signature;        /* changes when keys that were read earlier no longer compare the same way */
    struct string_list primary_key; /* empty without one */
    bool is_unique;                 /* no two rows tie in `columns` */
    bool is_indexed;                /* as in column_index_info, for the first column */
    bool is_nullable;               /* the first column may be NULL */
    bool is_mutable; /* one of `columns` is neither the id nor in the primary key, so an update may move a row */
    bool ends_with_timestamp; /* the type of the last column */
    bool has_children;        /* partitions or inheritance children */
};

/* Fills `order` from the `column_count` elements of `columns`, except for `has_children`. Fails when an --order-by
 * column is missing. The caller frees `order` in either case. No I/O. */
[[nodiscard]] bool table_order_select(const struct capture_config *config, const struct outbox_table *table,
                                      const struct column_index_info *columns, size_t column_count,
                                      struct table_order *order, struct error *error);
/* Reads the traits of the table's columns, and fills `order` like table_order_select. Blocks. */
[[nodiscard]] bool table_order_load(struct connection *connection, const struct capture_config *config,
                                    const struct outbox_table *table, struct table_order *order, struct error *error);
/* Whether a column whose type changes from `old_type_oid` to `new_type_oid` keeps its order and the text of its keys.
 */
[[nodiscard]] bool table_order_is_type_compatible(uint32_t old_type_oid, uint32_t new_type_oid);
/* Frees the contents and zeroes `order`. */
void table_order_free(struct table_order *order);
