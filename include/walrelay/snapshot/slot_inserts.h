/* Removes from a snapshot the rows whose inserts a slot will send. A snapshot that is read in several transactions also
 * sees rows that were committed after the slot was created.
 *
 * A recent xmin does not prove an insert, because an update renews it too. So a row is removed only if a temporary copy
 * of the slot has yielded an insert with its primary key or, without one, with its id and all its other values. On
 * any doubt the row stays. The functions block; one thread at a time. */
#pragma once

#include "walrelay/snapshot/row_batch.h"
#include "walrelay/snapshot/table_scan.h"

struct slot_inserts;

/* Borrows `connection`, `catalog` and `scans`, which has an element for each table. Copies `slot`. Decodes nothing.
 * Returns nullptr on failure. */
[[nodiscard]] struct slot_inserts *slot_inserts_create(struct connection *connection, const char *slot,
                                                       const struct catalog *catalog, const struct table_scan *scans,
                                                       struct error *error);
/* Removes the rows from `batch`. Decodes the slot if the batch has a row that is newer than the last attempt, for at
 * most a tenth of the time. Fails only if the connection does. */
[[nodiscard]] bool slot_inserts_filter_batch(struct slot_inserts *inserts, struct row_batch *batch,
                                             struct error *error);
/* Accepts nullptr. */
void slot_inserts_destroy(struct slot_inserts *inserts);
