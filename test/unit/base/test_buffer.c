#include "walrelay/base/buffer.h"

#include "support/suite.h"

static const struct printable_case {
    const char *name;
    const char *text;
    const char *expected;
} printable_cases[] = {
    {.name = "control characters are escaped", .text = "a\nb\x1b\x7f", .expected = "a\\x0ab\\x1b\\x7f"},
    {.name = "UTF-8 and percent signs are kept", .text = "café %s", .expected = "café %s"},
};

static void check_printable(void **state) {
    const struct printable_case *row = *state;
    struct buffer line = {};
    buffer_append_printable(&line, slice_from_string(row->text));
    assert_string_equal(buffer_get_string(&line), row->expected);
    buffer_free(&line);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, printable_cases, check_printable);
    return suite_run(&suite, "buffer");
}
