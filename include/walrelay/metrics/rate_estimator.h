/* Estimates the rate and the remaining time of a long operation from its progress in the last 5 to 10 seconds. The
 * caller owns the struct. No I/O; one thread only. Times are milliseconds on a monotonic clock. */
#pragma once

#include "walrelay/model/backlog.h"

struct progress_sample {
    uint64_t time_ms;
    uint64_t completed;
};

/* A zeroed struct is ready for use. */
struct rate_estimator {
    const char *label;                        /* of the backlog being measured; compared by address */
    struct progress_sample window_start;      /* the rate is measured from this sample */
    struct progress_sample next_window_start; /* replaces `window_start` when it is 5 s old */
};

struct rate_estimate {
    double units_per_second; /* in the backlog's unit */
    bool has_remaining_time; /* false without progress in the window, or when `total` is unknown or exceeded */
    uint64_t remaining_ms;
};

/* Records the progress of `backlog`, and returns the estimate. The measurement restarts when the label changes or
 * `completed` decreases, so work that was completed before the first call does not count towards the rate. */
struct rate_estimate rate_estimator_update(struct rate_estimator *estimator, struct backlog backlog, uint64_t now_ms);
