/* A number is converted exactly or rejected. Each row's input is also the test's name. */
#include "walrelay/record/codec/float_format.h"

#include "support/suite.h"

static const struct scale_case {
    const char *text;
    enum scale_result result;
    const char *digits; /* at scale 2 and precision 5 */
} scale_cases[] = {
    {.text = "19.99", .result = SCALE_EXACT, .digits = "1999"},
    {.text = "-0.01", .result = SCALE_EXACT, .digits = "-1"},
    {.text = "999.99000", .result = SCALE_EXACT, .digits = "99999"},
    {.text = "0.001E+3", .result = SCALE_EXACT, .digits = "100"},
    {.text = "10100e-4", .result = SCALE_EXACT, .digits = "101"},
    {.text = "0e99999999999999999999", .result = SCALE_EXACT, .digits = "0"},
    {.text = "1000", .result = SCALE_OVERFLOW},
    {.text = "1e99999999999999999999", .result = SCALE_OVERFLOW},
    {.text = "0.005", .result = SCALE_INEXACT},
    {.text = "1.000000000000000000000000000000000000000000000001", .result = SCALE_INEXACT},
    {.text = "1e-99999999999999999999", .result = SCALE_INEXACT},
};

static const struct round_trip_case {
    const char *text;
    bool is_float;
    bool is_double;
    double value;
} round_trip_cases[] = {
    {.text = "19.99", .is_float = true, .is_double = true, .value = 19.99},
    {.text = "16777217", .is_float = false, .is_double = true, .value = 16777217},
    {.text = "0.10000000000000001", .is_float = false, .is_double = true, .value = 0.1},
    {.text = "3.4028235e38", .is_float = true, .is_double = true, .value = 3.4028235e38},
    {.text = "3.5e38", .is_float = false, .is_double = true, .value = 3.5e38},
    {.text = "5e-324", .is_float = false, .is_double = true, .value = 5e-324},
    {.text = "1.7976931348623157e308", .is_float = false, .is_double = true, .value = 1.7976931348623157e308},
    {.text = "9007199254740993", .is_float = false, .is_double = false},
    {.text = "1.8e308", .is_float = false, .is_double = false},
    {.text = "1e-400", .is_float = false, .is_double = false},
    {.text = "3e-324", .is_float = false, .is_double = false},
};

static void check_scale(void **state) {
    const struct scale_case *row = *state;
    struct arena arena = {};
    struct slice digits;
    assert_int_equal(float_scale_to_integer(&arena, slice_from_string(row->text), 2, 5, &digits), row->result);
    if (row->digits) assert_slice(digits, slice_from_string(row->digits));
    arena_free(&arena);
}

static void check_round_trip(void **state) {
    const struct round_trip_case *row = *state;
    struct arena arena = {};
    double value;
    assert_int_equal(float_parse_round_trip(&arena, slice_from_string(row->text), true, &value), row->is_float);
    if (row->is_float) assert_true(value == (double)(float)row->value);
    assert_int_equal(float_parse_round_trip(&arena, slice_from_string(row->text), false, &value), row->is_double);
    if (row->is_double) assert_true(value == row->value);
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, scale_cases, check_scale);
    SUITE_ADD_TABLE(&suite, round_trip_cases, check_round_trip);
    return suite_run(&suite, "float_format");
}
