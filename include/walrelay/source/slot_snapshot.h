/* Opens the snapshot that the source state plans, and records the rows that it leaves unsent. Blocks; see
 * slot_context.h. The state's tables must be those of the term's catalog, in the same order. */
#pragma once

#include "walrelay/source/slot_context.h"

/* The name of a snapshot of `kind` in the log and in progress reports: a string literal. */
[[nodiscard]] const char *slot_snapshot_get_label(enum snapshot_kind kind);
/* Sets `context->snapshot_reader`, which resumes if the plan has a token. */
[[nodiscard]] bool slot_snapshot_open(struct slot_context *context, struct error *error);
/* Logs how many rows the plan would send, and changes nothing. */
[[nodiscard]] bool slot_snapshot_log_dry_run(const struct slot_context *context, struct error *error);
/* Records the rows of the plan as unsent, and removes the plan. */
[[nodiscard]] bool slot_snapshot_skip(struct slot_context *context, struct error *error);
