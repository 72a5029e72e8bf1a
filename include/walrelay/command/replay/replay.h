/* The logic of `replay`: sends selected outbox rows again, through a customized pipeline. It takes no lock and writes
 * only to Kafka. One thread. */
#pragma once

#include <jansson.h>

#include "walrelay/command/replay/replay_plan.h"
#include "walrelay/command/skip_store.h"
#include "walrelay/config/program_config.h"
#include "walrelay/pipeline/pipeline.h"

struct replay;

struct replay_report {
    struct replay_plan plan;
    struct skip_counts skipped;
    uint64_t sent_count;
    uint64_t filtered_count;        /* events that a transform dropped */
    json_t *record_counts_by_topic; /* an object, in the order in which the topics were first used */
    struct buffer last_event_id;    /* of the last event that was sent; all earlier events are complete */
    char start_time[sizeof "2027-01-31T14:00:00Z"]; /* the value of the REPLAY_HEADER that each record gets */
};

/* Fails with ERROR_USAGE for an invalid destination or row selection. Does no I/O. */
[[nodiscard]] bool replay_validate_options(const struct command_config *command, struct error *error);
/* Connects and captures the selected rows. Blocks. Borrows `config`. Returns nullptr on failure. */
[[nodiscard]] struct replay *replay_create(const struct program_config *config, struct error *error);
/* Returns the customizer for the one pipeline that sends the rows. `replay` must outlive that pipeline. */
[[nodiscard]] struct pipeline_customizer replay_get_customizer(struct replay *replay);
/* Returns the progress so far. The report belongs to `replay`. */
[[nodiscard]] const struct replay_report *replay_get_report(const struct replay *replay);
/* Closes the connection and frees `replay`. */
void replay_destroy(struct replay *replay);
