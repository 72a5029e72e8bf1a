/* The operations behind `walrelay dead-letters`. They only read, flag and delete rows; the leader does the sending.
 * Blocks. An `id` is an event id, or # and the dead letter's number, for an event whose id is NULL or not unique. */
#pragma once

#include "walrelay/dead_letter/table.h"

/* Appends an aligned text table with a line for each dead letter that has a reason or is the first of its key, and for
 * each open park request. Appends nothing if there are none. */
[[nodiscard]] bool dead_letter_admin_list(const struct dead_letter_table *table, struct buffer *text,
                                          struct error *error);
/* Appends the whole dead letter as JSON, and a newline. */
[[nodiscard]] bool dead_letter_admin_show(const struct dead_letter_table *table, const char *id, struct buffer *json,
                                          struct error *error);
/* Counts the dead letters, including the events that are queued behind an earlier one of their key. */
[[nodiscard]] bool dead_letter_admin_count(const struct dead_letter_table *table, uint64_t *count, struct error *error);
/* Flags the dead letter `id` for a retry, or with nullptr all that have a reason. */
[[nodiscard]] bool dead_letter_admin_request_retry(const struct dead_letter_table *table, const char *id,
                                                   uint64_t *flagged_count, struct error *error);
/* Deletes the dead letter or park request `id`. */
[[nodiscard]] bool dead_letter_admin_discard(const struct dead_letter_table *table, const char *id,
                                             struct error *error);

/* Stores a request that the relay dead-letter event `id` when it is blocked on that event. The table must exist. */
[[nodiscard]] bool dead_letter_admin_request_park(const struct dead_letter_table *table, const char *id,
                                                  struct error *error);
/* Stores whether the request for `id` is still pending. The table must exist. */
[[nodiscard]] bool dead_letter_admin_query_request_open(const struct dead_letter_table *table, const char *id,
                                                        bool *is_open, struct error *error);
/* Deletes the request for `id` if that id has a dead letter already: no relay would ever process the request. */
[[nodiscard]] bool dead_letter_admin_withdraw_redundant_request(const struct dead_letter_table *table, const char *id,
                                                                bool *is_withdrawn, struct error *error);
