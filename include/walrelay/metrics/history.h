/* The recent throughput and lag, which the status page plots as soon as it is opened. The collector owns the struct. No
 * I/O; one thread only. Times are microseconds on the monotonic clock. */
#pragma once

#include "walrelay/base/buffer.h"

/* Ten minutes, at one point a second. */
constexpr size_t HISTORY_CAPACITY = 600;

struct history_point {
    uint64_t time_us;
    uint64_t event_count; /* delivered since the start */
    uint64_t lag_us;
};

/* A ring buffer. A zeroed struct is empty. */
struct history {
    struct history_point points[HISTORY_CAPACITY];
    size_t total_point_count; /* includes the points that have been overwritten */
};

/* Adds `point`, unless the previous point is less than a second older. */
void history_add_point(struct history *history, struct history_point point);
/* Appends a JSON array of [age in seconds, events a second, lag in seconds], oldest first. The oldest point is omitted,
 * because it has no rate. */
void history_append_json(const struct history *history, uint64_t now_us, struct buffer *output);
