#include "walrelay/model/schema.h"

#include <ctype.h>

struct schema *schema_create(struct arena *arena, enum value_type type, bool is_optional) {
    struct schema *schema = ARENA_NEW(arena, struct schema, 1);
    schema->type = type;
    schema->is_optional = is_optional;
    return schema;
}

const struct schema_name *schema_name_create(struct arena *arena, const struct schema_name *parent,
                                             struct slice segment) {
    struct schema_name *name = ARENA_NEW(arena, struct schema_name, 1);
    *name = (struct schema_name){.parent = parent, .segment = segment};
    return name;
}

struct slice schema_sanitize_avro_name(struct arena *arena, struct slice name, bool should_keep_dots) {
    char *sanitized = arena_allocate(arena, name.len + 1);
    size_t length = 0;
    if (name.len && isdigit((unsigned char)name.ptr[0])) sanitized[length++] = '_';
    for (size_t i = 0; i < name.len; i++) {
        char byte = name.ptr[i];
        /* A multibyte character becomes a single underscore. */
        if (utf8_is_continuation_byte(byte)) continue;
        bool is_valid = isalnum((unsigned char)byte) || (should_keep_dots && byte == '.');
        sanitized[length++] = (char)(is_valid ? byte : '_');
    }
    return (struct slice){.ptr = sanitized, .len = length};
}

struct datum datum_from_text(struct slice text) {
    static const struct schema optional_string = {.type = VALUE_STRING, .is_optional = true};
    return (struct datum){
        .schema = &optional_string,
        .value = {.type = text.ptr ? VALUE_STRING : VALUE_NULL, .text = text},
    };
}
