/* The work of `slot drop`. Blocks; see slot_context.h. */
#pragma once

#include "walrelay/source/slot_context.h"

/* Drops the slot and its staging slot, and then removes the checkpoint. Unless it is forced, it fails when events are
 * undelivered. A checkpoint that cannot be removed is only logged, so that the WAL is freed during a Kafka outage. */
[[nodiscard]] bool slot_removal_run(struct slot_context *context, struct error *error);
