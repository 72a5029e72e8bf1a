/* Writes the marks of one kind on one table. Blocks.
 *
 * One UPDATE marks the rows that have an event's primary key and its xmin. A subtransaction, an application's UPDATE or
 * a table rewrite gives a row another xmin, so the rows that remain are read and compared with their events, and those
 * that match are updated under the xmin that was read. */
#pragma once

#include "walrelay/outbox/mark_sql.h"
#include "walrelay/outbox/mark_target.h"

#define MARK_OPERATION "mark rows as published"

/* Every field is borrowed. */
struct mark_update {
    const struct mark_context *context;
    const struct mark_plan *plan;
    const char *id_column;
    enum mark_kind kind;
    struct mark_target *targets; /* not empty; mark_update_run overwrites them */
    size_t target_count;
};

/* When polling, also fails if a trigger or a rule leaves a delivered row unmarked. */
[[nodiscard]] bool mark_update_run(struct mark_update *update, struct error *error);

/* Sets the error for a primary key `column` that the stream omits. Returns false. */
bool mark_update_set_key_error(const struct mark_plan *plan, const char *column, struct error *error);
