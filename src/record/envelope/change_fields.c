#include "walrelay/record/envelope/change_fields.h"

#include <assert.h>
#include <inttypes.h>

static constexpr int64_t MILLISECONDS_PER_SECOND = 1000;

static bool add_column_context(const struct change_fields *fields, int column, struct error *error) {
    return error_add_context(error, "column \"%s\"", fields->relation->columns[column].name);
}

bool change_fields_read_datum(const struct change_fields *fields, int column, bool is_typed, struct arena *arena,
                              struct datum *datum, struct error *error) {
    assert(column >= 0);
    if (!is_typed) {
        *datum = datum_from_text(fields->texts[column]);
        return true;
    }
    if (fields->message_members) {
        *datum = fields->message_members[column];
        return true;
    }
    if (column_decoder_decode(fields->decoders[column], arena, fields->texts[column], datum, error)) return true;
    return add_column_context(fields, column, error);
}

bool change_fields_read_unsigned(const struct change_fields *fields, int column, int64_t max_value, int64_t *number,
                                 struct error *error) {
    struct slice text = change_fields_get_text(fields, column);
    if (!text.ptr) return true;
    uint64_t parsed;
    if (slice_parse_u64(text, &parsed) && parsed <= (uint64_t)max_value) {
        *number = (int64_t)parsed;
        return true;
    }
    error_set(error, ERROR_UNDELIVERABLE, "\"%.*s\" is not an integer from 0 to %" PRId64, SLICE_FORMAT_ARGS(text),
              max_value);
    return add_column_context(fields, column, error);
}

bool change_fields_read_timestamp(const struct change_fields *fields, int column, int64_t *timestamp_ms,
                                  struct error *error) {
    struct slice text = change_fields_get_text(fields, column);
    if (!text.ptr) return true;
    struct datetime datetime;
    if (datetime_parse_postgres(text, &datetime) &&
        datetime_to_epoch_units(&datetime, MILLISECONDS_PER_SECOND, timestamp_ms)) {
        /* Kafka has no timestamps before 1970. */
        if (*timestamp_ms < 0) *timestamp_ms = 0;
        return true;
    }
    if (change_fields_read_unsigned(fields, column, INT64_MAX, timestamp_ms, error)) return true;
    return error_set_hint(error, "Store the event time as a timestamp, or as milliseconds since 1970.");
}

bool change_fields_read_event_time(const struct change_fields *fields, int column, struct datetime *datetime) {
    if (column < 0) return false;
    uint32_t type_oid = fields->relation->columns[column].type_oid;
    bool is_timestamp_column = type_oid == TYPE_TIMESTAMP || type_oid == TYPE_TIMESTAMPTZ;
    return datetime_parse_event_time(fields->texts[column], is_timestamp_column, datetime);
}
