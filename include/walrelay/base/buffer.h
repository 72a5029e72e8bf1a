/* A growable byte string that is always NUL-terminated. The caller owns the struct and releases its memory with
 * buffer_free. A zero-initialised buffer is empty. Not thread-safe. */
#pragma once

#include "walrelay/base/slice.h"

struct buffer {
    char *data;      /* nullptr until the first append; any append may move it */
    size_t len;      /* without the terminator */
    size_t capacity; /* bytes allocated for `data` */
};

/* Reallocates `buffer` so that `count` more bytes and the terminator fit. The slow path of buffer_extend. */
void buffer_grow(struct buffer *buffer, size_t count);
/* Appends formatted text. No argument may point into `buffer`. */
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* Appends `text` with each control character written as \xNN, so that a user's value cannot start a new line. */
void buffer_append_printable(struct buffer *buffer, struct slice text);
/* Shortens `buffer` to `length` bytes, which must not exceed its current length. */
void buffer_truncate(struct buffer *buffer, size_t length);
/* Empties `buffer`. Its memory is kept for reuse, unless it has grown beyond 4 MB. */
void buffer_reset(struct buffer *buffer);
/* Releases the memory and leaves `buffer` empty and usable. */
void buffer_free(struct buffer *buffer);

/* Adds `count` uninitialised bytes to the end of `buffer`, and returns them for the caller to fill. */
[[nodiscard]] [[gnu::returns_nonnull]] static inline char *buffer_extend(struct buffer *buffer, size_t count) {
    if (!buffer->data || buffer->len + count >= buffer->capacity) buffer_grow(buffer, count);
    char *added = buffer->data + buffer->len;
    buffer->len += count;
    added[count] = '\0';
    return added;
}

/* Appends `bytes`, which must not point into `buffer`. A null slice appends nothing. */
static inline void buffer_append(struct buffer *buffer, struct slice bytes) {
    if (bytes.len) memcpy(buffer_extend(buffer, bytes.len), bytes.ptr, bytes.len);
}

/* Appends `text` without its terminator. nullptr appends nothing. */
static inline void buffer_append_string(struct buffer *buffer, const char *text) {
    buffer_append(buffer, slice_from_string(text));
}

/* Appends one byte. */
static inline void buffer_append_char(struct buffer *buffer, char character) {
    *buffer_extend(buffer, 1) = character;
}

/* Returns the contents, never nullptr. Valid until `buffer` changes. */
static inline const char *buffer_get_string(const struct buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

/* Returns the contents, never as a null slice. Valid until `buffer` changes. */
static inline struct slice buffer_get_slice(const struct buffer *buffer) {
    return (struct slice){.ptr = buffer_get_string(buffer), .len = buffer->len};
}
