/* Templates with ${name} placeholders: topic names, schema subjects and configuration values. Results borrow from the
 * template. Any thread. */
#pragma once

#include "walrelay/base/buffer.h"

struct template_placeholder {
    struct slice preceding_text; /* the literal text before the placeholder */
    struct slice text;           /* "${name}" */
    struct slice name;           /* the text between the braces */
};

struct template_variable {
    const char *name;   /* without "${" and "}" */
    struct slice value; /* a null slice when the variable has no value */
};

enum template_result {
    TEMPLATE_EXPANDED,
    TEMPLATE_UNKNOWN_VARIABLE, /* a placeholder names none of the variables, or lacks its "}" */
    TEMPLATE_NULL_VARIABLE,    /* a placeholder names a variable that has no value */
};

/* Finds the next "${...}" in `*remaining`, and advances `*remaining` past it. Returns false when there is no complete
 * placeholder; `*remaining` is then the trailing literal text. For callers that resolve placeholders themselves. */
[[nodiscard]] bool template_find_placeholder(const char **remaining, struct template_placeholder *placeholder);

/* Appends `template` to `out`, with each placeholder replaced by its variable's value. On failure `out` has the text
 * before the offending placeholder, and `*failed_placeholder` (unless the pointer is nullptr) is that placeholder. */
[[nodiscard]] enum template_result template_expand(const char *template, const struct template_variable *variables,
                                                   size_t variable_count, struct buffer *out,
                                                   struct slice *failed_placeholder);
