/* Which rows of the outboxes may never have been sent, so that --retain keeps them. It is part of the source's state in
 * the checkpoint. One thread at a time. The functions that take a connection block, and need it outside a transaction.
 *
 * An UPDATE or a table rewrite renews a row's xmin, so the rows are identified by ranges of their time column. A table
 * without an entry counts as entirely unsent: losing this state keeps more rows, and never fewer. To measure rows is to
 * query the minimum and maximum of their time column. */
#pragma once

#include <jansson.h>

#include "walrelay/model/source.h"
#include "walrelay/postgres/catalog.h"

constexpr size_t MAX_UNSENT_RANGES = 16;

struct unsent_range {
    uint32_t partition_oid; /* the only partition that the range covers, or 0 for the whole table */
    int64_t first_time_ms;  /* since 1970, inclusive; INT64_MIN is -infinity */
    int64_t last_time_ms;   /* inclusive; INT64_MAX is infinity */
};

/* A row of pg_inherits whose child was not published from its creation, and so may have rows that the stream lacks. */
struct partition_attachment {
    uint32_t child_oid;
    uint32_t xid; /* the row's xmin, which differs after a DETACH and a second ATTACH */
};

/* Every row of the table that is outside `ranges`, and not in an unlisted attachment, is sent or will be sent. */
struct unsent_table {
    uint32_t oid;
    char time_column[NAME_SIZE]; /* of `ranges`; a row in which it is NULL is unsent. Empty if no row is unsent. */
    struct unsent_range ranges[MAX_UNSENT_RANGES];
    size_t range_count;
    struct partition_attachment *attachments;
    size_t attachment_count;
};

/* A zeroed struct has no entry. */
struct unsent_ranges {
    struct unsent_table *tables;
    size_t table_count;
};

/* Frees the contents and zeroes `unsent`. */
void unsent_ranges_free(struct unsent_ranges *unsent);
/* Replaces the contents of `target` with a copy of `source`. */
void unsent_ranges_copy(struct unsent_ranges *target, const struct unsent_ranges *source);
/* Returns the entry of table `oid`, or nullptr. It is valid until `unsent` changes. */
[[nodiscard]] struct unsent_table *unsent_ranges_find_table(const struct unsent_ranges *unsent, uint32_t oid);
/* Replaces the entry of table `oid` with an empty one, and returns it. */
[[gnu::returns_nonnull]] struct unsent_table *unsent_ranges_reset_table(struct unsent_ranges *unsent, uint32_t oid);
/* Adds a copy of `table`, which is an entry of another struct, in place of any entry with its oid. */
void unsent_ranges_set_table(struct unsent_ranges *unsent, const struct unsent_table *table);
/* Removes the entry of table `oid`, if there is one. */
void unsent_ranges_remove_table(struct unsent_ranges *unsent, uint32_t oid);
/* Adds `range`. Ranges are merged when they overlap, and the nearest two when there are too many. */
void unsent_table_add_range(struct unsent_table *table, struct unsent_range range);

/* Returns a new reference to a JSON array. Equal contents give equal JSON. */
[[nodiscard]] [[gnu::returns_nonnull]] json_t *unsent_ranges_encode(const struct unsent_ranges *unsent);
/* Replaces the contents of `unsent`. Accepts nullptr and any other value: a malformed entry is left out. */
void unsent_ranges_decode(const json_t *json, struct unsent_ranges *unsent);

/* The next four functions fail only when the connection or a catalog query does. A table that cannot be measured, for
 * example because it has no time column or the role may not read it, is left without an entry. */

/* Records that every row of `table` will be sent. Call it before a snapshot of the whole table begins to read. */
[[nodiscard]] bool unsent_ranges_clear_table(struct unsent_ranges *unsent, struct connection *connection,
                                             const struct catalog *catalog, const struct outbox_table *table,
                                             struct error *error);
/* Records that the rows of `table` that meet the SQL `condition` are skipped. Call it once the slot exists and the
 * table is published. Does nothing to a table without an entry. */
[[nodiscard]] bool unsent_ranges_add_rows(struct unsent_ranges *unsent, struct connection *connection,
                                          const struct catalog *catalog, const struct outbox_table *table,
                                          const char *condition, struct error *error);
/* Makes `unsent` describe exactly the tables of `catalog`, which must be published and have their `id_column`. Measures
 * the rows of a table without an entry, except those whose inserts `slot` still holds, and the rows of newly attached
 * partitions. Runs no query when every table has an entry and none has partitions. */
[[nodiscard]] bool unsent_ranges_update(struct unsent_ranges *unsent, struct connection *connection,
                                        const struct catalog *catalog, const char *slot, struct error *error);

/* The part of unsent_ranges_update that measures newly attached partitions. If it runs before each confirmation, `slot`
 * still holds every row that was inserted after the ATTACH, so none of those counts as unsent. Sets `*has_changed` if
 * it changes `unsent`. Runs no query when no table has partitions. */
[[nodiscard]] bool unsent_ranges_update_attachments(struct unsent_ranges *unsent, struct connection *connection,
                                                    const struct catalog *catalog, const char *slot, bool *has_changed,
                                                    struct error *error);

/* Whether `table` has a row filter that is not a shard's. Such a table never has an entry, because an UPDATE can make a
 * row match the filter that its INSERT did not match. */
[[nodiscard]] bool unsent_ranges_has_custom_filter(const struct catalog *catalog, const struct outbox_table *table);
/* Whether `table` has an entry, no custom filter, and the column to which the entry refers. */
[[nodiscard]] bool unsent_ranges_has_usable_entry(const struct unsent_ranges *unsent, const struct catalog *catalog,
                                                  const struct outbox_table *table);
/* Appends a parenthesised SQL condition that every row of `table` meets if it may be unsent. It queries the catalog for
 * attachments when it runs, so it also covers a partition that is attached later. */
void unsent_ranges_append_condition(struct buffer *sql, const struct unsent_ranges *unsent,
                                    const struct catalog *catalog, const struct outbox_table *table);
