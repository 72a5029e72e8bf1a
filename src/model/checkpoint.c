#include "walrelay/model/checkpoint.h"

#include <assert.h>

/* The result is stored in checkpoints, so the algorithm must not change. */
static uint32_t hash_message(const struct change *message) {
    uint64_t hash = 0;
    for (size_t i = 0; i < message->relation->column_count; i++)
        hash = 31 * hash + slice_hash(message->after.values[i]);
    return (uint32_t)(hash ^ hash >> 32);
}

struct commit_identity commit_identity_from_change(const struct change *change) {
    assert(change_is_from_wal(change));
    uint64_t lsn = change->position.commit_lsn;
    if (change->position.ordinal == 0)
        return (struct commit_identity){.lsn = lsn - 1, .content_hash = hash_message(change)};
    return (struct commit_identity){.lsn = lsn, .time_us = change->commit_time_us, .xid = change->xid};
}

bool commit_identity_equals(struct commit_identity left, struct commit_identity right) {
    return left.lsn == right.lsn && left.time_us == right.time_us && left.xid == right.xid &&
           left.content_hash == right.content_hash;
}

uint64_t commit_identity_get_decoding_lsn(struct commit_identity commit, uint64_t slot_lsn) {
    assert(slot_lsn <= commit.lsn);
    /* The server reports only where the record of a message ends. */
    return commit.xid == 0 ? slot_lsn : commit.lsn;
}

bool checkpoint_is_older(const struct checkpoint *left, const struct checkpoint *right) {
    if (left->generation != right->generation) return left->generation < right->generation;
    return position_is_before(left->position, right->position);
}

struct position checkpoint_get_resume_position(const struct checkpoint *checkpoint) {
    if (checkpoint->last_commit.lsn == 0) return (struct position){};
    struct position after_commit = {.commit_lsn = checkpoint->last_commit.lsn + 1};
    return position_is_before(checkpoint->position, after_commit) ? checkpoint->position : after_commit;
}
