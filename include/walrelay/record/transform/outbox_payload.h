/* Builds the value of an outbox record: the payload column, expanded from JSON and wrapped in an envelope if the
 * EventRouter's options enable that. The caller owns the reader, and one thread at a time may use it. */
#pragma once

#include "walrelay/record/transform/outbox_columns.h"

/* Debezium names an envelope's schema after the route of the first event with that schema version or, without a version
 * column, with that payload schema. It keeps the name for as long as it runs, and so does this cache. */
struct envelope_name_cache {
    struct arena arena;
    struct member_list names; /* Maps the hash of a version or a payload schema to a schema_name. */
};

/* A zeroed reader is valid. */
struct payload_reader {
    struct buffer decoded_bytea; /* Holds the value of the current record, if that is untyped bytea. */
    struct envelope_name_cache envelope_names;
};

/* Sets record->value from record->fields. A tombstone gets no schema. `source_topic` is the relation's own topic. */
[[nodiscard]] bool payload_reader_read(struct payload_reader *reader, struct transform_context *context,
                                       const struct event_router_options *options, const struct outbox_columns *columns,
                                       struct slice source_topic, struct typed_record *record, struct error *error);

/* Releases the contents of `reader`. */
void payload_reader_free(struct payload_reader *reader);
