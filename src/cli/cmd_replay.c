#include <inttypes.h>
#include <stdio.h>

#include "walrelay/base/log.h"
#include "walrelay/cli/commands.h"
#include "walrelay/cli/output.h"
#include "walrelay/cli/pipeline_runner.h"
#include "walrelay/command/replay/replay.h"
#include "walrelay/config/validation.h"

static void print_json(const struct replay_report *report, bool is_dry_run, bool is_finished) {
    json_t *document = json_object();
    json_object_set_new(document, "dry_run", json_boolean(is_dry_run));
    json_object_set_new(document, "finished", json_boolean(is_finished));
    json_object_set_new(document, "replay", json_string(report->start_time));
    output_set_json_count(document, "rows", report->plan.row_count);
    output_set_json_count(document, "sent", report->sent_count);
    json_object_set(document, "topics", report->record_counts_by_topic);
    json_object_set_new(document, "last_id",
                        report->sent_count > 0 ? output_bytes_to_json(buffer_get_slice(&report->last_event_id))
                                               : json_null());
    output_set_json_count(document, "undeliverable", report->skipped.undeliverable_count);
    output_set_json_count(document, "held_back", report->skipped.held_back_count);
    output_set_json_count(document, "filtered", report->filtered_count);
    output_set_json_count(document, "left_to_relay", report->plan.excluded_row_count);
    output_set_json_count(document, "missing_ids", report->plan.missing_id_count);
    json_object_set_new(document, "reaches_back", json_boolean(!report->plan.is_since_before_oldest_row));
    json_object_set_new(document, "relay_behind", json_boolean(report->plan.is_slot_behind));
    output_print_json(document);
}

static void append_nonzero_count(struct buffer *text, uint64_t count, const char *description) {
    if (count > 0) buffer_printf(text, "%10" PRIu64 "  %s\n", count, description);
}

static void print_text(const struct replay_report *report, bool is_dry_run, bool is_finished) {
    struct buffer text = {};
    uint64_t selected_count = report->plan.row_count + report->plan.excluded_row_count;
    if (selected_count > 0)
        buffer_printf(&text, "%s %" PRIu64 " of %" PRIu64 " rows\n", is_dry_run ? "would send" : "sent",
                      report->sent_count, selected_count);
    else
        buffer_append_string(&text, "no row matches\n");
    const char *topic;
    json_t *record_count;
    json_object_foreach(report->record_counts_by_topic, topic, record_count) {
        buffer_printf(&text, "%10" JSON_INTEGER_FORMAT "  to %s\n", json_integer_value(record_count), topic);
    }
    append_nonzero_count(&text, report->skipped.undeliverable_count, "cannot be delivered");
    append_nonzero_count(&text, report->skipped.held_back_count,
                         "held back behind an undeliverable event with the same key");
    append_nonzero_count(&text, report->filtered_count, "dropped by a transform");
    append_nonzero_count(&text, report->plan.excluded_row_count, "left to the relay");
    if (!is_finished && report->sent_count > 0) {
        buffer_append_string(&text, "stopped after event ");
        output_append_bytes(&text, buffer_get_slice(&report->last_event_id));
        buffer_append_char(&text, '\n');
    }
    fputs(buffer_get_string(&text), stdout);
    buffer_free(&text);
}

/* Prints the report of a replay that ended with `result`, and returns the exit code. */
static enum exit_code report_result(const struct program_config *config, const struct replay_report *report,
                                    struct pipeline_result result) {
    if (result.error_kind == ERROR_NONE && !result.is_complete) {
        log_message(LOG_LEVEL_ERROR, "stopped before the replay was complete");
        result.error_kind = ERROR_ACTION_REQUIRED;
    }
    bool is_finished = result.error_kind == ERROR_NONE;
    if (config->command.is_json_output)
        print_json(report, config->command.replay.is_dry_run, is_finished);
    else
        print_text(report, config->command.replay.is_dry_run, is_finished);
    if (!is_finished) return exit_code_from_error_kind(result.error_kind);

    const struct replay_plan *plan = &report->plan;
    if (plan->excluded_row_count > 0 && config->pipeline.marks.is_enabled &&
        config->pipeline.source.kind != SOURCE_POLL)
        log_message(LOG_LEVEL_WARNING,
                    "unmarked rows are left to the relay, which never sends a row that is not in its replication "
                    "stream. Remedy: If `walrelay verify` reports them as missing, replay them without the marking "
                    "options, and mark them yourself.");
    bool has_problems = plan->row_count == 0 || plan->missing_id_count > 0 || plan->excluded_row_count > 0 ||
                        report->skipped.undeliverable_count > 0;
    return has_problems ? EXIT_CODE_PROBLEMS_FOUND : EXIT_CODE_SUCCESS;
}

enum exit_code cmd_replay(const struct program_config *config) {
    struct error error;
    if (!replay_validate_options(&config->command, &error)) return exit_code_report_usage_error(&error);
    if (!pipeline_config_validate(&config->pipeline, !config->command.replay.is_dry_run, &error))
        return exit_code_report_usage_error(&error);
    struct replay *replay = replay_create(config, &error);
    if (!replay) return exit_code_report_error(&error);

    const struct replay_report *report = replay_get_report(replay);
    struct pipeline_runner_result result = {.pipeline = {.is_complete = true}};
    struct pipeline_runner_options options = {.customizer = replay_get_customizer(replay)};
    if (report->plan.row_count > 0) result = pipeline_runner_run(&config->pipeline, options);
    enum exit_code code = report_result(config, report, result.pipeline);
    if (result.has_blocked_worker) exit_code_exit_immediately(code);
    replay_destroy(replay);
    return code;
}
