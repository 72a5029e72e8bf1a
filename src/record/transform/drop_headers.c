/* DropHeaders removes every header that has one of the listed names. */
#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {
    {.key = "headers", .description = "lists the headers to remove"},
    {},
};

struct drop_headers {
    const char *const *names; /* Ends with nullptr. */
};

static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    property_get_required_string(scope, "headers");
    struct drop_headers *transform = ARENA_NEW(scope.reader->arena, struct drop_headers, 1);
    transform->names = property_get_list(scope, "headers");
    return transform;
}

static enum transform_result apply_transform(const void *self, const void *, struct transform_context *,
                                             struct typed_record *record, struct error *) {
    const struct drop_headers *transform = self;
    size_t kept_count = 0;
    for (size_t i = 0; i < record->header_count; i++)
        if (!string_is_one_of(record->headers[i].name, transform->names))
            record->headers[kept_count++] = record->headers[i];
    record->header_count = kept_count;
    return TRANSFORM_CONTINUE;
}

const struct transform_class drop_headers_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "DropHeaders",
    .properties = properties,
    .create_transform = create_transform,
    .apply_transform = apply_transform,
};
