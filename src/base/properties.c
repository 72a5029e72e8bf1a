#include "walrelay/base/properties.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

/* Prefixed to a misplaced key, so that no lookup and no scope matches it. */
#define MISPLACED_KEY_PREFIX "?"

static void release_properties(void *resource) {
    struct properties *properties = resource;
    properties_clear(properties);
    string_list_free(&properties->requested_keys);
}

struct properties *properties_create(struct arena *arena, const char *path) {
    struct properties *properties = ARENA_NEW(arena, struct properties, 1);
    *properties = (struct properties){.arena = arena, .path = path};
    arena_defer(arena, release_properties, properties);
    return properties;
}

struct property *properties_find(const struct properties *properties, const char *key) {
    struct property *property;
    HASH_FIND_STR(properties->entries, key, property);
    return property;
}

struct property *properties_put(struct properties *properties, struct slice key, struct slice value, int line) {
    const char *key_copy = arena_copy(properties->arena, key).ptr;
    struct property *property = properties_find(properties, key_copy);
    if (!property) {
        property = ARENA_NEW(properties->arena, struct property, 1);
        property->key = key_copy;
        property->original_key = key_copy;
        HASH_ADD_KEYPTR(hh, properties->entries, key_copy, strlen(key_copy), property);
    }
    property->value = arena_copy(properties->arena, slice_trim(value)).ptr;
    property->line = line;
    return property;
}

void properties_put_misplaced(struct properties *properties, const char *key, int line) {
    const char *mangled_key = arena_printf(properties->arena, MISPLACED_KEY_PREFIX "%s", key);
    struct property *property = properties_put(properties, slice_from_string(mangled_key), slice_from_string(""), line);
    property->original_key = mangled_key + strlen(MISPLACED_KEY_PREFIX);
    property->is_misplaced = true;
}

void properties_clear(struct properties *properties) {
    HASH_CLEAR(hh, properties->entries);
}

const char *properties_format_key(const struct properties *properties, const char *key) {
    return properties->format_key ? properties->format_key(properties->arena, key) : key;
}

bool properties_set_error(const struct properties *properties, int line, struct error *error, const char *format, ...) {
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (line > 0)
        error_set(error, ERROR_USAGE, "%s, line %d: %s", properties->path, line, text);
    else
        error_set(error, ERROR_USAGE, "%s: %s", properties->path, text);
    return error_set_hint(error, "Correct the file.");
}

const struct property_definition *property_find_definition(const struct property_definition *definitions,
                                                           const char *key, bool is_used) {
    for (const struct property_definition *definition = definitions; definition->key; definition++) {
        bool is_supported = definition->support == PROPERTY_SUPPORTED;
        if (is_supported == is_used && fnmatch(definition->key, key, 0) == 0) return definition;
    }
    return nullptr;
}
