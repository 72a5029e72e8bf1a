/* The set of records that the selected table rows should have produced, and their matches among the records read from
 * Kafka. Usage: add every row, build the indexes, then match records. No I/O; one thread at a time. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/command/verify/record_digest.h"

enum expected_flag : uint16_t {
    /* Set from the table row. */
    EXPECTED_HAS_ID_HEADER = 1 << 0,
    EXPECTED_FILTERED = 1 << 1,   /* a transform or the publication's row filter drops the row */
    EXPECTED_UNROUTABLE = 1 << 2, /* no record can be built from the row */
    EXPECTED_NO_ROW = 1 << 3,     /* no table has the id that `find` was given */
    /* Set from the records in Kafka. */
    EXPECTED_FOUND = 1 << 4,
    EXPECTED_FOUND_BEFORE_ROW = 1 << 5, /* the only match has no id header and is older than the row */
    EXPECTED_DUPLICATED = 1 << 6,
    EXPECTED_CONTENT_DIFFERS = 1 << 7, /* a record has the same id and a different key, value or headers */
    EXPECTED_REPLAYED = 1 << 8,
    EXPECTED_WRONG_PARTITION = 1 << 9,
    EXPECTED_MOVED = 1 << 10, /* on the wrong partition, and no earlier partition count explains that */
    /* Set from the relay's state in PostgreSQL. */
    EXPECTED_PENDING = 1 << 11,
    EXPECTED_DEAD_LETTERED = 1 << 12,

    /* Any of these means that the entry has no digest and no topic. */
    EXPECTED_NO_RECORD = EXPECTED_FILTERED | EXPECTED_UNROUTABLE | EXPECTED_NO_ROW,
};

/* One entry is allocated for each row, so the digest's fields are stored inline to avoid padding. */
struct expected_record {
    uint64_t identity_hash;
    int64_t row_time_ms; /* 0 when the row has no time */
    uint32_t value_hash;
    uint32_t headers_hash;
    int32_t key_hash;
    int32_t partition;       /* the partition that the row specifies, or negative */
    uint32_t id_offset;      /* of the event id in `ids` */
    uint32_t next_duplicate; /* 1 + the index of the next entry with an equal digest, or 0 */
    uint32_t table_index;    /* in the catalog; as wide as a table's OID, so every index fits */
    uint16_t topic_index;
    uint16_t flags; /* enum expected_flag */
};

enum record_part { RECORD_PART_KEY = 1, RECORD_PART_VALUE = 2, RECORD_PART_HEADERS = 4 };

/* The first record in Kafka that set `flag` on an entry. */
struct record_match {
    struct record_location location;
    uint32_t entry_index;
    uint16_t flag;            /* one enum expected_flag */
    uint16_t differing_parts; /* enum record_part bits; for EXPECTED_CONTENT_DIFFERS */
};

/* A zero-initialised set is empty. */
struct expected_records {
    bool should_keep_found_matches; /* otherwise no match is stored for EXPECTED_FOUND, which saves memory */
    struct expected_record *entries;
    size_t count;
    size_t capacity;
    size_t unmatched_count; /* entries that should have a record and lack EXPECTED_FOUND */
    struct buffer ids;      /* NUL-terminated event ids */
    /* Open-addressing hash tables. A bucket holds 1 + an entry's index, or 0. */
    uint32_t *buckets_by_content;
    uint32_t *buckets_by_identity;
    size_t bucket_count;
    struct record_match *matches;
    size_t match_count;
    size_t match_capacity;
};

/* Appends `entry` and a copy of `event_id`. Returns false when the set is full. */
[[nodiscard]] bool expected_records_add(struct expected_records *records, struct expected_record entry,
                                        struct slice event_id);
/* Builds the hash tables. Call it once, after the last expected_records_add. */
void expected_records_build_indexes(struct expected_records *records);
/* Matches one record from Kafka and updates the flags of the entry concerned. Returns the entry when the record is an
 * original (not replayed) record of that row with equal content; otherwise nullptr. */
struct expected_record *expected_records_match(struct expected_records *records, uint16_t topic_index,
                                               const struct record_digest *digest, struct record_location location,
                                               bool is_replayed);
/* Sets EXPECTED_WRONG_PARTITION on `entry`, whose record was read at `location`. */
void expected_records_set_wrong_partition(struct expected_records *records, struct expected_record *entry,
                                          struct record_location location);
/* Returns the stored match that set `flag` on `entry`, or nullptr. Takes time linear in `match_count`. */
[[nodiscard]] const struct record_match *expected_records_find_match(const struct expected_records *records,
                                                                     const struct expected_record *entry,
                                                                     enum expected_flag flag);
/* Frees the contents of `records`. */
void expected_records_free(struct expected_records *records);

/* Returns the event id of `entry`; a NULL id is returned as an empty string. */
static inline const char *expected_records_get_id(const struct expected_records *records,
                                                  const struct expected_record *entry) {
    return records->ids.data + entry->id_offset;
}

/* True when no record was found for `entry` and nothing explains its absence yet. */
static inline bool expected_record_is_unresolved(const struct expected_record *entry) {
    return !(entry->flags & (EXPECTED_FOUND | EXPECTED_FILTERED | EXPECTED_PENDING | EXPECTED_DEAD_LETTERED));
}
