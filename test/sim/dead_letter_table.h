/* The simulated dead-letter table, ordered by position. */
#pragma once

#include "outbox.h"
#include "walrelay/model/dead_letter_store.h"

struct simulation;

/* A row can be dead-lettered from a snapshot, and again from the stream. */
constexpr size_t MAX_DEAD_LETTERS = 2 * MAX_ROWS;

struct dead_letter_row {
    uint64_t number;
    size_t event_id;
    struct stored_position position;
    bool has_reason;
    bool is_retry_requested;
};

struct dead_letter_table {
    struct dead_letter_row rows[MAX_DEAD_LETTERS];
    size_t row_count;
    uint64_t last_number;
};

/* Inserts `event`, unless the table has it. Returns whether that added a row with a reason. */
bool dead_letter_table_insert_event(struct simulation *simulation, const struct event *event);

/* Deletes or updates the row that `result` is for. */
void dead_letter_table_apply_result(struct simulation *simulation, const struct redelivery_result *result);

/* Deletes the row at `index`. */
void dead_letter_table_delete_row(struct dead_letter_table *table, size_t index);

/* Returns whether `table` has a row for `event_id`. */
bool dead_letter_table_has_event(const struct dead_letter_table *table, size_t event_id);

/* Copies up to `limit` rows that are due for redelivery into `selected`, and returns their number. */
size_t dead_letter_table_select_due(const struct simulation *simulation, struct dead_letter_row *selected,
                                    size_t limit);

/* Copies the oldest row of each key into `selected`, and returns their number. */
size_t dead_letter_table_select_oldest_by_key(const struct simulation *simulation, struct dead_letter_row *selected);
