#include "walrelay/record/codec/nearest_double.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/fixtures.h"
#include "support/suite.h"

constexpr int SAMPLE_COUNT = 200'000;
constexpr size_t TEXT_SIZE = 64;

static long double round_to_decimal_digits(double value, size_t digit_count) {
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "%.*e", (int)digit_count - 1, value);
    return strtold(text, nullptr);
}

static bool is_identified_by_digits(double value, size_t digit_count) {
    char text[TEXT_SIZE];
    snprintf(text, sizeof text, "%.*e", (int)digit_count - 1, value);
    return strtod(text, nullptr) == value;
}

/* Half of the results are the printed digits of a double, because few random numbers round-trip. */
static uint64_t generate_digits(uint64_t *rng, size_t digit_count, long scale) {
    char text[TEXT_SIZE];
    for (size_t i = 0; i < digit_count; i++)
        text[i] = (char)(i ? '0' + fixture_next_random(rng, 10) : '1' + fixture_next_random(rng, 8));
    snprintf(text + digit_count, sizeof text - digit_count, "e-%ld", scale);
    if (fixture_next_random(rng, 2)) snprintf(text, sizeof text, "%.*e", (int)digit_count - 1, strtod(text, nullptr));
    uint64_t digits = 0;
    for (size_t i = 0; text[i] != 'e'; i++)
        if (text[i] != '.') digits = digits * 10 + (uint64_t)(text[i] - '0');
    return digits;
}

static void test_results_match_strtod_and_printf(void **) {
    uint64_t rng = 1;
    int found_count = 0;
    int inexact_count = 0;
    int shortened_count = 0;
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        size_t digit_count =
            fixture_next_random(&rng, 4) ? 15 + fixture_next_random(&rng, 4) : 1 + fixture_next_random(&rng, 15);
        long scale = (long)fixture_next_random(&rng, 30);
        uint64_t digits = generate_digits(&rng, digit_count, scale);
        struct nearest_double nearest;
        if (!nearest_double_find(digits, digit_count, scale, &nearest)) continue;
        found_count++;

        char text[TEXT_SIZE];
        snprintf(text, sizeof text, "%" PRIu64 "e-%ld", digits, scale);
        double expected = strtod(text, nullptr);
        assert_true(nearest.value == expected);
        assert_int_equal(nearest.is_round_trip_exact,
                         round_to_decimal_digits(expected, digit_count) == strtold(text, nullptr));
        if (!nearest.is_round_trip_exact) {
            inexact_count++;
            continue;
        }
        size_t min_digit_count = DBL_DIG;
        while (!is_identified_by_digits(expected, min_digit_count)) min_digit_count++;
        snprintf(text, sizeof text, "%" PRIu64 "e-%ld", nearest.shortest_digits, scale);
        assert_true(round_to_decimal_digits(expected, min_digit_count) == strtold(text, nullptr));
        shortened_count += nearest.shortest_digits != digits;
    }
    /* Each path must be exercised often. */
    assert_true(found_count > SAMPLE_COUNT * 3 / 4);
    assert_true(inexact_count > SAMPLE_COUNT / 20);
    assert_true(shortened_count > SAMPLE_COUNT / 20);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_results_match_strtod_and_printf);
    return suite_run(&suite, "nearest_double");
}
