/* What a slot source does on the lock connection before it reads the WAL: takes leadership, checks for a gap, and
 * chooses between a bootstrap, a recovery and resuming from the checkpoint.
 *
 * The task functions take a slot_context; see slot_context.h for the threads. */
#pragma once

#include "walrelay/source/slot_context.h"

/* Connects unless connected, takes leadership and validates the tables; see leader_term_poll_acquire. */
task_function slot_lifecycle_acquire;
/* Runs until there is a snapshot to send, the WAL can be read, or the command's work is done. */
task_function slot_lifecycle_start;
/* Once the snapshot is delivered: creates the slot from the staging slot, if there is one, and prepares to read the
 * WAL. It does not change the tracker, which belongs to the loop thread by then. */
task_function slot_lifecycle_complete_snapshot;

/* Loop thread. Copies `checkpoint`, which may be zeroed, for slot_lifecycle_start. */
void slot_lifecycle_set_checkpoint(struct slot_context *context, const struct checkpoint *checkpoint);
/* Loop thread. Records that the WAL is being read. */
void slot_lifecycle_on_stream_started(struct slot_context *context);
/* Loop thread, with the worker idle. Frees and resets the fields of the current term. */
void slot_lifecycle_end_term(struct slot_context *context);
