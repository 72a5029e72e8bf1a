#include "walrelay/metrics/history.h"

#include "walrelay/metrics/health.h"

constexpr uint64_t POINT_INTERVAL_US = 1'000'000;

/* `sequence` counts all points since the start, from 0. */
static const struct history_point *get_point(const struct history *history, size_t sequence) {
    return &history->points[sequence % HISTORY_CAPACITY];
}

void history_add_point(struct history *history, struct history_point point) {
    size_t count = history->total_point_count;
    if (count > 0 && point.time_us - get_point(history, count - 1)->time_us < POINT_INTERVAL_US) return;
    history->points[count % HISTORY_CAPACITY] = point;
    history->total_point_count++;
}

void history_append_json(const struct history *history, uint64_t now_us, struct buffer *output) {
    size_t oldest_sequence = history->total_point_count - min_u64(history->total_point_count, HISTORY_CAPACITY);
    const char *separator = "";
    buffer_append_char(output, '[');
    for (size_t sequence = oldest_sequence + 1; sequence < history->total_point_count; sequence++) {
        const struct history_point *previous = get_point(history, sequence - 1);
        const struct history_point *point = get_point(history, sequence);
        double events_per_second = (double)(point->event_count - previous->event_count) /
                                   microseconds_to_seconds(point->time_us - previous->time_us);
        buffer_printf(output, "%s[%.1f,%.1f,%.4f]", separator, microseconds_to_seconds(now_us - point->time_us),
                      events_per_second, microseconds_to_seconds(point->lag_us));
        separator = ",";
    }
    buffer_append_string(output, "]\n");
}
