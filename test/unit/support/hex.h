/* Lets test tables give binary data as hexadecimal text. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/base/strings.h"

/* Returns the NUL-terminated bytes of `hex`, which has two digits for each byte, in `arena`. */
static inline struct slice hex_decode_bytes(struct arena *arena, const char *hex) {
    size_t length = strlen(hex) / 2;
    char *bytes = arena_allocate(arena, length + 1);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)(hex_decode_digit(hex[2 * i]) << 4 | hex_decode_digit(hex[2 * i + 1]));
    return (struct slice){.ptr = bytes, .len = length};
}
