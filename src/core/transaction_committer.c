#include "walrelay/core/transaction_committer.h"

/* How long a transaction accepts further events, and further isolated retries. */
constexpr uint64_t MAX_TRANSACTION_MS = 50;
constexpr uint64_t MAX_ISOLATED_RETRY_TRANSACTION_MS = 1000;

void transaction_committer_recover(struct transaction_committer *committer, struct ack_tracker *tracker) {
    committer->is_transaction_open = false;
    committer->is_committing = false;
    for (struct tracked_event *tracked = tracker->head; tracked; tracked = tracked->next) {
        if (!(tracked->pending_actions & PENDING_COMMIT)) continue;
        tracked->pending_actions |= PENDING_DELIVERY;
        for (size_t i = 0; i < tracked->record_capacity; i++) tracked->records[i].is_acknowledged = false;
    }
}

bool transaction_committer_can_add_event(const struct transaction_committer *committer, bool is_isolated_retry,
                                         uint64_t now_ms) {
    if (committer->is_committing) return false;
    if (!committer->is_transaction_open) return true;
    uint64_t max_duration_ms = is_isolated_retry ? MAX_ISOLATED_RETRY_TRANSACTION_MS : MAX_TRANSACTION_MS;
    return now_ms - committer->transaction_start_ms < max_duration_ms;
}

void transaction_committer_add_event(struct transaction_committer *committer, uint64_t now_ms) {
    if (!committer->is_enabled || committer->is_transaction_open) return;
    committer->is_transaction_open = true;
    committer->transaction_start_ms = now_ms;
}

/* Returns whether a commit covers `tracked`, which may be nullptr: it is acknowledged, stored or skipped. */
static bool is_committable(const struct tracked_event *tracked) {
    return tracked && !(tracked->pending_actions & (PENDING_DELIVERY | PENDING_DEAD_LETTER));
}

/* Returns the point that a commit would reach. A later term reads a WAL change again to mark its row, but not a table
 * row, so the point stays before an unmarked table row. */
static struct delivery_point find_commit_point(const struct checkpoint_writer *writer) {
    struct delivery_point point = checkpoint_writer_get_completed_point(writer);
    for (const struct tracked_event *tracked = writer->tracker->head; is_committable(tracked);
         tracked = tracked->next) {
        bool is_table_row = tracked->commit.lsn == 0 && !tracked->is_redelivery;
        if (is_table_row && (tracked->pending_actions & PENDING_MARK)) break;
        point.position = tracked->end_position;
        if (tracked->commit.lsn > point.last_commit.lsn) point.last_commit = tracked->commit;
    }
    return point;
}

void transaction_committer_commit_if_due(struct transaction_committer *committer, bool should_flush, uint64_t now_ms) {
    if (!committer->is_enabled || committer->is_committing) return;
    struct checkpoint_writer *writer = committer->checkpoint_writer;
    if (!committer->is_transaction_open && !should_flush && !checkpoint_writer_is_due(writer, now_ms)) return;
    bool has_checkpoint = checkpoint_writer_prepare_write(writer, find_commit_point(writer), now_ms);
    committer->is_committing = committer->is_transaction_open || has_checkpoint;
}

bool transaction_committer_poll_commit(struct transaction_committer *committer, struct ack_tracker *tracker,
                                       const struct sink *sink, uint64_t now_ms, struct error *error) {
    if (!committer->is_committing) return true;
    struct checkpoint_writer *writer = committer->checkpoint_writer;
    bool has_checkpoint = writer->term.is_writing;
    struct checkpoint checkpoint = has_checkpoint ? checkpoint_writer_get_pending(writer) : (struct checkpoint){};
    enum poll_result result = sink->ops->commit_transaction(sink->self, has_checkpoint ? &checkpoint : nullptr, error);
    if (result != POLL_DONE) return result != POLL_FAILED;

    for (struct tracked_event *tracked = tracker->head; is_committable(tracked); tracked = tracked->next)
        if (tracked->pending_actions & PENDING_COMMIT) tracked_event_complete_action(tracked, PENDING_COMMIT);
    if (has_checkpoint) checkpoint_writer_complete_write(writer, now_ms);
    committer->is_transaction_open = false;
    committer->is_committing = false;
    return true;
}
