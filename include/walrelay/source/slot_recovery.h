/* Closes a gap: publishes the tables again, creates a slot that is lost, and plans the snapshot of the rows that may
 * have been missed. Blocks; see slot_context.h.
 *
 * The gap stays detectable until a checkpoint with that plan is stored, and a new slot has its staging name until the
 * snapshot is delivered. A recovery that is interrupted at any point is therefore repeated or resumed. */
#pragma once

#include "walrelay/source/slot_context.h"

/* Plans the recovery in the tracker's state and sets `context->start`. `report` is that of the gap check, or has only
 * a `start` when there is no checkpoint. A dry run changes only the state in memory. */
[[nodiscard]] bool slot_recovery_begin(struct slot_context *context, const struct gap_report *report,
                                       const struct cancel_token *cancel_token, struct error *error);
/* Call it when `slot recover` has sent its rows. Without a stored checkpoint, no later relay learns that the recovery
 * covers the changes that the slot cannot decode, so this advances the slot past them. */
[[nodiscard]] bool slot_recovery_skip_undecodable_changes(const struct slot_context *context, struct error *error);
