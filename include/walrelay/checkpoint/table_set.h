/* The identity of the outbox tables and their membership in the publication, as a checkpoint records them. PostgreSQL
 * omits the rows of an unpublished table from the stream without notice, so only a comparison with this record detects
 * them. The caller owns the struct; any thread. */
#pragma once

#include "walrelay/postgres/catalog.h"

struct table_entry {
    char *name; /* the table's `sql_name`, with each byte that is not valid UTF-8 written as \xNN */
    uint32_t oid;
    struct publication_entry *entries;
    size_t entry_count;
    bool has_publication_filter; /* the publication has a row filter or a column list for the table */
    bool should_send_all;        /* the unfinished recovery sends every row, because the table was replaced */
};

/* A zeroed set is empty, and describes no publication. */
struct table_set {
    struct publication_version publication;
    struct table_entry *tables;
    size_t table_count;
};

/* Frees the contents and zeroes `set`. */
void table_set_free(struct table_set *set);
/* Returns the set that describes `catalog`, with its tables in the same order. The caller frees it. */
[[nodiscard]] struct table_set table_set_from_catalog(const struct catalog *catalog);
/* If the tables of `catalog` are discovered, appends to `set` the most recent entries of `previous` that it lacks. A
 * table that is dropped or unpublished for a time is then compared with its entry when it returns. */
void table_set_append_absent_tables(struct table_set *set, const struct table_set *previous,
                                    const struct catalog *catalog);
/* Replaces `set` with table_set_from_catalog and table_set_append_absent_tables. Each table keeps its
 * `should_send_all`. */
void table_set_update(struct table_set *set, const struct catalog *catalog);
/* Returns the entry with the oid of `table`, or else the one with its name, or nullptr. */
[[nodiscard]] const struct table_entry *table_set_find_table(const struct table_set *set,
                                                             const struct outbox_table *table);

/* Appends to `causes`, separated by "; ", each reason why inserts into the tables of `set` may have been missing from
 * the stream since `set` was recorded. A table that is only in `catalog` was added to the configuration, which is no
 * such reason. The rows before `delivered`, which may be zeroed, are delivered. Blocks when it must look at the rows of
 * a newly published partition. */
[[nodiscard]] bool table_set_compare(const struct table_set *set, struct connection *connection,
                                     const struct catalog *catalog, struct xid_watermark delivered,
                                     struct buffer *causes, struct error *error);
