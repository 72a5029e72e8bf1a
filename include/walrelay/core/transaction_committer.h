/* Exactly-once delivery: groups the sent events into the sink's transactions, each of which also stores a checkpoint of
 * the position that it reaches. Loop thread only. */
#pragma once

#include "walrelay/core/checkpoint_writer.h"

/* Set `is_enabled` and `checkpoint_writer`, which is borrowed, and zero the other fields. */
struct transaction_committer {
    bool is_enabled;
    struct checkpoint_writer *checkpoint_writer;

    bool is_transaction_open; /* An event has been enqueued since the last commit. */
    bool is_committing;
    uint64_t transaction_start_ms;
};

/* Handles the opening of the sink, which committed or aborted any earlier transaction. The uncommitted events of
 * `tracker` await delivery again. */
void transaction_committer_recover(struct transaction_committer *committer, struct ack_tracker *tracker);

/* Returns whether another event may join the transaction. An isolated retry may join for longer, since otherwise each
 * would need a transaction of its own. */
bool transaction_committer_can_add_event(const struct transaction_committer *committer, bool is_isolated_retry,
                                         uint64_t now_ms);

/* Records that an event was enqueued, which opens a transaction if none is open. */
void transaction_committer_add_event(struct transaction_committer *committer, uint64_t now_ms);

/* Starts a commit if one is due. Requires that no record is queued or in flight. With `should_flush`, a checkpoint that
 * changed without any record is stored without waiting for the checkpoint interval. */
void transaction_committer_commit_if_due(struct transaction_committer *committer, bool should_flush, uint64_t now_ms);

/* Polls the pending commit, if there is one. Returns false and sets `error` if its outcome is unknown. */
[[nodiscard]] bool transaction_committer_poll_commit(struct transaction_committer *committer,
                                                     struct ack_tracker *tracker, const struct sink *sink,
                                                     uint64_t now_ms, struct error *error);
