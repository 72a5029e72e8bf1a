/* Connect's JsonConverter, which is also the converter of the formats json and json-schema. */
#include "walrelay/record/converter/json_converter.h"

#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/converter_registry.h"

static const struct property_definition properties[] = {
    {.key = "schemas.enable", .description = "decides whether the schema is written with the value"},
    {.key = "decimal.format", .description = "decides whether a decimal is written as base64 or as a number"},
    {},
};

/* A converter without options has the defaults, which are zero. */
struct json_converter_options {
    bool has_numeric_decimals;
};

struct converter json_converter_load(struct property_scope scope) {
    bool includes_schema = property_get_boolean(scope, "schemas.enable", true);
    struct json_converter_options *options = ARENA_NEW(scope.reader->arena, struct json_converter_options, 1);
    options->has_numeric_decimals =
        property_get_choice(scope, "decimal.format", STRING_ARRAY("base64", "numeric")) == 1;
    return (struct converter){.class = &json_converter_class, .options = options, .includes_schema = includes_schema};
}

static struct converter create_converter(const struct converter_declaration *declaration,
                                         const struct converter_load_context *) {
    return json_converter_load(declaration->properties);
}

static enum poll_result encode_datum(const struct converter *converter, struct converter_context *,
                                     const struct datum *datum, struct buffer *output, struct slice *bytes,
                                     struct error *) {
    const struct json_converter_options *options = converter->options;
    bool has_numeric_decimals = options && options->has_numeric_decimals;
    buffer_reset(output);
    if (converter->includes_schema) {
        buffer_append_string(output, "{\"schema\":");
        json_append_schema(output, datum->schema, has_numeric_decimals);
        buffer_append_string(output, ",\"payload\":");
    }
    json_append_value(output, datum->schema, &datum->value, has_numeric_decimals);
    if (converter->includes_schema) buffer_append_char(output, '}');
    *bytes = buffer_get_slice(output);
    return POLL_DONE;
}

const struct converter_class json_converter_class = {
    .class_names = STRING_ARRAY("JsonConverter", "Json"),
    .properties = properties,
    .content_type = JSON_CONTENT_TYPE,
    .create_converter = create_converter,
    .encode_datum = encode_datum,
};
