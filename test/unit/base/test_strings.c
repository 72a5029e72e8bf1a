#include "walrelay/base/strings.h"

#include "support/suite.h"

struct number_case {
    const char *name;
    const char *text;
    bool is_valid;
    uint64_t expected;
};

static const struct number_case integer_cases[] = {
    {.name = "zero", .text = "0", .is_valid = true, .expected = 0},
    {.name = "the largest integer", .text = "18446744073709551615", .is_valid = true, .expected = UINT64_MAX},
    {.name = "overflow in the last digit", .text = "18446744073709551616", .is_valid = false},
    {.name = "a digit too many", .text = "100000000000000000000", .is_valid = false},
    {.name = "no digits", .text = "", .is_valid = false},
    {.name = "a sign", .text = "-1", .is_valid = false},
    {.name = "a letter after digits", .text = "1x", .is_valid = false},
};

static const struct number_case duration_cases[] = {
    {.name = "milliseconds", .text = "250ms", .is_valid = true, .expected = 250},
    {.name = "seconds", .text = "30s", .is_valid = true, .expected = 30000},
    {.name = "minutes", .text = "5m", .is_valid = true, .expected = 300000},
    {.name = "hours, with a space and a capital", .text = "2 H", .is_valid = true, .expected = 7200000},
    {.name = "days", .text = "7d", .is_valid = true, .expected = 604800000},
    {.name = "a century", .text = "36525d", .is_valid = true, .expected = 3155760000000},
    {.name = "more than a century", .text = "36526d", .is_valid = false},
    {.name = "no unit", .text = "30", .is_valid = false},
    {.name = "no number", .text = "s", .is_valid = false},
    {.name = "a fraction", .text = "1.5s", .is_valid = false},
    {.name = "two units", .text = "1m30s", .is_valid = false},
};

static const struct trim_case {
    const char *name;
    const char *text;
    const char *expected;
} trim_cases[] = {
    {.name = "both ends are trimmed", .text = " \ta b\r\n", .expected = "a b"},
    {.name = "only whitespace gives an empty slice", .text = "  ", .expected = ""},
    {.name = "null stays null", .text = nullptr, .expected = nullptr},
};

static const struct comparison_case {
    const char *name;
    const char *a;
    const char *b;
    bool is_equal;
} comparison_cases[] = {
    {.name = "case and underscores are ignored", .a = "aggregate_id", .b = "AggregateID", .is_equal = true},
    {.name = "leading and trailing underscores are ignored", .a = "_id__", .b = "id", .is_equal = true},
    {.name = "a prefix is not equal", .a = "id", .b = "idx", .is_equal = false},
    {.name = "hyphens are significant", .a = "a-b", .b = "ab", .is_equal = false},
};

static void check_integer(void **state) {
    const struct number_case *row = *state;
    uint64_t value;
    assert_int_equal(slice_parse_u64(slice_from_string(row->text), &value), row->is_valid);
    if (row->is_valid) assert_int_equal(value, row->expected);
}

static void check_duration(void **state) {
    const struct number_case *row = *state;
    uint64_t duration_ms;
    assert_int_equal(string_parse_duration_ms(row->text, &duration_ms), row->is_valid);
    if (row->is_valid) assert_int_equal(duration_ms, row->expected);
}

static void check_trim(void **state) {
    const struct trim_case *row = *state;
    assert_slice(slice_trim(slice_from_string(row->text)), slice_from_string(row->expected));
}

static void check_comparison(void **state) {
    const struct comparison_case *row = *state;
    assert_int_equal(string_equals_normalized(row->a, row->b), row->is_equal);
    assert_int_equal(string_equals_normalized(row->b, row->a), row->is_equal);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, integer_cases, check_integer);
    SUITE_ADD_TABLE(&suite, duration_cases, check_duration);
    SUITE_ADD_TABLE(&suite, trim_cases, check_trim);
    SUITE_ADD_TABLE(&suite, comparison_cases, check_comparison);
    return suite_run(&suite, "strings");
}
