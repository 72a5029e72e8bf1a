#include "context.h"

#include <stdarg.h>
#include <stdio.h>

bool check_report_finding(struct check_context *context, enum severity severity, const struct error *error) {
    findings_add(context->findings, context->check_id, severity, error->message, error->hint);
    context->has_reported = true;
    return false;
}

bool check_report_problem(struct check_context *context, const struct error *error) {
    return check_report_finding(context, SEVERITY_PROBLEM, error);
}

bool check_report_warning(struct check_context *context, const struct error *error) {
    return check_report_finding(context, SEVERITY_WARNING, error);
}

bool check_report_ok(struct check_context *context, const char *format, ...) {
    if (context->has_reported) return true;
    char message[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    findings_add(context->findings, context->check_id, SEVERITY_OK, message, "");
    context->has_reported = true;
    return true;
}

struct checked_topic *check_find_or_add_topic(struct check_context *context, struct slice name) {
    for (size_t i = 0; i < context->topic_count; i++)
        if (slice_equals(slice_from_string(context->topics[i].name), name)) return &context->topics[i];
    if (context->topic_count == MAX_CHECKED_TOPICS) return nullptr;
    struct checked_topic *topic = &context->topics[context->topic_count++];
    topic->name = arena_copy(&context->arena, name).ptr;
    return topic;
}
