/* The whole state that one seed simulates. All randomness comes from the seed, and all time from `now_ms`. */
#pragma once

#include "../unit/support/fixtures.h"
#include "checker.h"
#include "process.h"

enum fault_profile {
    PROFILE_CLEAN_STOPS,     /* Only clean stops, which must cause no duplicate. */
    PROFILE_BLOCKING_ERRORS, /* Only errors that require an operator's action; waiting must cause no duplicate. */
    PROFILE_ALL_FAULTS,
};

/* The fault that makes a gap. A run has one kind, because a slot that is recreated after a restore can land where the
 * checkpoint expects it, which no relay could detect. */
enum gap_fault { GAP_FAULT_NONE, GAP_FAULT_ADVANCE_SLOT, GAP_FAULT_RESTORE };

/* The parameters that the seed selects for a whole run. An event with a period of N has a probability of 1/N. */
struct parameters {
    enum fault_profile fault_profile;
    enum gap_fault gap_fault;
    bool is_exactly_once;
    bool has_checkpoint_store;
    bool should_dead_letter_automatically;
    bool should_mark_rows;
    bool has_defects;
    bool has_multi_record_changes; /* The decoder also yields updates, each of which has several records. */
    size_t relay_count;
    size_t key_count;
    size_t memory_limit_bytes;
    size_t producer_queue_capacity;
    size_t dead_letter_fetch_limit;
    uint64_t blocked_retry_ms;
    uint64_t max_tick_ms;
    uint64_t operation_failure_period;
    uint64_t fault_period;
    uint64_t transport_switch_period;
    uint64_t confirmation_period; /* A long one leaves the slot far behind the checkpoint, as peek batches do. */
    uint64_t enabled_faults;      /* One bit for each fault. A run with few kinds explores each of them further. */
};

/* The states that the seeds must reach together for the invariant checks to be meaningful. */
/* clang-format off */
#define COVERAGE_POINTS(X) \
    X(ADJACENT_COMMITS) X(KEEPALIVE_IN_TRANSACTION) X(SLOT_REWOUND) X(SNAPSHOT_REPEATED) X(UNRESPONSIVE_DATABASE) \
    X(DISCONNECT) X(TABLE_UNPUBLISHED) X(UNVERIFIED_REPORT) X(REJECTED_BATCH) X(LATE_REQUEST) \
    X(PRODUCER_STATE_EXPIRED) X(MISSING_TOPIC) X(DENIED_TOPIC) X(UNRESPONSIVE_BROKER) X(BROKER_DOWN) X(FATAL_ERROR) \
    X(FENCED) X(UNKNOWN_COMMIT) X(DEAD_LETTERED) X(DEAD_LETTERED_BEHIND_KEY) X(REDELIVERY_FAILED) X(PARK_REQUEST) \
    X(REDELIVERED) X(RETRY) X(DISCARD) X(ROW_DELETED) X(ALREADY_COMMITTED_MARK) X(CRASH) X(SUSPEND) X(CLEAN_STOP) \
    X(SCHEMA_PENDING) X(FILTERED_CHANGE) X(UNCOUNTED_UPDATE) X(MULTI_RECORD_ARRIVAL) X(MULTI_RECORD_DEAD_LETTER) \
    X(PARTLY_DELIVERED_DEAD_LETTER) X(TRANSPORT_SWITCH) X(TRANSPORT_SWITCH_IN_TRANSACTION) X(SNAPSHOT_RESUMED) \
    X(LATE_CHECKPOINT) X(CHECKPOINT_DENIED) X(CHECKPOINT_DELETED) X(MEMORY_ONLY_CHECKPOINT) X(COMMIT_VERIFICATION) \
    X(SLOT_ADVANCED) X(RESTORE) X(GAP_SLOT_AHEAD) X(GAP_HISTORY_ERASED) X(GAP_IN_STREAM) X(GAP_IN_PEEK)
/* clang-format on */

#define COVERAGE_ENUMERATOR(name) COVERAGE_##name,
enum coverage_point { COVERAGE_POINTS(COVERAGE_ENUMERATOR) COVERAGE_POINT_COUNT };

constexpr size_t MAX_RELAYS = 2;
constexpr size_t VIOLATION_SIZE = 256;

struct simulation {
    struct parameters parameters;
    uint64_t random_state;
    uint64_t now_ms;
    bool is_progress_forced; /* No operation is delayed in this tick, which bounds every wait. */
    bool is_injecting_faults;
    bool is_paused; /* Passed to relay_set_paused before each step. */
    bool is_tracing;
    char process_label; /* The letter of the process that is running, or a space; for the trace. */

    struct processor record_processor; /* The real processor, which processor.c wraps. */
    uint64_t registry_down_until_ms;
    struct relation *relation;
    struct outbox outbox;
    struct database database;
    struct broker broker;
    struct checkpoint_topic checkpoint_topic;
    struct dead_letter_table dead_letters;
    struct process processes[MAX_RELAYS];

    size_t confirmed_row_count; /* The rows whose confirmation has been checked. */
    uint64_t gap_session_id;    /* The last session before the latest gap fault, plus 1; or 0. */
    uint64_t coverage[COVERAGE_POINT_COUNT];
    char violation[VIOLATION_SIZE]; /* The first invariant violation, or an empty string. */
};

/* Prints a trace line. The arguments are evaluated only when tracing. */
#define TRACE(simulation, ...) ((simulation)->is_tracing ? simulation_print_trace(simulation, __VA_ARGS__) : (void)0)

/* Prints a line with the time and the running process. */
PRINTF_LIKE(2, 3) void simulation_print_trace(const struct simulation *simulation, const char *format, ...);

/* Stores an invariant violation, unless there is one already. */
PRINTF_LIKE(2, 3) void simulation_report_violation(struct simulation *simulation, const char *format, ...);

/* Counts `point` as reached. `detail` appears in the trace. */
void simulation_record_coverage(struct simulation *simulation, enum coverage_point point, uint64_t detail);

/* Returns the name of `point`. */
const char *coverage_point_get_name(enum coverage_point point);

/* Sets `error` without formatting, which would take most of a run's time. Returns POLL_FAILED. */
enum poll_result fail_operation(struct error *error, enum error_kind kind, const char *message);

/* Returns a random number below `limit`. */
static inline uint64_t draw_below(struct simulation *simulation, uint64_t limit) {
    return fixture_next_random(&simulation->random_state, limit);
}

/* Returns true with a probability of 1/`period`. */
static inline bool draw_one_in(struct simulation *simulation, uint64_t period) {
    return draw_below(simulation, period) == 0;
}

/* Decides whether an asynchronous operation makes progress now. */
static inline bool should_progress(struct simulation *simulation) {
    return simulation->is_progress_forced || draw_one_in(simulation, 2);
}

/* Decides whether one operation fails. */
static inline bool should_inject_failure(struct simulation *simulation) {
    return simulation->is_injecting_faults && simulation->parameters.fault_profile == PROFILE_ALL_FAULTS &&
           draw_one_in(simulation, simulation->parameters.operation_failure_period);
}
