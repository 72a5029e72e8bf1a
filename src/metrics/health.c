#include "walrelay/metrics/health.h"

#include <assert.h>
#include <jansson.h>

#include "walrelay/base/utf8.h"

constexpr int REAL_SIGNIFICANT_DIGITS = 10;

static const char *const cause_names[CAUSE_COUNT] = {
    [CAUSE_POSTGRES] = "postgres", [CAUSE_SLOT] = "slot",
    [CAUSE_GAP] = "gap",           [CAUSE_OUTBOX] = "outbox",
    [CAUSE_KAFKA] = "kafka",       [CAUSE_TOPIC] = "topic",
    [CAUSE_EVENT] = "event",       [CAUSE_DEAD_LETTERS] = "dead_letters",
    [CAUSE_REGISTRY] = "registry",
};

static const char *const state_names[] = {
    [HEALTH_STARTING] = "starting", [HEALTH_STANDBY] = "standby", [HEALTH_RELAYING] = "relaying",
    [HEALTH_WAITING] = "waiting",   [HEALTH_BLOCKED] = "blocked", [HEALTH_STOPPING] = "stopping",
};

const char *health_get_cause_name(enum error_cause cause) {
    assert(cause < CAUSE_COUNT);
    return cause_names[cause];
}

void health_append_summary(const struct health *health, struct buffer *output) {
    buffer_append_string(output, state_names[health->state]);
    if (health->active_error) {
        buffer_append_string(output, ": ");
        buffer_append_printable(output, slice_from_string(health->active_error->message));
    }
    buffer_append_char(output, '\n');
}

static json_t *create_count_json(uint64_t count) {
    return json_integer((json_int_t)count);
}

static json_t *create_error_json(const struct health *health) {
    const struct error *error = health->active_error;
    if (!error) return json_null();
    const char *cause_name = health_get_cause_name(health->cause);
    json_t *object = json_object();
    json_object_set_new(object, "cause", cause_name ? json_string(cause_name) : json_null());
    json_object_set_new(object, "message", utf8_create_json_string(error->message));
    json_object_set_new(object, "remedy", error->hint[0] ? utf8_create_json_string(error->hint) : json_null());
    return object;
}

static json_t *create_database_json(const struct database_stats *database) {
    if (!database) return json_null();
    const struct slot_stats *slot = &database->slot;
    json_t *object = json_object();
    json_object_set_new(object, "unconfirmed_wal_bytes", create_count_json(slot->unconfirmed_bytes));
    json_object_set_new(object, "retained_wal_bytes", create_count_json(slot->retained_bytes));
    json_object_set_new(object, "wal_headroom_bytes",
                        slot->has_retention_limit ? create_count_json(slot->headroom_bytes) : json_null());
    json_object_set_new(object, "outbox_bytes", create_count_json(slot->outbox_bytes));
    json_object_set_new(object, "dead_letters", create_count_json(database->dead_letter_count));
    return object;
}

static json_t *create_snapshot_json(const struct snapshot_progress *snapshot) {
    if (!snapshot->is_running) return json_null();
    const struct rate_estimate *estimate = &snapshot->estimate;
    json_t *object = json_object();
    json_object_set_new(object, "delivered_rows", create_count_json(snapshot->delivered_row_count));
    json_object_set_new(object, "expected_rows", create_count_json(snapshot->expected_row_count));
    json_object_set_new(object, "rows_per_second", json_real(estimate->units_per_second));
    json_object_set_new(object, "remaining_seconds",
                        estimate->has_remaining_time ? json_real((double)estimate->remaining_ms / 1e3) : json_null());
    return object;
}

static json_t *create_topics_json(const struct counters *counters) {
    json_t *object = json_object();
    for (const struct topic_counter *topic = counters->topics; topic; topic = topic->hh.next)
        json_object_set_new(object, topic->name.ptr, create_count_json(topic->event_count));
    if (counters->other_topics_event_count > 0)
        json_object_set_new(object, OTHER_TOPICS_LABEL, create_count_json(counters->other_topics_event_count));
    return object;
}

static json_t *create_groups_json(const struct health *health) {
    json_t *object = json_object();
    for (size_t i = 0; i < health->consumer_groups->count; i++) {
        const struct group_lag *lag = &health->group_lags[i];
        json_t *name = utf8_create_json_string(health->consumer_groups->items[i]);
        json_object_set_new(object, json_string_value(name),
                            lag->is_known ? create_count_json(lag->record_count) : json_null());
        json_decref(name);
    }
    return object;
}

/* A json_dump_callback_t. */
static int append_bytes(const char *bytes, size_t size, void *output) {
    buffer_append(output, (struct slice){.ptr = bytes, .len = size});
    return 0;
}

void health_append_json(const struct health *health, struct buffer *output) {
    json_t *status = json_object();
    json_object_set_new(status, "state", json_string(state_names[health->state]));
    json_object_set_new(status, "ready", json_boolean(health_is_ready(health)));
    json_object_set_new(status, "active", json_boolean(health->is_leader));
    json_object_set_new(status, "waiting_on", create_error_json(health));
    json_object_set_new(status, "slot",
                        health->slot_name[0] ? utf8_create_json_string(health->slot_name) : json_null());
    json_object_set_new(status, "lag_seconds", json_real(microseconds_to_seconds(health->lag_us)));
    json_object_set_new(status, "pending_events", create_count_json(health->pending_event_count));
    json_object_set_new(status, "events", create_count_json(health->counters->event_count));
    json_object_set_new(status, "events_by_topic", create_topics_json(health->counters));
    json_object_set_new(status, "gaps", create_count_json(health->gap_count));
    json_object_set_new(status, "recoveries", create_count_json(health->recovery_count));
    json_object_set_new(status, "snapshot", create_snapshot_json(&health->snapshot));
    json_object_set_new(status, "unsent_rows",
                        health->has_unsent_row_count ? create_count_json(health->unsent_row_count) : json_null());
    json_object_set_new(status, "database", create_database_json(health->database));
    json_object_set_new(status, "consumer_lag", create_groups_json(health));
    json_object_set_new(status, "uptime_seconds",
                        create_count_json((uint64_t)microseconds_to_seconds(health->uptime_us)));
    json_object_set_new(status, "version", json_string(WALRELAY_VERSION));
    json_dump_callback(status, append_bytes, output, JSON_INDENT(2) | JSON_REAL_PRECISION(REAL_SIGNIFICANT_DIGITS));
    buffer_append_char(output, '\n');
    json_decref(status);
}
