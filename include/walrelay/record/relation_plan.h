/* The part of the transform chain that depends only on a relation, evaluated once for all of its changes.
 *
 * The transforms before the EventRouter see only the relation's topic and their own headers, so their result is the
 * same for every change. A plan holds that result, and the remaining transforms prepared for the relation. Any thread.
 */
#pragma once

#include "walrelay/record/record_config.h"

/* A transform that runs for each change. */
struct plan_step {
    const struct transform *transform;
    const void *prepared; /* The result of its class's prepare_relation, or nullptr. */
};

struct relation_plan {
    struct arena arena;
    struct typed_record initial_record; /* The result of the transforms before the EventRouter. */
    struct slice source_topic;          /* Debezium's topic for the relation; null without a connector file. */
    struct plan_step *steps;            /* Starts with the EventRouter. */
    size_t step_count;                  /* 0 if a transform drops every change of the relation. */
};

/* Borrows `config` and `relation`. Returns nullptr if no EventRouter applies to the relation, or if it lacks a column
 * or has one of an unsupported type. */
[[nodiscard]] struct relation_plan *relation_plan_create(const struct record_config *config,
                                                         const struct relation *relation, struct error *error);

/* Accepts nullptr. */
void relation_plan_destroy(struct relation_plan *plan);

/* Fails as relation_plan_create does, and keeps no plan. */
[[nodiscard]] bool relation_plan_validate(const struct record_config *config, const struct relation *relation,
                                          struct error *error);

/* The indexes of the columns that identify an event. Each is negative if the relation has no such column. */
struct identity_columns {
    int id;
    int key;
};

/* Finds the id and key columns, even in a relation for which no plan can be created. */
[[nodiscard]] struct identity_columns relation_plan_find_identity_columns(const struct record_config *config,
                                                                          const struct relation *relation);

/* Sets `is_used[i]` to whether a record can depend on column i of `relation`. The time column counts. If the columns
 * cannot be resolved, every column does. */
void relation_plan_find_record_columns(const struct record_config *config, const struct relation *relation,
                                       bool *is_used);

/* The keys of a connector file that select tables. */
struct table_filter {
    struct name_filter schemas;
    struct name_filter tables; /* Matches "<schema>.<table>". */
    const char *signal_table;  /* signal.data.collection, which is never an outbox; or nullptr. */
};

/* Sets `*is_outbox` to whether a connector file makes `relation` an outbox table. Fails with ERROR_USAGE if `filter`
 * selects the table but its changes would bypass the EventRouter. */
[[nodiscard]] bool relation_plan_classify_table(const struct record_config *config, const struct table_filter *filter,
                                                const struct relation *relation, bool *is_outbox, struct error *error);
