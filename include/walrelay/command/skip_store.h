/* A dead-letter store that stores nothing: it logs and counts the undeliverable events. As with any store, the core
 * also passes it the later events that have the key of such an event. Loop thread only. */
#pragma once

#include "walrelay/model/dead_letter_store.h"

struct skip_counts {
    uint64_t undeliverable_count;
    uint64_t held_back_count; /* events that follow an undeliverable event with the same key */
};

/* Returns a store that adds to `counts`, which must outlive it. */
[[nodiscard]] struct dead_letter_store skip_store_create(struct skip_counts *counts);
