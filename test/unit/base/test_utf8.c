#include "walrelay/base/utf8.h"

#include <jansson.h>

#include "support/hex.h"
#include "support/suite.h"

static const struct validity_case {
    const char *hex; /* also the test's name */
    bool is_valid;
} validity_cases[] = {
    {.hex = "007f", .is_valid = true},
    {.hex = "c280dfbf", .is_valid = true},
    {.hex = "e0a080ed9fbfee8080", .is_valid = true},
    {.hex = "f0908080f48fbfbf", .is_valid = true},
    {.hex = "61616161616161c3a9", .is_valid = true},
    {.hex = "616161616161616180", .is_valid = false},
    {.hex = "c0af", .is_valid = false},
    {.hex = "e09fbf", .is_valid = false},
    {.hex = "f08fbfbf", .is_valid = false},
    {.hex = "eda080", .is_valid = false},
    {.hex = "edbfbf", .is_valid = false},
    {.hex = "f4908080", .is_valid = false},
    {.hex = "f888808080", .is_valid = false},
    {.hex = "e282", .is_valid = false},
    {.hex = "c328", .is_valid = false},
};

static void check_validity(void **state) {
    const struct validity_case *row = *state;
    struct arena arena = {};
    assert_int_equal(utf8_is_valid(hex_decode_bytes(&arena, row->hex)), row->is_valid);
    arena_free(&arena);
}

static void test_json_string_escapes_only_invalid_bytes(void **) {
    json_t *string = utf8_create_json_string("é\xe9 \xe2\x82");
    assert_string_equal(json_string_value(string), "é\\xe9 \\xe2\\x82");
    json_decref(string);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, validity_cases, check_validity);
    SUITE_ADD(&suite, test_json_string_escapes_only_invalid_bytes);
    return suite_run(&suite, "utf8");
}
