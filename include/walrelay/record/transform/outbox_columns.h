/* Resolves the columns that an EventRouter's options name to indexes into a relation, which is a table or the members
 * of a logical message. The result is immutable, so any thread may use it. */
#pragma once

#include "walrelay/record/transform/transform.h"

/* A column that becomes a header or a field of the envelope. */
struct named_column {
    const char *name; /* The name of the header or field. Lives as long as the configuration. */
    int column;
};

struct outbox_columns {
    struct event_columns event;
    int timestamp; /* The column of the record's timestamp, or NO_COLUMN. */
    int partition; /* The column of the record's partition, or NO_COLUMN. */
    size_t envelope_field_count;
    struct named_column *envelope_fields; /* The fields of the envelope after the payload. */
    size_t header_count;
    struct named_column headers[];
};

/* Returns nullptr if a column is missing or ambiguous, or if the options conflict. */
[[nodiscard]] struct outbox_columns *outbox_columns_create(const struct transform_context *context,
                                                           const struct event_router_options *options,
                                                           const struct relation *relation, struct error *error);

/* Accepts nullptr. */
void outbox_columns_destroy(struct outbox_columns *columns);

/* Returns the index of `column` in `relation`, or NO_COLUMN or AMBIGUOUS_COLUMN. */
[[nodiscard]] int outbox_columns_find_required(const struct transform_context *context,
                                               const struct event_router_options *options,
                                               const struct relation *relation, enum required_column column);
