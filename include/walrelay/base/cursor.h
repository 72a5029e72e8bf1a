/* Bounds-checked reading of big-endian wire formats. A read past the end returns zero and sets `has_failed`, so the
 * caller checks once for each message. A cursor borrows its bytes. Not thread-safe. */
#pragma once

#include "walrelay/base/slice.h"

struct cursor {
    const char *position;   /* the next unread byte */
    size_t remaining_bytes; /* the number of unread bytes; 0 once `has_failed` is set */
    bool has_failed;        /* a read went past the end; never cleared */
};

/* Returns a cursor at the start of `bytes`. */
static inline struct cursor cursor_from_slice(struct slice bytes) {
    return (struct cursor){.position = bytes.ptr, .remaining_bytes = bytes.len};
}

/* Marks the input as malformed and discards the unread bytes. */
static inline void cursor_set_failed(struct cursor *cursor) {
    cursor->remaining_bytes = 0;
    cursor->has_failed = true;
}

/* Returns the next `count` bytes, or an empty slice when fewer remain. */
static inline struct slice cursor_read_bytes(struct cursor *cursor, size_t count) {
    if (count > cursor->remaining_bytes) {
        cursor_set_failed(cursor);
        return (struct slice){.ptr = "", .len = 0};
    }
    struct slice bytes = {.ptr = cursor->position, .len = count};
    cursor->position += count;
    cursor->remaining_bytes -= count;
    return bytes;
}

/* Reads an unsigned big-endian integer of `byte_count` bytes, at most 8. */
static inline uint64_t cursor_read_integer(struct cursor *cursor, size_t byte_count) {
    struct slice bytes = cursor_read_bytes(cursor, byte_count);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.len; i++) value = value << 8 | (uint8_t)bytes.ptr[i];
    return value;
}

/* Reads one byte. */
static inline uint8_t cursor_read_u8(struct cursor *cursor) {
    return (uint8_t)cursor_read_integer(cursor, 1);
}

/* Reads a big-endian 16-bit integer. */
static inline uint16_t cursor_read_u16(struct cursor *cursor) {
    return (uint16_t)cursor_read_integer(cursor, 2);
}

/* Reads a big-endian 32-bit integer. */
static inline uint32_t cursor_read_u32(struct cursor *cursor) {
    return (uint32_t)cursor_read_integer(cursor, 4);
}

/* Reads a big-endian 64-bit integer. */
static inline uint64_t cursor_read_u64(struct cursor *cursor) {
    return cursor_read_integer(cursor, 8);
}

/* Reads a base-128 varint, as in Avro and Protobuf. One that is longer than 10 bytes fails the cursor. */
static inline uint64_t cursor_read_varint(struct cursor *cursor) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_read_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    cursor_set_failed(cursor);
    return 0;
}

/* Returns the next NUL-terminated string, or "" when the terminator is missing. */
static inline const char *cursor_read_string(struct cursor *cursor) {
    return cursor_read_bytes(cursor, strnlen(cursor->position, cursor->remaining_bytes) + 1).ptr;
}
