/* Compares a checkpoint with the slot and the server's WAL history, and chooses where a term starts to read. A gap is a
 * state in which the slot cannot supply every event after the checkpoint. Plain values, usable on any thread. */
#pragma once

#include "walrelay/model/source.h"

enum gap_kind {
    GAP_NONE,
    GAP_SLOT_AHEAD,     /* The slot was advanced or recreated. */
    GAP_HISTORY_ERASED, /* A restore or failover removed WAL that had been read. */
};

struct gap_input {
    const struct checkpoint *checkpoint; /* Without an LSN, the slot is adopted at its position. */
    uint64_t slot_lsn;                   /* The slot's confirmed position. */
    uint32_t timeline;                   /* The server's current timeline. */
    /* Where the checkpoint's timeline ends on this server: the WAL flush position if it is the current timeline, the
     * switch point if it is an ancestor, and otherwise 0. */
    uint64_t timeline_end_lsn;
    /* The changes between the slot and the checkpoint are read again, because their rows may not be marked yet. */
    bool should_reread_for_marks;
};

struct gap_verdict {
    enum gap_kind kind;
    /* After a gap, the slot's position. With `is_unverified`, these positions skip WAL that the slot still holds, and
     * the caller must find `last_commit` in the WAL before it yields, marks or confirms anything. */
    struct start_positions start;
};

/* Returns the verdict for `input`. */
[[nodiscard]] struct gap_verdict gap_classify(const struct gap_input *input);
