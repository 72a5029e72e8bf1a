/* The simulated source's state in a checkpoint, and the snapshot that it can resume. Row ids increase in commit order,
 * so one id stands for both a snapshot's resume token and the transaction id below which all rows are delivered. */
#pragma once

#include "outbox.h"
#include "walrelay/model/checkpoint.h"

struct simulation;

/* The core treats the state as opaque, so it is stored as the bytes of this struct. */
struct source_state {
    size_t next_row_id;     /* Every earlier row is delivered or dead-lettered. */
    size_t snapshot_end_id; /* The rows before this id belong to the unfinished snapshot; 0 without one. */
};

struct snapshot {
    uint64_t slot_lsn;
    struct source_state start;
    size_t next_row_id;
    size_t chunk_row_count; /* The rows that may be read before the next request to the server. */
    uint64_t row_sequence;
    size_t row_ids[MAX_ROWS]; /* The id of each row that was yielded, by row sequence - 1. */
};

/* Returns the state in `checkpoint`, or a zeroed one. */
struct source_state source_state_parse(const struct checkpoint *checkpoint);

/* Returns the stored form of `state`, which it borrows. */
struct slice source_state_get_bytes(const struct source_state *state);

/* Returns `state` after the stream has delivered up to `position`, given the `row_count` rows that the source knows. */
struct source_state source_state_advance(struct source_state state, const struct outbox *outbox, size_t row_count,
                                         struct position position);

/* Returns the id of the next row of `snapshot`, and gives it a row sequence. Returns MAX_ROWS after the last row. */
size_t snapshot_read_row(struct snapshot *snapshot, const struct simulation *simulation);

/* Returns the state from which `snapshot` resumes after the row at `position`. */
struct source_state snapshot_get_state(const struct snapshot *snapshot, struct position position);
