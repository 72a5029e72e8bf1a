/* The statements with which the leader reads and writes the dead-letter table, which must exist. The terms are those of
 * model/dead_letter_store.h. The functions that take an error block. */
#pragma once

#include "walrelay/dead_letter/table.h"
#include "walrelay/model/dead_letter_store.h"

/* Stores `events` durably, and deletes the park requests for them. `new_reason_count` receives the number of dead
 * letters with a reason that were not stored before. */
[[nodiscard]] bool dead_letters_insert(const struct dead_letter_table *table, const struct event *const *events,
                                       size_t event_count, uint64_t *new_reason_count, struct error *error);
/* Durably deletes the delivered dead letters, and stores the new reasons of those that failed again. */
[[nodiscard]] bool dead_letters_apply_results(const struct dead_letter_table *table,
                                              const struct redelivery_result *results, size_t result_count,
                                              struct error *error);

struct dead_letter_summary {
    uint64_t reason_count;     /* the dead letters that have a reason */
    bool has_due_retry;        /* one of them is flagged for a retry, and is the first of its key */
    bool is_parking_requested; /* for the blocked event */
};

/* `blocked_id` and `blocked_position` identify the event that blocks the relay; a zero position means none. */
[[nodiscard]] bool dead_letters_query_summary(const struct dead_letter_table *table, struct slice blocked_id,
                                              struct position blocked_position, struct dead_letter_summary *summary,
                                              struct error *error);

/* Iterates over the rows of one fetch. A zeroed cursor is empty. What it yields is valid until the next call. */
struct dead_letter_cursor {
    struct result *result;
    int next_row;
    struct relation *relation; /* of the current dead letter */
    struct slice *values;      /* of the current dead letter */
    struct buffer key;         /* the current key */
};

/* Fetches the oldest due dead letters, up to a bounded number and size, into the empty `cursor`. */
[[nodiscard]] bool dead_letters_fetch_due(const struct dead_letter_table *table, struct dead_letter_cursor *cursor,
                                          struct error *error);
/* Returns false at the end. */
[[nodiscard]] bool dead_letter_cursor_next_due(struct dead_letter_cursor *cursor, struct dead_letter *dead_letter);

/* Fetches each key that has dead letters, with the position of its oldest one, into the empty `cursor`. */
[[nodiscard]] bool dead_letters_fetch_keys(const struct dead_letter_table *table, struct dead_letter_cursor *cursor,
                                           struct error *error);
/* Returns false at the end. */
[[nodiscard]] bool dead_letter_cursor_next_key(struct dead_letter_cursor *cursor, struct slice *key,
                                               struct position *oldest_position);

/* Frees the contents and zeroes `cursor`. */
void dead_letter_cursor_free(struct dead_letter_cursor *cursor);
