/* The counters of one pipeline since it started. The collector owns the struct. No I/O; one thread only. */
#pragma once

#include "walrelay/base/containers.h"
#include "walrelay/base/error.h"
#include "walrelay/base/slice.h"

/* The label of all topics after the first MAX_COUNTED_TOPICS. It is not a valid topic name. */
#define OTHER_TOPICS_LABEL "(other)"

constexpr unsigned MAX_COUNTED_TOPICS = 200;
constexpr size_t TOPIC_LOOKUP_CACHE_SIZE = 1024;
constexpr size_t LATENCY_BUCKET_COUNT = 16;

/* The inclusive upper bounds of the buckets of walrelay_delivery_seconds. */
constexpr uint64_t LATENCY_BUCKET_BOUNDS_US[LATENCY_BUCKET_COUNT] = {
    1'000,   2'500,     5'000,     10'000,    25'000,     50'000,     100'000,    250'000,
    500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000, 30'000'000, 60'000'000, 300'000'000,
};

/* The values of the "stage" label of walrelay_errors_total. */
enum error_stage {
    STAGE_POSTGRES,
    STAGE_KAFKA,
    STAGE_EVENT,
    STAGE_DEAD_LETTERS,
    STAGE_REGISTRY,
    STAGE_MEASURING, /* a failed measurement of the sampler */
    STAGE_COUNT,
};

struct topic_counter {
    struct slice name; /* NUL-terminated */
    uint64_t event_count;
    UT_hash_handle hh;
};

/* A zeroed struct is empty. */
struct counters {
    uint64_t event_count;
    struct topic_counter *topics;
    uint64_t other_topics_event_count;
    /* The last counter that each partition handle used, modulo the array's size. It avoids hashing the name of each
     * event's topic. */
    struct topic_counter *topic_lookup_cache[TOPIC_LOOKUP_CACHE_SIZE];
    uint64_t latency_buckets[LATENCY_BUCKET_COUNT + 1]; /* not cumulative; the last has no upper bound */
    double latency_sum_us;
    uint64_t error_counts[STAGE_COUNT];
};

/* Counts an event that was delivered to `topic`. `partition_handle` only selects the entry of the lookup cache. */
void counters_record_event(struct counters *counters, struct slice topic, uint32_t partition_handle);
/* Adds the time from an event's commit to its acknowledgement to the histogram. */
void counters_record_latency(struct counters *counters, uint64_t latency_us);
/* Counts an error in the stage to which `cause` belongs. Ignores CAUSE_NONE. */
void counters_record_error(struct counters *counters, enum error_cause cause);
/* Frees the contents of `counters`. */
void counters_free(struct counters *counters);
