#include "walrelay/metrics/prometheus.h"

#include <inttypes.h>
#include <jansson.h>

#include "walrelay/base/utf8.h"

static const char *const stage_names[STAGE_COUNT] = {
    [STAGE_POSTGRES] = "postgres",         [STAGE_KAFKA] = "kafka",       [STAGE_EVENT] = "event",
    [STAGE_DEAD_LETTERS] = "dead_letters", [STAGE_REGISTRY] = "registry", [STAGE_MEASURING] = "measuring",
};

/* In this file, a metric's `name` omits the prefix "walrelay_". */
static void append_metadata(struct buffer *output, const char *name, const char *type, const char *help) {
    buffer_printf(output, "# HELP walrelay_%s %s\n# TYPE walrelay_%s %s\n", name, help, name, type);
}

static void append_label(struct buffer *output, const char *label, const char *value) {
    json_t *utf8_value = utf8_create_json_string(value);
    buffer_printf(output, "%s=\"", label);
    for (const char *character = json_string_value(utf8_value); *character; character++) {
        if (*character == '\n') {
            buffer_append_string(output, "\\n");
            continue;
        }
        if (*character == '\\' || *character == '"') buffer_append_char(output, '\\');
        buffer_append_char(output, *character);
    }
    buffer_append_char(output, '"');
    json_decref(utf8_value);
}

static void append_sample(struct buffer *output, const char *name, const char *label, const char *label_value,
                          uint64_t value) {
    buffer_printf(output, "walrelay_%s{", name);
    append_label(output, label, label_value);
    buffer_printf(output, "} %" PRIu64 "\n", value);
}

static void append_gauge(struct buffer *output, const char *name, double value, const char *help) {
    append_metadata(output, name, "gauge", help);
    buffer_printf(output, "walrelay_%s %.15g\n", name, value);
}

static void append_counter(struct buffer *output, const char *name, uint64_t value, const char *help) {
    append_metadata(output, name, "counter", help);
    buffer_printf(output, "walrelay_%s %" PRIu64 "\n", name, value);
}

static void append_state(const struct health *health, struct buffer *output) {
    append_metadata(output, "info", "gauge", "The release, and the slot once it is known.");
    buffer_append_string(output, "walrelay_info{version=\"" WALRELAY_VERSION "\",");
    append_label(output, "slot", health->slot_name);
    buffer_append_string(output, "} 1\n");
    append_gauge(output, "active", health->is_leader, "1 while this relay is the leader.");
    append_gauge(output, "ready", health_is_ready(health), "1 while /readyz succeeds.");

    append_metadata(output, "blocked", "gauge", "1 while an error requires an operator's action.");
    for (enum error_cause cause = CAUSE_NONE + 1; cause < CAUSE_COUNT; cause++) {
        bool is_blocked = health->state == HEALTH_BLOCKED && health->cause == cause;
        append_sample(output, "blocked", "cause", health_get_cause_name(cause), is_blocked);
    }
    append_gauge(output, "lag_seconds", microseconds_to_seconds(health->lag_us),
                 "The delivery lag. Rises while delivery is stalled; 0 when idle.");
    append_gauge(output, "pending_events", (double)health->pending_event_count,
                 "Events that have been read and are not yet complete.");
}

static void append_recovery_metrics(const struct health *health, struct buffer *output) {
    append_counter(output, "gaps_total", health->gap_count,
                   "Gaps detected: the slot could not supply every event after the checkpoint.");
    append_counter(output, "recoveries_total", health->recovery_count, "Recoveries begun by --on-gap recover.");
    if (health->has_unsent_row_count)
        append_gauge(output, "unsent_rows", (double)health->unsent_row_count,
                     "Expired rows that --retain keeps, because their delivery is not proven.");
}

static void append_snapshot_progress(const struct snapshot_progress *snapshot, struct buffer *output) {
    append_gauge(output, "snapshot_delivered_rows", (double)snapshot->delivered_row_count,
                 "Delivered rows of the running snapshot; 0 without one.");
    append_gauge(output, "snapshot_expected_rows", (double)snapshot->expected_row_count,
                 "The estimated row count of the running snapshot; 0 without one.");
    append_gauge(output, "snapshot_rows_per_second", snapshot->estimate.units_per_second,
                 "The recent rate of the running snapshot; 0 without one.");
    if (snapshot->is_running && !snapshot->estimate.has_remaining_time) return;
    append_gauge(output, "snapshot_remaining_seconds", (double)snapshot->estimate.remaining_ms / 1e3,
                 "The estimated time until the running snapshot ends; 0 without one.");
}

static void append_counters(const struct counters *counters, struct buffer *output) {
    append_metadata(output, "events_total", "counter", "Events that Kafka has acknowledged.");
    for (const struct topic_counter *topic = counters->topics; topic; topic = topic->hh.next)
        append_sample(output, "events_total", "topic", topic->name.ptr, topic->event_count);
    if (counters->other_topics_event_count > 0)
        append_sample(output, "events_total", "topic", OTHER_TOPICS_LABEL, counters->other_topics_event_count);

    append_metadata(output, "errors_total", "counter",
                    "Transient and blocking errors, dead-lettered events and failed measurements.");
    for (enum error_stage stage = 0; stage < STAGE_COUNT; stage++)
        append_sample(output, "errors_total", "stage", stage_names[stage], counters->error_counts[stage]);
}

static void append_latency_histogram(const struct counters *counters, struct buffer *output) {
    append_metadata(output, "delivery_seconds", "histogram",
                    "The time from a streamed event's commit to Kafka's acknowledgement.");
    uint64_t cumulative_count = 0;
    for (size_t i = 0; i < LATENCY_BUCKET_COUNT; i++) {
        cumulative_count += counters->latency_buckets[i];
        buffer_printf(output, "walrelay_delivery_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                      microseconds_to_seconds(LATENCY_BUCKET_BOUNDS_US[i]), cumulative_count);
    }
    cumulative_count += counters->latency_buckets[LATENCY_BUCKET_COUNT];
    buffer_printf(output, "walrelay_delivery_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", cumulative_count);
    buffer_printf(output, "walrelay_delivery_seconds_sum %.6f\n", counters->latency_sum_us / 1e6);
    buffer_printf(output, "walrelay_delivery_seconds_count %" PRIu64 "\n", cumulative_count);
}

static void append_database_stats(const struct database_stats *database, struct buffer *output) {
    const struct slot_stats *slot = &database->slot;
    append_gauge(output, "unconfirmed_wal_bytes", (double)slot->unconfirmed_bytes,
                 "WAL past the slot's confirmed position.");
    append_gauge(output, "retained_wal_bytes", (double)slot->retained_bytes,
                 "WAL that the slot retains on the server.");
    if (slot->has_retention_limit)
        append_gauge(output, "wal_headroom_bytes", (double)slot->headroom_bytes,
                     "WAL that can be written before the slot may be invalidated.");
    append_gauge(output, "outbox_bytes", (double)slot->outbox_bytes,
                 "The size of the outbox tables, with indexes and TOAST.");
    append_gauge(output, "dead_letters", (double)database->dead_letter_count,
                 "Dead letters, including the events that are queued behind them.");
}

static bool is_duplicate_group(const struct string_list *groups, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (strcmp(groups->items[i], groups->items[index]) == 0) return true;
    return false;
}

static void append_group_lags(const struct health *health, struct buffer *output) {
    const struct string_list *groups = health->consumer_groups;
    append_metadata(output, "consumer_lag", "gauge",
                    "The number of offsets between a group's committed offsets and the end offsets.");
    for (size_t i = 0; i < groups->count; i++) {
        /* A series must be unique, but --group can name a group twice. */
        if (!health->group_lags[i].is_known || is_duplicate_group(groups, i)) continue;
        append_sample(output, "consumer_lag", "group", groups->items[i], health->group_lags[i].record_count);
    }
}

void prometheus_append_metrics(const struct health *health, struct buffer *output) {
    append_state(health, output);
    append_recovery_metrics(health, output);
    append_snapshot_progress(&health->snapshot, output);
    append_counters(health->counters, output);
    append_latency_histogram(health->counters, output);
    if (health->database) append_database_stats(health->database, output);
    append_group_lags(health, output);
}
