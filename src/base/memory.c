#include "walrelay/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *check_allocation(void *memory) {
    if (memory) return memory;
    fputs("walrelay: out of memory\n", stderr);
    abort();
}

void *memory_allocate(size_t count, size_t size) {
    return check_allocation(calloc(count ? count : 1, size));
}

void *memory_reallocate(void *memory, size_t size) {
    return check_allocation(realloc(memory, size ? size : 1));
}

char *memory_copy_substring(const char *text, size_t length) {
    return check_allocation(strndup(text, length));
}

char *memory_copy_string(const char *text) {
    return check_allocation(strdup(text));
}
