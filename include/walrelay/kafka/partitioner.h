/* Maps keys to partitions as Kafka's Java client does (murmur2). No I/O; any thread. */
#pragma once

#include "walrelay/model/record.h"

constexpr int32_t ANY_PARTITION = -1;

/* Returns the partition of `key` in a topic of `partition_count` (positive) partitions. With INT32_MAX partitions, the
 * result is a hash of the key whose remainder by any smaller partition count is the key's partition. */
[[nodiscard]] int32_t partitioner_get_key_partition(struct slice key, int32_t partition_count);
/* Returns the partition to which a relay would send `record`: the record's explicit partition, else that of its key.
 * Returns ANY_PARTITION when it has neither, or when it has only a key and `partition_count` is 0. */
[[nodiscard]] int32_t partitioner_get_record_partition(const struct record *record, int32_t partition_count);
