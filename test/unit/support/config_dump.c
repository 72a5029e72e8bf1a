#include "config_dump.h"

#include "walrelay/record/transform/event_router.h"

static const char *const sample_names[] = {"public", "public.outbox", "public.outbox_events", "app.größe", "Order"};
static const char *const sample_header_names[] = {"a", "b", "c"};
constexpr char SAMPLE_TOPIC[] = "Order";

static void append_string(struct buffer *output, const char *name, const char *value) {
    if (value) buffer_printf(output, "%s: %s\n", name, value);
}

static void append_number(struct buffer *output, const char *name, long value) {
    if (value) buffer_printf(output, "%s: %ld\n", name, value);
}

static void append_list(struct buffer *output, const char *name, const struct string_list *list) {
    for (size_t i = 0; i < list->count; i++) append_string(output, name, list->items[i]);
}

static void append_matching_names(struct buffer *output, const struct name_filter *filter) {
    for (size_t i = 0; i < COUNT_OF(sample_names); i++)
        if (name_filter_matches(filter, slice_from_string(sample_names[i])))
            buffer_printf(output, " %s", sample_names[i]);
    buffer_append_char(output, '\n');
}

static void append_filter(struct buffer *output, const char *name, const struct name_filter *filter) {
    if (filter->included.count == 0 && filter->excluded.count == 0) return;
    buffer_printf(output, "%s:", name);
    append_matching_names(output, filter);
}

/* True when `converter` writes a decimal as a JSON number instead of base64. */
static bool has_numeric_decimals(const struct converter *converter) {
    const struct schema schema = {.type = VALUE_BYTES, .logical_type = LOGICAL_DECIMAL, .scale = 1};
    const struct datum decimal = {.schema = &schema, .value = {.type = VALUE_BYTES, .text = slice_from_string("1.5")}};
    struct converter_context context = {};
    struct buffer encoded = {};
    struct slice bytes;
    struct error error;
    bool is_numeric = converter_encode(converter, &context, &decimal, &encoded, &bytes, &error) == POLL_DONE &&
                      memmem(bytes.ptr, bytes.len, "1.5", strlen("1.5"));
    buffer_free(&encoded);
    converter_context_free(&context);
    return is_numeric;
}

static void append_converter(struct buffer *output, const char *name, const struct converter *converter) {
    const char *format = converter->class->class_names ? converter->class->class_names[0] : "raw";
    bool is_json = strcmp(format, "JsonConverter") == 0;
    if (is_json) format = converter->includes_schema ? "json-schema" : "json";
    if (strcmp(format, "StringConverter") == 0) format = "string";
    if (strcmp(format, "SimpleHeaderConverter") == 0) format = "simple";
    buffer_printf(output, "%s: %s%s%s\n", name, format, converter->should_pass_bytes ? " or bytes" : "",
                  is_json && has_numeric_decimals(converter) ? ", numeric" : "");
}

static void append_router(struct buffer *output, const struct event_router_options *router) {
    static const char *const target_names[] = {
        [PLACEMENT_HEADER] = "header",
        [PLACEMENT_ENVELOPE] = "envelope",
        [PLACEMENT_PARTITION] = "partition",
    };
    append_string(output, "route by", router->route_column);
    append_string(output, "key column", router->key_column);
    append_string(output, "id column", router->id_column);
    append_string(output, "payload column", router->payload_column);
    append_string(output, "timestamp column", router->timestamp_column);
    append_string(output, "version column", router->version_column);
    for (size_t i = 0; i < router->placement_count; i++) {
        const struct field_placement *placement = &router->placements[i];
        buffer_printf(output, "%s: %s as %s\n", target_names[placement->target], placement->column, placement->alias);
    }
    if (router->topic_replacement) {
        struct buffer topic = {};
        append_string(output, "route",
                      regex_apply_replacement(router->topic_replacement, slice_from_string(SAMPLE_TOPIC), &topic).ptr);
        buffer_free(&topic);
    }
    append_number(output, "skips missing placements", router->should_skip_missing_placements);
    append_number(output, "tombstones empty payload", router->should_tombstone_empty_payload);
    append_number(output, "expands payload", router->should_expand_json_payload);
    append_number(output, "keeps nulls", router->expansion.should_keep_nulls);
    append_number(output, "keeps empty arrays", router->expansion.should_keep_empty_arrays);
}

/* Applies `transform` to a record with SAMPLE_TOPIC and sample_header_names, and appends what changed. */
static void append_transform_effect(struct buffer *output, const struct transform *transform) {
    struct arena arena = {};
    struct typed_record record = {.arena = &arena, .topic = slice_from_string(SAMPLE_TOPIC)};
    for (size_t i = 0; i < COUNT_OF(sample_header_names); i++)
        typed_record_add_header(&record, sample_header_names[i], (struct datum){});
    struct transform_context context = {};
    struct error error;
    transform->class->apply_transform(transform->self, nullptr, &context, &record, &error);

    if (!slice_equals(record.topic, slice_from_string(SAMPLE_TOPIC)))
        buffer_printf(output, "renames topic to: %.*s\n", SLICE_FORMAT_ARGS(record.topic));
    for (size_t i = COUNT_OF(sample_header_names); i < record.header_count; i++)
        buffer_printf(output, "adds header: %s=%.*s\n", record.headers[i].name,
                      SLICE_FORMAT_ARGS(record.headers[i].datum.value.text));
    for (size_t i = 0; i < COUNT_OF(sample_header_names); i++)
        if (!typed_record_find_header(&record, sample_header_names[i]))
            append_string(output, "drops header", sample_header_names[i]);
    buffer_free(&context.scratch);
    arena_free(&arena);
}

static void append_transform(struct buffer *output, const struct transform *transform) {
    append_string(output, "transform", string_get_suffix_after(transform->class->class_name, '.'));
    const struct predicate *predicate = &transform->predicate;
    if (predicate->class)
        append_string(output, predicate->is_negated ? "unless" : "if",
                      string_get_suffix_after(predicate->class->class_name, '.'));
    const struct event_router_options *router = event_router_get_options(transform);
    if (router)
        append_router(output, router);
    else
        append_transform_effect(output, transform);
}

static void append_topic_creation_rule(struct buffer *output, const struct topic_creation_rule *rule) {
    buffer_printf(output, "creates %dx%d", rule->partition_count, rule->replication_factor);
    for (const char **pair = rule->topic_configs; *pair; pair += 2) buffer_printf(output, " %s=%s", pair[0], pair[1]);
    buffer_append_char(output, ':');
    append_matching_names(output, &rule->topics);
}

/* Appends the members that only a connector file sets. */
static void append_connector_members(struct buffer *output, const struct pipeline_config *config) {
    const struct envelope_config *envelope = &config->record.envelope;
    append_string(output, "prefix", envelope->topic_prefix);
    append_number(output, "sanitizes schema names", envelope->should_sanitize_schema_names);
    append_filter(output, "schemas", &config->capture.schema_filter);
    append_filter(output, "tables", &config->capture.table_filter);
    append_filter(output, "columns", &envelope->column_filter);
    append_filter(output, "messages", &envelope->messages.prefix_filter);
    append_number(output, "publication mode", config->capture.publication_mode);
    append_string(output, "unsupported snapshot key", config->source.unsupported_snapshot_key);
    append_number(output, "update policy", config->source.update_policy);
    append_number(output, "reads messages", envelope->messages.has_decoding_transform);
    append_number(output, "decimal mode", envelope->type_modes.decimal_mode);
    append_number(output, "binary mode", envelope->type_modes.binary_mode);
    append_number(output, "time mode", envelope->type_modes.time_mode);
    append_number(output, "converters assumed", config->source.has_assumed_converters);
    append_number(output, "tolerant", config->dead_letter.is_tolerant);
    append_converter(output, "headers", record_config_get_header_converter(&config->record));
    for (size_t i = 0; i < config->record.transform_count; i++) append_transform(output, &config->record.transforms[i]);
    for (size_t i = 0; i < config->kafka.topic_creation_rule_count; i++)
        append_topic_creation_rule(output, &config->kafka.topic_creation_rules[i]);
}

void config_dump_append(struct buffer *output, const struct pipeline_config *config) {
    append_string(output, "database", config->database.database);
    append_string(output, "slot", config->capture.slot);
    append_string(output, "publication", config->capture.publication);
    append_list(output, "table", &config->capture.tables);
    append_string(output, "brokers", config->kafka.brokers);
    append_list(output, "kafka", &config->kafka.properties);
    append_string(output, "topic", config->record.outbox.topic_template);
    append_converter(output, "keys", record_config_get_key_converter(&config->record));
    append_converter(output, "values", record_config_get_value_converter(&config->record));
    append_number(output, "exactly once", config->kafka.is_exactly_once);
    append_number(output, "backfill", config->source.backfill_max_age_ms == BACKFILL_ALL);
    append_connector_members(output, config);
}
