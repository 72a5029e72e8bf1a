#include "walrelay/record/transform/event_router_properties.h"

#include <strings.h>

#include "walrelay/record/transform/regex_router.h"

#define PLACEMENT_KEY "table.fields.additional.placement"

const struct property_definition event_router_properties[] = {
    {.key = "table.field.event.id", .description = "names the column of the id header", .overriding_flag = "id-column"},
    {.key = "table.field.event.key", .description = "names the column of the key", .overriding_flag = "key-column"},
    {.key = "table.field.event.payload",
     .description = "names the column of the value",
     .overriding_flag = "payload-column"},
    {.key = "table.field.event.timestamp", .description = "names the column of the record's timestamp"},
    {.key = "table.field.event.schema.version", .description = "names the column of the envelope's schema version"},
    {.key = "table.field.event.type", .description = "has no effect, as in Debezium"},
    {.key = PLACEMENT_KEY, .description = "puts further columns into headers, the envelope or the partition"},
    {.key = "table.field.additional.missing",
     .description = "decides whether a missing column of a placement is an error"},
    {.key = "table.fields.additional.error.on.missing",
     .description = "decides whether a missing column of a placement is an error"},
    {.key = "route.by.field", .description = "names the column that selects the topic", .overriding_flag = "route-by"},
    {.key = "route.topic.regex", .description = "matches the value of the route column", .overriding_flag = "topic"},
    {.key = "route.topic.replacement", .description = "builds the topic name", .overriding_flag = "topic"},
    {.key = "route.tombstone.on.empty.payload", .description = "decides whether an empty payload is a tombstone"},
    {.key = "table.op.invalid.behavior",
     .description = "decides whether an update of an outbox row is logged or blocks"},
    {.key = "table.expand.json.payload", .description = "decides whether a JSON payload is expanded into fields"},
    {.key = "table.json.payload.null.behavior", .description = "decides whether an expanded payload keeps its nulls"},
    {.key = "table.json.payload.empty.array.behavior",
     .description = "decides whether an expanded payload keeps its empty arrays"},
    {.key = "field.name.adjustment.mode",
     .description = "decides whether an expanded payload gets Avro field names (none or avro)"},
    {.key = "tracing.span.context.field", .description = "names the column of the trace context"},
    {.key = "tracing.*", .support = PROPERTY_IGNORED, .description = PROPERTY_NO_EFFECT},
    /* These two keys are read only from a Debezium 1.x file. */
    {.key = "table.field.event.payload.id",
     .description = "names the column of the key, in a Debezium 1.x file",
     .overriding_flag = "key-column"},
    {.key = "table.field.event.payload.id",
     .support = PROPERTY_WARNED,
     .description = "has no effect, as in Debezium; the key comes from table.field.event.key"},
    {.key = "debezium.op.invalid.behavior", .description = "is table.op.invalid.behavior, in a Debezium 1.x file"},
    {.key = "debezium.op.invalid.behavior",
     .support = PROPERTY_WARNED,
     .description = "has no effect, as in Debezium; it was renamed to table.op.invalid.behavior"},
    {},
};

static bool parse_placement_target(const char *text, enum placement_target *target) {
    static const char *const target_names[] = {
        [PLACEMENT_HEADER] = "header",
        [PLACEMENT_ENVELOPE] = "envelope",
        [PLACEMENT_PARTITION] = "partition",
    };
    for (size_t i = 0; i < COUNT_OF(target_names); i++) {
        if (strcasecmp(text, target_names[i]) != 0) continue;
        *target = (enum placement_target)i;
        return true;
    }
    return false;
}

/* Returns the trimmed text before the next colon, and advances `*text` past that colon. Returns "" at the end. */
static const char *read_placement_part(struct arena *arena, const char **text) {
    struct slice part = {.ptr = *text, .len = strcspn(*text, ":")};
    *text += part.len;
    if (**text == ':') (*text)++;
    return arena_copy(arena, slice_trim(part)).ptr;
}

/* Parses COLUMN:TARGET[:ALIAS]. */
static bool parse_placement(struct arena *arena, const char *text, struct field_placement *placement) {
    const char *column = read_placement_part(arena, &text);
    const char *target_name = read_placement_part(arena, &text);
    const char *alias = read_placement_part(arena, &text);
    if (*text || !*column) return false;
    placement->column = column;
    placement->alias = *alias ? alias : column;
    return parse_placement_target(target_name, &placement->target);
}

static void read_placements(struct property_scope scope, struct event_router_options *options) {
    struct arena *arena = scope.reader->arena;
    const char **entries = property_get_list(scope, PLACEMENT_KEY);
    size_t entry_count = 0;
    while (entries[entry_count]) entry_count++;
    struct field_placement *placements = ARENA_NEW(arena, struct field_placement, entry_count);
    options->placements = placements;
    for (size_t i = 0; i < entry_count; i++) {
        struct field_placement placement;
        if (!parse_placement(arena, entries[i], &placement)) {
            property_reject(scope, PLACEMENT_KEY,
                            "Write column:header, column:envelope or column:partition, optionally followed by :alias.",
                            "has the invalid entry \"%s\"", entries[i]);
            return;
        }
        /* Debezium Server's Kafka sink discards the router's partition. */
        if (placement.target == PLACEMENT_PARTITION && scope.properties->is_debezium_server) continue;
        placements[options->placement_count++] = placement;
    }
    bool is_missing_ignored =
        property_get_choice(scope, "table.field.additional.missing", STRING_ARRAY("error", "ignore")) == 1;
    bool is_missing_error = property_get_boolean(scope, "table.fields.additional.error.on.missing", true);
    options->should_skip_missing_placements = is_missing_ignored || !is_missing_error;
}

static void read_column_names(struct property_scope scope, struct event_router_options *options) {
    options->route_column = property_get_string(scope, "route.by.field");
    options->id_column = property_get_string(scope, "table.field.event.id");
    options->key_column =
        property_get_string(scope, property_select_key(scope, "table.field.event.key", "table.field.event.payload.id"));
    options->payload_column = property_get_string(scope, "table.field.event.payload");
    options->timestamp_column = property_get_string(scope, "table.field.event.timestamp");
    /* Debezium Server's Kafka sink discards the router's timestamp. */
    if (scope.properties->is_debezium_server) options->timestamp_column = nullptr;
    options->version_column = property_get_string(scope, "table.field.event.schema.version");
}

static const struct regex_replacement *read_topic_replacement(struct property_scope scope,
                                                              const struct transform_load_context *context) {
    if (context->topic_override_effect) {
        property_scope_mark_used(property_scope_get_child(scope, "route.topic."), context->topic_override_effect);
        return nullptr;
    }
    const char *pattern = property_get_string(scope, "route.topic.regex");
    const char *replacement = property_get_string(scope, "route.topic.replacement");
    if (!pattern) pattern = "(?<" ROUTE_VARIABLE ">.*)";
    if (!replacement) replacement = "outbox.event." ROUTE_PLACEHOLDER;
    return regex_router_compile(scope, "route.topic.regex", pattern, "route.topic.replacement", replacement);
}

static void read_expansion(struct property_scope scope, struct event_router_options *options) {
    struct json_expansion_config *expansion = &options->expansion;
    options->should_expand_json_payload = property_get_boolean(scope, "table.expand.json.payload", false);
    expansion->should_keep_nulls =
        property_get_choice(scope, "table.json.payload.null.behavior", STRING_ARRAY("ignore", "optional_bytes")) == 1;
    expansion->should_keep_empty_arrays = property_get_choice(scope, "table.json.payload.empty.array.behavior",
                                                              STRING_ARRAY("ignore", "optional_string")) == 1;
    expansion->should_sanitize_names =
        property_get_choice(scope, "field.name.adjustment.mode", STRING_ARRAY("none", "avro")) == 1;
}

static bool read_is_update_fatal(struct property_scope scope) {
    enum { BEHAVIOR_WARN, BEHAVIOR_ERROR, BEHAVIOR_FATAL };
    const char *key = property_select_key(scope, "table.op.invalid.behavior", "debezium.op.invalid.behavior");
    return property_get_choice(scope, key, STRING_ARRAY("warn", "error", "fatal")) == BEHAVIOR_FATAL;
}

const void *event_router_parse_properties(struct property_scope scope, const struct transform_load_context *context) {
    struct event_router_options *options = ARENA_NEW(scope.reader->arena, struct event_router_options, 1);
    read_column_names(scope, options);
    read_placements(scope, options);
    options->topic_replacement = read_topic_replacement(scope, context);
    options->should_tombstone_empty_payload = property_get_boolean(scope, "route.tombstone.on.empty.payload", false);
    read_expansion(scope, options);
    options->is_update_fatal = read_is_update_fatal(scope);
    /* Debezium accepts this key, and ignores it. */
    property_get_string(scope, "table.field.event.type");
    options->span_context_column = property_get_string(scope, "tracing.span.context.field");
    property_scope_mark_used(property_scope_get_child(scope, "tracing."), PROPERTY_NO_EFFECT);
    return options;
}
