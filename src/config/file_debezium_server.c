/* Translates between the keys of Debezium Server's application.properties and those of a Kafka Connect connector. */
#include <strings.h>

#include "walrelay/config/file_parsers.h"

#define CONNECTOR_CLASS_KEY "debezium.source.connector.class"
/* Debezium Server runs in Quarkus's prod profile, whose keys override those without a profile. */
#define PROD_PROFILE_PREFIX "%prod."

/* The first entry has an empty `connector_prefix`, so it matches every connector key. */
static const struct prefix_mapping {
    const char *server_prefix;
    const char *connector_prefix;
} prefix_mappings[] = {
    {.server_prefix = "debezium.source.", .connector_prefix = ""},
    {.server_prefix = "debezium.transforms", .connector_prefix = "transforms"},
    {.server_prefix = "debezium.predicates", .connector_prefix = "predicates"},
    {.server_prefix = "debezium.sink.kafka.producer.", .connector_prefix = "producer.override."},
};

static const char *const record_parts[] = {"key", "value", "header"};

/* Adds `key` and `value` to `target`, with the line and original key of `source`. */
static void copy_property(struct properties *target, const struct property *source, const char *key,
                          const char *value) {
    struct property *copy = properties_put(target, slice_from_string(key), slice_from_string(value), source->line);
    copy->original_key = source->original_key;
}

/* Copies each property of `source` whose key starts with `old_prefix`, and replaces that prefix with `new_prefix`. */
static void copy_by_prefix(struct properties *target, const struct properties *source, const char *old_prefix,
                           const char *new_prefix) {
    for (const struct property *property = source->entries; property; property = property->hh.next) {
        if (!string_starts_with(property->key, old_prefix)) continue;
        const char *key = arena_printf(target->arena, "%s%s", new_prefix, property->key + strlen(old_prefix));
        copy_property(target, property, key, property->value);
    }
}

/* Returns the converter class for a debezium.format value, or `format_name` itself when it is unknown. */
static const char *get_converter_class(const char *format_name) {
    if (strcasecmp(format_name, "json") == 0 || strcasecmp(format_name, "jsonbytearray") == 0)
        return "org.apache.kafka.connect.json.JsonConverter";
    if (strcasecmp(format_name, "simplestring") == 0) return "org.apache.kafka.connect.storage.StringConverter";
    if (strcasecmp(format_name, "binary") == 0) return "io.debezium.converters.BinaryDataConverter";
    return format_name;
}

/* Translates debezium.format.* to the keys of <record_part>.converter. The part's own keys override the shared ones. */
static void translate_format(struct properties *connector, const struct properties *server, const char *record_part) {
    static const struct property default_format = {.original_key = "debezium.format", .value = "json"};
    struct arena *arena = connector->arena;
    const char *format_key = arena_printf(arena, "debezium.format.%s", record_part);
    const char *converter_key = arena_printf(arena, "%s.converter", record_part);
    const struct property *format = properties_find(server, format_key);
    if (!format) format = &default_format;
    copy_property(connector, format, converter_key, get_converter_class(format->value));
    copy_by_prefix(connector, server, "debezium.format.schemas.", arena_printf(arena, "%s.schemas.", converter_key));
    copy_by_prefix(connector, server, "debezium.format.decimal.", arena_printf(arena, "%s.decimal.", converter_key));
    copy_by_prefix(connector, server, arena_printf(arena, "%s.", format_key),
                   arena_printf(arena, "%s.", converter_key));
}

static bool has_server_prefix(const char *key) {
    return string_starts_with_any(
        key, STRING_ARRAY("debezium.source.", "debezium.transforms", "debezium.predicates", "debezium.format.key",
                          "debezium.format.value", "debezium.format.header", "debezium.format.schemas.",
                          "debezium.format.decimal.", "debezium.sink.", "debezium.api.", "quarkus.", "%"));
}

/* Implements properties.format_key: returns Debezium Server's name for the connector key `key`. */
static const char *format_server_key(struct arena *arena, const char *key) {
    for (size_t i = 0; i < COUNT_OF(record_parts); i++) {
        const char *converter_key = arena_printf(arena, "%s.converter", record_parts[i]);
        if (string_starts_with(key, converter_key))
            return arena_printf(arena, "debezium.format.%s%s", record_parts[i], key + strlen(converter_key));
    }
    const struct prefix_mapping *mapping = &prefix_mappings[COUNT_OF(prefix_mappings) - 1];
    while (!string_starts_with(key, mapping->connector_prefix)) mapping--;
    return arena_printf(arena, "%s%s", mapping->server_prefix, key + strlen(mapping->connector_prefix));
}

bool file_translate_debezium_server(struct properties *properties, struct error *error) {
    if (!properties_find(properties, CONNECTOR_CLASS_KEY) &&
        !properties_find(properties, PROD_PROFILE_PREFIX CONNECTOR_CLASS_KEY))
        return true;

    struct properties *server = properties_create(properties->arena, properties->path);
    copy_by_prefix(server, properties, "", "");
    copy_by_prefix(server, properties, PROD_PROFILE_PREFIX, "");
    properties_clear(properties);
    properties->is_debezium_server = true;
    properties->format_key = format_server_key;

    const struct property *sink = properties_find(server, "debezium.sink.type");
    if (sink && strcasecmp(sink->value, "kafka") != 0) {
        properties_set_error(properties, sink->line, error,
                             "debezium.sink.type is \"%s\", but walrelay sends only to Kafka", sink->value);
        return error_set_hint(error, "Keep Debezium Server for that sink.");
    }
    for (size_t i = 0; i < COUNT_OF(prefix_mappings); i++)
        copy_by_prefix(properties, server, prefix_mappings[i].server_prefix, prefix_mappings[i].connector_prefix);
    for (size_t i = 0; i < COUNT_OF(record_parts); i++) translate_format(properties, server, record_parts[i]);
    for (const struct property *property = server->entries; property; property = property->hh.next)
        if (!has_server_prefix(property->key)) properties_put_misplaced(properties, property->key, property->line);
    return true;
}
