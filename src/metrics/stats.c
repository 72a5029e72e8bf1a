#include "walrelay/metrics/stats.h"

#include "walrelay/dead_letter/admin.h"
#include "walrelay/postgres/capture_config.h"

static bool count_dead_letters(struct database_client *client, uint64_t *count, struct error *error) {
    struct dead_letter_table table = {
        .connection = client->connection,
        .slot = client->slot_name,
        .publication = client->config->capture->publication,
    };
    bool is_counted = dead_letter_table_find(&table, nullptr, error) && dead_letter_admin_count(&table, count, error);
    dead_letter_table_free(&table);
    return is_counted;
}

bool stats_read_database(struct database_client *client, struct database_stats *stats, struct error *error) {
    if (!database_client_load_catalog(client, error)) {
        if (!error_requires_action(error)) return false;
        /* The slot's statistics matter most while a missing table blocks the relay, so they are read without the
         * tables. */
        catalog_free(&client->catalog);
    }
    if (!slot_stats_load(client->connection, client->slot_name, &client->catalog, &stats->slot, error)) return false;
    return count_dead_letters(client, &stats->dead_letter_count, error);
}

static bool read_group_lags(struct kafka_consumer *consumer, const struct string_list *groups, struct group_lag *lags,
                            const struct cancel_token *cancel_token, struct error *error) {
    if (!kafka_consumer_connect(consumer, error)) return false;
    for (size_t i = 0; i < groups->count; i++) {
        if (!cancel_token_check(cancel_token, "read the lag of the consumer groups", error)) return false;
        if (!offsets_read_group_lag(consumer, groups->items[i], &lags[i], error)) return false;
    }
    return true;
}

bool stats_read_group_lags(const struct kafka_config *config, const struct string_list *groups, struct group_lag *lags,
                           const struct cancel_token *cancel_token, struct error *error) {
    if (groups->count == 0) return true;
    struct kafka_consumer *consumer = kafka_consumer_create(config, error);
    if (!consumer) return false;
    bool is_read = read_group_lags(consumer, groups, lags, cancel_token, error);
    kafka_consumer_destroy(consumer);
    return is_read;
}
