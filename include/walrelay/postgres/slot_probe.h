/* Checks what a slot holds by decoding it through SQL, without advancing it. The slot must be inactive. Blocks. */
#pragma once

#include "walrelay/model/checkpoint.h"
#include "walrelay/postgres/connection.h"
#include "walrelay/postgres/pgoutput_options.h"

/* Stores whether `slot`, which is at `slot_lsn` and not past `checkpoint->last_commit`, would send that commit. */
[[nodiscard]] bool slot_probe_find_last_commit(struct connection *connection, const char *slot, uint64_t slot_lsn,
                                               const struct pgoutput_options *options,
                                               const struct checkpoint *checkpoint, bool *is_found,
                                               struct error *error);
/* Stores whether `slot` holds a change from a time when its publication did not exist, at which the stream would stop.
 * Decodes nothing if the publication is older than everything that the slot holds. */
[[nodiscard]] bool slot_probe_find_undecodable_change(struct connection *connection, const char *slot,
                                                      const struct pgoutput_options *options, bool *is_found,
                                                      struct error *error);
