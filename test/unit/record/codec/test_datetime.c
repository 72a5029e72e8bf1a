#include "walrelay/record/codec/datetime.h"

#include "support/suite.h"

constexpr int64_t REJECTED = INT64_MIN;

static const struct iso_case {
    const char *text; /* also the test's name */
    int64_t expected_us;
} iso_cases[] = {
    {.text = "1970-01-01T00:00Z", .expected_us = 0},
    {.text = "1970-01-01 01:00:00.5+01", .expected_us = 500000},
    {.text = "1970-01-01t00:00:00-0130", .expected_us = 5400000000},
    {.text = "1969-12-31T23:59:59.999999000000z", .expected_us = -1},
    {.text = "2000-02-29T00:00:00+00:00", .expected_us = 951782400000000},
    {.text = "0001-01-01T00:00:00Z", .expected_us = -62135596800000000},
    {.text = "9999-12-31T23:59:59.999999Z", .expected_us = 253402300799999999},
    {.text = "1900-02-29T00:00Z", .expected_us = REJECTED},
    {.text = "2027-04-31T00:00Z", .expected_us = REJECTED},
    {.text = "2027-00-01T00:00Z", .expected_us = REJECTED},
    {.text = "2027-13-01T00:00Z", .expected_us = REJECTED},
    {.text = "2027-01-01T24:00Z", .expected_us = REJECTED},
    {.text = "2016-12-31T23:59:60Z", .expected_us = REJECTED},
    {.text = "2027-01-01T00:00:00.Z", .expected_us = REJECTED},
    {.text = "2027-01-01T00:00+01:", .expected_us = REJECTED},
    {.text = "2027-01-01T00:00+01:00[Europe/Paris]", .expected_us = REJECTED},
    {.text = "2027-01-01", .expected_us = REJECTED},
};

static const struct postgres_case {
    const char *text;     /* also the test's name */
    const char *expected; /* in ISO 8601; nullptr when `text` is rejected */
} postgres_cases[] = {
    {.text = "2027-01-31 14:00:00.50+00", .expected = "2027-01-31T14:00:00.5Z"},
    {.text = "2027-01-31", .expected = "2027-01-31T00:00:00Z"},
    {.text = "24:00:00", .expected = "1970-01-01T24:00:00Z"},
    {.text = "0044-03-15 BC", .expected = "-0043-03-15T00:00:00Z"},
    {.text = "10000-01-01 00:00:00", .expected = "+10000-01-01T00:00:00Z"},
    {.text = "infinity"},
    {.text = "2027-01-31 14:00:00+01"},
    {.text = "2027-01-31 14:00:00.1234567"},
};

static void check_iso(void **state) {
    const struct iso_case *row = *state;
    struct iso_timestamp timestamp;
    int64_t epoch_us = REJECTED;
    if (datetime_parse_iso(slice_from_string(row->text), DATETIME_DATE_AND_TIME, &timestamp))
        assert_true(iso_timestamp_to_epoch_units(&timestamp, 6, &epoch_us));
    assert_int_equal(epoch_us, row->expected_us);
}

static void check_postgres(void **state) {
    const struct postgres_case *row = *state;
    struct arena arena = {};
    struct datetime datetime;
    struct slice formatted = {};
    if (datetime_parse_postgres(slice_from_string(row->text), &datetime))
        formatted = datetime_format_iso(&arena, &datetime, DATETIME_DATE_AND_TIME, DATETIME_SHORTEST_FRACTION);
    assert_slice(formatted, slice_from_string(row->expected));
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, iso_cases, check_iso);
    SUITE_ADD_TABLE(&suite, postgres_cases, check_postgres);
    return suite_run(&suite, "datetime");
}
