#include "walrelay/record/codec/json_parser.h"

#include "support/suite.h"

static const struct syntax_case {
    const char *text; /* also the test's name */
    bool is_valid;
} syntax_cases[] = {
    {.text = " {\"a\" : [1, -0.5e+3, true, false, null, \"\\u00e9\\n\"], \"b\": {}} ", .is_valid = true},
    {.text = "\"\\ud800\"", .is_valid = true},
    {.text = "-0", .is_valid = true},
    {.text = " "},
    {.text = "01"},
    {.text = "1."},
    {.text = "1e"},
    {.text = "-"},
    {.text = "tru"},
    {.text = "1 2"},
    {.text = "[1,]"},
    {.text = "[1}"},
    {.text = "{\"a\":1,}"},
    {.text = "{\"a\" 1}"},
    {.text = "{a:1}"},
    {.text = "\"\\x\""},
    {.text = "\"\\u12\""},
    {.text = "\"\t\""},
    {.text = "\"a\\"},
};

static void check_syntax(void **state) {
    const struct syntax_case *row = *state;
    struct arena arena = {};
    struct value value;
    struct slice text = slice_from_string(row->text);
    assert_int_equal(json_parse_document(&arena, text, &value), row->is_valid ? JSON_PARSED : JSON_INVALID);
    assert_int_equal(json_is_document(text), row->is_valid);
    arena_free(&arena);
}

static void test_object_reformats_numbers_and_ignores_trailing_text(void **) {
    struct arena arena = {};
    struct value object;
    struct slice text = slice_from_string("{\"a\":1,\"b\":-0,\"a\":1.50e7} trailing");
    assert_int_equal(json_parse_object(&arena, text, false, &object), JSON_PARSED);
    assert_int_equal(object.members.count, 2);
    assert_slice(object.members.entries[0].name, slice_from_string("a"));
    assert_slice(value_get_member(&object, slice_from_string("a"), 0)->text, slice_from_string("1.5E7"));
    assert_slice(value_get_member(&object, slice_from_string("b"), 1)->text, slice_from_string("0"));
    arena_free(&arena);
}

static void test_number_length_limit_applies_only_to_parsing(void **) {
    struct arena arena = {};
    struct value value;
    struct slice text = slice_from_string(arena_printf(&arena, "1%01000d", 0));
    assert_int_equal(json_parse_document(&arena, text, &value), JSON_INVALID);
    assert_true(json_is_document(text));
    arena_free(&arena);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, syntax_cases, check_syntax);
    SUITE_ADD(&suite, test_object_reformats_numbers_and_ignores_trailing_text);
    SUITE_ADD(&suite, test_number_length_limit_applies_only_to_parsing);
    return suite_run(&suite, "json_parser");
}
