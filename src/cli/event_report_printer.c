#include "walrelay/cli/event_report_printer.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "walrelay/async/clock.h"
#include "walrelay/cli/output.h"
#include "walrelay/cli/progress_meter.h"

const char *event_status_get_name(enum event_status status) {
    static const char *const names[EVENT_STATUS_COUNT] = {
        [EVENT_STATUS_DELIVERED] = "delivered",
        [EVENT_STATUS_PENDING] = "pending",
        [EVENT_STATUS_DEAD_LETTERED] = "parked",
        [EVENT_STATUS_FILTERED] = "filtered",
        [EVENT_STATUS_EXPIRED] = "expired",
        [EVENT_STATUS_COMPACTED] = "compacted",
        [EVENT_STATUS_NOT_IN_TABLE] = "not_in_table",
        [EVENT_STATUS_MISSING] = "missing",
        [EVENT_STATUS_DUPLICATED] = "duplicated",
        [EVENT_STATUS_CHANGED] = "changed",
        [EVENT_STATUS_MOVED] = "moved",
    };
    return names[status];
}

static bool has_timestamp(const struct event_report *report) {
    return report->location && report->location->timestamp_ms >= 0;
}

static void append_iso_timestamp(struct buffer *text, int64_t timestamp_ms) {
    char date_and_time[sizeof "-2147483648-12-31T23:59:59"] = "";
    struct tm fields;
    time_t seconds = timestamp_ms / 1'000;
    if (gmtime_r(&seconds, &fields)) strftime(date_and_time, sizeof date_and_time, "%FT%T", &fields);
    buffer_printf(text, "%s.%03dZ", date_and_time, (int)(timestamp_ms % 1'000));
}

static void append_optional_field(struct buffer *line, const char *prefix, const char *value) {
    if (!value) return;
    buffer_append_string(line, prefix);
    output_append_bytes(line, slice_from_string(value));
}

void event_report_print_text(const struct event_report *report) {
    struct buffer line = {};
    buffer_append_string(&line, report->status == EVENT_STATUS_NOT_IN_TABLE ? "not in the table"
                                                                            : event_status_get_name(report->status));
    append_optional_field(&line, ": event ", report->event_id);
    append_optional_field(&line, " of ", report->table_name);
    append_optional_field(&line, ", topic ", report->topic_name);
    if (report->partition >= 0) buffer_printf(&line, ", partition %" PRId32, report->partition);
    if (report->location) buffer_printf(&line, ", offset %" PRId64, report->location->offset);
    if (has_timestamp(report)) {
        buffer_append_string(&line, ", at ");
        append_iso_timestamp(&line, report->location->timestamp_ms);
    }
    append_optional_field(&line, ", behind event ", report->blocking_event_id);
    append_optional_field(&line, ": ", report->detail);
    puts(buffer_get_string(&line));
    buffer_free(&line);
}

static void set_optional_string(json_t *object, const char *name, const char *value) {
    json_object_set_new(object, name, output_bytes_to_json(slice_from_string(value)));
}

json_t *event_report_to_json(const struct event_report *report) {
    struct buffer timestamp = {};
    if (has_timestamp(report)) append_iso_timestamp(&timestamp, report->location->timestamp_ms);
    json_t *object = json_object();
    json_object_set_new(object, "state", json_string(event_status_get_name(report->status)));
    set_optional_string(object, "id", report->event_id);
    set_optional_string(object, "table", report->table_name);
    set_optional_string(object, "topic", report->topic_name);
    json_object_set_new(object, "partition", report->partition < 0 ? json_null() : json_integer(report->partition));
    json_object_set_new(object, "offset", report->location ? json_integer(report->location->offset) : json_null());
    set_optional_string(object, "time", timestamp.data);
    set_optional_string(object, "behind", report->blocking_event_id);
    set_optional_string(object, "detail", report->detail);
    buffer_free(&timestamp);
    return object;
}

void event_report_show_progress(void *context, struct backlog backlog, uint64_t processed_count) {
    progress_meter_update(context, backlog, processed_count, clock_get_monotonic_ms());
}

enum exit_code event_report_select_exit_code(bool has_difference, bool has_undetermined_event) {
    if (has_difference) return EXIT_CODE_PROBLEMS_FOUND;
    if (!has_undetermined_event) return EXIT_CODE_SUCCESS;
    struct error error;
    error_set(&error, ERROR_ACTION_REQUIRED,
              "cannot determine whether the events that are not in Kafka are pending or lost");
    error_set_hint(&error, "Run the command again after a relay has caught up, or with the REPLICATION privilege and a "
                           "free replication slot.");
    return exit_code_report_error(&error);
}
