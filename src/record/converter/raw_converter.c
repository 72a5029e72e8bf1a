/* The converter of --key-format raw and --value-format raw, and of headers without a connector file: it sends the text
 * of a column unchanged. */
#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/converter_registry.h"

static enum poll_result encode_datum(const struct converter *, struct converter_context *, const struct datum *datum,
                                     struct buffer *output, struct slice *bytes, struct error *) {
    const struct value *value = &datum->value;
    if (value->text.ptr || value->type == VALUE_NULL) {
        *bytes = value->text;
        return POLL_DONE;
    }
    /* An envelope has no text of its own, and is written as JSON. */
    buffer_reset(output);
    json_append_value(output, datum->schema, value, false);
    *bytes = buffer_get_slice(output);
    return POLL_DONE;
}

const struct converter_class raw_converter_class = {
    .is_untyped = true,
    .encode_datum = encode_datum,
};
