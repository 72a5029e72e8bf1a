/* Builds a list of cmocka tests at run time, so that each row of a table is a separately named test. Also has the
 * assertions that all unit tests share. Main thread only. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "walrelay/base/error.h"
#include "walrelay/base/slice.h"

/* A zero-initialised suite is empty. */
struct suite {
    struct CMUnitTest *tests;
    size_t count;
};

/* Adds one test for each element of the array `rows`. A row's first member is the test's name, and `check` receives
 * the row in `*state`. */
#define SUITE_ADD_TABLE(suite, rows, check) suite_add_rows(suite, rows, COUNT_OF(rows), sizeof((rows)[0]), check)
/* Adds the function `test` under its own name. */
#define SUITE_ADD(suite, test) suite_add(suite, #test, test, nullptr)

/* Adds one test, which receives `state` in `*state`. Borrows `name` and `state`. */
void suite_add(struct suite *suite, const char *name, CMUnitTestFunction test, const void *state);
/* The implementation of SUITE_ADD_TABLE. Borrows `rows`. */
void suite_add_rows(struct suite *suite, const void *rows, size_t row_count, size_t row_size, CMUnitTestFunction check);
/* Runs the tests, frees `suite` and returns the program's exit code. */
int suite_run(struct suite *suite, const char *name);

/* Asserts that `error` has exactly this kind, message and hint. */
void assert_error(const struct error *error, enum error_kind kind, const char *message, const char *hint);
/* Asserts that the slices are equal. A null slice differs from an empty one. */
void assert_slice(struct slice actual, struct slice expected);
/* Asserts that the strings are equal, or both nullptr. */
void assert_nullable_string(const char *actual, const char *expected);
