#include "producer_properties.h"

struct property_scope producer_find_scope(const struct producer_properties *producer, const char *java_key) {
    for (size_t i = 0; i + 1 < PRODUCER_SCOPE_COUNT; i++) {
        struct property_scope scope = producer->scopes[i];
        const char *full_key = arena_printf(scope.reader->arena, "%s%s", scope.prefix, java_key);
        if (properties_find(scope.properties, full_key)) return scope;
    }
    return producer->scopes[PRODUCER_SCOPE_COUNT - 1];
}

const char *producer_get_string(const struct producer_properties *producer, const char *java_key) {
    return property_get_string(producer_find_scope(producer, java_key), java_key);
}

static bool has_assignment(const struct string_list *assignments, const char *name) {
    for (size_t i = 0; i < assignments->count; i++)
        if (slice_equals(assignment_get_name(assignments->items[i]), slice_from_string(name))) return true;
    return false;
}

bool producer_is_overridden(const struct producer_properties *producer, const char *name) {
    const struct kafka_config *kafka = &producer->reader->config->kafka;
    return has_assignment(&kafka->properties, name) || has_assignment(&kafka->property_files, name);
}

void producer_add_property(struct producer_properties *producer, const char *name, const char *value) {
    if (!value) return;
    const char *assignment = arena_printf(producer->reader->worker.reader->arena, "%s=%s", name, value);
    string_list_add(&producer->translated, slice_from_string(assignment));
}

void producer_translate_key(struct producer_properties *producer, const char *java_key, const char *name) {
    if (producer_is_overridden(producer, name)) return;
    producer_add_property(producer, name, producer_get_string(producer, java_key));
}
