/* Each consume_* function removes what it has parsed from the start of `*text`. */
#include "walrelay/record/codec/datetime.h"

#include <stdckdint.h>
#include <time.h>

#include "walrelay/base/strings.h"

constexpr int SECONDS_PER_DAY = 86'400;
constexpr int MICROSECONDS_PER_SECOND = 1'000'000;
constexpr int MICROSECOND_DIGITS = 6;
constexpr size_t NANOSECOND_DIGITS = 9;
constexpr int MAX_FIELD_DIGITS = 9; /* always fits in an int */
constexpr int EPOCH_YEAR = 1970;
constexpr int MAX_FOUR_DIGIT_YEAR = 9999;
constexpr int MAX_POSTGRES_YEAR = 5'874'897;

/* Calendar arithmetic */

static int64_t floor_divide(int64_t dividend, int64_t divisor) {
    return dividend / divisor - (dividend % divisor < 0);
}

static int get_days_in_month(int year, int month) {
    static const int days_by_month[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days_by_month[month - 1] + (month == 2 && is_leap_year);
}

static int64_t count_seconds(int64_t hours, int64_t minutes, int64_t seconds) {
    return (hours * 60 + minutes) * 60 + seconds;
}

static bool has_rfc3339_year(const struct datetime *datetime) {
    return datetime->year >= 1 && datetime->year <= MAX_FOUR_DIGIT_YEAR;
}

int64_t datetime_get_epoch_days(const struct datetime *datetime) {
    static const int days_before_month[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    constexpr int LEAP_DAYS_BEFORE_EPOCH = 477;
    /* The last year whose February has ended, and whose leap day therefore counts. */
    int64_t year = datetime->year - (datetime->month <= 2);
    int64_t leap_days = floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400);
    return (datetime->year - EPOCH_YEAR) * 365 + leap_days - LEAP_DAYS_BEFORE_EPOCH +
           days_before_month[datetime->month - 1] + datetime->day - 1;
}

bool datetime_to_epoch_units(const struct datetime *datetime, int64_t units_per_second, int64_t *units) {
    int64_t seconds = datetime_get_epoch_days(datetime) * SECONDS_PER_DAY +
                      count_seconds(datetime->hour, datetime->minute, datetime->second);
    if (ckd_mul(units, seconds, units_per_second)) return false;
    return !ckd_add(units, *units, datetime->microsecond * units_per_second / MICROSECONDS_PER_SECOND);
}

bool datetime_from_epoch_us(int64_t epoch_us, struct datetime *datetime) {
    constexpr int TM_YEAR_BASE = 1900;
    time_t seconds = floor_divide(epoch_us, MICROSECONDS_PER_SECOND);
    int remainder_us = (int)(epoch_us % MICROSECONDS_PER_SECOND);
    struct tm utc;
    if (!gmtime_r(&seconds, &utc)) return false;
    *datetime = (struct datetime){
        .year = utc.tm_year + TM_YEAR_BASE,
        .month = utc.tm_mon + 1,
        .day = utc.tm_mday,
        .hour = utc.tm_hour,
        .minute = utc.tm_min,
        .second = utc.tm_sec,
        .microsecond = remainder_us < 0 ? remainder_us + MICROSECONDS_PER_SECOND : remainder_us,
    };
    return has_rfc3339_year(datetime);
}

bool iso_timestamp_to_epoch_units(const struct iso_timestamp *timestamp, uint32_t scale, int64_t *units) {
    int64_t units_per_second = 1;
    int64_t fraction = timestamp->nanoseconds;
    for (uint32_t i = 0; i < NANOSECOND_DIGITS; i++) {
        if (i < scale)
            units_per_second *= 10;
        else
            fraction /= 10;
    }
    /* Near INT64_MIN the whole seconds alone overflow although the sum does not, so move one second to the fraction. */
    int64_t seconds = timestamp->seconds;
    if (seconds < 0) {
        seconds++;
        fraction -= units_per_second;
    }
    return !ckd_mul(units, seconds, units_per_second) && !ckd_add(units, *units, fraction);
}

/* The scanner and the fields that both input formats share */

/* PostgreSQL's output is trusted, and its fields vary in width. ISO 8601 fields have a fixed width. */
enum field_width { VARIABLE_WIDTH, FIXED_WIDTH };

static inline bool consume_prefix(struct slice *text, const char *prefix) {
    size_t length = strlen(prefix);
    if (text->len < length || memcmp(text->ptr, prefix, length) != 0) return false;
    text->ptr += length;
    text->len -= length;
    return true;
}

/* Returns the number of digits consumed, which is at most `max_digits`. With none, `*number` is 0. */
static int consume_digits(struct slice *text, int max_digits, int *number) {
    int digit_count = 0;
    int value = 0;
    for (; digit_count < max_digits && text->len && *text->ptr >= '0' && *text->ptr <= '9'; digit_count++) {
        value = value * 10 + (*text->ptr - '0');
        text->ptr++;
        text->len--;
    }
    *number = value;
    return digit_count;
}

/* `digit_count` applies only with FIXED_WIDTH. */
static bool consume_field(struct slice *text, enum field_width width, int digit_count, int *number) {
    if (width == FIXED_WIDTH) return consume_digits(text, digit_count, number) == digit_count;
    return consume_digits(text, MAX_FIELD_DIGITS, number) > 0;
}

/* Parses YYYY-MM-DD without checking ranges. Changes nothing on failure. */
static bool consume_date(struct slice *text, enum field_width width, struct datetime *datetime) {
    struct slice remaining = *text;
    int year, month, day;
    if (!consume_field(&remaining, width, 4, &year) || !consume_prefix(&remaining, "-")) return false;
    if (!consume_field(&remaining, width, 2, &month) || !consume_prefix(&remaining, "-")) return false;
    if (!consume_field(&remaining, width, 2, &day)) return false;
    datetime->year = year;
    datetime->month = month;
    datetime->day = day;
    *text = remaining;
    return true;
}

/* Parses HH:MM without checking ranges. */
static bool consume_hour_and_minute(struct slice *text, enum field_width width, struct datetime *datetime) {
    if (!consume_field(text, width, 2, &datetime->hour) || !consume_prefix(text, ":")) return false;
    return consume_field(text, width, 2, &datetime->minute);
}

/* PostgreSQL's format */

static bool consume_postgres_time(struct slice *text, struct datetime *datetime) {
    if (!consume_hour_and_minute(text, VARIABLE_WIDTH, datetime) || !consume_prefix(text, ":")) return false;
    if (!consume_field(text, VARIABLE_WIDTH, 2, &datetime->second)) return false;
    if (!consume_prefix(text, ".")) return true;
    int digit_count = consume_digits(text, MAX_FIELD_DIGITS, &datetime->microsecond);
    for (int i = digit_count; i < MICROSECOND_DIGITS; i++) datetime->microsecond *= 10;
    return digit_count <= MICROSECOND_DIGITS;
}

bool datetime_parse_postgres(struct slice text, struct datetime *datetime) {
    *datetime = (struct datetime){.year = EPOCH_YEAR, .month = 1, .day = 1};
    bool has_date = consume_date(&text, VARIABLE_WIDTH, datetime);
    if (datetime->year > MAX_POSTGRES_YEAR) return false;
    bool has_time = !has_date || (text.len > strlen(" BC") && consume_prefix(&text, " "));
    if (has_time && !consume_postgres_time(&text, datetime)) return false;
    consume_prefix(&text, "+00");
    if (consume_prefix(&text, " BC")) datetime->year = 1 - datetime->year;
    return text.len == 0 && datetime->month >= 1 && datetime->month <= 12;
}

/* Parses the HH[:MM[:SS]] of a UTC offset, and returns it in seconds. */
static int64_t consume_postgres_offset(struct slice *text) {
    int fields[3];
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        consume_digits(text, MAX_FIELD_DIGITS, &fields[i]);
        consume_prefix(text, ":");
    }
    return count_seconds(fields[0], fields[1], fields[2]);
}

bool datetime_parse_postgres_timetz(struct slice text, struct datetime *datetime) {
    *datetime = (struct datetime){};
    if (!consume_postgres_time(&text, datetime)) return false;
    bool is_negative = consume_prefix(&text, "-");
    if (!is_negative && !consume_prefix(&text, "+")) return false;
    int64_t offset_seconds = consume_postgres_offset(&text);
    /* Without an offset the time stays as it is, even 24:00:00. */
    if (offset_seconds != 0) {
        int64_t utc_seconds = count_seconds(datetime->hour, datetime->minute, datetime->second) +
                              (is_negative ? offset_seconds : -offset_seconds);
        int second_of_day = (int)((utc_seconds % SECONDS_PER_DAY + SECONDS_PER_DAY) % SECONDS_PER_DAY);
        datetime->hour = second_of_day / 3600;
        datetime->minute = second_of_day / 60 % 60;
        datetime->second = second_of_day % 60;
    }
    return text.len == 0;
}

/* ISO 8601 */

static bool consume_iso_date(struct slice *text, struct iso_timestamp *timestamp) {
    struct datetime date = {};
    if (!consume_date(text, FIXED_WIDTH, &date)) return false;
    if (date.month < 1 || date.month > 12) return false;
    if (date.day < 1 || date.day > get_days_in_month((int)date.year, date.month)) return false;
    timestamp->seconds = datetime_get_epoch_days(&date) * SECONDS_PER_DAY;
    return true;
}

static bool consume_iso_fraction(struct slice *text, struct iso_timestamp *timestamp) {
    size_t digit_count = 0;
    int digit;
    while (consume_digits(text, 1, &digit)) {
        digit_count++;
        if (digit_count <= NANOSECOND_DIGITS) timestamp->nanoseconds = timestamp->nanoseconds * 10 + (uint32_t)digit;
        if (digit != 0) timestamp->fraction_digits = digit_count;
    }
    for (size_t i = digit_count; i < NANOSECOND_DIGITS; i++) timestamp->nanoseconds *= 10;
    return digit_count > 0;
}

/* The seconds are optional, because Java omits them when they are zero. */
static bool consume_iso_time(struct slice *text, struct iso_timestamp *timestamp) {
    struct datetime time = {};
    if (!consume_hour_and_minute(text, FIXED_WIDTH, &time)) return false;
    if (consume_prefix(text, ":")) {
        if (!consume_field(text, FIXED_WIDTH, 2, &time.second)) return false;
        if (consume_prefix(text, ".") && !consume_iso_fraction(text, timestamp)) return false;
    }
    if (time.hour > 23 || time.minute > 59 || time.second > 59) return false;
    timestamp->seconds += count_seconds(time.hour, time.minute, time.second);
    return true;
}

/* Accepts nothing, Z, or a sign followed by HH, HHMM or HH:MM. */
static bool consume_iso_offset(struct slice *text, struct iso_timestamp *timestamp) {
    timestamp->has_offset = text->len > 0;
    if (!timestamp->has_offset || consume_prefix(text, "Z") || consume_prefix(text, "z")) return true;
    bool is_negative = consume_prefix(text, "-");
    if (!is_negative && !consume_prefix(text, "+")) return false;

    int hours;
    int minutes = 0;
    if (!consume_field(text, FIXED_WIDTH, 2, &hours)) return false;
    bool has_minutes = consume_prefix(text, ":") || text->len > 0;
    if (has_minutes && !consume_field(text, FIXED_WIDTH, 2, &minutes)) return false;
    if (hours > 23 || minutes > 59) return false;
    int64_t offset_seconds = count_seconds(hours, minutes, 0);
    timestamp->seconds += is_negative ? offset_seconds : -offset_seconds;
    return true;
}

static bool consume_iso_separator(struct slice *text) {
    return consume_prefix(text, "T") || consume_prefix(text, "t") || consume_prefix(text, " ");
}

bool datetime_parse_iso(struct slice text, enum datetime_parts parts, struct iso_timestamp *timestamp) {
    *timestamp = (struct iso_timestamp){};
    if (parts != DATETIME_TIME && !consume_iso_date(&text, timestamp)) return false;
    if (parts == DATETIME_DATE) return text.len == 0;
    if (parts == DATETIME_DATE_AND_TIME && !consume_iso_separator(&text)) return false;
    if (!consume_iso_time(&text, timestamp) || !consume_iso_offset(&text, timestamp)) return false;
    return text.len == 0;
}

bool datetime_parse_iso_epoch_us(struct slice text, int64_t *epoch_us) {
    enum datetime_parts parts = text.len > strlen("YYYY-MM-DD") ? DATETIME_DATE_AND_TIME : DATETIME_DATE;
    struct iso_timestamp timestamp;
    if (!datetime_parse_iso(text, parts, &timestamp)) return false;
    return iso_timestamp_to_epoch_units(&timestamp, MICROSECOND_DIGITS, epoch_us);
}

bool datetime_parse_event_time(struct slice text, bool is_timestamp_column, struct datetime *datetime) {
    if (!text.ptr) return false;
    if (is_timestamp_column) return datetime_parse_postgres(text, datetime) && has_rfc3339_year(datetime);
    uint64_t epoch_ms;
    int64_t epoch_us;
    if (slice_parse_u64(text, &epoch_ms)) {
        if (ckd_mul(&epoch_us, epoch_ms, 1000)) return false;
    } else if (!datetime_parse_iso_epoch_us(text, &epoch_us)) {
        return false;
    }
    return datetime_from_epoch_us(epoch_us, datetime);
}

/* Formatting. Each write_* function returns the position after its output. */

static char *write_number(char *out, int64_t number, int min_digits) {
    int digit_count = 1;
    for (int64_t quotient = number; quotient >= 10; quotient /= 10) digit_count++;
    if (digit_count < min_digits) digit_count = min_digits;
    for (int i = digit_count - 1; i >= 0; i--) {
        out[i] = (char)('0' + number % 10);
        number /= 10;
    }
    return out + digit_count;
}

static char *write_date(char *out, const struct datetime *datetime) {
    if (datetime->year < 0) *out++ = '-';
    if (datetime->year > MAX_FOUR_DIGIT_YEAR) *out++ = '+';
    out = write_number(out, datetime->year < 0 ? -datetime->year : datetime->year, 4);
    *out++ = '-';
    out = write_number(out, datetime->month, 2);
    *out++ = '-';
    return write_number(out, datetime->day, 2);
}

static char *write_time(char *out, const struct datetime *datetime, int fraction_digits) {
    out = write_number(out, datetime->hour, 2);
    *out++ = ':';
    out = write_number(out, datetime->minute, 2);
    *out++ = ':';
    char *point = write_number(out, datetime->second, 2);
    *point = '.';
    char *fraction = point + 1;
    char *end = write_number(fraction, datetime->microsecond, MICROSECOND_DIGITS);
    if (fraction_digits == DATETIME_SHORTEST_FRACTION) {
        while (end > fraction && end[-1] == '0') end--;
    } else if (end - fraction > fraction_digits) {
        end = fraction + fraction_digits;
    }
    return end == fraction ? point : end;
}

struct slice datetime_format_iso(struct arena *arena, const struct datetime *datetime, enum datetime_parts parts,
                                 int fraction_digits) {
    /* Space for the seven fields and the Z, each with a separator. */
    constexpr size_t MAX_LENGTH = (size_t)8 * (MAX_FIELD_DIGITS + 1);
    char *start = arena_allocate(arena, MAX_LENGTH);
    char *out = start;
    if (parts != DATETIME_TIME) out = write_date(out, datetime);
    if (parts == DATETIME_DATE_AND_TIME) *out++ = 'T';
    if (parts != DATETIME_DATE) out = write_time(out, datetime, fraction_digits);
    *out++ = 'Z';
    return slice_from_range(start, out);
}
