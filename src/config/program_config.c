#include "walrelay/config/program_config.h"

#include "walrelay/config/options.h"
#include "walrelay/net/aws_credentials.h"

/* option_set_value writes an OPTION_CHOICE member through a pointer to unsigned. */
static_assert(sizeof(enum database_auth) == sizeof(unsigned));
static_assert(sizeof(enum kafka_auth) == sizeof(unsigned));
static_assert(sizeof(enum record_format) == sizeof(unsigned));
static_assert(sizeof(enum cloudevents_mode) == sizeof(unsigned));
static_assert(sizeof(enum source_kind) == sizeof(unsigned));
static_assert(sizeof(enum checkpoint_storage) == sizeof(unsigned));
static_assert(sizeof(enum gap_policy) == sizeof(unsigned));
static_assert(sizeof(enum resend_scope) == sizeof(unsigned));
static_assert(sizeof(enum log_format) == sizeof(unsigned));

static void link_clients(struct program_config *config, char *const *environment) {
    struct pipeline_config *pipeline = &config->pipeline;
    struct aws_credentials_cache *aws_credentials_cache = aws_credentials_cache_create(&config->arena);
    pipeline->database.environment = environment;
    pipeline->database.aws_credentials_cache = aws_credentials_cache;

    pipeline->kafka.environment = environment;
    pipeline->kafka.aws_credentials_cache = aws_credentials_cache;
    pipeline->kafka.aws_region = pipeline->database.aws_region;
    pipeline->kafka.config_path = config->config_path;
    pipeline->kafka.is_checkpoint_disabled =
        pipeline->checkpoint_storage == CHECKPOINT_STORAGE_NONE || pipeline->source.kind == SOURCE_POLL;

    pipeline->registry.schema_format = record_config_get_schema_format(&pipeline->record);
}

static void link_record(struct pipeline_config *pipeline) {
    pipeline->record.outbox.time_column = pipeline->capture.time_column;
    pipeline->record.is_error_tolerant = pipeline->dead_letter.is_tolerant;
}

static void link_capture(struct pipeline_config *pipeline, const char *config_path) {
    struct capture_config *capture = &pipeline->capture;
    capture->record = &pipeline->record;
    capture->config_path = config_path;
    capture->has_table_filters = config_path != nullptr;
    capture->should_discover_tables = config_path && capture->tables.count == 0;
    capture->should_read_messages = record_config_reads_messages(&pipeline->record);
    capture->should_publish_updates = pipeline->source.update_policy == UPDATES_BLOCK;
    capture->is_polling = pipeline->source.kind == SOURCE_POLL;
}

static void link_source(struct pipeline_config *pipeline, const char *config_path) {
    struct source_config *source = &pipeline->source;
    source->connection = &pipeline->database;
    source->capture = &pipeline->capture;
    source->record = &pipeline->record;
    source->dead_letter = &pipeline->dead_letter;
    source->marks = &pipeline->marks;
    source->retention = &pipeline->retention;
    source->retry = &pipeline->retry;
    source->is_exactly_once = pipeline->kafka.is_exactly_once;
    source->is_checkpoint_enabled = !pipeline->kafka.is_checkpoint_disabled;
    source->has_brokers = kafka_config_has_brokers(&pipeline->kafka);
    source->config_path = config_path;
    source->should_validate_in_standby = config_path != nullptr;
}

void program_config_link_modules(struct program_config *config, char *const *environment) {
    link_clients(config, environment);
    link_record(&config->pipeline);
    link_capture(&config->pipeline, config->config_path);
    link_source(&config->pipeline, config->config_path);
    config->pipeline.source.is_dry_run = config->command.replay.is_dry_run;
}

void program_config_free(struct program_config *config) {
    for (size_t i = 0; i < option_count; i++) {
        void *member = (char *)config + option_table[i].offset;
        if (option_is_repeatable(&option_table[i])) string_list_free(member);
    }
    string_list_free(&config->warnings);
    arena_free(&config->arena);
    *config = (struct program_config){};
}
