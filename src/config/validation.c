#include "walrelay/config/validation.h"

#include "walrelay/postgres/publication.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/postgres/table_name.h"
#include "walrelay/record/transform/topic_template.h"

static bool set_usage_error(struct error *error, const char *message, const char *hint) {
    error_set(error, ERROR_USAGE, "%s", message);
    return error_set_hint(error, "%s", hint);
}

/* Accepts a nullptr `value`, which means that `flag` is not set. */
static bool validate_table_option(const char *flag, const char *value, struct error *error) {
    struct table_name name;
    if (!value || table_name_parse(value, &name, error)) return true;
    error_set(error, ERROR_USAGE, "%s \"%s\" is not a valid table name", flag, value);
    return error_set_hint(error, "Write TABLE or SCHEMA.TABLE.");
}

static bool validate_outbox_tables(const struct string_list *tables, struct error *error) {
    struct table_name name;
    for (size_t i = 0; i < tables->count; i++)
        if (!table_name_parse(tables->items[i], &name, error)) return error_add_context(error, "--table");
    return true;
}

static bool validate_polling(const struct pipeline_config *config, struct error *error) {
    if (config->source.kind != SOURCE_POLL) return true;
    if (!config->marks.is_enabled)
        return set_usage_error(error, "--source poll requires row marks to find undelivered events",
                               "Add --mark-published.");
    if (config->kafka.is_exactly_once)
        return set_usage_error(error, "--source poll has no position for --exactly-once to store",
                               "Remove one of the two options.");
    if (config->source.on_gap == ON_GAP_RECOVER)
        return set_usage_error(error, "--source poll has no slot for --on-gap to recover", "Remove --on-gap.");
    if (config->record.envelope.messages.prefixes.count > 0)
        return set_usage_error(error, "--source poll cannot read logical messages", "Remove --message-prefix.");
    return true;
}

static bool validate_checkpoint(const struct pipeline_config *config, struct error *error) {
    if (config->checkpoint_storage != CHECKPOINT_STORAGE_NONE || !config->kafka.is_exactly_once) return true;
    return set_usage_error(error, "--exactly-once requires the checkpoint that --checkpoint none disables",
                           "Remove one of the two options.");
}

static bool validate_sharding(const struct capture_config *capture, struct error *error) {
    if (!publication_is_shard(capture->publication) || !capture->should_read_messages) return true;
    return set_usage_error(error, "every shard would send each logical message",
                           "Relay logical messages through a separate slot.");
}

static bool validate_marks(const struct mark_config *marks, struct error *error) {
    if (marks->is_enabled || (marks->published_columns.count == 0 && marks->failed_columns.count == 0)) return true;
    return set_usage_error(error, "--published-column and --failed-column have no effect without --mark-published",
                           "Add --mark-published.");
}

static bool validate_retention(const struct pipeline_config *config, struct error *error) {
    const struct retention_config *retention = &config->retention;
    bool is_enabled = retention->max_age_ms > 0;
    bool has_window = retention->window.start_minute != retention->window.end_minute;
    if (!is_enabled && (retention->archive_table || has_window))
        return set_usage_error(error, "--archive-table and --retain-window have no effect without --retain",
                               "Add --retain AGE.");
    if (is_enabled && config->source.should_stop_when_caught_up)
        return set_usage_error(error, "--retain requires a relay that keeps running",
                               "Remove --retain or --until-caught-up.");
    return validate_table_option("--archive-table", retention->archive_table, error);
}

bool pipeline_config_validate(const struct pipeline_config *config, bool requires_kafka, struct error *error) {
    if (!validate_outbox_tables(&config->capture.tables, error)) return false;
    if (!validate_table_option("--dead-letter-table", config->dead_letter.table, error)) return false;
    if (requires_kafka && !kafka_config_has_brokers(&config->kafka))
        return set_usage_error(error, "no Kafka brokers are configured",
                               "Pass --brokers HOST:PORT, or set WALRELAY_BROKERS.");
    if (!connection_string_validate(config->database.database, error)) return false;
    if (config->capture.slot && !slot_validate_name(config->capture.slot, error)) return false;
    if (!topic_template_validate(config->record.outbox.topic_template, error)) return false;
    if (!validate_polling(config, error)) return false;
    if (!validate_checkpoint(config, error)) return false;
    if (!validate_sharding(&config->capture, error)) return false;
    if (!validate_marks(&config->marks, error)) return false;
    if (!validate_retention(config, error)) return false;
    if (!record_config_validate_registry(&config->record, config->registry.url != nullptr, error)) return false;
    if (!registry_config_validate(&config->registry, error)) return false;
    return kafka_config_validate(&config->kafka, error);
}
