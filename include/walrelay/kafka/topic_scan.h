/* Reads each committed record of a topic once, in passes that extend the range of offsets already read. The caller owns
 * the struct. The calls block, on the thread that uses the consumer. */
#pragma once

#include "walrelay/kafka/consumer.h"
#include "walrelay/model/record.h"

struct partition_scan {
    bool is_selected; /* set by the caller: passes read this partition */
    bool is_started;  /* the offsets in [start_offset, end_offset) have been read */
    int64_t start_offset;
    int64_t end_offset;
    int64_t log_start_offset; /* the earliest offset that the partition retains; set by topic_scan_read_backward */
    /* The offset after the last replicated record. It exceeds end_offset while a transaction is open. */
    int64_t high_watermark;
    int64_t pass_end_offset; /* private: where the current pass stops, or negative outside a pass */
};

/* Set `consumer` and `topic`, which are borrowed, and zero the other fields. */
struct topic_scan {
    struct kafka_consumer *consumer;
    const char *topic;
    int32_t partition_count;
    struct partition_scan *partitions;
};

/* Valid only during the call of visit_record. */
struct consumed_record {
    int32_t partition;
    int64_t offset;
    int64_t timestamp_ms; /* -1 when the record has none */
    struct slice key;
    struct slice value;
    struct scan_pass *pass; /* private, for consumed_record_get_headers */
};

struct scan_visitor {
    void *self;
    /* Returns false to end the pass. The scan's offset ranges are then invalid, and it can only be freed. */
    bool (*visit_record)(void *self, const struct consumed_record *record);
    uint64_t idle_timeout_ms; /* the pass fails when no record arrives for this long */
};

/* Updates `partition_count`, which never decreases and is 0 while the topic is missing. Call it before the first pass.
 */
[[nodiscard]] bool topic_scan_refresh_partitions(struct topic_scan *scan, struct error *error);
/* Reads the selected partitions up to their current end offsets. A partition that is not started begins at the
 * timestamp `start_time_ms`, or at its first record when `start_time_ms` is not positive. */
[[nodiscard]] bool topic_scan_read_forward(struct topic_scan *scan, int64_t start_time_ms,
                                           const struct scan_visitor *visitor, struct error *error);
/* Reads the records of the selected partitions that precede `start_offset`. */
[[nodiscard]] bool topic_scan_read_backward(struct topic_scan *scan, const struct scan_visitor *visitor,
                                            struct error *error);
/* Frees the contents of `scan`. */
void topic_scan_free(struct topic_scan *scan);

/* Parses the headers of `record`, and sets `*header_count`. The array is valid as long as `record` is. */
[[nodiscard]] const struct header *consumed_record_get_headers(const struct consumed_record *record,
                                                               size_t *header_count);
