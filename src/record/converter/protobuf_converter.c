/* The converter of --value-format protobuf. The payload is already encoded, so it only gets the wire format's prefix
 * and message indexes. */
#include "walrelay/record/codec/protobuf.h"
#include "walrelay/record/converter/converter_registry.h"
#include "walrelay/record/converter/wire_format.h"

static bool serialize_payload(const struct converter *, struct converter_context *context,
                              const struct registered_schema *schema, struct slice payload, struct buffer *output,
                              struct error *error) {
    if (typed_record_get_payload_type(context->record) != TYPE_BYTEA) {
        error_set(error, ERROR_UNDELIVERABLE, "the payload is not bytea");
        return error_set_hint(error, "Store the serialized Protobuf message in a bytea column.");
    }
    /* With several message types there is no default, because consumers could decode the wrong type. */
    const char *template = context->wire_format->protobuf_message_template;
    if (!template && protobuf_get_message_count(schema->protobuf) > 1) template = "${eventType}";
    struct slice message_name = {};
    if (template) {
        if (!wire_format_expand_name(template, "--protobuf-message", context->record, &context->scratch, error))
            return false;
        message_name = buffer_get_slice(&context->scratch);
    }
    if (!protobuf_append_message_indexes(schema->protobuf, message_name, payload, output, error)) return false;
    buffer_append(output, payload);
    return true;
}

static enum poll_result encode_datum(const struct converter *converter, struct converter_context *context,
                                     const struct datum *datum, struct buffer *output, struct slice *bytes,
                                     struct error *error) {
    return wire_format_encode(converter, context, serialize_payload, datum, output, bytes, error);
}

const struct converter_class protobuf_converter_class = {
    .is_untyped = true,
    .schema_format = SCHEMA_FORMAT_PROTOBUF,
    .content_type = "application/protobuf",
    .encode_datum = encode_datum,
};
