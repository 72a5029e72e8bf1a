#include "topic_resolver.h"

#include <assert.h>

#include "admin_requests.h"
#include "error_mapping.h"
#include "walrelay/kafka/errors.h"
#include "walrelay/kafka/partitioner.h"

/* Metadata is refreshed this often, to detect added partitions. */
constexpr uint64_t REFRESH_INTERVAL_MS = 60'000;
/* The brokers report a topic as missing while they create it, so this is not an error at first. */
constexpr uint64_t TOPIC_CREATION_GRACE_MS = 5'000;
/* The delay between lookups of a missing topic is the time for which it has been missing, divided by this. */
constexpr uint64_t LOOKUP_DELAY_DIVISOR = 4;
constexpr uint64_t MAX_LOOKUP_DELAY_MS = 500;
/* Every second, librdkafka does work that is quadratic in the number of handles whose topic is missing. */
constexpr size_t MAX_UNRESOLVED_TOPICS = 256;
/* All cached topics are looked up together when the cache has grown by its size divided by this. Geometric growth keeps
 * the total cost of these lookups linear in the number of topics. */
constexpr unsigned BULK_LOOKUP_GROWTH_DIVISOR = 8;
/* This many consecutive records without a key go to the same partition. */
constexpr uint64_t KEYLESS_GROUP_SIZE = 256;

static const struct topic_creation_rule *find_creation_rule(const struct kafka_config *config, struct slice topic) {
    for (size_t i = 0; i < config->topic_creation_rule_count; i++) {
        const struct topic_creation_rule *rule = &config->topic_creation_rules[i];
        if (name_filter_matches(&rule->topics, topic) && !regex_list_matches(&rule->topics.excluded, topic))
            return rule;
    }
    return nullptr;
}

/* Runs on the worker. Does nothing when no creation rule matches `topic`. */
static bool create_missing_topic(const struct topic_resolver *resolver, const char *topic, struct error *error) {
    const struct topic_creation_rule *rule = find_creation_rule(resolver->config, slice_from_string(topic));
    if (!rule) return true;
    rd_kafka_resp_err_t code = admin_request_create_topic(&resolver->producer->client, topic, rule, false);
    if (!code) return true;

    kafka_set_topic_error(error, code, topic);
    /* A positive code is a broker's rejection. Negative codes are librdkafka's own, such as a timeout. */
    if (code > 0) error->kind = ERROR_ACTION_REQUIRED;
    error_add_context(error, "cannot create a topic with the settings in %s", resolver->config->config_path);
    return error_set_hint(
        error, "Create the topic yourself, grant Create on it, or correct the file's settings for new topics.");
}

/* Runs on the worker. */
static bool run_lookup(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct topic_resolver *resolver = context;
    struct topic_lookup *lookup = &resolver->lookup;
    struct metadata_request request = {.topic = lookup->is_for_all_cached_topics ? nullptr : lookup->topic->handle};
    lookup->metadata = kafka_client_fetch_metadata(&resolver->producer->client, request, error);
    if (!lookup->metadata) return false;

    const char *topic = rd_kafka_topic_name(lookup->topic->handle);
    int32_t partition_count;
    if (!metadata_get_partition_count(lookup->metadata, topic, &partition_count, error)) return false;
    if (partition_count > 0) return true;
    return create_missing_topic(resolver, topic, error);
}

/* Does nothing while the worker is busy, or while the retry delay of `topic` has not elapsed. */
static void start_lookup(struct topic_resolver *resolver, struct cached_topic *topic, uint64_t now_ms) {
    struct topic_lookup *lookup = &resolver->lookup;
    if (lookup->task || (topic == lookup->topic && now_ms < resolver->next_lookup_ms)) return;
    if (!worker_is_idle(resolver->worker)) return;
    if (topic != lookup->topic) {
        resolver->missing_since_ms = 0;
        error_clear(resolver->request_error);
    }

    unsigned topic_count = HASH_COUNT(resolver->cache.topics_by_name);
    unsigned previous_count = resolver->topic_count_at_bulk_lookup;
    lookup->topic = topic;
    lookup->is_for_all_cached_topics = topic_count > previous_count + previous_count / BULK_LOOKUP_GROWTH_DIVISOR;
    if (lookup->is_for_all_cached_topics) resolver->topic_count_at_bulk_lookup = topic_count;
    lookup->task = worker_submit_task(resolver->worker, run_lookup, resolver, nullptr, NO_TIMEOUT);
}

static void free_lookup_metadata(struct topic_lookup *lookup) {
    if (lookup->metadata) rd_kafka_metadata_destroy(lookup->metadata);
    lookup->metadata = nullptr;
}

static void handle_missing_topic(struct topic_resolver *resolver, uint64_t now_ms) {
    if (resolver->missing_since_ms == 0) resolver->missing_since_ms = now_ms;
    uint64_t missing_duration_ms = now_ms - resolver->missing_since_ms;
    resolver->next_lookup_ms = now_ms + min_u64(missing_duration_ms / LOOKUP_DELAY_DIVISOR, MAX_LOOKUP_DELAY_MS);
    if (missing_duration_ms < TOPIC_CREATION_GRACE_MS) return;

    struct error *error = resolver->request_error;
    error_set(error, ERROR_ACTION_REQUIRED, "topic \"%s\" does not exist, and the brokers do not create it",
              rd_kafka_topic_name(resolver->lookup.topic->handle));
    error_set_code(error, ERROR_CODE_TOPIC_MISSING);
    error_set_hint(error, KAFKA_HINT_MISSING_TOPIC);
}

/* Applies the result of the lookup in progress, if it has finished. */
static void poll_lookup(struct topic_resolver *resolver, uint64_t now_ms) {
    struct topic_lookup *lookup = &resolver->lookup;
    struct error lookup_error;
    enum poll_result result = task_poll(lookup->task, &lookup_error);
    if (result == POLL_PENDING) return;
    task_release(lookup->task);
    lookup->task = nullptr;

    lookup->topic->last_lookup_ms = now_ms;
    error_clear(resolver->request_error);
    if (result == POLL_DONE) kafka_producer_clear_client_error(resolver->producer);
    if (lookup->metadata) topic_cache_apply_metadata(&resolver->cache, lookup->metadata, now_ms);
    free_lookup_metadata(lookup);

    if (lookup->topic->partition_count > 0) {
        /* A failed refresh is not an error, because the known partitions remain usable. */
        resolver->missing_since_ms = 0;
    } else if (result == POLL_DONE) {
        handle_missing_topic(resolver, now_ms);
    } else {
        resolver->missing_since_ms = 0;
        *resolver->request_error = lookup_error;
        resolver->next_lookup_ms =
            now_ms + (error_requires_action(&lookup_error) ? MAX_LOOKUP_DELAY_MS : resolver->retry->min_delay_ms);
    }
}

/* `partition` may have been added since the last lookup, so it is rejected only by recent metadata. */
static enum poll_result wait_for_partition(struct topic_resolver *resolver, struct cached_topic *topic,
                                           int32_t partition, uint64_t now_ms, struct error *error) {
    if (now_ms - topic->last_lookup_ms >= MAX_LOOKUP_DELAY_MS) {
        start_lookup(resolver, topic, now_ms);
        return POLL_PENDING;
    }
    error_set(error, ERROR_UNDELIVERABLE,
              "the record specifies partition %d, and the partition count of topic \"%s\" is %d", partition,
              rd_kafka_topic_name(topic->handle), topic->partition_count);
    error_set_hint(error, KAFKA_HINT_MISSING_PARTITION);
    return POLL_STALLED;
}

static int32_t get_partition(const struct record *record, struct position position, int32_t partition_count) {
    if (record->has_partition) return record->partition;
    if (record->key.ptr) return partitioner_get_key_partition(record->key, partition_count);
    /* Records without a key are spread by position, so each goes to the same partition when it is sent again. */
    uint64_t group = position.commit_lsn + (position.ordinal + position.row_sequence) / KEYLESS_GROUP_SIZE;
    return partitioner_get_key_partition((struct slice){.ptr = (const char *)&group, .len = sizeof group},
                                         partition_count);
}

enum poll_result topic_resolver_select_partition(struct topic_resolver *resolver, const struct record *record,
                                                 struct position position, uint64_t now_ms, uint32_t *partition_handle,
                                                 struct error *error) {
    struct kafka_producer *producer = resolver->producer;
    if (!kafka_producer_check_record_size(producer, record, error)) return POLL_FAILED;
    struct cached_topic *topic =
        topic_cache_find_or_add(&resolver->cache, producer->client.handle, record->topic, error);
    if (!topic) return POLL_STALLED;
    if (resolver->lookup.task) poll_lookup(resolver, now_ms);

    if (topic->partition_count == 0) {
        start_lookup(resolver, topic, now_ms);
        if (topic != resolver->lookup.topic) return POLL_PENDING;
        return kafka_producer_get_connect_error(producer, resolver->request_error, error);
    }
    if (now_ms - topic->last_lookup_ms >= REFRESH_INTERVAL_MS) start_lookup(resolver, topic, now_ms);

    int32_t partition = get_partition(record, position, topic->partition_count);
    assert(partition >= 0);
    if (partition >= topic->partition_count) return wait_for_partition(resolver, topic, partition, now_ms, error);
    *partition_handle = topic->partition_handles[partition];
    return POLL_DONE;
}

/* Errors are ignored here, because topic_resolver_select_partition reports them for the same record later. */
bool topic_resolver_prefetch_topic(struct topic_resolver *resolver, const struct record *record) {
    if (resolver->cache.unresolved_topic_count >= MAX_UNRESOLVED_TOPICS) return false;
    struct error ignored_error;
    /* A lookup would create the topic of a record that can never be sent. */
    if (!kafka_producer_check_record_size(resolver->producer, record, &ignored_error)) return true;
    return topic_cache_find_or_add(&resolver->cache, resolver->producer->client.handle, record->topic,
                                   &ignored_error) != nullptr;
}

void topic_resolver_cancel_lookup(struct topic_resolver *resolver) {
    task_release(resolver->lookup.task);
    resolver->lookup.task = nullptr;
}

void topic_resolver_free(struct topic_resolver *resolver) {
    assert(!resolver->lookup.task);
    free_lookup_metadata(&resolver->lookup);
    topic_cache_free(&resolver->cache);
}
