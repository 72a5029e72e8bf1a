#include "walrelay/cli/progress_meter.h"

#include <inttypes.h>

#include "walrelay/base/buffer.h"
#include "walrelay/base/log.h"
#include "walrelay/cli/output.h"

constexpr uint64_t BAR_INTERVAL_MS = 200;
constexpr uint64_t LOG_LINE_INTERVAL_MS = 3000;
constexpr char FULL_BAR[] = "####################";
constexpr int BAR_WIDTH = sizeof FULL_BAR - 1;

/* `backlog.total` can be an estimate, so it is omitted once `backlog.completed` exceeds it. */
static void append_row_progress(struct buffer *text, struct backlog backlog, int percent,
                                struct rate_estimate estimate) {
    if (backlog.total > 0 && backlog.completed <= backlog.total)
        buffer_printf(text, "%d%%, %" PRIu64 " of %" PRIu64 " rows", percent, backlog.completed, backlog.total);
    else
        buffer_printf(text, "%" PRIu64 " rows", backlog.completed);
    buffer_printf(text, ", %.0f/s", estimate.units_per_second);
    if (!estimate.has_remaining_time) return;
    buffer_append_string(text, ", ");
    output_append_duration(text, estimate.remaining_ms);
    buffer_append_string(text, " left");
}

static void report_progress(struct backlog backlog, struct rate_estimate estimate, uint64_t events_per_second,
                            bool is_terminal) {
    uint64_t completed = min_u64(backlog.completed, backlog.total);
    int percent = backlog.total ? (int)(100.0 * (double)completed / (double)backlog.total) : 0;
    struct buffer text = {};
    buffer_printf(&text, "%s: ", backlog.label);
    if (is_terminal && backlog.total) buffer_printf(&text, "[%-*.*s] ", BAR_WIDTH, percent * BAR_WIDTH / 100, FULL_BAR);
    switch (backlog.unit) {
    case BACKLOG_TRANSACTION_EVENTS:
        buffer_printf(&text, "%" PRIu64 " events into one large transaction", backlog.completed);
        break;
    case BACKLOG_WAL_BYTES:
        buffer_printf(&text, "%d%%, %.1f MB of WAL left", percent, (double)(backlog.total - completed) / 1e6);
        break;
    case BACKLOG_ROWS:
        append_row_progress(&text, backlog, percent, estimate);
        break;
    }
    if (backlog.unit != BACKLOG_ROWS) buffer_printf(&text, ", %" PRIu64 "/s", events_per_second);
    if (is_terminal)
        log_set_progress_line(buffer_get_string(&text));
    else
        log_message(LOG_LEVEL_INFO, "%s", buffer_get_string(&text));
    buffer_free(&text);
}

void progress_meter_update(struct progress_meter *meter, struct backlog backlog, uint64_t event_count,
                           uint64_t now_ms) {
    if (backlog.label != meter->label) {
        if (meter->is_bar_visible) log_set_progress_line(nullptr);
        *meter =
            (struct progress_meter){.label = backlog.label, .last_report_ms = now_ms, .last_event_count = event_count};
    }
    if (!backlog.label) return;

    struct rate_estimate estimate = rate_estimator_update(&meter->backlog_rate, backlog, now_ms);
    uint64_t elapsed_ms = now_ms - meter->last_report_ms;
    bool is_terminal = log_is_terminal();
    if (elapsed_ms < (is_terminal ? BAR_INTERVAL_MS : LOG_LINE_INTERVAL_MS)) return;
    report_progress(backlog, estimate, (event_count - meter->last_event_count) * 1000 / elapsed_ms, is_terminal);
    meter->is_bar_visible = is_terminal;
    meter->last_report_ms = now_ms;
    meter->last_event_count = event_count;
}
