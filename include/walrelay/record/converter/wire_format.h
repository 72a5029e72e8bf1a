/* Confluent's wire format, which the Avro and Protobuf converters share: a zero byte, the id of the registered schema,
 * and the payload in that schema's encoding. It does no I/O. Called on the thread of the record processor. */
#pragma once

#include "walrelay/record/converter/converter.h"

/* Appends `payload`, which is not null, to `output` in the encoding of `schema`. */
typedef bool payload_serializer(const struct converter *converter, struct converter_context *context,
                                const struct registered_schema *schema, struct slice payload, struct buffer *output,
                                struct error *error);

/* Implements encode_datum: looks up the schema for context->record, and writes the prefix and the serialized payload. A
 * payload that the cached latest schema rejects is tried again with a refreshed one. */
[[nodiscard]] enum poll_result wire_format_encode(const struct converter *converter, struct converter_context *context,
                                                  payload_serializer *serialize_payload, const struct datum *datum,
                                                  struct buffer *output, struct slice *bytes, struct error *error);

/* Replaces the contents of `name` with `template`, expanded for `record`. `flag` is the template's flag, for messages.
 */
[[nodiscard]] bool wire_format_expand_name(const char *template, const char *flag, const struct typed_record *record,
                                           struct buffer *name, struct error *error);

/* Fails with ERROR_USAGE if a template of `config` has an unknown placeholder, or is empty or too long. */
[[nodiscard]] bool wire_format_validate_config(const struct wire_format_config *config, struct error *error);
