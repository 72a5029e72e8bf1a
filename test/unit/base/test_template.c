#include "walrelay/base/template.h"

#include "support/suite.h"

static const struct expansion_case {
    const char *name;
    const char *template;
    const char *expected;
    enum template_result result;
    const char *failed_placeholder;
} expansion_cases[] = {
    {.name = "no placeholder", .template = "a$b{c}", .expected = "a$b{c}"},
    {.name = "repeated placeholders", .template = "${topic}.${topic}-value", .expected = "orders.orders-value"},
    {.name = "a value is not expanded again", .template = "${nested}", .expected = "${topic}"},
    {.name = "an unknown variable",
     .template = "a.${top}.b",
     .expected = "a.",
     .result = TEMPLATE_UNKNOWN_VARIABLE,
     .failed_placeholder = "${top}"},
    {.name = "an unterminated placeholder",
     .template = "a.${topic",
     .expected = "a.",
     .result = TEMPLATE_UNKNOWN_VARIABLE,
     .failed_placeholder = "${topic"},
    {.name = "a null variable",
     .template = "${topic}.${null}",
     .expected = "orders.",
     .result = TEMPLATE_NULL_VARIABLE,
     .failed_placeholder = "${null}"},
};

static void check_expansion(void **state) {
    const struct expansion_case *row = *state;
    const struct template_variable variables[] = {
        {.name = "topic", .value = slice_from_string("orders")},
        {.name = "nested", .value = slice_from_string("${topic}")},
        {.name = "null"},
    };
    struct buffer out = {};
    struct slice failed_placeholder = {};
    assert_int_equal(template_expand(row->template, variables, COUNT_OF(variables), &out, &failed_placeholder),
                     row->result);
    assert_string_equal(buffer_get_string(&out), row->expected);
    assert_slice(failed_placeholder, slice_from_string(row->failed_placeholder));
    buffer_free(&out);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, expansion_cases, check_expansion);
    return suite_run(&suite, "template");
}
