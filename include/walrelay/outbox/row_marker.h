/* The implementation of struct row_marker that updates the outbox tables. Loop thread only. */
#pragma once

#include "walrelay/model/row_marker.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/postgres/auxiliary_connection.h"
#include "walrelay/postgres/leader_lock.h"
#include "walrelay/record/record_config.h"

/* Borrows every argument. The marker's tasks run on the worker of `auxiliary` and borrow the caller's marks, so it may
 * be reset or destroyed only after auxiliary_connection_reset has returned true. */
[[nodiscard]] struct row_marker row_marker_create(const struct mark_config *config,
                                                  const struct record_config *record_config,
                                                  struct auxiliary_connection *auxiliary,
                                                  const struct leader_state *leader);
/* Accepts a zeroed marker. Does not use the auxiliary connection. */
void row_marker_destroy(struct row_marker marker);
