/* One change to one table: what every source yields. A change borrows its relation and values from the source until
 * the next read; event_create makes a copy that lasts. */
#pragma once

#include "walrelay/model/position.h"
#include "walrelay/model/relation.h"

/* PostgreSQL's epoch, 2000-01-01 UTC, in microseconds since the Unix epoch. */
constexpr uint64_t POSTGRES_EPOCH_US = 946'684'800'000'000;

enum change_operation : uint8_t {
    CHANGE_INSERT,
    CHANGE_UPDATE,
    CHANGE_DELETE,
    CHANGE_TRUNCATE, /* Has neither tuple. */
    CHANGE_MESSAGE,  /* A logical decoding message; `after` is a row of the MESSAGE_TABLE pseudo-table. */
    CHANGE_READ,     /* A row read from a table. */
};

enum change_origin : uint8_t {
    ORIGIN_WAL,
    ORIGIN_SNAPSHOT,    /* The initial snapshot, a replay, or another one-time read of a table. */
    ORIGIN_INCREMENTAL, /* A snapshot that is interleaved with the WAL stream. */
    ORIGIN_POLL,
};

/* One version of a row. Each array has one element for each column of the relation. */
struct tuple {
    /* The values in PostgreSQL's text format; a null slice is SQL NULL. nullptr if the tuple is absent. */
    const struct slice *values;
    /* Marks the TOASTed values that an UPDATE did not change, which the WAL omits and `values` holds as null slices.
     * nullptr if the tuple has none. */
    const bool *is_unchanged_toast;
};

struct change {
    enum change_operation operation;
    enum change_origin origin;
    uint32_t xid;             /* The transaction id; 0 for a table row, a non-transactional message or a dead letter. */
    struct position position; /* The position just after this change. */
    const struct relation *relation;
    struct tuple before;    /* The old row of an UPDATE or DELETE, as far as the replica identity includes it. */
    struct tuple after;     /* The new row. */
    uint64_t change_lsn;    /* The LSN of the change's own WAL record, or 0 if unknown. */
    int64_t commit_time_us; /* Since the Unix epoch; 0 wherever `xid` is 0. */
    uint32_t row_xmin;      /* The `xmin` of a table row when it was read; otherwise, and for a dead letter, 0. */
};

/* Returns whether `change` was decoded from WAL, as opposed to read from a table. */
static inline bool change_is_from_wal(const struct change *change) {
    return change->origin == ORIGIN_WAL;
}

/* Returns the CHANGE_READ for a table row that precedes all WAL. Borrows `relation` and `values`. */
static inline struct change change_from_table_row(enum change_origin origin, const struct relation *relation,
                                                  const struct slice *values, uint64_t row_sequence) {
    return (struct change){
        .operation = CHANGE_READ,
        .origin = origin,
        .position = {.row_sequence = row_sequence},
        .relation = relation,
        .after = {.values = values},
    };
}

/* Returns the change for a row of the dead-letter table, format version 1, which stores neither the operation nor the
 * origin: both follow from `position` and `relation`. Borrows `relation` and `values`. */
struct change change_from_dead_letter(const struct relation *relation, const struct slice *values,
                                      struct stored_position position);
