#include "support/suite.h"

#include "walrelay/command/instant.h"

constexpr int64_t SECOND_US = 1'000'000;
constexpr int64_t HOUR_US = 3'600 * SECOND_US;
constexpr int64_t YEAR_2020_US = 1'577'836'800 * SECOND_US;

static const struct valid_case {
    const char *name;
    const char *text;
    struct instant expected;
} valid_cases[] = {
    {.name = "age", .text = "2h", .expected = {.is_relative = true, .offset_us = -2 * HOUR_US}},
    {.name = "age with whitespace", .text = " 1s ", .expected = {.is_relative = true, .offset_us = -SECOND_US}},
    {.name = "maximum age", .text = "36525d", .expected = {.is_relative = true, .offset_us = -HOUR_US * 24 * 36'525}},
    {.name = "date is midnight UTC", .text = "2020-01-01", .expected = {.offset_us = YEAR_2020_US}},
    {.name = "time without offset is UTC",
     .text = "2020-01-01T03:00",
     .expected = {.offset_us = YEAR_2020_US + 3 * HOUR_US}},
    {.name = "time with offset",
     .text = "2020-01-01T05:30+02:30",
     .expected = {.offset_us = YEAR_2020_US + 3 * HOUR_US}},
    {.name = "microseconds", .text = "2020-01-01 00:00:00.000001Z", .expected = {.offset_us = YEAR_2020_US + 1}},
};

static const struct invalid_case {
    const char *name;
    const char *text;
} invalid_cases[] = {
    {.name = "empty text", .text = ""},
    {.name = "number without unit", .text = "5"},
    {.name = "age above 100 years", .text = "36526d"},
    {.name = "word", .text = "yesterday"},
    {.name = "day out of range", .text = "2027-02-30"},
    {.name = "hour without minutes", .text = "2027-01-31T14"},
    {.name = "time zone name", .text = "2027-01-31 14:00 CET"},
};

static void test_valid_text_is_parsed(void **state) {
    const struct valid_case *test_case = *state;
    struct instant actual;
    assert_true(instant_parse(test_case->text, &actual));
    assert_int_equal(actual.is_relative, test_case->expected.is_relative);
    assert_int_equal(actual.offset_us, test_case->expected.offset_us);
}

static void test_invalid_text_is_rejected(void **state) {
    const struct invalid_case *test_case = *state;
    struct instant actual;
    assert_false(instant_parse(test_case->text, &actual));
}

static void test_age_is_compared_relative_to_current_time(void **) {
    struct instant one_hour_ago = {.is_relative = true, .offset_us = -HOUR_US};
    struct instant absolute = {.offset_us = YEAR_2020_US};
    assert_true(instant_is_before(one_hour_ago, absolute, YEAR_2020_US));
    assert_false(instant_is_before(one_hour_ago, absolute, YEAR_2020_US + HOUR_US));
    assert_true(instant_is_before(absolute, one_hour_ago, YEAR_2020_US + 2 * HOUR_US));
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, valid_cases, test_valid_text_is_parsed);
    SUITE_ADD_TABLE(&suite, invalid_cases, test_invalid_text_is_rejected);
    SUITE_ADD(&suite, test_age_is_compared_relative_to_current_time);
    return suite_run(&suite, "instant");
}
