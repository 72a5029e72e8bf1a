#include <inttypes.h>
#include <stdio.h>

#include "walrelay/base/log.h"
#include "walrelay/cli/commands.h"
#include "walrelay/cli/event_report_printer.h"
#include "walrelay/cli/output.h"
#include "walrelay/cli/progress_meter.h"
#include "walrelay/config/validation.h"

/* A consumer group's position relative to the event's record. */
struct group_position {
    const char *group;
    int64_t committed_offset; /* negative when the group has committed none */
    bool has_consumed_record;
};

static void print_group_text(const struct group_position *position) {
    struct buffer name = {};
    output_append_bytes(&name, slice_from_string(position->group));
    if (position->committed_offset < 0)
        printf("group %s has no committed offset on this partition\n", buffer_get_string(&name));
    else
        printf("group %s has %sconsumed the record: its committed offset is %" PRId64 "\n", buffer_get_string(&name),
               position->has_consumed_record ? "" : "not ", position->committed_offset);
    buffer_free(&name);
}

static json_t *group_to_json(const struct group_position *position) {
    json_t *object = json_object();
    json_object_set_new(object, "group", output_bytes_to_json(slice_from_string(position->group)));
    json_object_set_new(object, "passed", json_boolean(position->has_consumed_record));
    json_object_set_new(object, "offset",
                        position->committed_offset < 0 ? json_null() : json_integer(position->committed_offset));
    return object;
}

/* Appends the position of each --group to `json_groups`, or prints it as text when `json_groups` is nullptr. */
static bool report_groups(struct verifier *verifier, const struct string_list *groups,
                          const struct event_report *report, json_t *json_groups, struct error *error) {
    if (!report->location) return true;
    for (size_t i = 0; i < groups->count; i++) {
        struct group_position position = {.group = groups->items[i]};
        if (!verifier_get_committed_offset(verifier, position.group, report, &position.committed_offset, error))
            return false;
        position.has_consumed_record = position.committed_offset > report->location->offset;
        if (json_groups)
            json_array_append_new(json_groups, group_to_json(&position));
        else
            print_group_text(&position);
    }
    return true;
}

static bool print_report(struct verifier *verifier, const struct program_config *config,
                         const struct event_report *report, struct error *error) {
    const struct string_list *groups = &config->pipeline.metrics.consumer_groups;
    if (!config->command.is_json_output) {
        event_report_print_text(report);
        return report_groups(verifier, groups, report, nullptr, error);
    }
    json_t *json_groups = json_array();
    if (!report_groups(verifier, groups, report, json_groups, error)) {
        json_decref(json_groups);
        return false;
    }
    json_t *document = event_report_to_json(report);
    json_object_set_new(document, "groups", json_groups);
    output_print_json(document);
    return true;
}

enum exit_code cmd_find(const struct program_config *config) {
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, true, &error)) return exit_code_report_usage_error(&error);
    if (!config->command.operand) {
        error_set(&error, ERROR_USAGE, "the event's ID is missing");
        error_set_hint(&error, "Write `walrelay find ID`, or use `walrelay verify` to check every row.");
        return exit_code_report_usage_error(&error);
    }

    struct progress_meter meter = {};
    struct verifier *verifier = verifier_create(&config->pipeline, event_report_show_progress, &meter);
    struct find_result result = {};
    bool ok = verifier_find_event(verifier, config->command.operand, &result, &error);
    for (size_t i = 0; ok && i < result.report_count; i++)
        ok = print_report(verifier, config, &result.reports[i], &error);
    if (result.has_difference && result.unusable_slot_note)
        log_message(LOG_LEVEL_WARNING, "%s", result.unusable_slot_note);
    verifier_destroy(verifier);
    if (!ok) return exit_code_report_error(&error);
    return event_report_select_exit_code(result.has_difference, result.has_undetermined_event);
}
