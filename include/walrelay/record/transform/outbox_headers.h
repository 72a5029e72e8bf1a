/* The headers whose presence depends on an event's values: its trace context, and the members of --headers-column. They
 * are plain text, and are added after the transforms and converters. Called on the thread of the record processor. */
#pragma once

#include "walrelay/model/record.h"
#include "walrelay/record/transform/transform.h"

/* Logs the first omitted header of each kind. A zeroed struct logs nothing. */
struct header_warnings {
    void (*log_warning)(const char *message);
    unsigned logged_kinds; /* A bit mask. */
};

/* Appends the dynamic headers of `source`, which has been routed, to `record`, which is its encoding. `trace` must be
 * zeroed, and receives the valid trace fields. Fails if --headers-column holds anything but a JSON object or null. */
[[nodiscard]] bool outbox_headers_append(const struct transform_context *context, const struct typed_record *source,
                                         struct header_warnings *warnings, struct record *record,
                                         struct trace_context *trace, struct error *error);
