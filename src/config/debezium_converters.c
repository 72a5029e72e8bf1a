/* Selects the converters from the connector file, the worker file and the flags. Each class reads its own keys. */
#include "debezium_registry.h"
#include "walrelay/record/converter/converter_registry.h"
#include "walrelay/record/transform/event_router.h"
#include "walrelay/record/transform/header_from.h"
#include "walrelay/record/transform/transform_registry.h"

static const char *const converter_keys[] = {
    [CONVERTER_ROLE_KEY] = "key.converter",
    [CONVERTER_ROLE_VALUE] = "value.converter",
    [CONVERTER_ROLE_HEADER] = "header.converter",
};

static bool has_envelope_placement(const struct event_router_options *options) {
    for (size_t i = 0; i < options->placement_count; i++)
        if (options->placements[i].target == PLACEMENT_ENVELOPE) return true;
    return false;
}

static enum payload_structure get_payload_structure(const struct record_config *config) {
    if (config->envelope.messages.has_decoding_transform) return PAYLOAD_OTHER;
    size_t router_count = 0;
    size_t expanding_count = 0;
    for (size_t i = 0; i < config->transform_count; i++) {
        const struct event_router_options *options = event_router_get_options(&config->transforms[i]);
        if (!options) continue;
        if (has_envelope_placement(options)) return PAYLOAD_OTHER;
        router_count++;
        if (options->should_expand_json_payload) expanding_count++;
    }
    if (expanding_count == 0) return PAYLOAD_UNEXPANDED;
    return expanding_count == router_count ? PAYLOAD_EXPANDED : PAYLOAD_OTHER;
}

/* As in Connect, all of a converter's keys come from one file: the connector's if that names the class, otherwise the
 * worker's. Returns false, and leaves `converter` unchanged, if neither does. */
static bool read_converter(struct debezium_reader *reader, const struct converter_load_context *context,
                           enum converter_role role, struct converter *converter) {
    const char *key = converter_keys[role];
    bool is_in_connector = property_get_string(reader->connector, key) != nullptr;
    struct property_scope connector_properties = property_scope_get_child(reader->connector, "%s.", key);
    if (!is_in_connector && property_has_value(connector_properties, "schemas.enable"))
        property_add_warning(connector_properties, "schemas.enable",
                             "has no effect, as in Connect, because the file does not also set %s.", key);
    if (!is_in_connector && !property_has_value(reader->worker, key)) return false;
    *converter = converter_registry_load(context, is_in_connector ? reader->connector : reader->worker, key, role);
    return true;
}

/* Reads the converter of the key or the value, unless the option `format_option` overrides it. */
static void read_overridable_converter(struct debezium_reader *reader, const struct converter_load_context *context,
                                       enum converter_role role, const char *format_option,
                                       struct converter *converter) {
    if (option_overrides_is_set(reader->overrides, format_option)) {
        property_scope_mark_used(property_scope_get_child(reader->connector, "%s", converter_keys[role]),
                                 option_overrides_format_effect(reader->overrides, format_option));
        return;
    }
    option_overrides_set_from_file(reader->overrides, reader->connector, format_option, nullptr);
    if (read_converter(reader, context, role, converter)) return;
    /* This is the converter in the worker files that Kafka and Debezium ship. */
    *converter = (struct converter){.class = &json_converter_class, .includes_schema = true};
    reader->config->source.has_assumed_converters = true;
}

/* HeaderFrom$Value and CloudEventsConverter are implemented only in combination. */
static void validate_cloudevents(struct property_scope connector, const struct record_config *config) {
    if (connector.reader->has_failed) return;
    bool has_header_from = false;
    bool has_metadata_headers = false;
    for (size_t i = 0; i < config->transform_count; i++) {
        const struct transform *transform = &config->transforms[i];
        if (transform->class != &header_from_value_class) continue;
        has_header_from = true;
        if (header_from_copies_field(transform, "source") && header_from_copies_field(transform, "op"))
            has_metadata_headers = true;
    }
    if (config->value_converter.class != &debezium_cloudevents_converter_class) {
        if (has_header_from)
            property_reject(connector, "transforms", "Remove the transform if consumers do not need those headers.",
                            "has HeaderFrom, which walrelay supports only for CloudEventsConverter");
        return;
    }
    if (!has_metadata_headers)
        property_reject(connector, "transforms", "Add HeaderFrom$Value before the router. " CLOUDEVENTS_FLAG_HINT,
                        "copies no source and op into headers, so CloudEventsConverter sends events without a value");
    else if (config->header_converter.class != &json_converter_class || !config->header_converter.includes_schema)
        property_reject(connector, "header.converter", "Set it to JsonConverter, with schemas.",
                        "writes headers that CloudEventsConverter cannot read");
    else if (config->cloudevents.mode != CLOUDEVENTS_OFF)
        property_reject(connector, "value.converter", "Omit --cloudevents, or use another converter.",
                        "already produces CloudEvents, and --cloudevents would put each inside another");
}

/* Each list of choices is in the order of its enum. */
static void read_type_modes(struct property_scope connector, struct type_modes *modes) {
    modes->decimal_mode = (enum decimal_mode)property_get_choice(connector, "decimal.handling.mode",
                                                                 STRING_ARRAY("precise", "string", "double"));
    modes->binary_mode = (enum binary_mode)property_get_choice(
        connector, "binary.handling.mode", STRING_ARRAY("bytes", "base64", "base64-url-safe", "hex"));
    modes->time_mode = (enum time_mode)property_get_choice(
        connector, "time.precision.mode",
        STRING_ARRAY("adaptive", "adaptive_time_microseconds", "connect", "isostring", "microseconds", "nanoseconds"));
}

static void load_registry_client(void *reader, struct property_scope scope) {
    debezium_read_registry(reader, scope);
}

void debezium_read_converters(struct debezium_reader *reader) {
    struct record_config *config = &reader->config->record;
    const struct converter_load_context context = {
        .envelope = &config->envelope,
        .payload_structure = get_payload_structure(config),
        .is_subject_overridden = option_overrides_is_set(reader->overrides, "subject"),
        .load_registry_client = load_registry_client,
        .loader = reader,
        .load_converter = converter_registry_load,
    };
    read_overridable_converter(reader, &context, CONVERTER_ROLE_KEY, "key-format", &config->key_converter);
    read_overridable_converter(reader, &context, CONVERTER_ROLE_VALUE, "value-format", &config->value_converter);
    config->header_converter = (struct converter){.class = &simple_header_converter_class};
    read_converter(reader, &context, CONVERTER_ROLE_HEADER, &config->header_converter);
    validate_cloudevents(reader->connector, config);
    read_type_modes(reader->connector, &config->envelope.type_modes);
}
