/* The implementation of dead_letter_store_ops on a table in the source database. Loop thread only. */
#pragma once

#include "walrelay/dead_letter/dead_letter_config.h"
#include "walrelay/model/dead_letter_store.h"
#include "walrelay/postgres/auxiliary_connection.h"
#include "walrelay/postgres/capture_config.h"
#include "walrelay/postgres/leader_lock.h"

/* Borrows every argument. The store's tasks run on the worker of `auxiliary` and borrow the caller's events, so it may
 * be reset or destroyed only after auxiliary_connection_reset has returned true. Destroying does not use `auxiliary`.
 */
[[nodiscard]] struct dead_letter_store dead_letter_store_create(const struct dead_letter_config *config,
                                                                const struct capture_config *capture_config,
                                                                struct auxiliary_connection *auxiliary,
                                                                const struct leader_state *leader);
