#include "walrelay/config/key_review.h"

#include <strings.h>

#include "walrelay/base/suggestion.h"
#include "walrelay/config/key_table.h"
#include "walrelay/record/transform/transform_registry.h"

constexpr size_t MAX_WARNINGS = 50;

/* The definitions that apply to one connector: key_groups, and those of each transform under its alias. */
struct key_index {
    struct key_group *groups;
    size_t group_count;
};

static struct key_index build_key_index(struct property_scope connector) {
    constexpr size_t GROUPS_PER_TRANSFORM = 2;
    size_t capacity = key_group_count + GROUPS_PER_TRANSFORM * MAX_PROPERTY_ALIASES;
    struct key_index index = {.groups = ARENA_NEW(connector.reader->arena, struct key_group, capacity)};
    for (size_t i = 0; i < key_group_count; i++) index.groups[index.group_count++] = key_groups[i];

    for (const char **alias = property_get_aliases(connector, "transforms"); *alias; alias++) {
        struct property_scope scope = property_scope_get_child(connector, "transforms.%s.", *alias);
        const char *class_name = property_get_string(scope, "type");
        const struct transform_class *class = class_name ? transform_registry_find_transform(class_name) : nullptr;
        index.groups[index.group_count++] =
            (struct key_group){.prefix = scope.prefix, .definitions = transform_common_properties};
        if (class && class->properties)
            index.groups[index.group_count++] =
                (struct key_group){.prefix = scope.prefix, .definitions = class->properties};
    }
    return index;
}

/* Returns the definition of the connector key `key`, or nullptr. When patterns of several groups match, the strictest
 * one applies, so that a broad ignored pattern does not hide a warning or a rejection. */
static const struct property_definition *find_definition(const struct key_index *index, const char *key, bool is_used) {
    const struct property_definition *strictest = nullptr;
    for (size_t i = 0; i < index->group_count; i++) {
        const struct key_group *group = &index->groups[i];
        if (!string_starts_with(key, group->prefix)) continue;
        const struct property_definition *definition =
            property_find_definition(group->definitions, key + strlen(group->prefix), is_used);
        if (definition && (!strictest || definition->support > strictest->support)) strictest = definition;
    }
    return strictest;
}

/* Returns the known key that `key` is most likely a misspelling of, or nullptr. */
static const char *suggest_key(struct property_scope connector, const struct key_index *index, const char *key) {
    struct suggestion suggestion = {.input = key};
    const struct string_list *requested_keys = &connector.properties->requested_keys;
    for (size_t i = 0; i < requested_keys->count; i++) suggestion_add_candidate(&suggestion, requested_keys->items[i]);
    for (size_t i = 0; i < index->group_count; i++) {
        const struct key_group *group = &index->groups[i];
        for (const struct property_definition *definition = group->definitions; definition->key; definition++) {
            if (definition->support != PROPERTY_IGNORED || strchr(definition->key, '*')) continue;
            const char *candidate = arena_printf(connector.reader->arena, "%s%s", group->prefix, definition->key);
            suggestion_add_candidate(&suggestion, candidate);
        }
    }
    return suggestion.best_candidate;
}

static void warn_about_unknown_key(struct property_scope connector, const struct key_index *index, const char *key) {
    const char *suggested_key = suggest_key(connector, index, key);
    const char *reason = "";
    if (strpbrk(key, " \t"))
        reason = " (it contains a space)";
    else if (suggested_key && strcasecmp(suggested_key, key) == 0)
        reason = " (keys are case-sensitive)";

    if (suggested_key)
        property_add_warning(connector, key, "is not a known key%s, and has no effect. Did you mean %s?", reason,
                             properties_format_key(connector.properties, suggested_key));
    else
        property_add_warning(connector, key, "is not a known key%s, and has no effect.", reason);
}

static void warn_about_misplaced_key(struct property_scope connector, const char *key) {
    const char *reason = connector.properties->is_debezium_server
                             ? "it has no prefix that Debezium Server reads, such as debezium.source"
                             : "it is outside \"config\"";
    property_add_warning(connector, key, "has no effect: %s.", reason);
}

static bool has_no_op_value(const struct property *property, const struct property_definition *definition) {
    if (!*property->value) return true;
    return definition->no_op_value && strcasecmp(property->value, definition->no_op_value) == 0;
}

static void review_unused_key(struct property_scope connector, const struct key_index *index,
                              const struct property *property) {
    bool is_below_warning_limit = connector.reader->warnings->count < MAX_WARNINGS;
    if (property->is_misplaced) {
        if (is_below_warning_limit) warn_about_misplaced_key(connector, property->key);
        return;
    }
    const struct property_definition *definition = find_definition(index, property->key, false);
    if (!definition) {
        if (is_below_warning_limit) warn_about_unknown_key(connector, index, property->key);
        return;
    }
    if (definition->support == PROPERTY_IGNORED || has_no_op_value(property, definition)) return;
    if (definition->support == PROPERTY_REJECTED)
        property_reject(connector, property->key,
                        "Remove the key if consumers do not depend on it, or keep this connector in Kafka Connect.",
                        "%s, which walrelay does not support; ignoring the key would change the records",
                        definition->description);
    else if (is_below_warning_limit)
        property_add_warning(connector, property->key, "%s.", definition->description);
}

/* True when the user passed the option `option_name`. option_overrides_is_set cannot answer this for --table, because
 * loading a connector file marks --table as set to suppress its default. The list of tables is tested instead. */
static bool is_flag_passed(const struct debezium_reader *reader, const char *option_name) {
    if (strcmp(option_name, "table") == 0) return reader->config->capture.tables.count > 0;
    return option_overrides_is_set(reader->overrides, option_name);
}

/* Returns the definition of the worker key `key`, or nullptr. A producer key is defined under PRODUCER_OVERRIDE_PREFIX,
 * whereas a worker file writes it with the prefix "producer." or without a prefix. */
static const struct property_definition *find_worker_definition(struct arena *arena, const struct key_index *index,
                                                                const char *key) {
    const struct property_definition *definition = find_definition(index, key, true);
    if (definition) return definition;
    if (string_starts_with(key, "producer.")) key += strlen("producer.");
    return find_definition(index, arena_printf(arena, PRODUCER_OVERRIDE_PREFIX "%s", key), true);
}

static const char *get_effect(const struct debezium_reader *reader, const struct key_index *index,
                              const struct property *property, bool is_worker_key) {
    if (property->effect) return property->effect;
    if (!property->is_used) return PROPERTY_NO_EFFECT;
    const struct property_definition *definition =
        is_worker_key ? find_worker_definition(reader->worker.reader->arena, index, property->key)
                      : find_definition(index, property->key, true);
    if (!definition) return "is applied";
    if (definition->overriding_flag && is_flag_passed(reader, definition->overriding_flag))
        return option_overrides_format_effect(reader->overrides, definition->overriding_flag);
    return definition->description;
}

static void append_key_reports(const struct debezium_reader *reader, const struct key_index *index,
                               const struct properties *properties) {
    struct program_config *config = reader->overrides->config;
    bool is_worker_file = properties == reader->worker.properties;
    for (const struct property *property = properties->entries; property; property = property->hh.next) {
        /* Most of a worker's keys configure Kafka Connect itself, so only those that were read are reported. */
        if (is_worker_file && !property->is_used && !property->has_warning) continue;
        struct error formatted; /* Only its message is used, for the "<path>, line <n>: " prefix. */
        properties_set_error(properties, property->line, &formatted, "%s %s", property->original_key,
                             get_effect(reader, index, property, is_worker_file));
        config->key_reports[config->key_report_count++] = (struct key_report){
            .text = arena_copy_string(&config->arena, formatted.message),
            .is_warning = property->has_warning,
        };
    }
}

void key_review_run(struct debezium_reader *reader) {
    struct property_scope connector = reader->connector;
    struct key_index index = build_key_index(connector);
    for (const struct property *property = connector.properties->entries; property; property = property->hh.next)
        if (!property->is_used) review_unused_key(connector, &index, property);
    if (connector.reader->has_failed) return;

    struct program_config *config = reader->overrides->config;
    size_t capacity = HASH_COUNT(connector.properties->entries) + HASH_COUNT(reader->worker.properties->entries);
    config->key_reports = ARENA_NEW(&config->arena, struct key_report, capacity);
    append_key_reports(reader, &index, connector.properties);
    append_key_reports(reader, &index, reader->worker.properties);
}
