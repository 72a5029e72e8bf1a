/* Schedules the delete passes of --retain while the relay is the leader, on a connection of its own. A failure is
 * logged and retried later, and never delays delivery. Loop thread only. */
#pragma once

#include "walrelay/source/leader_term.h"

struct retention_scheduler;

/* Borrows `workers` and `term`. The scheduler changes only `term->unsent_ranges`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct retention_scheduler *
retention_scheduler_create(struct worker_group *workers, struct leader_term *term);
/* Call it when retention_scheduler_end_term has returned true, or the scheduler has never run. Accepts nullptr. */
void retention_scheduler_destroy(struct retention_scheduler *scheduler);

/* Collects the result of the last step, and starts the next one when it is due. Call it often while the term is reading
 * the WAL or polling, but not while an error delays delivery. */
void retention_scheduler_run_if_due(struct retention_scheduler *scheduler, uint64_t confirmed_lsn);
/* Cancels the work of the term that has ended. Returns false while a task is still running; call it again then. */
[[nodiscard]] bool retention_scheduler_end_term(struct retention_scheduler *scheduler);
/* The number of expired rows that the last round kept because they may not have been sent. 0 outside a term. */
[[nodiscard]] uint64_t retention_scheduler_get_unsent_row_count(const struct retention_scheduler *scheduler);
