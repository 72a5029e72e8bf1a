#include "walrelay/model/gap.h"

/* A checkpoint of the first release does not say which part of the WAL before its position held events. */
static bool has_last_commit_field(const struct checkpoint *checkpoint) {
    return checkpoint->generation != 0;
}

/* A failover that lost only WAL without events erases nothing, because the switch point shows where the histories
 * diverge. After a restore on the same timeline, that point is unknown. */
static bool is_history_erased(const struct gap_input *input) {
    const struct checkpoint *checkpoint = input->checkpoint;
    if (checkpoint->last_commit.lsn >= input->timeline_end_lsn) return true;
    bool is_past_end =
        position_is_before((struct position){.commit_lsn = input->timeline_end_lsn}, checkpoint->position);
    return is_past_end && (checkpoint->timeline == input->timeline || !has_last_commit_field(checkpoint));
}

/* The slot is at or behind the checkpoint. It is behind after a kill of the relay, a server crash or a restore. */
static void skip_delivered_changes(const struct gap_input *input, struct start_positions *start) {
    const struct checkpoint *checkpoint = input->checkpoint;
    if (!has_last_commit_field(checkpoint)) {
        start->committed = checkpoint->position;
    } else if (!checkpoint->has_different_publication_config) {
        start->last_commit = checkpoint->last_commit;
        start->is_unverified = input->slot_lsn <= checkpoint->last_commit.lsn;
        if (start->is_unverified) start->committed = checkpoint_get_resume_position(checkpoint);
    }
    if (!input->should_reread_for_marks) start->read = start->committed;
}

struct gap_verdict gap_classify(const struct gap_input *input) {
    struct position slot_position = {.commit_lsn = input->slot_lsn};
    struct gap_verdict verdict = {.start = {.read = slot_position, .committed = slot_position}};
    if (!checkpoint_exists(input->checkpoint)) return verdict;
    if (is_history_erased(input))
        verdict.kind = GAP_HISTORY_ERASED;
    else if (input->slot_lsn > min_u64(input->checkpoint->position.commit_lsn, input->timeline_end_lsn))
        verdict.kind = GAP_SLOT_AHEAD;
    else
        skip_delivered_changes(input, &verdict.start);
    return verdict;
}
