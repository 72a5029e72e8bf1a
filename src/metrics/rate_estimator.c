#include "walrelay/metrics/rate_estimator.h"

constexpr uint64_t WINDOW_STEP_MS = 5000;
/* A longer estimate is reported as unknown, which also keeps it within uint64_t. */
constexpr double MAX_REMAINING_MS = 365 * 86'400'000.0;

struct rate_estimate rate_estimator_update(struct rate_estimator *estimator, struct backlog backlog, uint64_t now_ms) {
    struct progress_sample sample = {.time_ms = now_ms, .completed = backlog.completed};
    if (backlog.label != estimator->label || sample.completed < estimator->next_window_start.completed)
        *estimator =
            (struct rate_estimator){.label = backlog.label, .window_start = sample, .next_window_start = sample};
    if (now_ms - estimator->next_window_start.time_ms >= WINDOW_STEP_MS) {
        estimator->window_start = estimator->next_window_start;
        estimator->next_window_start = sample;
    }

    uint64_t elapsed_ms = now_ms - estimator->window_start.time_ms;
    uint64_t completed_in_window = sample.completed - estimator->window_start.completed;
    if (elapsed_ms == 0 || completed_in_window == 0) return (struct rate_estimate){};
    struct rate_estimate estimate = {.units_per_second = 1000.0 * (double)completed_in_window / (double)elapsed_ms};
    if (backlog.completed > backlog.total) return estimate;
    double remaining_ms = 1000.0 * (double)(backlog.total - backlog.completed) / estimate.units_per_second;
    if (remaining_ms > MAX_REMAINING_MS) return estimate;
    estimate.has_remaining_time = true;
    estimate.remaining_ms = (uint64_t)remaining_ms;
    return estimate;
}
