#include "walrelay/command/verify/topic_history.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/base/containers.h"

/* An offset or time for which no record was seen. It compares later than any real one. */
constexpr int64_t NOT_SEEN = INT64_MAX;

struct partition_history {
    int64_t first_offset;
    int64_t first_time_ms;
};

/* The evidence on whether the topic once had a given smaller partition count. */
struct count_hypothesis {
    int64_t first_conflict_ms; /* timestamp of the earliest record that this count maps to another partition */
    /* Timestamps of the two earliest records that this count explains and the current count does not. Two are
     * required, because a single one can be a coincidence. */
    int64_t first_support_ms;
    int64_t second_support_ms;
};

struct tracked_key {
    int32_t key_hash;
    int64_t last_write_ms; /* -1 before the first write is seen */
    UT_hash_handle hh;
};

void topic_history_set_partition_count(struct topic_history *history, int32_t partition_count) {
    if (partition_count <= history->partition_count) return;
    history->partitions = memory_reallocate(history->partitions, (size_t)partition_count * sizeof *history->partitions);
    history->hypotheses = memory_reallocate(history->hypotheses, (size_t)partition_count * sizeof *history->hypotheses);
    for (int32_t i = history->partition_count; i < partition_count; i++) {
        history->partitions[i] = (struct partition_history){.first_offset = NOT_SEEN, .first_time_ms = NOT_SEEN};
        history->hypotheses[i] = (struct count_hypothesis){
            .first_conflict_ms = NOT_SEEN, .first_support_ms = NOT_SEEN, .second_support_ms = NOT_SEEN};
    }
    history->partition_count = partition_count;
}

static struct tracked_key *find_key(const struct topic_history *history, int32_t key_hash) {
    struct tracked_key *key;
    HASH_FIND(hh, history->tracked_keys, &key_hash, sizeof key_hash, key);
    return key;
}

void topic_history_track_key(struct topic_history *history, int32_t key_hash) {
    if (key_hash == NO_KEY || find_key(history, key_hash)) return;
    struct tracked_key *key = memory_allocate(1, sizeof *key);
    *key = (struct tracked_key){.key_hash = key_hash, .last_write_ms = -1};
    HASH_ADD(hh, history->tracked_keys, key_hash, sizeof key_hash, key);
}

static void update_last_write(struct topic_history *history, int32_t key_hash, int64_t time_ms) {
    struct tracked_key *key = find_key(history, key_hash);
    if (key && time_ms > key->last_write_ms) key->last_write_ms = time_ms;
}

void topic_history_add_tombstone(struct topic_history *history, int32_t key_hash, int64_t row_time_ms) {
    update_last_write(history, key_hash, row_time_ms);
}

static void add_support(struct count_hypothesis *hypothesis, int64_t timestamp_ms) {
    if (timestamp_ms < hypothesis->first_support_ms) {
        hypothesis->second_support_ms = hypothesis->first_support_ms;
        hypothesis->first_support_ms = timestamp_ms;
    } else if (timestamp_ms < hypothesis->second_support_ms) {
        hypothesis->second_support_ms = timestamp_ms;
    }
}

static void update_hypotheses(struct topic_history *history, int32_t key_hash, struct record_location location) {
    bool matches_current_count = key_hash % history->partition_count == location.partition;
    for (int32_t earlier_count = 1; earlier_count < history->partition_count; earlier_count++) {
        struct count_hypothesis *hypothesis = &history->hypotheses[earlier_count];
        if (location.timestamp_ms >= hypothesis->first_conflict_ms) continue;
        if (key_hash % earlier_count != location.partition)
            hypothesis->first_conflict_ms = location.timestamp_ms;
        else if (!matches_current_count)
            add_support(hypothesis, location.timestamp_ms);
    }
}

void topic_history_add_record(struct topic_history *history, int32_t key_hash, struct record_location location,
                              int64_t row_time_ms) {
    assert(location.partition >= 0 && location.partition < history->partition_count);
    struct partition_history *partition = &history->partitions[location.partition];
    int64_t time_ms = row_time_ms > location.timestamp_ms ? row_time_ms : location.timestamp_ms;
    if (location.offset < partition->first_offset)
        *partition = (struct partition_history){.first_offset = location.offset, .first_time_ms = time_ms};
    if (key_hash == NO_KEY) return;
    update_last_write(history, key_hash, time_ms);
    update_hypotheses(history, key_hash, location);
}

bool topic_history_starts_after(const struct topic_history *history, int32_t partition, int64_t time_ms) {
    assert(partition >= 0 && partition < history->partition_count);
    return history->partitions[partition].first_time_ms >= time_ms;
}

bool topic_history_is_key_overwritten(const struct topic_history *history, int32_t key_hash, int64_t time_ms) {
    const struct tracked_key *key = find_key(history, key_hash);
    return key && key->last_write_ms >= time_ms;
}

bool topic_history_was_key_on_partition(const struct topic_history *history, int32_t key_hash, int32_t partition,
                                        int64_t time_ms) {
    for (int32_t earlier_count = partition + 1; earlier_count < history->partition_count; earlier_count++) {
        const struct count_hypothesis *hypothesis = &history->hypotheses[earlier_count];
        bool is_supported = hypothesis->second_support_ms < hypothesis->first_conflict_ms;
        if (is_supported && key_hash % earlier_count == partition && time_ms < hypothesis->first_conflict_ms)
            return true;
    }
    return false;
}

void topic_history_free(struct topic_history *history) {
    struct tracked_key *key = history->tracked_keys;
    HASH_CLEAR(hh, history->tracked_keys);
    while (key) {
        struct tracked_key *next = key->hh.next;
        free(key);
        key = next;
    }
    free(history->partitions);
    free(history->hypotheses);
    *history = (struct topic_history){};
}
