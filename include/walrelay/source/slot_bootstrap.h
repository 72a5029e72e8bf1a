/* Creates the publication and the slot, in the steps that model/setup_state.h selects. Blocks; see slot_context.h. */
#pragma once

#include "walrelay/source/slot_context.h"

/* Refreshes `setup`, `staging_lsn` and the term's slot status. Except for `slot drop`, it also loads the catalog and
 * validates its columns. */
[[nodiscard]] bool slot_bootstrap_inspect(struct slot_context *context, struct error *error);
/* Fails when an existing publication omits inserts, or has a table that it should not have. Does no I/O. */
[[nodiscard]] bool slot_bootstrap_check_publication(const struct slot_context *context, struct error *error);
/* Also fails when the slot or the publication is lost, and `setup` does not permit creating it. */
[[nodiscard]] bool slot_bootstrap_check_setup(const struct slot_context *context, struct error *error);

/* Runs the steps up to a healthy staging slot, and makes the term start there. The slot itself must not be healthy.
 * With `should_validate_snapshot`, a table that cannot be read fails before a staging slot is created. If it creates
 * one, it sets `watermark` to one that precedes every transaction that this slot will send. */
[[nodiscard]] bool slot_bootstrap_create_staging_slot(struct slot_context *context, bool should_validate_snapshot,
                                                      struct xid_watermark *watermark, struct error *error);
/* Copies the staging slot unless the slot exists, drops it, and marks the publication as finished. Does nothing if all
 * of that is done. It refreshes the slot states, but not the catalog. */
[[nodiscard]] bool slot_bootstrap_finish(struct slot_context *context, struct error *error);
