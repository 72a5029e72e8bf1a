/* Assigns records to partition handles, and fetches the topic metadata that this requires on the sink's worker. The
 * sink owns the resolver, which lives as long as one producer. Loop thread only, except topic_resolver_free. */
#pragma once

#include "producer_internal.h"
#include "topic_cache.h"
#include "walrelay/base/backoff.h"

/* One metadata request. The worker owns the fields after `task` until the task has finished. */
struct topic_lookup {
    struct task *task;          /* nullptr when no lookup is in progress */
    struct cached_topic *topic; /* stays set after the lookup */
    bool is_for_all_cached_topics;
    const struct rd_kafka_metadata *metadata; /* the response; may be present after a failure too */
};

/* Set the first five fields, which are borrowed, and zero the others. */
struct topic_resolver {
    const struct kafka_config *config;
    const struct retry_config *retry;
    struct kafka_producer *producer;
    struct worker *worker;
    struct error *request_error; /* receives the reason why the last lookup did not resolve its topic */

    struct topic_cache cache;
    struct topic_lookup lookup;
    unsigned topic_count_at_bulk_lookup; /* the size of the cache at the last lookup of all its topics */
    uint64_t missing_since_ms;           /* when `lookup.topic` was first reported as missing; 0 when it was not */
    uint64_t next_lookup_ms;             /* `lookup.topic` is not looked up again before this time */
};

/* Implements the select_partition operation of sink_ops. */
[[nodiscard]] enum poll_result topic_resolver_select_partition(struct topic_resolver *resolver,
                                                               const struct record *record, struct position position,
                                                               uint64_t now_ms, uint32_t *partition_handle,
                                                               struct error *error);
/* Implements the prefetch_topic operation of sink_ops. */
[[nodiscard]] bool topic_resolver_prefetch_topic(struct topic_resolver *resolver, const struct record *record);

/* Releases the task of a lookup in progress. The resolver can then only be freed. */
void topic_resolver_cancel_lookup(struct topic_resolver *resolver);
/* Frees the contents of `resolver`, before the producer is destroyed. Runs on the worker, after
 * topic_resolver_cancel_lookup. Accepts a zeroed resolver. */
void topic_resolver_free(struct topic_resolver *resolver);
