/* Measures a pipeline on the servers, for `status` and for the metrics. The caller owns the results. Blocks; any
 * thread. */
#pragma once

#include "walrelay/kafka/offsets.h"
#include "walrelay/postgres/slot_stats.h"
#include "walrelay/source/database_client.h"

struct database_stats {
    struct slot_stats slot;
    uint64_t dead_letter_count; /* includes the events that are held behind a dead letter with the same key */
};

/* Resolves the outbox tables again, and fills `stats`. A missing table counts as empty. Decodes no WAL. */
[[nodiscard]] bool stats_read_database(struct database_client *client, struct database_stats *stats,
                                       struct error *error);
/* Fills one element of `lags` for each of `groups`, on a temporary consumer. Does nothing when `groups` is empty.
 * `cancel_token` may be nullptr. */
[[nodiscard]] bool stats_read_group_lags(const struct kafka_config *config, const struct string_list *groups,
                                         struct group_lag *lags, const struct cancel_token *cancel_token,
                                         struct error *error);
