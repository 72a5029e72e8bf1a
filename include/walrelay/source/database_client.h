/* The database access of a one-shot command: an ordinary connection, and the outbox tables as a relay with the same
 * configuration would resolve them. It takes no lock and changes nothing.
 *
 * The caller owns the struct. Every function blocks; one thread at a time. */
#pragma once

#include "walrelay/model/source.h"
#include "walrelay/postgres/connect.h"
#include "walrelay/source/table_resolver.h"

struct database_client {
    const struct source_config *config;
    struct connection *connection; /* nullptr when database_client_connect has failed */
    char slot_name[NAME_SIZE];
    struct table_resolver resolver;
    struct catalog catalog; /* empty until it is loaded */
};

/* Initialises `client` and connects to the primary. It retries transient errors for `retry_timeout_ms` and logs the
 * first; with 0 it makes one attempt and logs nothing. Borrows `config` and `cancel_token`, which may be nullptr. Call
 * database_client_close also after a failure. */
[[nodiscard]] bool database_client_connect(struct database_client *client, const struct source_config *config,
                                           const struct cancel_token *cancel_token, uint64_t retry_timeout_ms,
                                           struct error *error);
/* Loads `client->catalog` without validating the tables. */
[[nodiscard]] bool database_client_load_catalog(struct database_client *client, struct error *error);
/* Loads `client->catalog` with each table's column metadata and id column. Fails for a table that is not routable. */
[[nodiscard]] bool database_client_resolve_tables(struct database_client *client, struct error *error);
/* Closes the connection and frees the contents of `client`. Accepts a zeroed or closed client. */
void database_client_close(struct database_client *client);
