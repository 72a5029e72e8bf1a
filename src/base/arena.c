#include "walrelay/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

constexpr size_t BLOCK_BYTES = 16 << 10;
constexpr size_t ALIGNMENT_BYTES = 8;

struct arena_block {
    struct arena_block *previous;
    size_t size; /* of `bytes`: BLOCK_BYTES, or more for a single large allocation */
    char bytes[];
};

struct arena_cleanup {
    struct arena_cleanup *previous;
    void (*release)(void *);
    void *resource;
};

static void add_block(struct arena *arena, size_t size) {
    struct arena_block *block = memory_reallocate(nullptr, sizeof *block + size);
    *block = (struct arena_block){.previous = arena->blocks, .size = size};
    arena->blocks = block;
    arena->next_free = block->bytes;
    arena->free_bytes = size;
}

void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + ALIGNMENT_BYTES - 1) / ALIGNMENT_BYTES * ALIGNMENT_BYTES;
    if (!arena->blocks || size > arena->free_bytes) add_block(arena, max_u64(size, BLOCK_BYTES));
    void *memory = memset(arena->next_free, 0, size);
    arena->next_free += size;
    arena->free_bytes -= size;
    return memory;
}

struct slice arena_copy(struct arena *arena, struct slice bytes) {
    if (bytes.ptr) bytes.ptr = memcpy(arena_allocate(arena, bytes.len + 1), bytes.ptr, bytes.len);
    return bytes;
}

char *arena_copy_string(struct arena *arena, const char *text) {
    return (char *)arena_copy(arena, slice_from_string(text)).ptr;
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_allocate(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *arena_move_buffer(struct arena *arena, struct buffer *buffer) {
    const char *copy = arena_printf(arena, "%s", buffer_get_string(buffer));
    buffer_free(buffer);
    return copy;
}

void arena_defer(struct arena *arena, void (*release)(void *), void *resource) {
    struct arena_cleanup *cleanup = ARENA_NEW(arena, struct arena_cleanup, 1);
    *cleanup = (struct arena_cleanup){.previous = arena->cleanups, .release = release, .resource = resource};
    arena->cleanups = cleanup;
}

void arena_reset(struct arena *arena) {
    for (struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->previous)
        cleanup->release(cleanup->resource);

    /* Only the oldest block is kept, and only if it has the standard size. */
    struct arena_block *block = arena->blocks;
    while (block && (block->previous || block->size != BLOCK_BYTES)) {
        struct arena_block *previous = block->previous;
        free(block);
        block = previous;
    }
    if (block)
        *arena = (struct arena){.blocks = block, .next_free = block->bytes, .free_bytes = BLOCK_BYTES};
    else
        *arena = (struct arena){};
}

void arena_free(struct arena *arena) {
    arena_reset(arena);
    free(arena->blocks);
    *arena = (struct arena){};
}
