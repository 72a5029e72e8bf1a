/* SetSchemaMetadata$Key and SetSchemaMetadata$Value set the name, the version or both of a schema. */
#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {
    {.key = "schema.name", .description = "sets the schema's name"},
    {.key = "schema.version", .description = "sets the schema's version"},
    {.key = "replace.null.with.default", .description = PROPERTY_NO_EFFECT},
    {},
};

struct schema_metadata {
    const struct schema_name *name; /* nullptr keeps the name. */
    struct slice version;           /* A null slice keeps the version. */
};

static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    struct arena *arena = scope.reader->arena;
    int version = property_get_integer(scope, "schema.version", 0, -1);
    const char *name =
        version < 0 ? property_get_required_string(scope, "schema.name") : property_get_string(scope, "schema.name");
    property_get_boolean(scope, "replace.null.with.default", true);

    struct schema_metadata *metadata = ARENA_NEW(arena, struct schema_metadata, 1);
    if (name) metadata->name = schema_name_create(arena, nullptr, slice_from_string(name));
    if (version >= 0) metadata->version = slice_from_string(arena_printf(arena, "%d", version));
    return metadata;
}

static void set_metadata(const struct schema_metadata *metadata, struct arena *arena, struct datum *datum) {
    if (!datum->schema) return;
    struct schema *schema = ARENA_NEW(arena, struct schema, 1);
    *schema = *datum->schema;
    if (metadata->name) schema->name = metadata->name;
    if (metadata->version.ptr) schema->version = metadata->version;
    datum->schema = schema;
}

static enum transform_result apply_to_key(const void *self, const void *, struct transform_context *,
                                          struct typed_record *record, struct error *) {
    set_metadata(self, record->arena, &record->key);
    return TRANSFORM_CONTINUE;
}

static enum transform_result apply_to_value(const void *self, const void *, struct transform_context *,
                                            struct typed_record *record, struct error *) {
    set_metadata(self, record->arena, &record->value);
    /* Debezium's EventRouter recognises a change event by the name of its value schema. */
    record->is_change_event = false;
    return TRANSFORM_CONTINUE;
}

const struct transform_class set_key_schema_metadata_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "SetSchemaMetadata$Key",
    .properties = properties,
    .create_transform = create_transform,
    .apply_transform = apply_to_key,
};

const struct transform_class set_value_schema_metadata_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "SetSchemaMetadata$Value",
    .properties = properties,
    .create_transform = create_transform,
    .apply_transform = apply_to_value,
};
