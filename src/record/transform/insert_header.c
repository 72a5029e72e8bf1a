/* InsertHeader adds a header with a constant value. */
#include "walrelay/record/transform/literal.h"
#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {
    {.key = "header", .description = "names the header to add"},
    {.key = "value.literal",
     .description = "sets the header's value, which cannot be a JSON array, object, string or null"},
    {},
};

static bool is_json_literal(const char *literal) {
    return (*literal && strchr("[{\"", *literal)) || strcmp(literal, "null") == 0;
}

/* Returns the `struct typed_header` to add. */
static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    const char *name = property_get_required_string(scope, "header");
    /* The literal is required, but may be empty. */
    const char *literal = property_get_string_or_empty(scope, "value.literal");
    if (!literal) literal = property_get_required_string(scope, "value.literal");
    if (!literal) return nullptr;
    if (is_json_literal(literal)) {
        property_reject(scope, "value.literal", "Use plain text, a number, true or false.",
                        "is JSON, which Connect would parse and reformat");
        return nullptr;
    }
    struct typed_header *header = ARENA_NEW(scope.reader->arena, struct typed_header, 1);
    *header = (struct typed_header){.name = name, .datum = literal_parse(scope.reader->arena, literal)};
    return header;
}

static enum transform_result apply_transform(const void *self, const void *, struct transform_context *,
                                             struct typed_record *record, struct error *) {
    const struct typed_header *header = self;
    typed_record_add_header(record, header->name, header->datum);
    return TRANSFORM_CONTINUE;
}

const struct transform_class insert_header_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "InsertHeader",
    .properties = properties,
    .create_transform = create_transform,
    .apply_transform = apply_transform,
};
