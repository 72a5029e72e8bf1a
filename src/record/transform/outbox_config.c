#include "walrelay/record/transform/outbox_config.h"

#include <assert.h>

struct column_selector outbox_config_get_column_selector(const struct outbox_config *config,
                                                         const struct event_router_options *options,
                                                         enum required_column column) {
    assert(column < REQUIRED_COLUMN_COUNT);
    const struct column_selector selectors[REQUIRED_COLUMN_COUNT] = {
        [REQUIRED_COLUMN_ID] =
            {
                .option_name = "--id-column",
                .exact_name = config->id_column ? config->id_column : options->id_column,
                .default_name = "id",
            },
        [REQUIRED_COLUMN_ROUTE] =
            {
                .option_name = "--route-by",
                .exact_name = config->route_column ? config->route_column : options->route_column,
                .default_name = config->uses_debezium_defaults ? "aggregatetype" : "aggregate_type",
            },
        [REQUIRED_COLUMN_KEY] =
            {
                .option_name = "--key-column",
                .exact_name = config->key_column ? config->key_column : options->key_column,
                .default_name = config->uses_debezium_defaults ? "aggregateid" : "aggregate_id",
            },
        [REQUIRED_COLUMN_PAYLOAD] =
            {
                .option_name = "--payload-column",
                .exact_name = config->payload_column ? config->payload_column : options->payload_column,
                .default_name = "payload",
            },
    };
    return selectors[column];
}

const char *outbox_config_get_column_name(const struct outbox_config *config,
                                          const struct event_router_options *options, enum required_column column) {
    struct column_selector selector = outbox_config_get_column_selector(config, options, column);
    return selector.exact_name ? selector.exact_name : selector.default_name;
}

const char *outbox_config_get_time_column(const struct outbox_config *config) {
    return config->time_column ? config->time_column : "created_at";
}
