/* Filter drops every record that its predicate selects. */
#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {{}};

static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    property_scope_mark_used(scope, PROPERTY_NO_EFFECT);
    return nullptr;
}

static enum transform_result apply_transform(const void *, const void *, struct transform_context *,
                                             struct typed_record *, struct error *) {
    return TRANSFORM_DROP;
}

const struct transform_class filter_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "Filter",
    .properties = properties,
    .create_transform = create_transform,
    .apply_transform = apply_transform,
};
