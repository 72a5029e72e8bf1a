/* Uniform access, by column index, to the fields of a change: the columns of its row, or the members of the JSON
 * content of a logical message. The fields borrow from the change and from the processor. Any thread. */
#pragma once

#include "walrelay/record/codec/datetime.h"
#include "walrelay/record/envelope/column_decoder.h"

struct change_fields {
    const struct relation *relation; /* The names and types of the fields. */
    const struct slice *texts;       /* The text of each field. */
    /* At most one of these is set. Each has an element for every field, which is valid if the field is read typed. */
    const struct column_decoder *const *decoders; /* For a row. */
    const struct datum *message_members;          /* For a logical message. */
};

/* Returns the text of `column`, or a null slice if `column` is negative. */
[[nodiscard]] static inline struct slice change_fields_get_text(const struct change_fields *fields, int column) {
    return column >= 0 ? fields->texts[column] : (struct slice){};
}

/* Sets `*datum` to the value of `column`: in its Connect type if `is_typed`, otherwise as an optional string. */
[[nodiscard]] bool change_fields_read_datum(const struct change_fields *fields, int column, bool is_typed,
                                            struct arena *arena, struct datum *datum, struct error *error);

/* Reads an integer from 0 to `max_value`. Leaves `*number` unchanged if `column` is negative or its value is NULL. */
[[nodiscard]] bool change_fields_read_unsigned(const struct change_fields *fields, int column, int64_t max_value,
                                               int64_t *number, struct error *error);

/* Reads a timestamp, or an integer of milliseconds since 1970, as a Kafka timestamp. Leaves `*timestamp_ms` unchanged
 * if `column` is negative or its value is NULL. */
[[nodiscard]] bool change_fields_read_timestamp(const struct change_fields *fields, int column, int64_t *timestamp_ms,
                                                struct error *error);

/* Reads a timestamp, a date, ISO 8601 text or milliseconds since 1970; a time without a zone is in UTC. Returns false
 * if `column` is negative, if its value is none of those, or if the year is outside RFC 3339's range of 1 to 9999. */
[[nodiscard]] bool change_fields_read_event_time(const struct change_fields *fields, int column,
                                                 struct datetime *datetime);
