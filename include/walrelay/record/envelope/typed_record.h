/* The record that transforms modify and converters encode: Connect's SourceRecord, whose key, value and headers are
 * still typed. Its contents borrow from the change, the configuration and the processor, or are allocated in its arena.
 * One thread at a time may use a record. */
#pragma once

#include "walrelay/model/change.h"
#include "walrelay/record/envelope/change_fields.h"
#include "walrelay/record/envelope/trace_context.h"

/* The template variable for the value of the route column. */
#define ROUTE_VARIABLE "routedByValue"
#define ROUTE_PLACEHOLDER "${" ROUTE_VARIABLE "}"

/* The indexes of the fields that describe an outbox event, for the stages after the EventRouter. The first four always
 * exist; each of the others is negative if the event has no such field. */
struct event_columns {
    int id;
    int route;
    int key;
    int payload;
    int type;
    int version; /* The version of the envelope's schema, or of the registered schema. */
    int time;
    int trace[TRACE_FIELD_COUNT];
    int span_context;
    int headers;              /* --headers-column */
    bool has_dynamic_headers; /* At least one of `trace`, `span_context` and `headers` exists. */
    bool is_enveloped; /* The value is a struct of the payload and further fields, even if those are all absent. */
};

struct typed_header {
    const char *name; /* Lives as long as the configuration. */
    struct datum datum;
};

struct typed_record {
    struct arena *arena;
    const struct change *change; /* nullptr while a relation's plan is being created. */

    struct slice topic;
    struct datum key;
    struct datum value;
    struct typed_header *headers;
    size_t header_count;
    size_t header_capacity;
    int64_t partition;    /* Negative if the sink chooses. */
    int64_t timestamp_ms; /* 0 means the time of sending. */

    /* True while the record represents Debezium's change event. That envelope is never built: `key` and `value` have no
     * schema yet, and the EventRouter reads `change` instead. */
    bool is_change_event;

    struct change_fields fields;         /* The row of `change`, until the EventRouter decodes a logical message. */
    const struct event_columns *columns; /* Indexes into `fields`; nullptr until the EventRouter has found them. */
};

/* Returns the type OID of the payload column of `record`, which must have been routed. */
[[nodiscard]] static inline uint32_t typed_record_get_payload_type(const struct typed_record *record) {
    return record->fields.relation->columns[record->columns->payload].type_oid;
}

/* Appends a header. Borrows `name`. */
void typed_record_add_header(struct typed_record *record, const char *name, struct datum datum);

/* Returns the last header called `name`, or nullptr. */
[[nodiscard]] const struct typed_header *typed_record_find_header(const struct typed_record *record, const char *name);
