#include "walrelay/outbox/mark_target.h"

static bool is_next_in_transaction(const struct change *change, const struct change *next) {
    return next->xid == change->xid && next->position.commit_lsn == change->position.commit_lsn &&
           next->position.ordinal == change->position.ordinal + 1;
}

/* Whether every later event of the transaction of `marks[index]` gets the same kind of mark in this batch. The target
 * at `index + 1` must be filled. */
static bool is_rest_of_transaction_marked(const struct mark_target *targets, const struct mark *marks,
                                          size_t mark_count, size_t index) {
    const struct mark *mark = &marks[index];
    if (mark->is_last_of_transaction) return true;
    if (index + 1 == mark_count) return false;
    const struct mark *next = &marks[index + 1];
    if (next->kind != mark->kind || targets[index + 1].is_xmin_ambiguous) return false;
    return is_next_in_transaction(&mark->event->change, &next->event->change);
}

void mark_targets_init(struct mark_target *targets, const struct mark *marks, size_t mark_count) {
    for (size_t i = mark_count; i-- > 0;) {
        const struct change *change = &marks[i].event->change;
        targets[i] = (struct mark_target){
            .mark = &marks[i],
            .xmin = change->xid ? change->xid : change->row_xmin,
            .is_xmin_ambiguous = change->xid && !is_rest_of_transaction_marked(targets, marks, mark_count, i),
        };
    }
}
