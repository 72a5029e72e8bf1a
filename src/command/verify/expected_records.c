#include "walrelay/command/verify/expected_records.h"

#include <assert.h>
#include <stdlib.h>

constexpr size_t MAX_ENTRY_COUNT = 1 << 30;
constexpr size_t INITIAL_CAPACITY = 64;
/* The largest expected difference between the clocks of PostgreSQL and the producer. */
constexpr int64_t MAX_CLOCK_SKEW_MS = 5'000;
constexpr uint64_t HASH_MULTIPLIER = 0x9e3779b97f4a7c15;

enum index_kind { INDEX_BY_CONTENT, INDEX_BY_IDENTITY };

/* Returns `items`, reallocated if necessary so that it can hold `count` + 1 items. */
static void *reserve_item(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity) return items;
    *capacity = max_u64(INITIAL_CAPACITY, 2 * count);
    return memory_reallocate(items, *capacity * item_size);
}

bool expected_records_add(struct expected_records *records, struct expected_record entry, struct slice event_id) {
    assert(records->bucket_count == 0);
    if (records->count == MAX_ENTRY_COUNT || records->ids.len > UINT32_MAX) return false;
    records->entries = reserve_item(records->entries, records->count, &records->capacity, sizeof entry);
    entry.id_offset = (uint32_t)records->ids.len;
    buffer_append(&records->ids, event_id);
    buffer_append_char(&records->ids, '\0');
    records->entries[records->count++] = entry;
    if (!(entry.flags & EXPECTED_NO_RECORD)) records->unmatched_count++;
    return true;
}

static unsigned get_differing_parts(const struct expected_record *left, const struct expected_record *right) {
    return (left->key_hash != right->key_hash ? RECORD_PART_KEY : 0) |
           (left->value_hash != right->value_hash ? RECORD_PART_VALUE : 0) |
           (left->headers_hash != right->headers_hash ? RECORD_PART_HEADERS : 0);
}

/* Returns the bucket of the entry that equals `key`, or the empty bucket where such an entry belongs. */
static uint32_t *find_bucket(const struct expected_records *records, const struct expected_record *key,
                             enum index_kind kind) {
    uint32_t *buckets = kind == INDEX_BY_CONTENT ? records->buckets_by_content : records->buckets_by_identity;
    uint64_t hash = key->identity_hash + key->topic_index * HASH_MULTIPLIER;
    if (kind == INDEX_BY_CONTENT) hash += 3ULL * key->value_hash + 5ULL * key->headers_hash + (uint32_t)key->key_hash;
    size_t index = hash % records->bucket_count;
    while (buckets[index]) {
        const struct expected_record *entry = &records->entries[buckets[index] - 1];
        bool has_same_identity = entry->identity_hash == key->identity_hash && entry->topic_index == key->topic_index;
        if (has_same_identity && (kind == INDEX_BY_IDENTITY || !get_differing_parts(entry, key))) break;
        if (++index == records->bucket_count) index = 0;
    }
    return &buckets[index];
}

void expected_records_build_indexes(struct expected_records *records) {
    assert(records->bucket_count == 0);
    records->bucket_count = records->count + records->count / 2 + INITIAL_CAPACITY;
    records->buckets_by_content = memory_allocate(records->bucket_count, sizeof *records->buckets_by_content);
    records->buckets_by_identity = memory_allocate(records->bucket_count, sizeof *records->buckets_by_identity);
    /* In reverse, so that each list of duplicates is in row order. */
    for (size_t entry_number = records->count; entry_number > 0; entry_number--) {
        struct expected_record *entry = &records->entries[entry_number - 1];
        if (entry->flags & EXPECTED_NO_RECORD) continue;
        uint32_t *bucket = find_bucket(records, entry, INDEX_BY_CONTENT);
        entry->next_duplicate = *bucket;
        *bucket = (uint32_t)entry_number;
        if (entry->flags & EXPECTED_HAS_ID_HEADER)
            *find_bucket(records, entry, INDEX_BY_IDENTITY) = (uint32_t)entry_number;
    }
}

/* Sets `flag` on `entry`, and stores the match if the flag is new. */
static void add_match(struct expected_records *records, struct expected_record *entry, enum expected_flag flag,
                      struct record_location location, unsigned differing_parts) {
    if (entry->flags & flag) return;
    entry->flags |= flag;
    if (flag == EXPECTED_FOUND && !records->should_keep_found_matches) return;
    records->matches =
        reserve_item(records->matches, records->match_count, &records->match_capacity, sizeof *records->matches);
    records->matches[records->match_count++] = (struct record_match){
        .location = location,
        .entry_index = (uint32_t)(entry - records->entries),
        .flag = flag,
        .differing_parts = (uint16_t)differing_parts,
    };
}

/* For a record whose content equals no entry's: flags the entry that has the same id, if there is one. */
static void match_by_identity(struct expected_records *records, const struct expected_record *actual,
                              struct record_location location) {
    uint32_t entry_number = *find_bucket(records, actual, INDEX_BY_IDENTITY);
    if (!entry_number) return;
    struct expected_record *entry = &records->entries[entry_number - 1];
    add_match(records, entry, EXPECTED_CONTENT_DIFFERS, location, get_differing_parts(entry, actual));
}

struct expected_record *expected_records_match(struct expected_records *records, uint16_t topic_index,
                                               const struct record_digest *digest, struct record_location location,
                                               bool is_replayed) {
    assert(records->bucket_count > 0);
    struct expected_record actual = {
        .identity_hash = digest->identity_hash,
        .value_hash = digest->value_hash,
        .headers_hash = digest->headers_hash,
        .key_hash = digest->key_hash,
        .topic_index = topic_index,
    };
    uint32_t *bucket = find_bucket(records, &actual, INDEX_BY_CONTENT);
    if (!*bucket) {
        if (digest->has_id_header && !is_replayed) match_by_identity(records, &actual, location);
        return nullptr;
    }
    struct expected_record *entry = &records->entries[*bucket - 1];
    if (is_replayed) {
        add_match(records, entry, EXPECTED_REPLAYED, location, 0);
        return nullptr;
    }
    /* A record without an id that is older than the row may belong to an equal row that has since been deleted, so it
     * never counts as a duplicate. */
    bool is_before_row = !digest->has_id_header && location.timestamp_ms < entry->row_time_ms - MAX_CLOCK_SKEW_MS;
    if (!(entry->flags & EXPECTED_FOUND)) {
        add_match(records, entry, EXPECTED_FOUND, location, 0);
        if (is_before_row) entry->flags |= EXPECTED_FOUND_BEFORE_ROW;
        if (entry->next_duplicate) *bucket = entry->next_duplicate;
        records->unmatched_count--;
        return entry;
    }
    if (is_before_row) return nullptr;
    if (entry->flags & EXPECTED_FOUND_BEFORE_ROW)
        entry->flags &= (uint16_t)~EXPECTED_FOUND_BEFORE_ROW;
    else
        add_match(records, entry, EXPECTED_DUPLICATED, location, 0);
    return entry;
}

void expected_records_set_wrong_partition(struct expected_records *records, struct expected_record *entry,
                                          struct record_location location) {
    add_match(records, entry, EXPECTED_WRONG_PARTITION, location, 0);
}

const struct record_match *expected_records_find_match(const struct expected_records *records,
                                                       const struct expected_record *entry, enum expected_flag flag) {
    if (!(entry->flags & flag)) return nullptr;
    size_t entry_index = (size_t)(entry - records->entries);
    for (size_t i = 0; i < records->match_count; i++) {
        const struct record_match *match = &records->matches[i];
        if (match->entry_index == entry_index && match->flag == flag) return match;
    }
    return nullptr;
}

void expected_records_free(struct expected_records *records) {
    free(records->entries);
    free(records->buckets_by_content);
    free(records->buckets_by_identity);
    free(records->matches);
    buffer_free(&records->ids);
    *records = (struct expected_records){};
}
