#include "walrelay/base/error.h"

#include "support/suite.h"

static void set_every_field(struct error *error) {
    error_set(error, ERROR_TRANSIENT, "timed out");
    error_set_hint(error, "Retry.");
    error_set_code(error, ERROR_CODE_TIMEOUT);
    error_set_default_cause(error, CAUSE_KAFKA);
}

static void test_add_context_keeps_other_fields(void **) {
    struct error error;
    set_every_field(&error);
    error_add_context(&error, "topic %s", "orders");
    assert_error(&error, ERROR_TRANSIENT, "topic orders: timed out", "Retry.");
    assert_int_equal(error.code, ERROR_CODE_TIMEOUT);
    assert_int_equal(error.cause, CAUSE_KAFKA);
}

static void test_set_resets_other_fields(void **) {
    struct error error;
    set_every_field(&error);
    error_set(&error, ERROR_USAGE, "%s again", error.message);
    assert_error(&error, ERROR_USAGE, "timed out again", "");
    assert_int_equal(error.code, ERROR_CODE_NONE);
    assert_int_equal(error.cause, CAUSE_NONE);
}

static void test_truncation_does_not_split_character(void **) {
    struct error error;
    error_set(&error, ERROR_USAGE, "%0*dé", ERROR_TEXT_SIZE - 2, 0);
    assert_int_equal(strlen(error.message), ERROR_TEXT_SIZE - 2);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_add_context_keeps_other_fields);
    SUITE_ADD(&suite, test_set_resets_other_fields);
    SUITE_ADD(&suite, test_truncation_does_not_split_character);
    return suite_run(&suite, "error");
}
