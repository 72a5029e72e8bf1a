/* How far a pipeline has delivered, and in which WAL history. Plain values, usable on any thread. */
#pragma once

#include "walrelay/base/slice.h"
#include "walrelay/model/change.h"

/* Identifies a commit record, so that a later term can verify that the WAL still holds it: a restore can write other
 * commits at the same LSNs of the same timeline. Zeroed means none.
 *
 * A non-transactional logical message has no commit, so it stands for its own: `lsn` is the last byte of its record,
 * `xid` and `time_us` are 0, and `content_hash` is set. In both cases the slot sends the record again if and only if
 * its confirmed LSN is at most `lsn`, and the WAL cannot hold the record if it ends at or before `lsn`. */
struct commit_identity {
    uint64_t lsn;
    int64_t time_us; /* Since the Unix epoch. */
    uint32_t xid;
    uint32_t content_hash;
};

/* A checkpoint without an LSN means that none exists. The slot never passes a checkpoint that the sink has stored, so a
 * slot that is ahead of the checkpoint proves a gap. */
struct checkpoint {
    uint64_t system_id; /* The system identifier of the PostgreSQL cluster. */
    uint32_t timeline;
    /* Increases with each leader term, and is below 2^53. 0 in a checkpoint of the first release, which has neither
     * `last_commit` nor `source_state`. */
    uint64_t generation;
    /* `row_sequence` is 0. During a snapshot this is the LSN at which the stream will start. */
    struct position position;
    /* The latest transaction that had an event at or before `position`. */
    struct commit_identity last_commit;
    /* Borrowed: a JSON object that only the source interprets, or empty. */
    struct slice source_state;

    /* These two describe a loaded checkpoint, and are not stored. */
    /* It was stored with another publication, or another setting for logical messages. `position.ordinal` has been
     * reset to 0, and the server may not send the transaction of `last_commit` again. */
    bool has_different_publication_config;
    /* The sink holds no checkpoint, and this is the one that the process remembers from its last term. Another relay
     * may have advanced the slot since then. */
    bool is_memory_only;
};

/* Returns the identity of the commit of `change`, which must come from the WAL. */
struct commit_identity commit_identity_from_change(const struct change *change);

/* Returns whether all fields of `left` and `right` are equal. */
bool commit_identity_equals(struct commit_identity left, struct commit_identity right);

/* Returns the latest LSN from which a slot at `slot_lsn`, which must be at most `commit.lsn`, sends `commit` again. */
uint64_t commit_identity_get_decoding_lsn(struct commit_identity commit, uint64_t slot_lsn);

/* Returns whether `checkpoint` is one, as opposed to zeroed. */
static inline bool checkpoint_exists(const struct checkpoint *checkpoint) {
    return position_has_lsn(checkpoint->position);
}

/* Returns whether `left` was superseded by `right`: it has a lower generation, or the same one and an earlier position.
 * A write can arrive late, so a reader takes the last checkpoint in the store that is not older than any other. */
bool checkpoint_is_older(const struct checkpoint *left, const struct checkpoint *right);

/* Returns the position just after the last event that `checkpoint` covers, or zero if it has no `last_commit`. Once
 * `last_commit` is verified, reading may resume there. The WAL beyond it is not proven to be the WAL that was read. */
struct position checkpoint_get_resume_position(const struct checkpoint *checkpoint);
