/* The set of order keys that have a dead letter, each with the position of its oldest one. Loop thread only. */
#pragma once

#include "walrelay/model/event.h"

/* A zeroed set is empty. */
struct blocked_keys {
    struct blocked_key *table;
    size_t used_bytes;
};

/* Blocks the events of `key` from `position` on. Copies `key`. A null key has no order to keep, and is ignored. */
void blocked_keys_add(struct blocked_keys *keys, struct slice key, struct position position);

/* Returns whether `event` must wait behind a dead letter with the same order key. */
bool blocked_keys_is_event_blocked(const struct blocked_keys *keys, const struct event *event);

/* Removes all keys and frees their memory. */
void blocked_keys_clear(struct blocked_keys *keys);
