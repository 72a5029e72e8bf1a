/* Tests the parser of COPY's text format, on rows of two columns. */
#include <stdlib.h>

#include "support/suite.h"
#include "walrelay/postgres/copy.h"

struct row_case {
    const char *name;
    const char *row;
    const char *expected_values[2];
    bool is_malformed;
};

static const struct row_case cases[] = {
    {.name = "plain values", .row = "7\torder\n", .expected_values = {"7", "order"}},
    {.name = "NULL differs from an empty value", .row = "\\N\t\n", .expected_values = {nullptr, ""}},
    {.name = "an escaped backslash before N is text", .row = "\\\\N\t\\\\\n", .expected_values = {"\\N", "\\"}},
    {.name = "control characters", .row = "a\\tb\\nc\t\\b\\f\\r\\v\n", .expected_values = {"a\tb\nc", "\b\f\r\v"}},
    {.name = "no bytes", .row = "", .is_malformed = true},
    {.name = "no line end", .row = "7\torder", .is_malformed = true},
    {.name = "too few columns", .row = "7\n", .is_malformed = true},
    {.name = "too many columns", .row = "7\ta\tb\n", .is_malformed = true},
    {.name = "a backslash at the end of a value", .row = "7\\\ta\n", .is_malformed = true},
    {.name = "an unknown escape", .row = "7\t\\\xff\n", .is_malformed = true},
};

static void check_row(void **state) {
    const struct row_case *test_case = *state;
    char *row = memory_copy_string(test_case->row);
    struct slice values[2];
    assert_int_equal(copy_parse_row(row, strlen(row), values, COUNT_OF(values)), !test_case->is_malformed);
    for (size_t i = 0; !test_case->is_malformed && i < COUNT_OF(values); i++)
        assert_slice(values[i], slice_from_string(test_case->expected_values[i]));
    free(row);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_row);
    return suite_run(&suite, "copy");
}
