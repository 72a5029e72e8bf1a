/* The converters that send bytes unchanged, and pass any other datum to a delegate: ByteArrayConverter and Debezium's
 * BinaryDataConverter. The converter that they create is the delegate, so these classes encode nothing themselves. */
#include "walrelay/record/converter/converter_registry.h"

#define DELEGATE_KEY "delegate.converter.type"

static const struct property_definition properties[] = {
    {.key = DELEGATE_KEY, .description = "selects the converter for data other than bytes"},
    {.key = DELEGATE_KEY ".*", .description = "configures that converter"},
    {},
};

/* Without a delegate, Debezium fails on a datum that is not bytes, whereas walrelay sends its text. */
static struct converter create_delegate(const struct converter_declaration *declaration,
                                        const struct converter_load_context *context) {
    bool is_key_or_value = declaration->role == CONVERTER_ROLE_KEY || declaration->role == CONVERTER_ROLE_VALUE;
    /* Connect's own ByteArrayConverter has no delegate; Debezium's class of that name has. */
    bool supports_delegate = is_key_or_value && !string_starts_with(declaration->class_name, "org.apache.");
    if (!supports_delegate || !property_has_value(declaration->properties, DELEGATE_KEY))
        return (struct converter){.class = &string_converter_class};
    return context->load_converter(context, declaration->properties, DELEGATE_KEY, CONVERTER_ROLE_DELEGATE);
}

static struct converter create_byte_array_converter(const struct converter_declaration *declaration,
                                                    const struct converter_load_context *context) {
    struct converter converter = create_delegate(declaration, context);
    converter.should_pass_bytes = false;
    return converter;
}

static struct converter create_binary_data_converter(const struct converter_declaration *declaration,
                                                     const struct converter_load_context *context) {
    struct converter converter = create_delegate(declaration, context);
    converter.should_pass_bytes = true;
    return converter;
}

const struct converter_class byte_array_converter_class = {
    .class_names = STRING_ARRAY("ByteArrayConverter"),
    .properties = properties,
    .create_converter = create_byte_array_converter,
};

const struct converter_class binary_data_converter_class = {
    .class_names = STRING_ARRAY("BinaryDataConverter", "ByteBufferConverter"),
    .properties = properties,
    .create_converter = create_binary_data_converter,
};
