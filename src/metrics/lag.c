#include "walrelay/metrics/lag.h"

/* A backlog is read in bursts, between which no event is pending. The last delivery's latency covers these gaps. */
constexpr uint64_t DELIVERY_LATENCY_TTL_US = 1'000'000;
/* A stream without any message for this long counts as lagging. */
constexpr uint64_t STREAM_IDLE_THRESHOLD_US = 5'000'000;
/* The WAL of an idle server may end inside a record, at an LSN that the stream cannot reach. */
constexpr uint64_t TARGET_TOLERANCE_BYTES = 1 << 20;

void lag_record_wal_end(struct lag_estimator *estimator, uint64_t lsn, uint64_t now_us) {
    if (estimator->target_lsn != 0) return;
    estimator->target_lsn = lsn;
    estimator->target_time_us = now_us;
}

static uint64_t estimate_lag_us(const struct lag_estimator *estimator, const struct lag_inputs *inputs,
                                uint64_t now_us) {
    if (inputs->is_standby) return 0;
    if (inputs->oldest_pending_age_us > 0) return inputs->oldest_pending_age_us;
    bool has_recent_delivery =
        estimator->last_delivery_time_us != 0 && now_us - estimator->last_delivery_time_us < DELIVERY_LATENCY_TTL_US;
    if (has_recent_delivery) return estimator->last_delivery_latency_us;

    /* Without evidence that the relay is caught up, the previous estimate grows with the time. */
    if (inputs->has_pending_events || !inputs->is_streaming) {
        uint64_t elapsed_us = estimator->update_time_us != 0 ? now_us - estimator->update_time_us : 0;
        return estimator->lag_us + elapsed_us;
    }

    uint64_t unread_wal_age_us = estimator->target_lsn != 0 ? now_us - estimator->target_time_us : 0;
    uint64_t idle_us = inputs->stream_idle_us >= STREAM_IDLE_THRESHOLD_US ? inputs->stream_idle_us : 0;
    return max_u64(unread_wal_age_us, idle_us);
}

uint64_t lag_update_estimate(struct lag_estimator *estimator, const struct lag_inputs *inputs, uint64_t now_us) {
    bool is_target_reached = inputs->completed_lsn + TARGET_TOLERANCE_BYTES >= estimator->target_lsn;
    /* The target also ends with the stream, because the next stream may be on another timeline. */
    if (is_target_reached || !inputs->is_streaming) estimator->target_lsn = 0;
    estimator->lag_us = estimate_lag_us(estimator, inputs, now_us);
    estimator->update_time_us = now_us;
    return estimator->lag_us;
}
