/* A borrowed range of bytes. A slice never owns its memory, and is not necessarily NUL-terminated. Any thread. */
#pragma once

#include <string.h>

#include "walrelay/base/memory.h"

struct slice {
    const char *ptr; /* nullptr represents SQL's or Kafka's null, which differs from an empty slice */
    size_t len;
};

/* Returns the bytes of `text` without its terminator, or a null slice for nullptr. */
static inline struct slice slice_from_string(const char *text) {
    return (struct slice){.ptr = text, .len = text ? strlen(text) : 0};
}

/* Returns the bytes from `start` up to, and not including, `end`. */
static inline struct slice slice_from_range(const char *start, const char *end) {
    return (struct slice){.ptr = start, .len = (size_t)(end - start)};
}

/* Compares the bytes of `a` and `b`. A null slice equals only another null slice. */
static inline bool slice_equals(struct slice a, struct slice b) {
    if (!a.ptr || !b.ptr) return a.ptr == b.ptr;
    return a.len == b.len && memcmp(a.ptr, b.ptr, a.len) == 0;
}

/* Returns the 64-bit FNV-1a hash of `bytes`. Stored names are derived from it, so the algorithm must not change. */
static inline uint64_t slice_hash(struct slice bytes) {
    constexpr uint64_t FNV_OFFSET_BASIS = 14695981039346656037ULL;
    constexpr uint64_t FNV_PRIME = 1099511628211ULL;
    uint64_t hash = FNV_OFFSET_BASIS;
    for (size_t i = 0; i < bytes.len; i++) hash = (hash ^ (unsigned char)bytes.ptr[i]) * FNV_PRIME;
    return hash;
}

/* True when `byte` is the second or a later byte of a UTF-8 sequence. */
static inline bool utf8_is_continuation_byte(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* Returns the length of the longest prefix of `text` that has at most `max_length` bytes and does not end inside a
 * UTF-8 sequence. A truncated message must stay valid UTF-8, because it may be stored in a text column. */
static inline size_t slice_get_truncated_length(struct slice text, size_t max_length) {
    size_t length = min_u64(text.len, max_length);
    while (length > 0 && length < text.len && utf8_is_continuation_byte(text.ptr[length])) length--;
    return length;
}

/* Returns the precision with which SLICE_FORMAT_ARGS prints `text`. */
static inline int slice_get_display_length(struct slice text) {
    constexpr size_t MAX_DISPLAYED_BYTES = 100;
    return (int)(text.ptr ? slice_get_truncated_length(text, MAX_DISPLAYED_BYTES) : strlen("NULL"));
}

/* The two arguments of "%.*s" that show a user's value in a message: its first 100 bytes, or NULL for a null slice. */
#define SLICE_FORMAT_ARGS(slice) slice_get_display_length(slice), ((slice).ptr ? (slice).ptr : "NULL")
