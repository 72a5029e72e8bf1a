/* --cloudevents: converts an encoded record to a CloudEvent 1.0, with the Kafka protocol binding and the JSON event
 * format. Called on the thread of the record processor. */
#pragma once

#include "walrelay/record/converter/converter.h"

/* Converts `record`, which is the encoding of context->record by `value_converter`. Its ce_* and content-type headers
 * become attributes. In structured mode the new value replaces the contents of `output`. Fails with ERROR_UNDELIVERABLE
 * if a required attribute is empty. */
[[nodiscard]] bool cloudevents_wrap_record(const struct cloudevents_config *config,
                                           const struct converter *value_converter, struct converter_context *context,
                                           const struct trace_context *trace, struct buffer *output,
                                           struct record *record, struct error *error);
