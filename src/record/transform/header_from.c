/* HeaderFrom$Value copies the source, op and transaction fields of a change event to headers. The change event is never
 * built, so the headers are added without a value, and converter/debezium_cloudevents.c fills them in. */
#include "walrelay/record/transform/header_from.h"

#include <assert.h>

#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {
    {.key = "fields", .description = "lists the fields to copy, from source, op and transaction"},
    {.key = "headers", .description = "names the headers, which must have the names of the fields"},
    {.key = "operation", .description = "selects the operation, which must be copy"},
    {.key = "replace.null.with.default", .description = PROPERTY_NO_EFFECT},
    {},
};

struct header_from {
    const char *const *names; /* Of both the fields and the headers. Ends with nullptr. */
};

static bool is_metadata_copy(const char *const *fields, const char *const *headers) {
    for (size_t i = 0; fields[i] || headers[i]; i++) {
        if (!fields[i] || !headers[i] || strcmp(fields[i], headers[i]) != 0) return false;
        if (!string_is_one_of(fields[i], STRING_ARRAY("source", "op", "transaction"))) return false;
    }
    return true;
}

static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    property_get_required_string(scope, "fields");
    const char **fields = property_get_list(scope, "fields");
    const char **headers = property_get_list(scope, "headers");
    if (!is_metadata_copy(fields, headers))
        property_reject(scope, "fields", "Set both fields and headers to source,op,transaction.",
                        "is supported only for copying source, op and transaction to headers of the same names");
    property_get_choice(scope, "operation", STRING_ARRAY("copy"));
    property_get_boolean(scope, "replace.null.with.default", true);
    struct header_from *transform = ARENA_NEW(scope.reader->arena, struct header_from, 1);
    transform->names = headers;
    return transform;
}

static enum transform_result apply_transform(const void *self, const void *, struct transform_context *,
                                             struct typed_record *record, struct error *) {
    const struct header_from *transform = self;
    for (size_t i = 0; transform->names[i]; i++) typed_record_add_header(record, transform->names[i], (struct datum){});
    return TRANSFORM_CONTINUE;
}

bool header_from_copies_field(const struct transform *transform, const char *name) {
    assert(transform->class == &header_from_value_class);
    const struct header_from *header_from = transform->self;
    return string_is_one_of(name, header_from->names);
}

const struct transform_class header_from_value_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "HeaderFrom$Value",
    .properties = properties,
    .must_precede_router = true,
    .create_transform = create_transform,
    .apply_transform = apply_transform,
};
