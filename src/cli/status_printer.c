#include "walrelay/cli/status_printer.h"

#include <inttypes.h>
#include <stdio.h>

#include "walrelay/base/utf8.h"
#include "walrelay/cli/output.h"

constexpr int LABEL_WIDTH = 14;

static const char *const slot_state_names[] = {
    [SLOT_ABSENT] = "missing",
    [SLOT_HEALTHY] = "healthy",
    [SLOT_INVALIDATED] = "invalidated",
};

/* True when the slot would reach max_slot_wal_keep_size at the measured rate, if nothing were confirmed. */
static bool has_invalidation_estimate(const struct status_report *report) {
    const struct slot_stats *slot = &report->database.slot;
    return slot->state == SLOT_HEALTHY && slot->has_retention_limit && report->wal_bytes_per_second > 0;
}

/* Returns 0 without an estimate. */
static uint64_t get_ms_until_invalidation(const struct status_report *report) {
    if (!has_invalidation_estimate(report)) return 0;
    return report->database.slot.headroom_bytes * 1'000 / report->wal_bytes_per_second;
}

static void set_optional_count(json_t *object, const char *name, bool is_known, uint64_t count) {
    json_object_set_new(object, name, is_known ? json_integer((json_int_t)count) : json_null());
}

static void set_optional_seconds(json_t *object, const char *name, bool is_known, uint64_t duration_ms) {
    json_object_set_new(object, name, is_known ? json_real((double)duration_ms / 1'000) : json_null());
}

static json_t *group_lags_to_json(const struct status_report *report) {
    json_t *groups = json_array();
    for (size_t i = 0; i < report->groups->count; i++) {
        json_t *group = json_object();
        json_object_set_new(group, "group", output_bytes_to_json(slice_from_string(report->groups->items[i])));
        set_optional_count(group, "lag", report->group_lags[i].is_known, report->group_lags[i].record_count);
        json_array_append_new(groups, group);
    }
    return groups;
}

static json_t *gap_to_json(const struct status_report *report) {
    if (report->gap_state == GAP_STATE_UNKNOWN) return json_null();
    if (report->gap_state == GAP_STATE_ABSENT) return json_false();
    json_t *gap = json_object();
    json_object_set_new(gap, "message", utf8_create_json_string(report->gap.message));
    json_object_set_new(gap, "remedy", utf8_create_json_string(report->gap.hint));
    return gap;
}

void status_report_print_json(const struct status_report *report) {
    const struct slot_stats *slot = &report->database.slot;
    bool is_healthy = slot->state == SLOT_HEALTHY;
    json_t *document = json_object();
    json_object_set_new(document, "slot", json_string(report->slot_name));
    json_object_set_new(document, "state", json_string(report->is_polling ? "polling" : slot_state_names[slot->state]));
    json_object_set_new(document, "holder",
                        *slot->holder ? output_bytes_to_json(slice_from_string(slot->holder)) : json_null());
    json_object_set_new(document, "gap", gap_to_json(report));
    set_optional_seconds(document, "lag_seconds", report->has_lag, report->lag_ms);
    set_optional_count(document, "unmarked_rows", report->has_unmarked_row_count, report->unmarked_row_count);
    set_optional_count(document, "lag_bytes", is_healthy, slot->unconfirmed_bytes);
    output_set_json_count(document, "retained_wal_bytes", slot->retained_bytes);
    set_optional_count(document, "wal_headroom_bytes", is_healthy && slot->has_retention_limit, slot->headroom_bytes);
    set_optional_count(document, "wal_bytes_per_second", !report->is_polling, report->wal_bytes_per_second);
    set_optional_seconds(document, "seconds_until_invalidated", has_invalidation_estimate(report),
                         get_ms_until_invalidation(report));
    output_set_json_count(document, "dead_letters", report->database.dead_letter_count);
    output_set_json_count(document, "outbox_bytes", slot->outbox_bytes);
    output_set_json_count(document, "outbox_rows", slot->outbox_row_count);
    json_object_set_new(document, "groups", group_lags_to_json(report));
    output_print_json(document);
}

static void begin_line(struct buffer *text, const char *label) {
    buffer_printf(text, "%s%-*s", text->len > 0 ? "\n" : "", LABEL_WIDTH, label);
}

static void append_holder(struct buffer *text, const struct slot_stats *slot) {
    begin_line(text, "held by");
    output_append_bytes(text, slice_from_string(*slot->holder ? slot->holder : "nobody: no relay is running"));
}

static void append_polling_state(struct buffer *text, const struct status_report *report) {
    begin_line(text, "polling as");
    buffer_append_string(text, report->slot_name);
    append_holder(text, &report->database.slot);
    if (!report->has_unmarked_row_count) return;
    begin_line(text, "unmarked");
    buffer_printf(text, "%" PRIu64 " rows", report->unmarked_row_count);
    if (report->unmarked_row_count == 0 || !report->has_lag) return;
    buffer_append_string(text, "; the oldest has waited ");
    output_append_duration(text, report->lag_ms);
}

static void append_slot_state(struct buffer *text, const struct status_report *report) {
    const struct slot_stats *slot = &report->database.slot;
    begin_line(text, "slot");
    buffer_append_string(text, report->slot_name);
    /* During the initial snapshot a relay holds the lock, and only the staging slot retains WAL. */
    if (slot->state == SLOT_ABSENT && *slot->holder && slot->retained_bytes > 0)
        buffer_append_string(text, " will be created when the backfill is complete");
    else if (slot->state != SLOT_HEALTHY)
        buffer_printf(text, " is %s; `walrelay check` says what to do", slot_state_names[slot->state]);
    append_holder(text, slot);
    if (slot->state != SLOT_HEALTHY) return;
    begin_line(text, "lag");
    output_append_size(text, slot->unconfirmed_bytes);
    buffer_append_string(text, " of WAL");
    if (!report->has_lag) return;
    if (report->lag_ms == 0) {
        buffer_append_string(text, "; no event is waiting");
        return;
    }
    buffer_append_string(text, "; the oldest unconfirmed event has waited ");
    output_append_duration(text, report->lag_ms);
}

static void append_gap(struct buffer *text, const struct error *gap) {
    begin_line(text, "gap");
    buffer_append_printable(text, slice_from_string(gap->message));
    begin_line(text, "remedy");
    buffer_append_printable(text, slice_from_string(gap->hint));
}

static void append_wal_retention(struct buffer *text, const struct status_report *report) {
    const struct slot_stats *slot = &report->database.slot;
    begin_line(text, "retained WAL");
    output_append_size(text, slot->retained_bytes);
    if (report->is_polling) return;
    buffer_append_string(text, "; the server writes ");
    output_append_size(text, report->wal_bytes_per_second);
    buffer_append_string(text, "/s");
    if (slot->state != SLOT_HEALTHY) return;
    begin_line(text, "headroom");
    if (!slot->has_retention_limit) {
        buffer_append_string(text, "no limit: the slot is never invalidated, and may fill the disk");
        return;
    }
    output_append_size(text, slot->headroom_bytes);
    if (!has_invalidation_estimate(report)) return;
    buffer_append_string(text, "; if nothing is confirmed, the slot is invalidated in ");
    output_append_duration(text, get_ms_until_invalidation(report));
}

static void append_group_lag(struct buffer *text, const char *group, const struct group_lag *lag) {
    begin_line(text, "group");
    output_append_bytes(text, slice_from_string(group));
    if (lag->is_known)
        buffer_printf(text, " is %" PRIu64 " records behind, over %" PRIu64 " partitions", lag->record_count,
                      lag->partition_count);
    else
        buffer_append_string(text, " has no known offsets");
}

void status_report_print_text(const struct status_report *report) {
    const struct slot_stats *slot = &report->database.slot;
    struct buffer text = {};
    if (report->is_polling)
        append_polling_state(&text, report);
    else
        append_slot_state(&text, report);
    if (report->gap_state == GAP_STATE_FOUND) append_gap(&text, &report->gap);
    if (!report->is_polling || slot->retained_bytes > 0) append_wal_retention(&text, report);
    begin_line(&text, "dead letters");
    buffer_printf(&text, "%" PRIu64, report->database.dead_letter_count);
    begin_line(&text, "outbox");
    output_append_size(&text, slot->outbox_bytes);
    if (slot->outbox_row_count > 0) buffer_printf(&text, ", about %" PRIu64 " rows", slot->outbox_row_count);
    for (size_t i = 0; i < report->groups->count; i++)
        append_group_lag(&text, report->groups->items[i], &report->group_lags[i]);
    puts(buffer_get_string(&text));
    buffer_free(&text);
}
