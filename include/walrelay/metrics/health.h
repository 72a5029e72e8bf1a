/* The current state of a relay, and its text and JSON forms. The struct borrows everything from the collector. No
 * I/O; loop thread only. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/base/strings.h"
#include "walrelay/metrics/counters.h"
#include "walrelay/metrics/rate_estimator.h"
#include "walrelay/metrics/stats.h"

enum health_state { HEALTH_STARTING, HEALTH_STANDBY, HEALTH_RELAYING, HEALTH_WAITING, HEALTH_BLOCKED, HEALTH_STOPPING };

/* Zeroed while no snapshot is being sent. */
struct snapshot_progress {
    bool is_running;
    uint64_t delivered_row_count;
    uint64_t expected_row_count; /* may be an estimate; 0 when unknown */
    struct rate_estimate estimate;
};

struct health {
    enum health_state state;
    bool is_leader;
    const struct error *active_error; /* what prevents progress, or nullptr */
    enum error_cause cause;           /* of `active_error` */
    const char *slot_name;            /* empty until it is known */
    uint64_t uptime_us;
    uint64_t lag_us;
    uint64_t pending_event_count;
    uint64_t gap_count;      /* gaps that this process has detected */
    uint64_t recovery_count; /* recoveries that this process has begun */
    struct snapshot_progress snapshot;
    bool has_unsent_row_count; /* false on a standby, and until retention has counted the rows */
    uint64_t unsent_row_count; /* expired rows that retention keeps, because their delivery is not proven */
    const struct counters *counters;
    const struct database_stats *database; /* nullptr when the last measurement failed */
    const struct string_list *consumer_groups;
    const struct group_lag *group_lags; /* one for each of `consumer_groups` */
};

/* Returns whether /readyz succeeds. */
static inline bool health_is_ready(const struct health *health) {
    return health->state == HEALTH_RELAYING || health->state == HEALTH_STANDBY;
}

/* Converts to the unit in which durations are reported. */
static inline double microseconds_to_seconds(uint64_t microseconds) {
    return (double)microseconds / 1e6;
}

/* Returns the name of `cause` in labels and in JSON, or nullptr for CAUSE_NONE. */
[[nodiscard]] const char *health_get_cause_name(enum error_cause cause);
/* Appends the body of /readyz: one line with the state and the message of the active error. */
void health_append_summary(const struct health *health, struct buffer *output);
/* Appends the body of /status. */
void health_append_json(const struct health *health, struct buffer *output);
