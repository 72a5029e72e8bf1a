/* The logic of `find` and `verify`: determines the delivery status of the events in the outbox tables. It writes to
 * neither PostgreSQL nor Kafka. Every function blocks; one thread at a time.
 *
 * An event passes through up to three stores: the replication slot, the dead-letter table and Kafka. It is removed from
 * a store only after it is in a later store. The verifier reads the rows first and then queries the stores in that
 * order, so an event that is in none of them cannot be in flight. */
#pragma once

#include "walrelay/command/verify/event_report.h"
#include "walrelay/config/command_config.h"
#include "walrelay/config/pipeline_config.h"
#include "walrelay/model/backlog.h"

constexpr size_t MAX_REPORTED_DIFFERENCES = 100;
constexpr size_t MAX_VERIFY_NOTES = 4;

struct verifier;

/* Called often while rows or records are read, and with a zeroed `backlog` at the end. `processed_count` is the number
 * of rows or records read so far. */
typedef void verifier_progress_function(void *context, struct backlog backlog, uint64_t processed_count);

/* An event is undetermined when it counts as pending only because the slot could not be decoded: it may be lost. */
struct verify_result {
    uint64_t row_count;
    uint64_t read_record_count;
    uint64_t status_counts[EVENT_STATUS_COUNT];
    uint64_t difference_count;
    uint64_t undetermined_count;
    struct event_report differences[MAX_REPORTED_DIFFERENCES]; /* the first differences that were found */
    size_t reported_difference_count;
    const char *notes[MAX_VERIFY_NOTES]; /* sentences that qualify the result */
    size_t note_count;
};

struct find_result {
    const struct event_report *reports; /* one for each row that has the id, or a single one when no row has it */
    size_t report_count;
    bool has_difference;
    bool has_undetermined_event;
    const char *unusable_slot_note; /* why no event can be pending, or nullptr */
};

/* Opens no connection. `config` must outlive the verifier, which runs one search and owns the strings of its result. */
[[nodiscard]] [[gnu::returns_nonnull]] struct verifier *
verifier_create(const struct pipeline_config *config, verifier_progress_function *report_progress, void *context);
/* Compares the rows that `selection` selects with the records in their topics. */
[[nodiscard]] bool verifier_verify_rows(struct verifier *verifier, const struct row_selection_config *selection,
                                        struct verify_result *result, struct error *error);
/* Determines the status of the event `event_id`, which must not be nullptr. */
[[nodiscard]] bool verifier_find_event(struct verifier *verifier, const char *event_id, struct find_result *result,
                                       struct error *error);
/* After verifier_find_event: reads the offset that consumer group `group` has committed on the partition of `report`,
 * which must have a location. `*offset` is negative when the group has committed none. */
[[nodiscard]] bool verifier_get_committed_offset(struct verifier *verifier, const char *group,
                                                 const struct event_report *report, int64_t *offset,
                                                 struct error *error);
/* Closes the connections and frees `verifier`. */
void verifier_destroy(struct verifier *verifier);
