/* The statements that write marks on outbox rows. Blocks. */
#pragma once

#include "walrelay/model/row_marker.h"
#include "walrelay/outbox/mark_plan.h"
#include "walrelay/postgres/catalog.h"
#include "walrelay/record/record_config.h"

/* Like mark_plan_load, but also fails if `table` was dropped, or the stream omits a column of its primary key. */
[[nodiscard]] bool marks_load_checked_plan(struct connection *connection, const struct mark_config *config,
                                           const struct outbox_table *table, struct mark_plan *plan,
                                           struct error *error);
/* Fails unless the rows of every outbox can be marked. Writes nothing. */
[[nodiscard]] bool marks_check_tables(struct connection *connection, const struct mark_config *config,
                                      const struct catalog *catalog, struct error *error);
/* Stores how many of the leading `marks` are for rows whose transaction is already visible to other sessions. */
[[nodiscard]] bool marks_count_visible(struct connection *connection, const struct mark *marks, size_t mark_count,
                                       size_t *visible_count, struct error *error);

/* Where and how marks are written. Every field is borrowed. */
struct mark_context {
    const struct dead_letter_table *dead_letters; /* its connection is used */
    const struct mark_config *config;
    const struct record_config *record_config;
    const struct catalog *catalog;
};

/* Writes `marks`, which are in delivery order, durably. Skips a row that was deleted, or replaced by one with the same
 * primary key. After a failure some marks may have been written, and the call may be repeated. */
[[nodiscard]] bool marks_write(const struct mark_context *context, const struct mark *marks, size_t mark_count,
                               struct error *error);
