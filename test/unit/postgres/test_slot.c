#include "walrelay/postgres/slot.h"

#include "support/suite.h"

#define X9 "xxxxxxxxx"
#define X54 X9 X9 X9 X9 X9 X9

static const struct validation_case {
    const char *name;
    const char *slot;
    bool is_valid;
} VALIDATION_CASES[] = {
    {.name = "letters, digits and underscores are valid", .slot = "relay_2", .is_valid = true},
    {.name = "63 characters are valid", .slot = X54 X9, .is_valid = true},
    {.name = "64 characters are invalid", .slot = X54 X9 "x"},
    {.name = "an empty name is invalid", .slot = ""},
    {.name = "an upper-case letter is invalid", .slot = "Relay"},
    {.name = "a hyphen is invalid", .slot = "my-slot"},
    {.name = "a quote is invalid", .slot = "a'b"},
};

static const struct default_name_case {
    const char *name;
    const char *database;
    const char *expected;
} DEFAULT_NAME_CASES[] = {
    {.name = "the default name contains the database", .database = "shop", .expected = "walrelay_shop"},
    {.name = "letters are lower-cased and punctuation is replaced",
     .database = "My-Shop 2",
     .expected = "walrelay_my_shop_2"},
    {.name = "each non-ASCII byte is replaced", .database = "café", .expected = "walrelay_caf__"},
    {.name = "a long database name is truncated", .database = X54 X9, .expected = "walrelay_" X54},
};

static const struct staging_case {
    const char *name;
    const char *slots[2];
} STAGING_CASES[] = {
    {.name = "short names have distinct staging names", .slots = {"a", "b"}},
    {.name = "names that differ only in length have distinct staging names", .slots = {X54 "x", X54 "xx"}},
    {.name = "names that differ only in the last character have distinct staging names",
     .slots = {X54 "12345678a", X54 "12345678b"}},
};

static void check_validation(void **state) {
    const struct validation_case *test_case = *state;
    struct error error = {};
    assert_int_equal(slot_validate_name(test_case->slot, &error), test_case->is_valid);
    if (test_case->is_valid) return;
    struct error expected;
    error_set(&expected, ERROR_USAGE, "--slot \"%s\" is not a name that PostgreSQL allows", test_case->slot);
    assert_error(&error, ERROR_USAGE, expected.message, "Use 1 to 63 lower-case letters, digits and underscores.");
}

static void check_default_name(void **state) {
    const struct default_name_case *test_case = *state;
    char slot[NAME_SIZE];
    slot_resolve_name(nullptr, test_case->database, slot);
    assert_string_equal(slot, test_case->expected);
}

static void check_staging_names(void **state) {
    const struct staging_case *test_case = *state;
    char staging_names[2][NAME_SIZE];
    struct error error;
    for (size_t i = 0; i < 2; i++) {
        slot_get_staging_name(test_case->slots[i], staging_names[i]);
        assert_true(slot_validate_name(staging_names[i], &error));
        assert_string_not_equal(staging_names[i], test_case->slots[i]);
    }
    assert_string_not_equal(staging_names[0], staging_names[1]);
}

/* 0xe40c292c is the published 32-bit FNV-1a test vector for "a". */
static void test_staging_name_is_stable([[maybe_unused]] void **state) {
    char staging_name[NAME_SIZE];
    slot_get_staging_name("a", staging_name);
    assert_string_equal(staging_name, "a_e40c292c_staging");
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, VALIDATION_CASES, check_validation);
    SUITE_ADD_TABLE(&suite, DEFAULT_NAME_CASES, check_default_name);
    SUITE_ADD_TABLE(&suite, STAGING_CASES, check_staging_names);
    SUITE_ADD(&suite, test_staging_name_is_stable);
    return suite_run(&suite, "postgres/slot");
}
