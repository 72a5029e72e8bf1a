#include "walrelay/record/record_config.h"

#include <assert.h>

#include "walrelay/record/converter/converter_registry.h"
#include "walrelay/record/converter/wire_format.h"
#include "walrelay/record/transform/event_router.h"

static const struct converter format_converters[] = {
    [RECORD_FORMAT_RAW] = {.class = &raw_converter_class},
    [RECORD_FORMAT_JSON] = {.class = &json_converter_class},
    [RECORD_FORMAT_JSON_SCHEMA] = {.class = &json_converter_class, .includes_schema = true},
    [RECORD_FORMAT_AVRO] = {.class = &avro_converter_class},
    [RECORD_FORMAT_PROTOBUF] = {.class = &protobuf_converter_class},
};

static const struct converter *select_converter(const struct converter *file_converter, enum record_format format) {
    assert(format < COUNT_OF(format_converters));
    return file_converter->class ? file_converter : &format_converters[format];
}

const struct converter *record_config_get_key_converter(const struct record_config *config) {
    return select_converter(&config->key_converter, config->key_format);
}

const struct converter *record_config_get_value_converter(const struct record_config *config) {
    return select_converter(&config->value_converter, config->value_format);
}

const struct converter *record_config_get_header_converter(const struct record_config *config) {
    return select_converter(&config->header_converter, RECORD_FORMAT_RAW);
}

enum schema_format record_config_get_schema_format(const struct record_config *config) {
    return record_config_get_value_converter(config)->class->schema_format;
}

static struct output_traits get_output_traits(const struct record_config *config) {
    const struct converter *value_converter = record_config_get_value_converter(config);
    return (struct output_traits){
        .is_key_typed = !record_config_get_key_converter(config)->class->is_untyped,
        .is_value_typed = !value_converter->class->is_untyped,
        .is_header_typed = !record_config_get_header_converter(config)->class->is_untyped,
        .includes_value_schema = value_converter->includes_schema,
        .uses_schema_registry = value_converter->class->schema_format != SCHEMA_FORMAT_NONE,
        .is_cloudevent = config->cloudevents.mode != CLOUDEVENTS_OFF,
    };
}

struct transform_context record_config_get_transform_context(const struct record_config *config) {
    return (struct transform_context){
        .envelope = &config->envelope,
        .outbox = &config->outbox,
        .output = get_output_traits(config),
    };
}

bool record_config_needs_column_types(const struct record_config *config) {
    struct output_traits output = get_output_traits(config);
    return output_traits_need_column_types(&output);
}

bool record_config_reads_messages(const struct record_config *config) {
    const struct logical_message_config *messages = &config->envelope.messages;
    return messages->has_decoding_transform || messages->prefixes.count > 0;
}

const struct event_router_options *record_config_get_router_options(const struct record_config *config) {
    for (size_t i = 0; i < config->transform_count; i++) {
        const struct event_router_options *options = event_router_get_options(&config->transforms[i]);
        if (options) return options;
    }
    return event_router_get_options(&default_event_router);
}

bool record_config_uses_only_topic_template(const struct record_config *config) {
    for (size_t i = 0; i < config->transform_count; i++) {
        const struct transform *transform = &config->transforms[i];
        const struct event_router_options *options = event_router_get_options(transform);
        if (transform->class->can_rename_topic || (options && options->topic_replacement)) return false;
    }
    return true;
}

bool record_config_validate_registry(const struct record_config *config, bool has_registry_url, struct error *error) {
    bool needs_registry = record_config_get_schema_format(config) != SCHEMA_FORMAT_NONE;
    if (needs_registry != has_registry_url) {
        error_set(error, ERROR_USAGE, "--schema-registry and --value-format avro or protobuf must be used together");
        return error_set_hint(error, "Pass both, or neither.");
    }
    if (!needs_registry) return true;
    return wire_format_validate_config(&config->wire_format, error);
}
