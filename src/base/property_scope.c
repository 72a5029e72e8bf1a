#include "walrelay/base/property_scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

constexpr size_t MAX_LIST_ITEMS = 1000;

struct property_scope property_scope_get_child(struct property_scope parent, const char *format, ...) {
    char suffix[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(suffix, sizeof suffix, format, arguments);
    va_end(arguments);
    struct property_scope child = parent;
    child.prefix = arena_printf(parent.reader->arena, "%s%s", parent.prefix, suffix);
    return child;
}

static const char *get_full_key(struct property_scope scope, const char *key) {
    return arena_printf(scope.reader->arena, "%s%s", scope.prefix, key);
}

static struct property *find_property(struct property_scope scope, const char *key) {
    return properties_find(scope.properties, get_full_key(scope, key));
}

/* Sets the message "<path>, line <n>: <key> <description>", with the key in the form that the file uses. */
static void set_key_error(struct property_scope scope, const char *key, const char *description, struct error *error) {
    const char *full_key = get_full_key(scope, key);
    const struct property *property = properties_find(scope.properties, full_key);
    const char *displayed_key = property ? property->original_key : properties_format_key(scope.properties, full_key);
    properties_set_error(scope.properties, property ? property->line : 0, error, "%s%s%s", displayed_key,
                         *description == ':' ? "" : " ", description);
}

static bool is_quoted(const char *text) {
    size_t length = strlen(text);
    return length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text;
}

void property_reject(struct property_scope scope, const char *key, const char *hint, const char *format, ...) {
    struct property_reader *reader = scope.reader;
    if (reader->has_failed) return;
    reader->has_failed = true;

    char description[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
    set_key_error(scope, key, description, reader->error);

    const struct property *property = find_property(scope, key);
    bool has_quotes = property && is_quoted(property->value);
    error_set_hint(reader->error, "%s%s", has_quotes ? "The quotes count as part of the value. " : "", hint);
}

void property_reject_with_cause(struct property_scope scope, const char *key, const struct error *cause) {
    property_reject(scope, key, cause->hint, ": %s", cause->message);
}

void property_add_warning(struct property_scope scope, const char *key, const char *format, ...) {
    /* After a failure every key reads as absent, so the warning could be false. */
    if (scope.reader->has_failed) return;

    char description[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);

    struct property *property = find_property(scope, key);
    if (property) {
        property->has_warning = true;
        property->effect = arena_copy_string(scope.reader->arena, description);
    }
    struct error warning;
    set_key_error(scope, key, description, &warning);
    string_list_add(scope.reader->warnings, slice_from_string(warning.message));
}

void property_scope_mark_used(struct property_scope scope, const char *effect) {
    for (struct property *property = scope.properties->entries; property; property = property->hh.next) {
        if (property->is_used || !string_starts_with(property->key, scope.prefix)) continue;
        property->is_used = true;
        property->effect = effect;
    }
}

bool property_has_value(struct property_scope scope, const char *key) {
    const struct property *property = find_property(scope, key);
    return property && *property->value;
}

const char *property_select_key(struct property_scope scope, const char *key, const char *legacy_key) {
    if (!scope.reader->accepts_legacy_keys || property_has_value(scope, key)) return key;
    return property_has_value(scope, legacy_key) ? legacy_key : key;
}

const char *property_get_string_or_empty(struct property_scope scope, const char *key) {
    struct property_reader *reader = scope.reader;
    if (reader->has_failed) return nullptr;
    const char *full_key = get_full_key(scope, key);
    string_list_add(&scope.properties->requested_keys, slice_from_string(full_key));
    struct property *property = properties_find(scope.properties, full_key);
    if (!property) return nullptr;
    property->is_used = true;
    if (!reader->expand_placeholders) return property->value;

    struct error cause;
    const char *value = reader->expand_placeholders(reader->context, scope.properties, property, &cause);
    if (!value) property_reject_with_cause(scope, key, &cause);
    return value;
}

const char *property_get_string(struct property_scope scope, const char *key) {
    const char *value = property_get_string_or_empty(scope, key);
    return value && *value ? value : nullptr;
}

/* Returns the first property whose key differs from `full_key` only in letter case or surrounding whitespace. */
static const struct property *find_similar_key(const struct properties *properties, const char *full_key) {
    for (const struct property *property = properties->entries; property; property = property->hh.next) {
        if (strcmp(property->key, full_key) == 0) continue;
        struct slice trimmed = slice_trim(slice_from_string(property->key));
        if (trimmed.len == strlen(full_key) && strncasecmp(trimmed.ptr, full_key, trimmed.len) == 0) return property;
    }
    return nullptr;
}

const char *property_get_required_string(struct property_scope scope, const char *key) {
    const char *value = property_get_string(scope, key);
    if (value) return value;
    const struct property *similar = find_similar_key(scope.properties, get_full_key(scope, key));
    if (similar)
        property_reject(scope, key, "Keys are case-sensitive, and must not contain spaces.",
                        "is missing; line %d has \"%s\"", similar->line, similar->original_key);
    else
        property_reject(scope, key, "Add the key.", "is missing or empty");
    return nullptr;
}

/* Quotes are part of a value in a properties file, but around a number or an enumerated value they can be dropped. */
static const char *get_unquoted_string(struct property_scope scope, const char *key) {
    const char *value = property_get_string(scope, key);
    if (!value || !is_quoted(value)) return value;
    return arena_copy(scope.reader->arena, (struct slice){.ptr = value + 1, .len = strlen(value) - 2}).ptr;
}

int property_get_choice(struct property_scope scope, const char *key, const char *const *choices) {
    const char *value = get_unquoted_string(scope, key);
    if (!value) return 0;
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(value, choices[i]) == 0) return i;

    struct buffer hint = {};
    buffer_printf(&hint, "Set the key to %s", choices[0]);
    for (int i = 1; choices[i]; i++) buffer_printf(&hint, "%s%s", choices[i + 1] ? ", " : " or ", choices[i]);
    buffer_append_char(&hint, '.');
    property_reject(scope, key, buffer_get_string(&hint), "cannot be \"%s\"", value);
    buffer_free(&hint);
    return 0;
}

bool property_get_boolean(struct property_scope scope, const char *key, bool default_value) {
    if (default_value) return property_get_choice(scope, key, STRING_ARRAY("true", "false")) == 0;
    return property_get_choice(scope, key, STRING_ARRAY("false", "true")) == 1;
}

int property_get_integer(struct property_scope scope, const char *key, int min_value, int default_value) {
    const char *value = get_unquoted_string(scope, key);
    if (!value) return default_value;
    char *end;
    long long number = strtoll(value, &end, 10);
    if (*value && !*end && number >= min_value && number <= INT32_MAX) return (int)number;
    property_reject(scope, key, "Set the key to a decimal integer.",
                    "cannot be \"%s\": it must be an integer, %d or more", value, min_value);
    return default_value;
}

/* Returns the length of the first item of a list. A comma inside braces or brackets, or after a backslash, is part of a
 * regular expression and does not end the item. */
static size_t get_item_length(const char *list) {
    size_t length = 0;
    int depth = 0;
    while (list[length] && (list[length] != ',' || depth > 0)) {
        char character = list[length++];
        if (character == '{' || character == '[') depth++;
        if (character == '}' || character == ']') depth--;
        if (character == '\\' && list[length]) length++;
    }
    return length;
}

static const char **get_bounded_list(struct property_scope scope, const char *key, size_t max_items) {
    struct arena *arena = scope.reader->arena;
    const char *remaining = property_get_string(scope, key);
    if (!remaining) remaining = "";
    const char **items = ARENA_NEW(arena, const char *, min_u64(max_items, strlen(remaining)) + 1);
    size_t item_count = 0;
    while (*remaining) {
        size_t length = get_item_length(remaining);
        struct slice item = slice_trim((struct slice){.ptr = remaining, .len = length});
        remaining += length + (remaining[length] == ',');
        if (item.len == 0) continue;
        if (item_count == max_items) {
            property_reject(scope, key, "Shorten the list.", "has more than %zu items", max_items);
            break;
        }
        items[item_count++] = arena_copy(arena, item).ptr;
    }
    return items;
}

const char **property_get_list(struct property_scope scope, const char *key) {
    return get_bounded_list(scope, key, MAX_LIST_ITEMS);
}

const char **property_get_aliases(struct property_scope scope, const char *key) {
    return get_bounded_list(scope, key, MAX_PROPERTY_ALIASES);
}

const struct regex *property_compile_regex(struct property_scope scope, const char *key, const char *pattern,
                                           bool ignore_case) {
    if (!pattern || scope.reader->has_failed) return nullptr;
    struct error cause;
    const struct regex *regex = regex_compile(scope.reader->arena, pattern, ignore_case, &cause);
    if (!regex) property_reject_with_cause(scope, key, &cause);
    return regex;
}

struct regex_list property_get_regex_list(struct property_scope scope, const char *key, bool ignore_case) {
    const char **patterns = property_get_list(scope, key);
    struct regex_list list = {};
    while (patterns[list.count]) list.count++;
    list.items = ARENA_NEW(scope.reader->arena, const struct regex *, list.count);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = property_compile_regex(scope, key, patterns[i], ignore_case);
    return list;
}
