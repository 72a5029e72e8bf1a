/* Infers from a topic's records what Kafka does not report: the time of each partition's oldest record, which keys
 * compaction may have overwritten, and the topic's earlier partition counts. No I/O; one thread at a time. */
#pragma once

#include "walrelay/command/verify/record_digest.h"

/* A zero-initialised history is empty. */
struct topic_history {
    int32_t partition_count;
    struct partition_history *partitions;
    struct count_hypothesis *hypotheses; /* indexed by an earlier partition count, from 1 */
    struct tracked_key *tracked_keys;    /* hash table by key hash */
};

/* Raises the partition count to `partition_count`. A lower value is ignored. */
void topic_history_set_partition_count(struct topic_history *history, int32_t partition_count);
/* Starts tracking the latest write to `key_hash`; needed only for a compacted topic. Ignores NO_KEY. */
void topic_history_track_key(struct topic_history *history, int32_t key_hash);
/* Adds a record that was read from the topic. `row_time_ms` is the time of its table row, or 0. The later of that time
 * and the record's timestamp is used, because the producer's clock may be behind the database's. */
void topic_history_add_record(struct topic_history *history, int32_t key_hash, struct record_location location,
                              int64_t row_time_ms);
/* Adds a table row whose record has a null value. Compaction removes the key's earlier records and then the tombstone
 * itself, so the topic may hold no evidence of it. */
void topic_history_add_tombstone(struct topic_history *history, int32_t key_hash, int64_t row_time_ms);

/* True when `partition` is empty, or its first record is not older than `time_ms`. */
[[nodiscard]] bool topic_history_starts_after(const struct topic_history *history, int32_t partition, int64_t time_ms);
/* True when the tracked key `key_hash` was written at or after `time_ms`. */
[[nodiscard]] bool topic_history_is_key_overwritten(const struct topic_history *history, int32_t key_hash,
                                                    int64_t time_ms);
/* True when the records show that the topic had fewer partitions at `time_ms`, and that count maps `key_hash` to
 * `partition`. */
[[nodiscard]] bool topic_history_was_key_on_partition(const struct topic_history *history, int32_t key_hash,
                                                      int32_t partition, int64_t time_ms);
/* Frees the contents of `history`. */
void topic_history_free(struct topic_history *history);
