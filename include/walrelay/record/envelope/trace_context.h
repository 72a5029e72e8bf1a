/* W3C Trace Context and Baggage values that an application stores with its event. A context borrows its text. Any
 * thread. */
#pragma once

#include "walrelay/base/arena.h"

enum trace_field { TRACE_PARENT, TRACE_STATE, TRACE_BAGGAGE, TRACE_FIELD_COUNT };

/* The header name of each field, which is also the name of its default column. */
extern const char *const trace_field_names[TRACE_FIELD_COUNT];

struct trace_context {
    struct slice fields[TRACE_FIELD_COUNT]; /* An absent field is null. */
};

/* Returns the field called `name`, ignoring letter case, or TRACE_FIELD_COUNT if there is none. */
[[nodiscard]] enum trace_field trace_find_field(struct slice name);

/* Sets `field` to the trimmed `text`, unless `text` is blank or the field is already set. */
void trace_context_set_if_absent(struct trace_context *context, enum trace_field field, struct slice text);

/* Calls trace_context_set_if_absent for each line of `text`, which is in the format of Java's Properties.store, as
 * Debezium's span context is. Unescaped values are allocated in `arena`. */
void trace_context_merge_properties(struct trace_context *context, struct arena *arena, struct slice text);

/* Clears each malformed field, and a tracestate without a traceparent. Returns the first malformed field, or
 * TRACE_FIELD_COUNT if there is none. */
enum trace_field trace_context_remove_invalid(struct trace_context *context);
