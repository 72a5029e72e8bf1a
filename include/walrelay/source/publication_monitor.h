/* Implements publication_checker with catalog queries on the auxiliary connection. One monitor serves one term. Loop
 * thread only. */
#pragma once

#include "walrelay/postgres/auxiliary_connection.h"
#include "walrelay/source/publication_checker.h"
#include "walrelay/source/state_tracker.h"
#include "walrelay/source/table_resolver.h"

struct publication_monitor;

/* Borrows every argument. `catalog` is the one with which the term began, and must not change. Only the monitor may use
 * `resolver` while it exists. With a `tracker`, which may be nullptr, each check also compares the tables with the
 * tracker's state, fails with ERROR_CODE_GAP when they do not continue it, and otherwise updates it. */
[[nodiscard]] [[gnu::returns_nonnull]] struct publication_monitor *
publication_monitor_create(struct auxiliary_connection *auxiliary, struct table_resolver *resolver,
                           const char *slot_name, const struct catalog *catalog, struct state_tracker *tracker);
/* Call it after auxiliary_connection_reset has returned true. Accepts nullptr. */
void publication_monitor_destroy(struct publication_monitor *monitor);

/* Returns the interface, which borrows `monitor`. */
[[nodiscard]] struct publication_checker publication_monitor_get_checker(struct publication_monitor *monitor);
