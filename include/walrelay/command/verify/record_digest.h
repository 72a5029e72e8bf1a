/* Digests that identify a record without keeping its bytes. A record that is built from a table row and its copy in
 * Kafka have equal digests. No I/O; any thread. */
#pragma once

#include "walrelay/model/record.h"

/* The key hash of a record whose key is null. */
constexpr int32_t NO_KEY = -1;

struct record_digest {
    uint64_t identity_hash; /* hash of the id header's value, or of the whole record when it has no id header */
    uint32_t value_hash;
    uint32_t headers_hash;
    int32_t key_hash; /* murmur2, which also determines the partition; or NO_KEY */
    bool has_id_header;
};

/* Where a record was read in its topic. */
struct record_location {
    int64_t offset;
    int64_t timestamp_ms; /* negative when the record has none */
    int32_t partition;
};

/* Returns the name of the header that holds `event_id`, which a connector file can rename, or nullptr when `record`
 * has no such header. The name is borrowed from `record`. */
[[nodiscard]] const char *record_digest_find_id_header(const struct record *record, struct slice event_id);
/* Returns the non-negative murmur2 hash that Kafka's default partitioner uses, or NO_KEY for a null `key`. */
[[nodiscard]] int32_t record_digest_hash_key(struct slice key);
/* Computes the digest of `record`. Trace headers, the replay header and Debezium's context headers are excluded.
 * `id_header` is nullptr for a topic whose records have no id header. */
[[nodiscard]] struct record_digest record_digest_compute(const struct record *record, const char *id_header);
