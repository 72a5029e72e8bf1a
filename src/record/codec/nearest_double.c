/* All quantities are integers, in units of 10^-scale / 2^shift. In these units the decimal is `digits` << shift, and
 * the doubles near it are the multiples of 5^scale. That spacing is odd, so no decimal lies halfway between two
 * doubles. */
#include "walrelay/record/codec/nearest_double.h"

#include <float.h>
#include <math.h>

constexpr long MAX_SCALE = 27; /* 5^27 has 63 bits */

__extension__ typedef unsigned __int128 uint128;

/* `number` must not be zero. */
static int count_bits(uint64_t number) {
    return 64 - __builtin_clzll(number);
}

static uint64_t compute_power(uint64_t base, size_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1) {
        result *= exponent & 1 ? base : 1;
        base *= base;
    }
    return result;
}

/* Returns twice the distance between `a` and `b`, so that comparing it with half of an odd interval needs no division.
 */
static uint128 get_doubled_distance(uint128 a, uint128 b) {
    return 2 * (a > b ? a - b : b - a);
}

bool nearest_double_find(uint64_t digits, size_t digit_count, long scale, struct nearest_double *nearest) {
    if (digits == 0 || digit_count > NEAREST_DOUBLE_MAX_DIGITS || scale < 0 || scale > MAX_SCALE) return false;
    uint64_t spacing = compute_power(5, (size_t)scale);

    /* Choose the shift that gives the mantissa exactly DBL_MANT_DIG bits. */
    int shift = DBL_MANT_DIG - count_bits(digits) + count_bits(spacing);
    if (shift < 2) return false;
    if ((uint128)digits << shift >= (uint128)spacing << DBL_MANT_DIG) shift--;
    uint128 decimal = (uint128)digits << shift;
    uint64_t mantissa = (uint64_t)((decimal + spacing / 2) / spacing);
    /* Just below a power of two the spacing of doubles halves, which the search below does not handle. */
    bool is_power_of_two = (mantissa & (mantissa - 1)) == 0;
    if (digit_count > DBL_DIG && is_power_of_two) return false;

    uint128 double_value = (uint128)mantissa * spacing;
    uint128 doubled_error = get_doubled_distance(double_value, decimal);
    uint128 last_digit_unit = (uint128)1 << shift;
    *nearest = (struct nearest_double){
        .value = ldexp((double)mantissa, -shift - (int)scale),
        .is_round_trip_exact = doubled_error < last_digit_unit,
        .shortest_digits = digits,
    };

    /* Find the fewest digits that still identify the double. */
    for (size_t kept_digits = DBL_DIG; nearest->is_round_trip_exact && kept_digits < digit_count; kept_digits++) {
        uint64_t step = compute_power(10, digit_count - kept_digits);
        uint64_t rounded = ((uint64_t)(double_value >> shift) + step / 2) / step * step;
        uint128 doubled_distance = get_doubled_distance(double_value, (uint128)rounded << shift);
        if (doubled_distance == step * last_digit_unit) return false; /* a tie, which printf rounds to even */
        if (doubled_distance > spacing) continue;
        nearest->shortest_digits = rounded;
        break;
    }
    return doubled_error != last_digit_unit; /* also a tie */
}
