#include "walrelay/record/transform/topic_template.h"

#include "walrelay/base/template.h"

#define TOPIC_NAME_RULE "a topic name has 1 to 249 of the characters a-z A-Z 0-9 . _ - and is not \".\" or \"..\""

static constexpr size_t MAX_TOPIC_NAME_LENGTH = 249;

bool topic_is_valid_character(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           (character >= '0' && character <= '9') || character == '.' || character == '_' || character == '-';
}

static bool is_valid_name(struct slice name) {
    if (name.len > MAX_TOPIC_NAME_LENGTH) return false;
    /* This rejects "", "." and "..". */
    if (name.len <= 2 && memcmp(name.ptr, "..", name.len) == 0) return false;
    for (size_t i = 0; i < name.len; i++)
        if (!topic_is_valid_character(name.ptr[i])) return false;
    return true;
}

static bool reject_name(struct slice name, struct error *error) {
    return error_set(error, ERROR_UNDELIVERABLE, "the topic would be \"%.*s\", but " TOPIC_NAME_RULE,
                     SLICE_FORMAT_ARGS(name));
}

bool topic_validate_name(struct slice name, struct error *error) {
    if (is_valid_name(name)) return true;
    return reject_name(name, error);
}

bool topic_reject_null_route(struct error *error) {
    return error_set(error, ERROR_UNDELIVERABLE, "the route is NULL, so the event has no topic");
}

bool topic_template_expand(const char *template, struct slice route, struct buffer *topic, struct error *error) {
    const struct template_variable route_variable = {.name = ROUTE_VARIABLE, .value = route};
    buffer_reset(topic);
    enum template_result result = template_expand(template, &route_variable, 1, topic, nullptr);
    if (result == TEMPLATE_NULL_VARIABLE) return topic_reject_null_route(error);
    if (result == TEMPLATE_UNKNOWN_VARIABLE) return reject_name(slice_from_string(template), error);
    return topic_validate_name(buffer_get_slice(topic), error);
}

bool topic_template_validate(const char *template, struct error *error) {
    struct buffer topic = {};
    bool is_valid = topic_template_expand(template, slice_from_string("x"), &topic, error);
    buffer_free(&topic);
    if (is_valid) return true;
    error_set(error, ERROR_USAGE, "--topic \"%s\" does not expand to a valid topic name: " TOPIC_NAME_RULE, template);
    return error_set_hint(error, "The only placeholder is " ROUTE_PLACEHOLDER "; put it in single quotes in a shell.");
}
