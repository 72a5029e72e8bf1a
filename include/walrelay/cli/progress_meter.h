/* Shows the progress of a long operation: a bar when stderr is a terminal, otherwise a log line every few seconds.
 *
 * The caller owns the struct, and uses it from one thread. */
#pragma once

#include "walrelay/metrics/rate_estimator.h"

/* A zeroed meter is ready for use. */
struct progress_meter {
    const char *label; /* of the backlog being shown; compared by address */
    bool is_bar_visible;
    uint64_t last_report_ms;
    uint64_t last_event_count; /* `event_count` at `last_report_ms`, for the rate */
    struct rate_estimator backlog_rate;
};

/* Reports `backlog` when the report interval has elapsed; a zeroed `backlog` removes the bar. `event_count` is the
 * total number of events processed so far. */
void progress_meter_update(struct progress_meter *meter, struct backlog backlog, uint64_t event_count, uint64_t now_ms);
