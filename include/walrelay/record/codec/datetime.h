/* Parses and formats dates and times in the proleptic Gregorian calendar. There are two input formats: PostgreSQL's
 * output with DateStyle ISO and TimeZone UTC, which every connection sets, and the ISO 8601 that applications write.
 * "Epoch" is 1970-01-01T00:00:00Z, or midnight for a time without a date. No I/O and no clock; any thread. */
#pragma once

#include "walrelay/base/arena.h"

constexpr int MILLISECONDS_PER_DAY = 86'400'000;
/* As `fraction_digits` of datetime_format_iso: as many digits as the value needs. */
constexpr int DATETIME_SHORTEST_FRACTION = -1;

enum datetime_parts { DATETIME_DATE = 1, DATETIME_TIME = 2, DATETIME_DATE_AND_TIME = DATETIME_DATE | DATETIME_TIME };

/* A date and time in UTC. */
struct datetime {
    int64_t year; /* astronomical numbering: 0 is 1 BC */
    int month;    /* 1 to 12 */
    int day;
    int hour;
    int minute;
    int second;
    int microsecond;
};

/* A parsed ISO 8601 value, which may be more precise than PostgreSQL's microseconds. */
struct iso_timestamp {
    int64_t seconds; /* since the epoch, with the UTC offset applied */
    uint32_t nanoseconds;
    size_t fraction_digits; /* without trailing zeros; may exceed the 9 that `nanoseconds` holds */
    bool has_offset;        /* the text had a UTC offset or a Z */
};

/* Parses PostgreSQL's date, time, timestamp or timestamptz. A time gets the date 1970-01-01. Fails on "infinity". */
[[nodiscard]] bool datetime_parse_postgres(struct slice text, struct datetime *datetime);
/* Parses PostgreSQL's timetz and converts it to UTC. The date fields are zero, so the result can only be formatted. */
[[nodiscard]] bool datetime_parse_postgres_timetz(struct slice text, struct datetime *datetime);
/* Parses an event's time: a timestamp or timestamptz when `is_timestamp_column`, otherwise epoch milliseconds or ISO
 * 8601. Fails on a null `text`, and outside the years 1 to 9999, which RFC 3339 cannot express. */
[[nodiscard]] bool datetime_parse_event_time(struct slice text, bool is_timestamp_column, struct datetime *datetime);
/* Converts microseconds since the epoch. Fails outside the years 1 to 9999. */
[[nodiscard]] bool datetime_from_epoch_us(int64_t epoch_us, struct datetime *datetime);

/* Returns the days since the epoch, ignoring the time. */
[[nodiscard]] int64_t datetime_get_epoch_days(const struct datetime *datetime);
/* Converts to units since the epoch, discarding a finer fraction. Fails on overflow. */
[[nodiscard]] bool datetime_to_epoch_units(const struct datetime *datetime, int64_t units_per_second, int64_t *units);
/* Formats `parts` as ISO 8601 with a trailing Z, in `arena`. The fraction is truncated to `fraction_digits`. */
[[nodiscard]] struct slice datetime_format_iso(struct arena *arena, const struct datetime *datetime,
                                               enum datetime_parts parts, int fraction_digits);

/* Parses exactly the `parts` of ISO 8601: 2027-01-31, 14:00:00.5, or both separated by T or a space. A time may have a
 * UTC offset. */
[[nodiscard]] bool datetime_parse_iso(struct slice text, enum datetime_parts parts, struct iso_timestamp *timestamp);
/* Parses an ISO 8601 date, with or without a time, as microseconds since the epoch. */
[[nodiscard]] bool datetime_parse_iso_epoch_us(struct slice text, int64_t *epoch_us);
/* Converts to units of 10^-`scale` seconds since the epoch, discarding a finer fraction. Fails on overflow. */
[[nodiscard]] bool iso_timestamp_to_epoch_units(const struct iso_timestamp *timestamp, uint32_t scale, int64_t *units);
