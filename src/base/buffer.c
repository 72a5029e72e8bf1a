#include "walrelay/base/buffer.h"

#include <assert.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

constexpr size_t INITIAL_CAPACITY_BYTES = 256;
constexpr size_t MAX_RETAINED_CAPACITY_BYTES = 4 << 20;

void buffer_grow(struct buffer *buffer, size_t count) {
    buffer->capacity = max_u64(buffer->len + count + 1, max_u64(INITIAL_CAPACITY_BYTES, 2 * buffer->capacity));
    buffer->data = memory_reallocate(buffer->data, buffer->capacity);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(nullptr, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(buffer_extend(buffer, length), length + 1, format, arguments);
    va_end(arguments);
}

void buffer_append_printable(struct buffer *buffer, struct slice text) {
    for (size_t i = 0; i < text.len; i++) {
        if (iscntrl((unsigned char)text.ptr[i]))
            buffer_printf(buffer, "\\x%02x", (unsigned char)text.ptr[i]);
        else
            buffer_append_char(buffer, text.ptr[i]);
    }
}

void buffer_truncate(struct buffer *buffer, size_t length) {
    assert(length <= buffer->len);
    buffer->len = length;
    if (buffer->data) buffer->data[length] = '\0';
}

void buffer_reset(struct buffer *buffer) {
    if (buffer->capacity > MAX_RETAINED_CAPACITY_BYTES) buffer_free(buffer);
    buffer_truncate(buffer, 0);
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){};
}
