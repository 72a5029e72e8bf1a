#include "walrelay/source/database_client.h"

#include "walrelay/async/clock.h"
#include "walrelay/base/backoff.h"
#include "walrelay/base/log.h"
#include "walrelay/postgres/slot.h"

static struct connection *connect_with_retries(const struct source_config *config,
                                               const struct cancel_token *cancel_token, uint64_t retry_timeout_ms,
                                               struct error *error) {
    uint64_t deadline_ms = clock_get_monotonic_ms() + retry_timeout_ms;
    struct backoff backoff = {};
    for (;;) {
        struct connection *connection = connection_open(config->connection, nullptr, cancel_token, error);
        if (connection) return connection;
        if (error_requires_action(error) || clock_get_monotonic_ms() >= deadline_ms) return nullptr;
        if (backoff.delay_ms == 0) log_error(LOG_LEVEL_WARNING, "waiting: ", error);
        backoff_schedule_retry(&backoff, error, config->retry, 0);
        if (!cancel_token_sleep(cancel_token, backoff.delay_ms)) return nullptr;
    }
}

bool database_client_connect(struct database_client *client, const struct source_config *config,
                             const struct cancel_token *cancel_token, uint64_t retry_timeout_ms, struct error *error) {
    *client = (struct database_client){.config = config, .resolver = {.config = config}};
    client->connection = connect_with_retries(config, cancel_token, retry_timeout_ms, error);
    if (!client->connection) return false;
    slot_resolve_name(config->capture->slot, connection_get_database(client->connection), client->slot_name);
    return true;
}

bool database_client_load_catalog(struct database_client *client, struct error *error) {
    return table_resolver_load_catalog(&client->resolver, client->connection, client->slot_name, &client->catalog,
                                       error);
}

bool database_client_resolve_tables(struct database_client *client, struct error *error) {
    if (!database_client_load_catalog(client, error)) return false;
    return table_resolver_check_columns(client->config, client->connection, &client->catalog, error);
}

void database_client_close(struct database_client *client) {
    catalog_free(&client->catalog);
    table_resolver_free(&client->resolver);
    connection_close(client->connection);
    client->connection = nullptr;
}
