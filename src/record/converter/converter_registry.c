#include "walrelay/record/converter/converter_registry.h"

#include <strings.h>

#define CLASS_ADDRESS(variable) &(variable),

const struct converter_class *const converter_classes[] = {FOR_EACH_CONVERTER_CLASS(CLASS_ADDRESS) nullptr};

static const struct converter_class *find_class(const char *class_name) {
    const char *simple_name = string_get_suffix_after(class_name, '.');
    for (size_t i = 0; converter_classes[i]; i++)
        for (const char *const *name = converter_classes[i]->class_names; *name; name++)
            if (strcasecmp(simple_name, *name) == 0) return converter_classes[i];
    return nullptr;
}

struct converter converter_registry_load(const struct converter_load_context *context, struct property_scope scope,
                                         const char *key, enum converter_role role) {
    const char *class_name = property_get_string(scope, key);
    if (!class_name) class_name = "JsonConverter";
    const struct converter_class *class = find_class(class_name);
    if (!class) {
        property_reject(scope, key,
                        "Use StringConverter, JsonConverter, ByteArrayConverter or BinaryDataConverter, or override it "
                        "with --key-format and --value-format.",
                        "is %s, a converter that walrelay does not support", class_name);
        return (struct converter){};
    }
    const struct converter_declaration declaration = {
        .role = role,
        .class_name = class_name,
        .key_scope = scope,
        .key = key,
        .properties = property_scope_get_child(scope, "%s.", key),
    };
    return class->create_converter(&declaration, context);
}
