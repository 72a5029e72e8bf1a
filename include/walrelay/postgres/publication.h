/* The publication, and its comment, which records the slot that owns it and whether the bootstrap finished. The
 * functions that take an error block. Those that take a catalog use its configured publication. */
#pragma once

#include <inttypes.h>

#include "walrelay/postgres/catalog.h"

/* Starts the comment on the relay's own publications. Stored in users' databases: every release must recognise it. */
#define PUBLICATION_COMMENT_PREFIX "Created by walrelay for slot "

/* Ends the names of a shard's publication and slot: the shard's number, from 1, and the shard count. Also stored. */
#define SHARD_SUFFIX_FORMAT "_shard_%" PRIu64 "_of_%" PRIu64

/* Whether the publication `name` has a shard suffix. */
[[nodiscard]] bool publication_is_shard(const char *name);

/* Sets the publication's fields of `catalog`, whose `config` must be set: its state and version, the server's state,
 * and `unpublished_error` if it omits inserts. Fails when a shard's publication is missing, since without its row
 * filter the relay would send every shard's rows. */
[[nodiscard]] bool publication_load_state(struct connection *connection, const char *slot, struct catalog *catalog,
                                          struct error *error);

/* Stores whether the role may create the publication, or add the catalog's tables to the existing one. */
[[nodiscard]] bool publication_query_privileges(struct connection *connection, const struct catalog *catalog,
                                                bool *has_privileges, struct error *error);
/* Fails where publication_create would, and changes nothing. */
[[nodiscard]] bool publication_check_creatable(struct connection *connection, const struct catalog *catalog,
                                               struct error *error);
/* Creates the publication, with a comment that says that the bootstrap of `slot` is unfinished. */
[[nodiscard]] bool publication_create(struct connection *connection, const struct catalog *catalog, const char *slot,
                                      struct error *error);
/* Changes the comment of publication `name` to say that the bootstrap of `slot` has finished. */
[[nodiscard]] bool publication_finish_bootstrap(struct connection *connection, const char *name, const char *slot,
                                                struct error *error);

/* Whether `table` needs no row filter, and the application's updates and deletes would still work once it is added. */
[[nodiscard]] bool publication_can_add_table(const struct catalog *catalog, const struct outbox_table *table);
/* Adds `table` to the publication `name`. */
[[nodiscard]] bool publication_add_table(struct connection *connection, const char *name,
                                         const struct outbox_table *table, struct error *error);

/* Removes table `oid` from the publication `name`, if the publication lists it. */
[[nodiscard]] bool publication_remove_table(struct connection *connection, const char *name, uint32_t oid,
                                            struct error *error);
/* Makes the publication `name` publish inserts, in addition to the operations that it publishes now. */
[[nodiscard]] bool publication_enable_inserts(struct connection *connection, const char *name, struct error *error);

/* Appends the CREATE PUBLICATION statement for the catalog's tables. */
void publication_append_definition(struct buffer *sql, const struct connection *connection,
                                   const struct catalog *catalog);
/* Appends two common table expressions: `publication`, the row of publication `name`, and `published (relid, attrs,
 * filter)`, with a row for each table under whose name it sends changes. */
void publication_append_member_tables(struct buffer *sql, const struct connection *connection, const char *name);
