/* A region allocator: many small allocations that are freed together. The caller owns the struct and releases its
 * memory with arena_free. A zero-initialised arena is empty. Not thread-safe. */
#pragma once

#include "walrelay/base/buffer.h"

struct arena {
    struct arena_block *blocks;     /* newest first */
    char *next_free;                /* the unused part of the newest block */
    size_t free_bytes;              /* the size of that part */
    struct arena_cleanup *cleanups; /* newest first */
};

/* Returns `size` zeroed bytes, aligned for pointers and 64-bit numbers. */
[[nodiscard]] [[gnu::returns_nonnull]] void *arena_allocate(struct arena *arena, size_t size);
/* Returns a NUL-terminated copy of `bytes`. A null slice is returned unchanged. */
struct slice arena_copy(struct arena *arena, struct slice bytes);
/* Returns a copy of `text`, or nullptr for nullptr. */
char *arena_copy_string(struct arena *arena, const char *text);
/* Returns the formatted text. */
PRINTF_LIKE(2, 3) [[gnu::returns_nonnull]] char *arena_printf(struct arena *arena, const char *format, ...);
/* Returns a copy of the string in `buffer`, and frees `buffer`. */
[[gnu::returns_nonnull]] const char *arena_move_buffer(struct arena *arena, struct buffer *buffer);
/* Calls `release(resource)` when `arena` is reset or freed, in reverse order of registration. */
void arena_defer(struct arena *arena, void (*release)(void *), void *resource);
/* Invalidates every allocation, and keeps one block for reuse. */
void arena_reset(struct arena *arena);
/* Releases all memory and leaves `arena` empty and usable. */
void arena_free(struct arena *arena);

/* Allocates `count` zeroed elements of `type`. */
#define ARENA_NEW(arena, type, count) ((type *)arena_allocate(arena, (count) * sizeof(type)))
