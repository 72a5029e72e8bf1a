#include "topic_cache.h"

#include <stdlib.h>

#include "error_mapping.h"

static rd_kafka_topic_t *create_topic_handle(rd_kafka_t *client, struct slice name, struct error *error) {
    char *terminated_name = memory_copy_substring(name.ptr, name.len);
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client, terminated_name, nullptr);
    if (!handle) kafka_set_topic_error(error, rd_kafka_last_error(), terminated_name);
    free(terminated_name);
    return handle;
}

struct cached_topic *topic_cache_find_or_add(struct topic_cache *cache, rd_kafka_t *client, struct slice name,
                                             struct error *error) {
    struct cached_topic *topic;
    HASH_FIND(hh, cache->topics_by_name, name.ptr, name.len, topic);
    if (topic) return topic;

    rd_kafka_topic_t *handle = create_topic_handle(client, name, error);
    if (!handle) return nullptr;
    topic = memory_allocate(1, sizeof *topic);
    topic->handle = handle;
    cache->unresolved_topic_count++;
    HASH_ADD_KEYPTR(hh, cache->topics_by_name, rd_kafka_topic_name(handle), name.len, topic);
    return topic;
}

void topic_cache_set_partition_count(struct topic_cache *cache, struct cached_topic *topic, int32_t partition_count) {
    if (partition_count <= topic->partition_count) return;
    if (topic->partition_count == 0) cache->unresolved_topic_count--;

    size_t id_count = cache->partition_id_count + (size_t)(partition_count - topic->partition_count);
    cache->partitions = memory_reallocate(cache->partitions, id_count * sizeof *cache->partitions);
    topic->partition_handles =
        memory_reallocate(topic->partition_handles, (size_t)partition_count * sizeof *topic->partition_handles);
    for (int32_t partition = topic->partition_count; partition < partition_count; partition++) {
        uint32_t partition_handle = cache->partition_id_count++;
        cache->partitions[partition_handle] = (struct topic_partition){.topic = topic, .partition = partition};
        topic->partition_handles[partition] = partition_handle;
    }
    topic->partition_count = partition_count;
}

void topic_cache_apply_metadata(struct topic_cache *cache, const struct rd_kafka_metadata *metadata, uint64_t now_ms) {
    for (int i = 0; i < metadata->topic_cnt; i++) {
        const struct rd_kafka_metadata_topic *entry = &metadata->topics[i];
        struct cached_topic *topic;
        HASH_FIND_STR(cache->topics_by_name, entry->topic, topic);
        if (!topic || entry->err) continue;
        topic_cache_set_partition_count(cache, topic, entry->partition_cnt);
        topic->last_lookup_ms = now_ms;
    }
}

void topic_cache_free(struct topic_cache *cache) {
    struct cached_topic *topic = cache->topics_by_name;
    HASH_CLEAR(hh, cache->topics_by_name);
    while (topic) {
        struct cached_topic *next = topic->hh.next;
        rd_kafka_topic_destroy(topic->handle);
        free(topic->partition_handles);
        free(topic);
        topic = next;
    }
    free(cache->partitions);
    *cache = (struct topic_cache){};
}
