/* The topic handles of one client, with their partition counts and a partition handle for each partition (see
 * model/sink.h). The caller owns the cache. One thread at a time; nothing here sends a request. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "walrelay/base/containers.h"
#include "walrelay/base/error.h"
#include "walrelay/base/slice.h"

struct cached_topic {
    rd_kafka_topic_t *handle;
    uint32_t *partition_handles; /* indexed by partition number */
    int32_t partition_count;     /* 0 until a metadata response has listed the partitions */
    uint64_t last_lookup_ms;     /* when the last metadata request for the topic completed; 0 before the first */
    UT_hash_handle hh;
};

struct topic_partition {
    struct cached_topic *topic;
    int32_t partition;
};

/* A zeroed cache is empty. */
struct topic_cache {
    struct cached_topic *topics_by_name;
    struct topic_partition *partitions; /* indexed by partition handle */
    uint32_t partition_id_count;
    size_t unresolved_topic_count; /* the topics whose partition_count is 0 */
};

/* Returns the entry for `name`, and adds it with a new handle of `client` when it is absent. Returns nullptr when
 * librdkafka rejects `name`. The entry is valid until topic_cache_free. */
[[nodiscard]] struct cached_topic *topic_cache_find_or_add(struct topic_cache *cache, rd_kafka_t *client,
                                                           struct slice name, struct error *error);
/* Raises the partition count of `topic`, and ignores a lower count. Existing partitions keep their ids. */
void topic_cache_set_partition_count(struct topic_cache *cache, struct cached_topic *topic, int32_t partition_count);
/* Updates every cached topic that `metadata` lists without an error. */
void topic_cache_apply_metadata(struct topic_cache *cache, const struct rd_kafka_metadata *metadata, uint64_t now_ms);
/* Destroys the handles, and leaves `cache` empty. */
void topic_cache_free(struct topic_cache *cache);
