#include "walrelay/metrics/counters.h"

#include <assert.h>
#include <stdlib.h>

static const enum error_stage stages_by_cause[CAUSE_COUNT] = {
    [CAUSE_POSTGRES] = STAGE_POSTGRES, [CAUSE_SLOT] = STAGE_POSTGRES,
    [CAUSE_GAP] = STAGE_POSTGRES,      [CAUSE_OUTBOX] = STAGE_POSTGRES,
    [CAUSE_KAFKA] = STAGE_KAFKA,       [CAUSE_TOPIC] = STAGE_KAFKA,
    [CAUSE_EVENT] = STAGE_EVENT,       [CAUSE_DEAD_LETTERS] = STAGE_DEAD_LETTERS,
    [CAUSE_REGISTRY] = STAGE_REGISTRY,
};

/* Returns nullptr for a new topic when MAX_COUNTED_TOPICS exist. */
static struct topic_counter *find_or_add_topic(struct counters *counters, struct slice name) {
    struct topic_counter *topic;
    HASH_FIND(hh, counters->topics, name.ptr, name.len, topic);
    if (topic) return topic;
    if (HASH_COUNT(counters->topics) >= MAX_COUNTED_TOPICS) return nullptr;

    /* The name follows the struct in the same allocation. */
    topic = memory_allocate(1, sizeof *topic + name.len + 1);
    memcpy(topic + 1, name.ptr, name.len);
    topic->name = (struct slice){.ptr = (const char *)(topic + 1), .len = name.len};
    HASH_ADD_KEYPTR(hh, counters->topics, topic->name.ptr, name.len, topic);
    return topic;
}

void counters_record_event(struct counters *counters, struct slice topic, uint32_t partition_handle) {
    size_t cache_index = partition_handle % TOPIC_LOOKUP_CACHE_SIZE;
    struct topic_counter *counter = counters->topic_lookup_cache[cache_index];
    if (!counter || !slice_equals(counter->name, topic)) {
        counter = find_or_add_topic(counters, topic);
        counters->topic_lookup_cache[cache_index] = counter;
    }
    if (counter)
        counter->event_count++;
    else
        counters->other_topics_event_count++;
    counters->event_count++;
}

void counters_record_latency(struct counters *counters, uint64_t latency_us) {
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKET_COUNT && latency_us > LATENCY_BUCKET_BOUNDS_US[bucket]) bucket++;
    counters->latency_buckets[bucket]++;
    counters->latency_sum_us += (double)latency_us;
}

void counters_record_error(struct counters *counters, enum error_cause cause) {
    assert(cause < CAUSE_COUNT);
    if (cause != CAUSE_NONE) counters->error_counts[stages_by_cause[cause]]++;
}

void counters_free(struct counters *counters) {
    struct topic_counter *topic = counters->topics;
    HASH_CLEAR(hh, counters->topics);
    while (topic) {
        struct topic_counter *next = topic->hh.next;
        free(topic);
        topic = next;
    }
}
