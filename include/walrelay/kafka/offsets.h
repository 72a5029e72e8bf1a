/* Reads the committed offsets of consumer groups. The calls block, on the thread that uses the consumer. */
#pragma once

#include "walrelay/kafka/consumer.h"

struct group_lag {
    bool is_known;            /* the group has committed at least one offset */
    uint64_t record_count;    /* between the committed offsets and the ends of the partitions */
    uint64_t partition_count; /* that have a committed offset */
};

/* Sets `*offset` to the offset that `group` has committed for `partition` of `topic`, or to -1 when there is none. */
[[nodiscard]] bool offsets_read_committed(struct kafka_consumer *consumer, const char *group, const char *topic,
                                          int32_t partition, int64_t *offset, struct error *error);
/* Fills `lag` from every partition for which `group` has committed an offset. */
[[nodiscard]] bool offsets_read_group_lag(struct kafka_consumer *consumer, const char *group, struct group_lag *lag,
                                          struct error *error);
