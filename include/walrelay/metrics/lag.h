/* Estimates the delivery lag: the age of the oldest pending event or, when that is unknown, the time since the relay
 * was last known to be caught up. The collector owns the struct. No I/O; one thread only. Times are microseconds on the
 * monotonic clock. */
#pragma once

#include "walrelay/base/memory.h"

struct lag_inputs {
    bool is_standby;
    bool is_streaming; /* the relay reads the WAL or polls, and has no active error */
    bool has_pending_events;
    uint64_t oldest_pending_age_us; /* 0 when it is unknown */
    uint64_t stream_idle_us;        /* the time since the server last sent a message */
    uint64_t completed_lsn;
};

/* A zeroed struct is ready for use. */
struct lag_estimator {
    uint64_t lag_us; /* the last estimate */
    uint64_t update_time_us;
    uint64_t last_delivery_time_us;
    uint64_t last_delivery_latency_us;
    uint64_t target_lsn;     /* the oldest sampled end of the WAL that the relay has not reached; 0 for none */
    uint64_t target_time_us; /* when `target_lsn` was sampled */
};

/* Records that an event was delivered `latency_us` after its commit. */
static inline void lag_record_delivery(struct lag_estimator *estimator, uint64_t latency_us, uint64_t now_us) {
    estimator->last_delivery_latency_us = latency_us;
    estimator->last_delivery_time_us = now_us;
}

/* Records that the server's WAL ends at `lsn`. Ignored until the relay has reached the previous sample. */
void lag_record_wal_end(struct lag_estimator *estimator, uint64_t lsn, uint64_t now_us);
/* Returns the new estimate. Call it several times a second. */
uint64_t lag_update_estimate(struct lag_estimator *estimator, const struct lag_inputs *inputs, uint64_t now_us);
