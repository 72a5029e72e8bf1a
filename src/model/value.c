#include "walrelay/model/value.h"

#include <assert.h>

/* Capacities are powers of two, so that a hash is reduced to a slot index with a mask. */
static constexpr uint32_t INITIAL_CAPACITY = 8;
static constexpr uint32_t MAX_LINEAR_SEARCH_CAPACITY = 16;
static constexpr uint32_t SLOTS_PER_MEMBER = 2;

static void grow_entries(struct member_list *members, struct arena *arena) {
    members->capacity = members->capacity ? 2 * members->capacity : INITIAL_CAPACITY;
    struct member *entries = ARENA_NEW(arena, struct member, members->capacity);
    if (members->count) memcpy(entries, members->entries, members->count * sizeof *entries);
    members->entries = entries;
}

void member_list_append(struct member_list *members, struct arena *arena, void *item) {
    if (members->count == members->capacity) grow_entries(members, arena);
    members->entries[members->count++].item = item;
}

/* Returns the hash slot that refers to the member `name`, or the empty slot in which that member would be stored. */
static uint32_t *find_hash_slot(const struct member_list *members, struct slice name) {
    assert(members->hash_slots);
    uint32_t mask = members->capacity * SLOTS_PER_MEMBER - 1;
    uint32_t slot = (uint32_t)slice_hash(name) & mask;
    while (members->hash_slots[slot] && !slice_equals(members->entries[members->hash_slots[slot] - 1].name, name))
        slot = (slot + 1) & mask;
    return &members->hash_slots[slot];
}

struct member *member_list_find(const struct member_list *members, struct slice name, size_t expected_index) {
    if (expected_index < members->count && slice_equals(members->entries[expected_index].name, name))
        return &members->entries[expected_index];
    if (members->hash_slots) {
        uint32_t index_plus_one = *find_hash_slot(members, name);
        return index_plus_one ? &members->entries[index_plus_one - 1] : nullptr;
    }
    for (uint32_t i = 0; i < members->count; i++)
        if (slice_equals(members->entries[i].name, name)) return &members->entries[i];
    return nullptr;
}

void member_list_put(struct member_list *members, struct arena *arena, struct slice name, void *item) {
    struct member *existing = member_list_find(members, name, members->count);
    if (existing) {
        existing->item = item;
        return;
    }
    bool should_rehash = members->count == members->capacity;
    member_list_append(members, arena, item);
    members->entries[members->count - 1].name = name;
    if (members->capacity <= MAX_LINEAR_SEARCH_CAPACITY) return;

    size_t slot_count = (size_t)members->capacity * SLOTS_PER_MEMBER;
    if (should_rehash) members->hash_slots = ARENA_NEW(arena, uint32_t, slot_count);
    for (uint32_t i = should_rehash ? 0 : members->count - 1; i < members->count; i++)
        *find_hash_slot(members, members->entries[i].name) = i + 1;
}

const struct value *value_get_member(const struct value *object, struct slice name, size_t expected_index) {
    static const struct value null_value = {.type = VALUE_NULL};
    const struct member *member = member_list_find(&object->members, name, expected_index);
    return member ? member->item : &null_value;
}
