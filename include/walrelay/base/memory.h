/* Heap allocation, and the attributes and helpers that every module uses. Any thread.
 *
 * The allocators abort when memory runs out. That is safe because an undelivered event is never confirmed, so a restart
 * loses nothing. The caller releases each result with free(). */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(format_index, first_argument_index) [[gnu::format(printf, format_index, first_argument_index)]]
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Returns `count` zeroed elements of `size` bytes. `count` may be 0. */
[[nodiscard]] [[gnu::returns_nonnull]] void *memory_allocate(size_t count, size_t size);
/* Resizes `memory`, which may be nullptr, to `size` bytes. Added bytes are not zeroed. */
[[nodiscard]] [[gnu::returns_nonnull]] void *memory_reallocate(void *memory, size_t size);
/* Returns a NUL-terminated copy of at most `length` bytes of `text`. */
[[nodiscard]] [[gnu::returns_nonnull]] char *memory_copy_substring(const char *text, size_t length);
/* Returns a copy of `text`, which must not be nullptr. */
[[nodiscard]] [[gnu::returns_nonnull]] char *memory_copy_string(const char *text);

/* Returns the smaller of `a` and `b`. */
static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Returns the larger of `a` and `b`. */
static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}
