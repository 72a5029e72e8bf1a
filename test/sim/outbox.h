/* The rows that the application wrote, in commit order, and the delivery state of each. A row's index is its id. */
#pragma once

#include "walrelay/model/record.h"

constexpr size_t MAX_ROWS = 48;
constexpr unsigned KEY_COUNT = 6;
constexpr unsigned NULL_KEY = KEY_COUNT;
constexpr unsigned TOPIC_COUNT = 2;
constexpr unsigned PARTITION_COUNT = 4; /* Over all topics. */
constexpr size_t ID_DIGITS = 2;

enum outbox_column { ID_COLUMN, ROUTE_COLUMN, KEY_COLUMN, PAYLOAD_COLUMN, COLUMN_COUNT };

enum defect {
    DEFECT_NONE,
    DEFECT_NO_ROUTE,  /* The processor rejects the row. */
    DEFECT_TOO_LARGE, /* The producer rejects one of the row's records. */
    DEFECT_REJECTED,  /* The broker rejects one of the records, and its whole batch, until an operator fixes that. */
};

/* Where the relay read a row. The payload carries it, so that the checker can tell which duplicates are allowed. */
enum read_origin { READ_FROM_WAL, READ_FROM_TABLE, READ_FROM_DEAD_LETTER, READ_ORIGIN_COUNT };

struct outbox_row {
    struct position position;
    unsigned key;
    unsigned record_count; /* 0 for a row that is filtered out; more than 1 for an update. */
    enum defect defect;
    unsigned defective_record;    /* The index of the record that has `defect`. */
    bool is_committed_outbox_row; /* The row is committed, and belongs to the outbox table. */
    bool is_parking_requested;
    bool is_discarded; /* An operator has discarded the row's dead letter, or deleted the row. */
    bool is_deleted;
    bool is_erased;  /* A restore has removed the row's commit. The row also counts as deleted and discarded. */
    bool is_skipped; /* Something other than a relay has advanced the slot past the row. */
    bool is_marked;
    /* How many deliveries of each record a read_committed consumer sees. */
    unsigned delivery_counts[MAX_RECORDS_PER_CHANGE][READ_ORIGIN_COUNT];
};

struct outbox {
    struct outbox_row rows[MAX_ROWS];
    size_t row_count;
    char ids[MAX_ROWS][ID_DIGITS + 1];
};

/* Identifies one delivery of a record. */
struct record_delivery {
    size_t id;
    unsigned index; /* The record's index in its event, which the record carries as its timestamp. */
    enum read_origin origin;
};

/* Appends `row` and returns its id. */
size_t outbox_add_row(struct outbox *outbox, struct outbox_row row);

/* Fills `values` with the columns of row `id`, as read from `origin`. */
void outbox_get_values(const struct outbox *outbox, size_t id, enum read_origin origin,
                       struct slice values[COLUMN_COUNT]);

/* Returns the id that `text` represents, or MAX_ROWS if `text` has the wrong length. */
size_t outbox_parse_id(struct slice text);

/* Fills `delivery` from `record`. Returns false if `record` is not the expected record of any row. */
bool outbox_identify_record(const struct outbox *outbox, const struct record *record, struct record_delivery *delivery);

/* Returns the topic name of the record at `index`. */
struct slice outbox_row_get_topic_name(const struct outbox_row *row, unsigned index);

/* Returns the partition of the record at `index`. As with a key update, the third record has another partition. */
static inline unsigned outbox_row_get_partition(const struct outbox_row *row, unsigned index) {
    return (row->key + index / 2) % PARTITION_COUNT;
}

/* Returns the topic of the record at `index`. */
static inline unsigned outbox_row_get_topic(const struct outbox_row *row, unsigned index) {
    return outbox_row_get_partition(row, index) % TOPIC_COUNT;
}

/* Returns whether the record at `index` has `defect`. */
static inline bool outbox_row_has_defect(const struct outbox_row *row, unsigned index, enum defect defect) {
    return row->defect == defect && row->defective_record == index;
}

/* Returns how many deliveries of the record at `index` have arrived, from any origin. */
static inline unsigned outbox_row_count_deliveries(const struct outbox_row *row, unsigned index) {
    const unsigned *counts = row->delivery_counts[index];
    return counts[READ_FROM_WAL] + counts[READ_FROM_TABLE] + counts[READ_FROM_DEAD_LETTER];
}
