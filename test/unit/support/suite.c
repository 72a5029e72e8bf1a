#include "suite.h"

#include <stdlib.h>

void suite_add(struct suite *suite, const char *name, CMUnitTestFunction test, const void *state) {
    suite->tests = memory_reallocate(suite->tests, (suite->count + 1) * sizeof *suite->tests);
    suite->tests[suite->count++] = (struct CMUnitTest){.name = name, .test_func = test, .initial_state = (void *)state};
}

void suite_add_rows(struct suite *suite, const void *rows, size_t row_count, size_t row_size,
                    CMUnitTestFunction check) {
    for (size_t i = 0; i < row_count; i++) {
        const void *row = (const char *)rows + i * row_size;
        suite_add(suite, *(const char *const *)row, check, row);
    }
}

int suite_run(struct suite *suite, const char *name) {
    int failure_count = _cmocka_run_group_tests(name, suite->tests, suite->count, nullptr, nullptr);
    free(suite->tests);
    return failure_count ? EXIT_FAILURE : EXIT_SUCCESS;
}

void assert_error(const struct error *error, enum error_kind kind, const char *message, const char *hint) {
    assert_string_equal(error->message, message);
    assert_string_equal(error->hint, hint);
    assert_int_equal(error->kind, kind);
}

void assert_slice(struct slice actual, struct slice expected) {
    if (!slice_equals(actual, expected))
        fail_msg("\"%.*s\" != \"%.*s\"", SLICE_FORMAT_ARGS(actual), SLICE_FORMAT_ARGS(expected));
}

void assert_nullable_string(const char *actual, const char *expected) {
    assert_slice(slice_from_string(actual), slice_from_string(expected));
}
