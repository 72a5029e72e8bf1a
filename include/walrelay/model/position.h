/* Positions in the total order of a pipeline's changes. Plain values, usable on any thread. */
#pragma once

#include <inttypes.h>

#include "walrelay/base/memory.h"

/* Positions compare field by field, in the order of declaration.
 *
 * A WAL position lies after every transaction whose commit record starts before `commit_lsn`, and after the first
 * `ordinal` changes of the transaction whose commit record starts at `commit_lsn`. Confirming `commit_lsn` to the slot
 * is therefore always safe.
 *
 * A row read from a table has the WAL position that precedes it, and the next `row_sequence`. The rows of a
 * slot's snapshot are therefore at {the slot's LSN, 0, row_sequence}. Polling and replay read no WAL, and use LSN 0. */
struct position {
    uint64_t commit_lsn;
    uint64_t ordinal;      /* Counts from 1 within a transaction; 0 between transactions. */
    uint64_t row_sequence; /* Counts table rows from 1; 0 for a WAL position. */
};

/* The printf format and arguments for PostgreSQL's LSN notation, such as "16/B374D848". */
#define LSN_FORMAT "%" PRIX32 "/%" PRIX32
#define LSN_FORMAT_ARGS(lsn) (uint32_t)((lsn) >> 32), (uint32_t)(lsn)

/* Returns whether `left` is strictly earlier than `right`. */
static inline bool position_is_before(struct position left, struct position right) {
    if (left.commit_lsn != right.commit_lsn) return left.commit_lsn < right.commit_lsn;
    if (left.ordinal != right.ordinal) return left.ordinal < right.ordinal;
    return left.row_sequence < right.row_sequence;
}

/* Returns whether all fields of `left` and `right` are equal. */
static inline bool position_equals(struct position left, struct position right) {
    return left.commit_lsn == right.commit_lsn && left.ordinal == right.ordinal &&
           left.row_sequence == right.row_sequence;
}

/* Returns whether `position` has an LSN that can be confirmed or stored. To tell a table row from a WAL change, use
 * change_is_from_wal instead. */
static inline bool position_has_lsn(struct position position) {
    return position.commit_lsn != 0;
}

/* A position in the `commit_lsn` and `ordinal` columns of the dead-letter table, format 1. A table row is stored with
 * LSN 0/0, and its row sequence as the ordinal. */
struct stored_position {
    uint64_t commit_lsn;
    uint64_t ordinal;
};

/* Returns the column values that represent `position`. */
struct stored_position position_to_stored(struct position position);

/* Returns the position that the column values in `stored` represent. */
struct position position_from_stored(struct stored_position stored);

/* Parses PostgreSQL's LSN notation. Returns 0, which is not a valid LSN, if `text` does not start with an LSN. */
uint64_t lsn_parse(const char *text);
