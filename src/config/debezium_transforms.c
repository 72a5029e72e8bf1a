/* Builds the transform chain from a connector file. Each class reads its own keys. */
#include "walrelay/config/debezium.h"
#include "walrelay/record/transform/event_router.h"
#include "walrelay/record/transform/transform_registry.h"

struct chain_builder {
    struct property_scope connector;
    struct transform_load_context context;
    struct transform *transforms; /* capacity: MAX_PROPERTY_ALIASES */
    size_t transform_count;
    bool has_router;
};

static struct predicate read_predicate(struct property_scope connector, struct property_scope transform_scope) {
    const char *alias = property_get_string(transform_scope, "predicate");
    struct predicate predicate = {.is_negated = property_get_boolean(transform_scope, "negate", false)};
    if (!alias) return predicate;
    struct property_scope scope = property_scope_get_child(connector, "predicates.%s.", alias);
    const char *class_name = property_get_required_string(scope, "type");
    if (!class_name) return predicate;
    predicate.class = transform_registry_find_predicate(class_name);
    if (!predicate.class)
        property_reject(scope, "type", "Use TopicNameMatches, HasHeaderKey or RecordIsTombstone.",
                        "is %s, a predicate that walrelay does not support", class_name);
    else if (predicate.class->create_predicate)
        predicate.self = predicate.class->create_predicate(scope);
    return predicate;
}

static void read_transform(struct chain_builder *builder, const char *alias) {
    struct property_scope scope = property_scope_get_child(builder->connector, "transforms.%s.", alias);
    const char *class_name = property_get_required_string(scope, "type");
    struct predicate predicate = read_predicate(builder->connector, scope);
    if (!class_name) return;
    const struct transform_class *class = transform_registry_find_transform(class_name);
    if (!class || (class->must_precede_router && builder->has_router)) {
        property_reject(scope, "type",
                        "Remove the transform if consumers do not need it, or keep this connector in Connect.",
                        "is %s, a transform that walrelay does not support%s; omitting it would change the records",
                        class_name, class ? " after the EventRouter" : "");
        return;
    }
    const void *self = class->create_transform(scope, &builder->context);
    if (!class->apply_transform) return;
    builder->transforms[builder->transform_count++] =
        (struct transform){.class = class, .self = self, .predicate = predicate};
    if (class == &event_router_class) builder->has_router = true;
}

/* An update of an outbox row blocks if any router treats it as fatal. */
static enum update_policy get_update_policy(const struct record_config *config) {
    for (size_t i = 0; i < config->transform_count; i++) {
        const struct event_router_options *options = event_router_get_options(&config->transforms[i]);
        if (options && options->is_update_fatal) return UPDATES_BLOCK;
    }
    return UPDATES_WARN;
}

/* The source field that HeaderFrom copies includes the database name. A key that --database overrides is not read,
 * because its placeholders need not be defined. */
static void read_database_name(struct debezium_reader *reader) {
    struct record_config *config = &reader->config->record;
    if (option_overrides_is_set(reader->overrides, "database")) return;
    for (size_t i = 0; i < config->transform_count; i++) {
        if (config->transforms[i].class != &header_from_value_class) continue;
        config->envelope.database_name = property_get_string(reader->connector, "database.dbname");
        return;
    }
}

void debezium_read_transforms(struct debezium_reader *reader) {
    struct property_scope connector = reader->connector;
    struct record_config *config = &reader->config->record;
    struct chain_builder builder = {
        .connector = connector,
        .context = {.messages = &config->envelope.messages},
        .transforms = ARENA_NEW(connector.reader->arena, struct transform, MAX_PROPERTY_ALIASES),
    };
    if (option_overrides_is_set(reader->overrides, "topic"))
        builder.context.topic_override_effect = option_overrides_format_effect(reader->overrides, "topic");

    const char **aliases = property_get_aliases(connector, "transforms");
    for (size_t i = 0; aliases[i] && !connector.reader->has_failed; i++) read_transform(&builder, aliases[i]);
    /* The keys of a predicate that no transform uses are accepted. */
    for (const char **alias = property_get_aliases(connector, "predicates"); *alias; alias++)
        property_scope_mark_used(property_scope_get_child(connector, "predicates.%s.", *alias), PROPERTY_NO_EFFECT);
    if (!builder.has_router)
        property_reject(
            connector, "transforms",
            "Add io.debezium.transforms.outbox.EventRouter if the table is an outbox; otherwise keep Debezium.",
            "has no outbox EventRouter, so the connector sends change events, and walrelay relays only outboxes");

    config->transforms = builder.transforms;
    config->transform_count = builder.transform_count;
    config->outbox.uses_debezium_defaults = true;
    config->outbox.config_path = connector.properties->path;
    reader->config->source.update_policy = get_update_policy(config);
    read_database_name(reader);
}
