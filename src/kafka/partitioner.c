#include "walrelay/kafka/partitioner.h"

#include <assert.h>
#include <librdkafka/rdkafka.h>

int32_t partitioner_get_key_partition(struct slice key, int32_t partition_count) {
    assert(partition_count > 0);
    /* This partitioner only hashes the key, so it needs no topic handle. */
    return rd_kafka_msg_partitioner_murmur2(nullptr, key.ptr, key.len, partition_count, nullptr, nullptr);
}

int32_t partitioner_get_record_partition(const struct record *record, int32_t partition_count) {
    if (record->has_partition) return record->partition;
    if (!record->key.ptr || partition_count == 0) return ANY_PARTITION;
    return partitioner_get_key_partition(record->key, partition_count);
}
