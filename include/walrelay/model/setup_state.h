/* The state of the publication and the slots at start-up, and the bootstrap step that follows from it. Every step
 * leaves a state from which the remaining steps follow, so the next start completes a bootstrap that was interrupted.
 * Plain values, usable on any thread. */
#pragma once

enum publication_state {
    PUBLICATION_ABSENT,
    PUBLICATION_UNFINISHED, /* Created for this slot by a bootstrap that has not completed. */
    PUBLICATION_OWNED,      /* Created for this slot by a bootstrap that has completed. */
    PUBLICATION_ADOPTED,    /* Created by someone else. */
};

enum slot_state { SLOT_ABSENT, SLOT_HEALTHY, SLOT_INVALIDATED };

struct setup_state {
    enum publication_state publication;
    enum slot_state slot;
    /* The slot that retains WAL during the initial snapshot, and is copied to the final name afterwards. */
    enum slot_state staging_slot;
    bool is_creation_requested; /* The command is `slot create`. */
    bool has_streamed;          /* This process has streamed from the slot before. */
};

enum bootstrap_step {
    BOOTSTRAP_STREAM,
    BOOTSTRAP_CREATE_PUBLICATION,
    BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT,
    BOOTSTRAP_SNAPSHOT_WITH_EXISTING_STAGING_SLOT,
    BOOTSTRAP_FINISH, /* The slot exists: mark the publication as finished and drop the staging slot. */
    BOOTSTRAP_DROP_SLOT,
    BOOTSTRAP_DROP_STAGING_SLOT,
    BOOTSTRAP_REJECT_MISSING_SLOT,
    BOOTSTRAP_REJECT_INVALIDATED_SLOT,
    BOOTSTRAP_REJECT_MISSING_PUBLICATION,
};

/* Returns the step to run in `state`. */
enum bootstrap_step bootstrap_select_step(const struct setup_state *state);
