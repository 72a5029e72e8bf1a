/* ExtractNewRecordState unwraps a change event, and passes any other record through. After the EventRouter it therefore
 * does nothing. Before the EventRouter it makes the records bypass the router, which relation_plan.c rejects, so the
 * unwrapped value is never needed. */
#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {{}};

static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    property_scope_mark_used(scope, PROPERTY_NO_EFFECT);
    return nullptr;
}

static enum transform_result apply_transform(const void *, const void *, struct transform_context *,
                                             struct typed_record *record, struct error *) {
    record->is_change_event = false;
    return TRANSFORM_CONTINUE;
}

const struct transform_class extract_new_record_state_class = {
    .class_name = "io.debezium.transforms.ExtractNewRecordState",
    .properties = properties,
    .create_transform = create_transform,
    .apply_transform = apply_transform,
};
