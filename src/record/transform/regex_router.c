/* RegexRouter renames each topic whose whole name matches a regular expression. */
#include "walrelay/record/transform/regex_router.h"

#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {
    {.key = "regex", .description = "selects the topics to rename"},
    {.key = "replacement", .description = "sets the new topic name"},
    {},
};

const struct regex_replacement *regex_router_compile(struct property_scope scope, const char *pattern_key,
                                                     const char *pattern, const char *replacement_key,
                                                     const char *replacement) {
    const struct regex *regex = property_compile_regex(scope, pattern_key, pattern, false);
    if (!regex || !replacement) return nullptr;
    struct error cause;
    const struct regex_replacement *compiled =
        regex_compile_replacement(scope.reader->arena, regex, replacement, &cause);
    if (!compiled) property_reject_with_cause(scope, replacement_key, &cause);
    return compiled;
}

/* Returns the compiled `struct regex_replacement`. */
static const void *create_transform(struct property_scope scope, const struct transform_load_context *) {
    const char *pattern = property_get_required_string(scope, "regex");
    /* The replacement is required, but may be empty. */
    const char *replacement = property_get_string_or_empty(scope, "replacement");
    if (!replacement) replacement = property_get_required_string(scope, "replacement");
    return regex_router_compile(scope, "regex", pattern, "replacement", replacement);
}

static enum transform_result apply_transform(const void *self, const void *, struct transform_context *context,
                                             struct typed_record *record, struct error *) {
    record->topic = arena_copy(record->arena, regex_apply_replacement(self, record->topic, &context->scratch));
    return TRANSFORM_CONTINUE;
}

const struct transform_class regex_router_class = {
    .class_name = CONNECT_TRANSFORMS_PACKAGE "RegexRouter",
    .properties = properties,
    .can_rename_topic = true,
    .create_transform = create_transform,
    .apply_transform = apply_transform,
};
