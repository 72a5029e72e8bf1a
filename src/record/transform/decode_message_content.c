/* DecodeLogicalDecodingMessageContent makes logical decoding messages events. It only changes the configuration: the
 * EventRouter decodes each message, through envelope/logical_message.h. */
#include "walrelay/record/transform/transform_registry.h"

static const struct property_definition properties[] = {
    {.key = "fields.null.include", .description = "decides whether the null members of a message become fields"},
    {},
};

static const void *create_transform(struct property_scope scope, const struct transform_load_context *context) {
    context->messages->has_decoding_transform = true;
    context->messages->expansion.should_keep_nulls = property_get_boolean(scope, "fields.null.include", false);
    return nullptr;
}

const struct transform_class decode_message_content_class = {
    .class_name = "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent",
    .properties = properties,
    .must_precede_router = true,
    .create_transform = create_transform,
};
