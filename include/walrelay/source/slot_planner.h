/* Decides from the checkpoint how a term begins: with the backfill of a new slot, with a recovery, or where the last
 * term stopped. Blocks; see slot_context.h. */
#pragma once

#include "walrelay/source/slot_context.h"

/* Sets `context->start` and the tracker's state, whose tables are then those of the catalog and whose snapshot plan
 * says which rows to send first. Afterwards the slot or its staging slot is healthy, except in a dry run. Fails with
 * ERROR_CODE_GAP for a gap that it may not recover. Requires a fresh slot_bootstrap_inspect. */
[[nodiscard]] bool slot_planner_plan_term(struct slot_context *context, const struct cancel_token *cancel_token,
                                          struct error *error);
