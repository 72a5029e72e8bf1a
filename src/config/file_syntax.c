/* Inspects a configuration file's text before and after parsing: which syntax it has, and why parsing failed. */
#include <strings.h>

#include "walrelay/config/file_parsers.h"

static bool has_extension(const char *path, const char *extension) {
    const char *last_dot = strrchr(path, '.');
    return last_dot && strcasecmp(last_dot, extension) == 0;
}

/* True when a line of `text` starts with a top-level key of a Kubernetes resource. */
static bool has_resource_key(const char *text) {
    for (const char *line = text; *line;) {
        if (string_starts_with_any(line, STRING_ARRAY("apiVersion:", "kind:", "spec:"))) return true;
        line += strcspn(line, "\r\n");
        line += strspn(line, "\r\n");
    }
    return false;
}

enum file_syntax file_syntax_detect(const char *path, const char *text) {
    char first_character = text[strspn(text, " \t\r\n")];
    if (has_extension(path, ".json") || first_character == '{') return FILE_SYNTAX_JSON;
    bool starts_with_array_or_comment = first_character == '[' || first_character == '/';
    if (starts_with_array_or_comment && !has_extension(path, ".properties")) return FILE_SYNTAX_JSON;
    if (has_extension(path, ".yaml") || has_extension(path, ".yml") || has_resource_key(text)) return FILE_SYNTAX_YAML;
    return FILE_SYNTAX_PROPERTIES;
}

void file_syntax_add_paste_hint(const char *text, struct error *error) {
    static const struct {
        const char *sequence;
        const char *description;
    } artifacts[] = {
        {.sequence = "```", .description = "a Markdown code fence; remove it"},
        {.sequence = "\u00a0", .description = "a no-break space; replace it with an ASCII space"},
        {.sequence = "\u201c", .description = "a curly quote; replace it with an ASCII quote"},
    };
    int line = 1;
    for (const char *position = text; *position; position++) {
        for (size_t i = 0; i < COUNT_OF(artifacts); i++) {
            if (!string_starts_with(position, artifacts[i].sequence)) continue;
            error_set_hint(error, "Line %d has %s.", line, artifacts[i].description);
            return;
        }
        if (*position == '\n') line++;
    }
}
