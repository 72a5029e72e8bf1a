/* Finds the outboxes among a database's tables, for a configuration that has filters instead of table names. Blocks;
 * one thread at a time. */
#pragma once

#include "walrelay/model/relation.h"
#include "walrelay/postgres/capture_config.h"
#include "walrelay/postgres/connection.h"

/* Stores whether the table is an outbox. `relation` has the table's column names, but not their types. */
typedef bool table_selector(const struct capture_config *config, const struct relation *relation, bool *is_outbox,
                            struct error *error);

/* The result of the last search. A zeroed table_discovery is empty. */
struct table_discovery {
    struct string_list tables; /* quoted names, without the partitions and children of a selected table */
    uint32_t *oids;            /* of `tables`, in the same order */
    uint64_t tables_hash;      /* of all the database's tables at the last search */
};

/* Searches again; with `only_if_changed`, only if a table was created, dropped or renamed since the last search.
 *
 * Without a table include list, only the tables that an existing publication has or will get are considered. A table
 * that was found before then stays an outbox whatever happens to its columns or its publication, so that the relay
 * blocks instead of ignoring it. On failure `discovery` is unchanged. */
[[nodiscard]] bool table_discovery_refresh(struct table_discovery *discovery, struct connection *connection,
                                           const struct capture_config *config, table_selector *select_table,
                                           bool only_if_changed, struct error *error);
/* Frees the contents and zeroes `discovery`. */
void table_discovery_free(struct table_discovery *discovery);
