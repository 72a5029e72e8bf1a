/* Selects the current checkpoint from the last values of the checkpoint topic. The last value is not always the newest:
 * a write of a suspended leader, or one that timed out, can arrive after later writes. No I/O; any thread. */
#pragma once

#include "walrelay/checkpoint/checkpoint_json.h"

/* Replaces `selected` with the value of the highest generation and sequence among `values`, which are in offset order.
 *
 * - An empty value is a tombstone. It removes the values before it, and later values of their generations. If no value
 *   remains, `selected` has only the highest generation that was removed.
 * - A value of release 0.1 has no generation. It was committed in a transaction, so it replaces the values before it.
 * - So does a value that cannot be decoded. If no valid value follows it, the call fails and `selected` is empty. */
[[nodiscard]] bool checkpoint_selection_select(const struct buffer *values, size_t value_count,
                                               const char *ordinal_scope, struct decoded_checkpoint *selected,
                                               struct error *error);
