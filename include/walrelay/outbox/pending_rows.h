/* What --mark-published and --retain require of the outboxes, and which rows are still to be sent. Blocks. */
#pragma once

#include "walrelay/outbox/mark_config.h"
#include "walrelay/outbox/retention_config.h"
#include "walrelay/postgres/catalog.h"

/* Fails if a column or a privilege that marking or retention needs is missing. Writes nothing. */
[[nodiscard]] bool outbox_check_maintenance(struct connection *connection, const struct catalog *catalog,
                                            const struct mark_config *mark_config,
                                            const struct retention_config *retention_config, struct error *error);
/* Adds to `conditions`, for each table of `catalog` in order, " AND " and a condition for the rows that are neither
 * marked nor dead-lettered for `slot`. Adds nothing if marking is disabled. */
[[nodiscard]] bool outbox_build_pending_conditions(struct connection *connection, const struct catalog *catalog,
                                                   const struct mark_config *mark_config, const char *slot,
                                                   struct string_list *conditions, struct error *error);
