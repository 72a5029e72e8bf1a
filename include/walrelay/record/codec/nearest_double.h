/* The fast path of float_format: finds the double nearest to a decimal of moderate size in exact integer arithmetic.
 * strtod and printf give the same results for every number, but are ten times slower. No I/O; any thread. */
#pragma once

#include "walrelay/base/memory.h"

/* The largest number of decimal digits that always fits in a uint64_t. */
constexpr size_t NEAREST_DOUBLE_MAX_DIGITS = 19;

struct nearest_double {
    double value;
    bool is_round_trip_exact; /* printing `value` with the same number of digits gives the same digits */
    /* With `is_round_trip_exact`, the digits rounded to the fewest that still identify `value`, and padded with zeros
     * to their length. */
    uint64_t shortest_digits;
};

/* Finds the double nearest to `digits` / 10^`scale`, where `digits` has `digit_count` decimal digits. Returns false
 * when the fast path does not apply, and the caller must use strtod. */
[[nodiscard]] bool nearest_double_find(uint64_t digits, size_t digit_count, long scale, struct nearest_double *nearest);
