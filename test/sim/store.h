/* The dead-letter store and the row marker of one process. Each runs SQL statements, and a statement takes effect in
 * one step and returns its result in the same or a later step. */
#pragma once

#include "dead_letter_table.h"
#include "source.h"
#include "walrelay/model/row_marker.h"

struct simulated_statement {
    const struct simulated_source *source; /* Statements run only while this source is connected. */
    bool is_executed;
};

struct simulated_store {
    struct simulated_statement statement;
    size_t expected_reason_count; /* A different count in the table means that an operator discarded a dead letter. */
    size_t added_reason_count;
    struct dead_letter_requests requests;
    struct dead_letter_row selected[MAX_DEAD_LETTERS];
    size_t selected_count;
    size_t next_selected;
    struct slice values[COLUMN_COUNT];
};

struct simulated_marker {
    struct simulated_statement statement;
    size_t written_count;
};

/* Initializes `store` and returns its interface. */
struct dead_letter_store simulated_store_init(struct simulated_store *store, const struct simulated_source *source);

/* Initializes `marker` and returns its interface. */
struct row_marker simulated_marker_init(struct simulated_marker *marker, const struct simulated_source *source);
