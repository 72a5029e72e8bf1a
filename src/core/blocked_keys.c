#include "walrelay/core/blocked_keys.h"

#include <stdlib.h>

#include "walrelay/base/containers.h"

struct blocked_key {
    struct position oldest_position; /* The position of the key's oldest dead letter. */
    UT_hash_handle hh;
    char bytes[];
};

static struct blocked_key *find_key(const struct blocked_keys *keys, struct slice key) {
    struct blocked_key *entry = nullptr;
    if (key.ptr) HASH_FIND(hh, keys->table, key.ptr, key.len, entry);
    return entry;
}

void blocked_keys_add(struct blocked_keys *keys, struct slice key, struct position position) {
    if (!key.ptr) return;
    struct blocked_key *entry = find_key(keys, key);
    if (entry) {
        if (position_is_before(position, entry->oldest_position)) entry->oldest_position = position;
        return;
    }
    entry = memory_allocate(1, sizeof *entry + key.len);
    entry->oldest_position = position;
    memcpy(entry->bytes, key.ptr, key.len);
    HASH_ADD_KEYPTR(hh, keys->table, entry->bytes, key.len, entry);
    keys->used_bytes += sizeof *entry + key.len;
}

bool blocked_keys_is_event_blocked(const struct blocked_keys *keys, const struct event *event) {
    const struct blocked_key *entry = find_key(keys, event->order_key);
    if (!entry) return false;
    /* The position of a table row does not say whether the row was written before or after a WAL position. */
    bool is_wal_position = position_has_lsn(entry->oldest_position) && entry->oldest_position.row_sequence == 0;
    if (!change_is_from_wal(&event->change) && is_wal_position) return true;
    /* An event that precedes the dead letter is being sent again, and need not wait. */
    return !position_is_before(event->change.position, entry->oldest_position);
}

void blocked_keys_clear(struct blocked_keys *keys) {
    struct blocked_key *entry = keys->table;
    HASH_CLEAR(hh, keys->table);
    while (entry) {
        struct blocked_key *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    keys->used_bytes = 0;
}
