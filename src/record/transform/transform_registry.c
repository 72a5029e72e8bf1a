#include "walrelay/record/transform/transform_registry.h"

#include <strings.h>

#define CLASS_ADDRESS(variable) &(variable),

const struct transform_class *const transform_classes[] = {FOR_EACH_TRANSFORM_CLASS(CLASS_ADDRESS) nullptr};
const struct predicate_class *const predicate_classes[] = {FOR_EACH_PREDICATE_CLASS(CLASS_ADDRESS) nullptr};

const struct property_definition transform_common_properties[] = {
    {.key = "type", .description = "selects the transform's class"},
    {.key = "predicate", .description = "limits the transform to the records that a predicate matches"},
    {.key = "negate", .description = "inverts the transform's predicate"},
    {},
};

const struct property_definition predicate_common_properties[] = {
    {.key = "type", .description = "selects the predicate's class"},
    {},
};

static bool matches_class_name(const char *name, const char *class_name) {
    return strcasecmp(name, class_name) == 0 || strcasecmp(name, string_get_suffix_after(class_name, '.')) == 0;
}

const struct transform_class *transform_registry_find_transform(const char *name) {
    for (size_t i = 0; transform_classes[i]; i++)
        if (matches_class_name(name, transform_classes[i]->class_name)) return transform_classes[i];
    return nullptr;
}

const struct predicate_class *transform_registry_find_predicate(const char *name) {
    for (size_t i = 0; predicate_classes[i]; i++)
        if (matches_class_name(name, predicate_classes[i]->class_name)) return predicate_classes[i];
    return nullptr;
}
