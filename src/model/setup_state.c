#include "walrelay/model/setup_state.h"

static enum bootstrap_step select_step_with_slot(const struct setup_state *state) {
    if (state->publication == PUBLICATION_ABSENT) return BOOTSTRAP_REJECT_MISSING_PUBLICATION;
    bool is_unfinished = state->staging_slot != SLOT_ABSENT || state->publication == PUBLICATION_UNFINISHED;
    return is_unfinished ? BOOTSTRAP_FINISH : BOOTSTRAP_STREAM;
}

static enum bootstrap_step select_step_without_slot(const struct setup_state *state) {
    bool is_first_start = !state->has_streamed &&
                          (state->publication == PUBLICATION_ABSENT || state->publication == PUBLICATION_UNFINISHED);
    if (!is_first_start && !state->is_creation_requested) return BOOTSTRAP_REJECT_MISSING_SLOT;
    /* A slot cannot decode changes that are older than its publication, so the publication is created first. */
    if (state->publication == PUBLICATION_ABSENT)
        return state->staging_slot == SLOT_ABSENT ? BOOTSTRAP_CREATE_PUBLICATION : BOOTSTRAP_DROP_STAGING_SLOT;
    if (state->staging_slot == SLOT_INVALIDATED)
        return state->is_creation_requested ? BOOTSTRAP_DROP_STAGING_SLOT : BOOTSTRAP_REJECT_INVALIDATED_SLOT;
    if (state->staging_slot == SLOT_ABSENT) return BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT;
    return BOOTSTRAP_SNAPSHOT_WITH_EXISTING_STAGING_SLOT;
}

enum bootstrap_step bootstrap_select_step(const struct setup_state *state) {
    if (state->slot == SLOT_INVALIDATED)
        return state->is_creation_requested ? BOOTSTRAP_DROP_SLOT : BOOTSTRAP_REJECT_INVALIDATED_SLOT;
    return state->slot == SLOT_HEALTHY ? select_step_with_slot(state) : select_step_without_slot(state);
}
