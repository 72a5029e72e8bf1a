#include "walrelay/record/codec/float_format.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "walrelay/record/codec/nearest_double.h"

constexpr size_t MAX_STORED_DIGITS = 40;
constexpr size_t PRINTF_BUFFER_SIZE = MAX_STORED_DIGITS + 16;
/* Java prints an exponent for numbers outside this range of exponents. */
constexpr long MIN_PLAIN_EXPONENT = -3;
constexpr long MAX_PLAIN_EXPONENT = 6;
/* Further digits of a larger exponent are ignored, which prevents overflow. */
constexpr long MAX_PARSED_EXPONENT = 100'000;

/* d.ddd times 10^exponent, without leading or trailing zeros. Zero has no digits. */
struct scientific_number {
    bool is_negative;
    size_t digit_count; /* may exceed MAX_STORED_DIGITS */
    long exponent;
    char digits[MAX_STORED_DIGITS];
};

/* Parses the optional "e+12" between `position` and `end`. */
static long parse_exponent(const char *position, const char *end) {
    long magnitude = 0;
    bool is_negative = false;
    for (; position < end && magnitude < MAX_PARSED_EXPONENT; position++) {
        if (*position == '-') is_negative = true;
        if (isdigit((unsigned char)*position)) magnitude = magnitude * 10 + (*position - '0');
    }
    return is_negative ? -magnitude : magnitude;
}

static struct scientific_number parse_decimal(struct slice text) {
    struct scientific_number number = {.is_negative = text.len && *text.ptr == '-', .exponent = -1};
    const char *position = text.ptr;
    const char *end = text.ptr + text.len;
    size_t significant_count = 0; /* includes trailing zeros */
    bool is_in_fraction = false;
    for (; position < end && *position != 'e' && *position != 'E'; position++) {
        is_in_fraction |= *position == '.';
        if (!isdigit((unsigned char)*position)) continue;
        if (significant_count == 0 && *position == '0') {
            number.exponent -= is_in_fraction;
            continue;
        }
        number.exponent += !is_in_fraction;
        if (significant_count < MAX_STORED_DIGITS) number.digits[significant_count] = *position;
        significant_count++;
        if (*position != '0') number.digit_count = significant_count;
    }
    number.exponent = number.digit_count ? number.exponent + parse_exponent(position, end) : 0;
    return number;
}

/* Double.toString's notation always has at least one digit on each side of the point. */
static struct slice format_number(struct arena *arena, const struct scientific_number *number) {
    constexpr size_t MAX_LENGTH = MAX_STORED_DIGITS + 32;
    char *start = arena_allocate(arena, MAX_LENGTH);
    char *out = start;
    bool has_exponent = number->exponent < MIN_PLAIN_EXPONENT || number->exponent > MAX_PLAIN_EXPONENT;
    long units_index = has_exponent ? 0 : number->exponent; /* of the digit before the point; may be out of range */
    long digit_count = (long)min_u64(number->digit_count, MAX_STORED_DIGITS);
    if (number->is_negative) *out++ = '-';
    for (long i = units_index < 0 ? units_index : 0; i < digit_count || i <= units_index + 1; i++) {
        *out++ = (char)(i >= 0 && i < digit_count ? number->digits[i] : '0');
        if (i == units_index) *out++ = '.';
    }
    if (has_exponent) out += snprintf(out, MAX_LENGTH - (size_t)(out - start), "E%ld", number->exponent);
    return slice_from_range(start, out);
}

struct slice float_format_java_notation(struct arena *arena, struct slice text) {
    /* PostgreSQL and Java spell NaN and the infinities alike. */
    if (text.len == 0 || isalpha((unsigned char)text.ptr[text.len - 1])) return text;
    struct scientific_number number = parse_decimal(text);
    return format_number(arena, &number);
}

static double parse_nearest(const char *text, bool is_single_precision) {
    return is_single_precision ? (double)strtof(text, nullptr) : strtod(text, nullptr);
}

static void print_significant_digits(double value, size_t digit_count, char text[PRINTF_BUFFER_SIZE]) {
    snprintf(text, PRINTF_BUFFER_SIZE, "%.*e", (int)digit_count - 1, value);
}

/* Formats `value` with the fewest digits that identify it. */
static struct slice format_shortest(struct arena *arena, double value, bool is_single_precision) {
    if (isnan(value)) return slice_from_string("NaN");
    if (isinf(value)) return slice_from_string(value < 0 ? "-Infinity" : "Infinity");

    /* If a normal number is identified by fewer than *_DIG digits, rounding to *_DIG gives those digits and zeros. That
     * does not hold for a subnormal number, where the search starts at Java's minimum of two digits. */
    size_t digit_count = is_single_precision ? FLT_DIG : DBL_DIG;
    if (fabs(value) < (is_single_precision ? FLT_MIN : DBL_MIN)) digit_count = 2;
    char text[PRINTF_BUFFER_SIZE];
    do {
        print_significant_digits(value, digit_count++, text);
    } while (parse_nearest(text, is_single_precision) != value);
    struct scientific_number number = parse_decimal(slice_from_string(text));
    return format_number(arena, &number);
}

struct slice float_format_nearest(struct arena *arena, struct slice text, bool is_single_precision) {
    return format_shortest(arena, parse_nearest(arena_copy(arena, text).ptr, is_single_precision), is_single_precision);
}

/* True when `number` has so few digits, and so small an exponent, that it must round-trip. */
static bool is_within_guaranteed_precision(const struct scientific_number *number, bool is_single_precision) {
    if (is_single_precision) return number->digit_count <= FLT_DIG && labs(number->exponent) < -FLT_MIN_10_EXP;
    return number->digit_count <= DBL_DIG && labs(number->exponent) < -DBL_MIN_10_EXP;
}

/* 0.10000000000000001 round-trips, being the double 0.1 printed with 17 digits. 9007199254740993.0 does not. */
static bool is_round_trip_exact(double value, const struct scientific_number *number) {
    if (number->digit_count > MAX_STORED_DIGITS || !isfinite(value)) return false;
    char text[PRINTF_BUFFER_SIZE];
    print_significant_digits(value, number->digit_count, text);
    struct scientific_number printed = parse_decimal(slice_from_string(text));
    if (printed.digit_count != number->digit_count || printed.exponent != number->exponent) return false;
    return memcmp(printed.digits, number->digits, number->digit_count) == 0;
}

static bool find_nearest_double(const struct scientific_number *number, struct nearest_double *nearest) {
    uint64_t digits = 0;
    for (size_t i = 0; i < min_u64(number->digit_count, NEAREST_DOUBLE_MAX_DIGITS); i++)
        digits = digits * 10 + (uint64_t)(number->digits[i] - '0');
    return nearest_double_find(digits, number->digit_count, (long)number->digit_count - 1 - number->exponent, nearest);
}

/* `digits` has as many digits as `number`, or one more when rounding carried into a power of ten. */
static void replace_digits(struct scientific_number *number, uint64_t digits) {
    for (size_t i = number->digit_count; i > 0; i--) {
        number->digits[i - 1] = (char)('0' + digits % 10);
        digits /= 10;
    }
    if (digits != 0) {
        number->digits[0] = '1';
        number->exponent++;
    }
    while (number->digits[number->digit_count - 1] == '0') number->digit_count--;
}

struct slice float_format_if_round_trips(struct arena *arena, struct slice text) {
    struct scientific_number number = parse_decimal(text);
    if (is_within_guaranteed_precision(&number, false)) return format_number(arena, &number);
    struct nearest_double nearest;
    if (find_nearest_double(&number, &nearest)) {
        if (!nearest.is_round_trip_exact) return text;
        replace_digits(&number, nearest.shortest_digits);
        return format_number(arena, &number);
    }
    double value = parse_nearest(arena_copy(arena, text).ptr, false);
    return is_round_trip_exact(value, &number) ? format_shortest(arena, value, false) : text;
}

bool float_parse_round_trip(struct arena *arena, struct slice text, bool is_single_precision, double *value) {
    struct scientific_number number = parse_decimal(text);
    struct nearest_double nearest;
    if (!is_single_precision && find_nearest_double(&number, &nearest)) {
        *value = number.is_negative ? -nearest.value : nearest.value;
        return nearest.is_round_trip_exact;
    }
    *value = parse_nearest(arena_copy(arena, text).ptr, is_single_precision);
    return is_within_guaranteed_precision(&number, is_single_precision) || is_round_trip_exact(*value, &number);
}

enum scale_result float_scale_to_integer(struct arena *arena, struct slice text, uint32_t scale, uint32_t precision,
                                         struct slice *digits) {
    struct scientific_number number = parse_decimal(text);
    long integer_length = number.digit_count ? number.exponent + 1 + (long)scale : 1;
    if (integer_length < (long)number.digit_count) return SCALE_INEXACT;
    if (integer_length > (long)precision) return SCALE_OVERFLOW;

    char *start = arena_allocate(arena, (size_t)integer_length + 1);
    char *out = start;
    if (number.is_negative) *out++ = '-';
    memset(out, '0', (size_t)integer_length);
    /* The digits are copied from `text`, because `number` stores only the first MAX_STORED_DIGITS. */
    size_t copied_count = 0;
    for (const char *position = text.ptr; copied_count < number.digit_count; position++)
        if (isdigit((unsigned char)*position) && (copied_count > 0 || *position != '0'))
            out[copied_count++] = *position;
    *digits = slice_from_range(start, out + integer_length);
    return SCALE_EXACT;
}
