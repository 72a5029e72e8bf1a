#include "walrelay/base/template.h"

#define PLACEHOLDER_START "${"

bool template_find_placeholder(const char **remaining, struct template_placeholder *placeholder) {
    const char *start = strstr(*remaining, PLACEHOLDER_START);
    const char *closing_brace = start ? strchr(start, '}') : nullptr;
    if (!closing_brace) return false;
    *placeholder = (struct template_placeholder){
        .preceding_text = slice_from_range(*remaining, start),
        .text = slice_from_range(start, closing_brace + 1),
        .name = slice_from_range(start + strlen(PLACEHOLDER_START), closing_brace),
    };
    *remaining = closing_brace + 1;
    return true;
}

static const struct template_variable *find_variable(const struct template_variable *variables, size_t variable_count,
                                                     struct slice name) {
    for (size_t i = 0; i < variable_count; i++)
        if (slice_equals(name, slice_from_string(variables[i].name))) return &variables[i];
    return nullptr;
}

enum template_result template_expand(const char *template, const struct template_variable *variables,
                                     size_t variable_count, struct buffer *out, struct slice *failed_placeholder) {
    struct template_placeholder placeholder;
    while (*template && template_find_placeholder(&template, &placeholder)) {
        buffer_append(out, placeholder.preceding_text);
        const struct template_variable *variable = find_variable(variables, variable_count, placeholder.name);
        if (!variable || !variable->value.ptr) {
            if (failed_placeholder) *failed_placeholder = placeholder.text;
            return variable ? TEMPLATE_NULL_VARIABLE : TEMPLATE_UNKNOWN_VARIABLE;
        }
        buffer_append(out, variable->value);
    }
    if (!*template) return TEMPLATE_EXPANDED;

    const char *unterminated = strstr(template, PLACEHOLDER_START);
    if (unterminated) {
        buffer_append(out, slice_from_range(template, unterminated));
        if (failed_placeholder) *failed_placeholder = slice_from_string(unterminated);
        return TEMPLATE_UNKNOWN_VARIABLE;
    }
    buffer_append_string(out, template);
    return TEMPLATE_EXPANDED;
}
