#include "walrelay/record/transform/topic_template.h"

#include "support/suite.h"

#define ROUTE "${routedByValue}"
#define NAME_RULE "a topic name has 1 to 249 of the characters a-z A-Z 0-9 . _ - and is not \".\" or \"..\""
#define INVALID_TOPIC(topic) "the topic would be \"" topic "\", but " NAME_RULE
#define INVALID_TEMPLATE(template) "--topic \"" template "\" does not expand to a valid topic name: " NAME_RULE
#define X49 "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
#define X100 X49 X49 "xx"
#define X249 X100 X100 X49

static const struct expansion_case {
    const char *name;
    const char *template;
    const char *route;
    const char *topic; /* nullptr if the expansion fails with `message`. */
    const char *message;
} expansion_cases[] = {
    {.name = "the route keeps its letter case",
     .template = "outbox.event." ROUTE,
     .route = "Order",
     .topic = "outbox.event.Order"},
    {.name = "every placeholder is replaced", .template = ROUTE "-" ROUTE "_v1", .route = "a", .topic = "a-a_v1"},
    {.name = "a constant topic needs no route", .template = "events", .topic = "events"},
    {.name = "an empty route is not null", .template = "events." ROUTE, .route = "", .topic = "events."},
    {.name = "three dots are a valid name", .template = ROUTE, .route = "...", .topic = "..."},
    {.name = "a name of the maximum length", .template = ROUTE, .route = X249, .topic = X249},
    {.name = "a null route", .template = "events." ROUTE, .message = "the route is NULL, so the event has no topic"},
    {.name = "an empty name", .template = ROUTE, .route = "", .message = INVALID_TOPIC("")},
    {.name = "one dot", .template = ROUTE, .route = ".", .message = INVALID_TOPIC(".")},
    {.name = "two dots", .template = ROUTE, .route = "..", .message = INVALID_TOPIC("..")},
    {.name = "a slash", .template = ROUTE, .route = "a/b", .message = INVALID_TOPIC("a/b")},
    {.name = "a letter outside ASCII", .template = ROUTE, .route = "café", .message = INVALID_TOPIC("café")},
    {.name = "the route is not expanded again", .template = ROUTE, .route = ROUTE, .message = INVALID_TOPIC(ROUTE)},
    {.name = "a name that is too long is truncated in the message",
     .template = ROUTE "x",
     .route = X249,
     .message = INVALID_TOPIC(X100)},
};

static const struct validation_case {
    const char *name;
    const char *template;
    const char *message; /* nullptr if the template is valid. */
} validation_cases[] = {
    {.name = "only the placeholder", .template = ROUTE},
    {.name = "a constant name", .template = "events"},
    {.name = "an unknown placeholder", .template = "${route}", .message = INVALID_TEMPLATE("${route}")},
    {.name = "an unterminated placeholder",
     .template = "${routedByValue",
     .message = INVALID_TEMPLATE("${routedByValue")},
    {.name = "a space in the template", .template = "a b", .message = INVALID_TEMPLATE("a b")},
};

static void test_expansion_case(void **state) {
    const struct expansion_case *test_case = *state;
    struct buffer topic = {};
    struct error error = {};
    buffer_append_string(&topic, "the previous topic");
    bool is_expanded = topic_template_expand(test_case->template, slice_from_string(test_case->route), &topic, &error);
    assert_int_equal(is_expanded, test_case->topic != nullptr);
    if (test_case->topic)
        assert_string_equal(buffer_get_string(&topic), test_case->topic);
    else
        assert_error(&error, ERROR_UNDELIVERABLE, test_case->message, "");
    buffer_free(&topic);
}

static void test_validation_case(void **state) {
    const struct validation_case *test_case = *state;
    struct error error = {};
    assert_int_equal(topic_template_validate(test_case->template, &error), !test_case->message);
    if (test_case->message)
        assert_error(&error, ERROR_USAGE, test_case->message,
                     "The only placeholder is " ROUTE "; put it in single quotes in a shell.");
}

int main() {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, expansion_cases, test_expansion_case);
    SUITE_ADD_TABLE(&suite, validation_cases, test_validation_case);
    return suite_run(&suite, "topic_template");
}
