/* Describes the cluster and its topics without creating any. The caller owns the descriptions. Calls that take a
 * consumer block, on the thread that uses that consumer. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/kafka/consumer.h"
#include "walrelay/model/record.h"

struct cluster_description {
    int broker_count;
    const char **topic_names;       /* the topics that the user may describe; ends with nullptr */
    bool has_configs;               /* the user has DescribeConfigs on the cluster, so the fields below are valid */
    bool auto_creates_topics;       /* auto.create.topics.enable */
    bool requires_reauthentication; /* connections.max.reauth.ms is positive */
};

enum topic_state {
    TOPIC_STATE_EXISTS,
    TOPIC_STATE_MISSING,
    TOPIC_STATE_ERROR, /* the broker returned another error, such as a failed authorization */
};

struct topic_description {
    const char *name;
    enum topic_state state;
    int broker_error_code; /* Kafka's protocol error code, for kafka_admin_get_topic_error */
    int partition_count;
    int replica_count;         /* the minimum over the partitions */
    int in_sync_replica_count; /* the minimum over the partitions; a partition without a leader counts as 0 */
    bool has_configs;          /* the user has DescribeConfigs on the topic, so the fields below are valid */
    int min_in_sync_replicas;  /* min.insync.replicas */
    uint64_t max_batch_bytes;  /* max.message.bytes */
    bool is_compacted;
};

/* Fills `cluster`, and allocates the topic names in `arena`. */
[[nodiscard]] bool kafka_admin_describe_cluster(struct kafka_consumer *consumer, struct arena *arena,
                                                struct cluster_description *cluster, struct error *error);
/* Overwrites `topic`, which borrows `name`. A missing or unauthorized topic is not a failure: see `topic->state`. */
[[nodiscard]] bool kafka_admin_describe_topic(struct kafka_consumer *consumer, const char *name,
                                              struct topic_description *topic, struct error *error);
/* Sets `error`, with a hint, for a topic whose state is not TOPIC_STATE_EXISTS. */
void kafka_admin_get_topic_error(const struct topic_description *topic, struct error *error);

/* Returns the approximate size in bytes of an uncompressed batch that contains only `record`. */
[[nodiscard]] uint64_t kafka_estimate_batch_bytes(const struct record *record);
/* Returns the version of the librdkafka that is loaded, as major << 24 | minor << 16 | revision << 8 | pre-release. */
[[nodiscard]] int kafka_get_library_version(void);
/* Returns the same version as static text, such as "2.0.2". */
[[nodiscard]] const char *kafka_get_library_version_string(void);
