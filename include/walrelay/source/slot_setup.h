/* Reads the state of a slot and its staging slot, and reports the states that an operator must resolve before a relay
 * can start. Changes nothing and keeps no state. The functions that take a connection block; any thread. */
#pragma once

#include "walrelay/postgres/catalog.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/source/source_config.h"

/* Fills `slot`, and the slot and staging slot states of `setup`. Resets the other fields of `setup`, so that its
 * publication is PUBLICATION_ABSENT. */
[[nodiscard]] bool slot_setup_inspect_slots(struct connection *connection, const char *slot_name,
                                            struct slot_status *slot, struct setup_state *setup, struct error *error);
/* Fails when the slot is missing or invalidated, or its publication is missing, and no start-up step may repair that.
 * `catalog` supplies the tables for the CREATE PUBLICATION statement in the hint. */
[[nodiscard]] bool slot_setup_check_state(const struct source_config *config, struct connection *connection,
                                          const char *slot_name, const struct setup_state *setup,
                                          const struct catalog *catalog, struct error *error);
/* Fails when a Debezium file requests a snapshot with an option that is not implemented. Does no I/O. */
[[nodiscard]] bool slot_setup_check_backfill(const struct source_config *config, struct error *error);
