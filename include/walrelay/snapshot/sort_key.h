/* A row's position in the order of its table, as a byte string of consecutive fields. Each field is the text of a
 * column, or NULL. An empty key precedes every row. No I/O; any thread. */
#pragma once

#include "walrelay/base/buffer.h"

/* Appends `field`, which is a null slice for NULL and contains no NUL byte. */
static inline void sort_key_append_field(struct buffer *key, struct slice field) {
    char *destination = buffer_extend(key, field.len + 2);
    destination[0] = field.ptr ? 'v' : 'n';
    if (field.ptr) memcpy(destination + 1, field.ptr, field.len);
    destination[field.len + 1] = '\0';
}

/* Removes the first field from `key`, which must not be empty. Returns that field's text, or nullptr for NULL. */
static inline const char *sort_key_take_field(struct slice *key) {
    const char *field = key->ptr;
    size_t size = strlen(field) + 1;
    *key = (struct slice){.ptr = field + size, .len = key->len - size};
    return field[0] == 'v' ? field + 1 : nullptr;
}

/* Returns the text of the first field, or nullptr if it is NULL or `key` is empty. */
static inline const char *sort_key_get_first_field(struct slice key) {
    return key.len > 0 ? sort_key_take_field(&key) : nullptr;
}
