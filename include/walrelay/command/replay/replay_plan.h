/* Captures the rows that `replay` sends, and logs a warning for each way in which they differ from the selection.
 * Blocks; one thread at a time. */
#pragma once

#include "walrelay/config/command_config.h"
#include "walrelay/snapshot/snapshot_reader.h"
#include "walrelay/source/database_client.h"

struct replay_plan {
    uint64_t row_count;              /* the captured rows */
    uint64_t excluded_row_count;     /* selected rows that the relay must still send: dead-lettered or unmarked ones */
    uint64_t missing_id_count;       /* values of --id that match no selected row */
    bool is_since_before_oldest_row; /* --since is earlier than the oldest row of some table */
    bool is_slot_behind;             /* the relay may not have delivered all of the captured rows yet */
};

/* Fills `plan`, and returns a reader of the captured rows that borrows the connection of `database`, whose tables must
 * be resolved. Returns nullptr on failure. */
[[nodiscard]] struct snapshot_reader *replay_plan_capture_rows(const struct database_client *database,
                                                               const struct command_config *command,
                                                               struct replay_plan *plan, struct error *error);
