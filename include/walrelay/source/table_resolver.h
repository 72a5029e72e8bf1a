/* Resolves the configuration to a catalog of outbox tables, and validates those tables against the record format.
 *
 * The caller owns the struct. The functions that take a connection block, and one thread at a time may call them. */
#pragma once

#include "walrelay/postgres/catalog.h"
#include "walrelay/postgres/table_discovery.h"
#include "walrelay/source/source_config.h"

/* Set `config` and zero the other fields. They keep their values across reconnections. */
struct table_resolver {
    const struct source_config *config;
    struct table_discovery discovery; /* the tables that match the filters, when the configuration names no table */
    bool has_streamed;                /* this process has streamed or polled with this configuration */
    bool has_logged_converters;       /* set it in advance to suppress the note about assumed converters */
};

/* Frees the contents of `resolver`. */
void table_resolver_free(struct table_resolver *resolver);

/* Replaces the contents of `catalog`, which must be zeroed or loaded, with the configured tables. It does not validate
 * their columns or the publication. The caller frees `catalog` also after a failure. */
[[nodiscard]] bool table_resolver_load_catalog(struct table_resolver *resolver, struct connection *connection,
                                               const char *slot_name, struct catalog *catalog, struct error *error);
/* Like table_resolver_load_catalog, for frequent calls: it repeats table discovery only when a table was created,
 * dropped or renamed. It then does table_resolver_check_routing. */
[[nodiscard]] bool table_resolver_refresh_catalog(struct table_resolver *resolver, struct connection *connection,
                                                  const char *slot_name, struct catalog *catalog, struct error *error);

/* The table_selector for a Debezium file: applies its schema and table filters and its transforms. Does no I/O. */
[[nodiscard]] bool table_resolver_select_table(const struct capture_config *config, const struct relation *relation,
                                               bool *is_outbox, struct error *error);
/* Fails when the rows of a table in `catalog` cannot be converted to records. Sets the `id_column` of each table. Does
 * no I/O. */
[[nodiscard]] bool table_resolver_check_routing(const struct source_config *config, struct catalog *catalog,
                                                struct error *error);
/* Loads the column metadata that typed formats require, then does table_resolver_check_routing. */
[[nodiscard]] bool table_resolver_check_columns(const struct source_config *config, struct connection *connection,
                                                struct catalog *catalog, struct error *error);
/* Fails when a Debezium file leaves a converter to the worker and another program started the pipeline. */
[[nodiscard]] bool table_resolver_check_converters(struct table_resolver *resolver, struct connection *connection,
                                                   const char *slot_name, const struct catalog *catalog,
                                                   struct error *error);

/* Loads `catalog`, and validates its columns and the converters. It leaves the catalog's errors about the publication
 * to the caller. With `can_extend_publication`, a publication mode that permits it first adds the missing tables. */
[[nodiscard]] bool table_resolver_resolve_tables(struct table_resolver *resolver, struct connection *connection,
                                                 const char *slot_name, bool can_extend_publication,
                                                 struct catalog *catalog, struct error *error);
