#include <inttypes.h>
#include <stdio.h>

#include "walrelay/cli/commands.h"
#include "walrelay/cli/event_report_printer.h"
#include "walrelay/cli/output.h"
#include "walrelay/cli/progress_meter.h"
#include "walrelay/command/selection.h"
#include "walrelay/config/validation.h"

static void append_summary(struct buffer *text, const struct verify_result *result) {
    buffer_printf(text, "%" PRIu64 " row%s", result->row_count, result->row_count == 1 ? "" : "s");
    for (enum event_status status = 0; status < EVENT_STATUS_COUNT; status++) {
        uint64_t event_count = result->status_counts[status];
        if (event_count) buffer_printf(text, ", %" PRIu64 " %s", event_count, event_status_get_name(status));
    }
    if (result->difference_count)
        buffer_printf(text, ": %" PRIu64 " difference%s", result->difference_count,
                      result->difference_count == 1 ? "" : "s");
    else if (result->undetermined_count)
        buffer_printf(text, ": %" PRIu64 " not judged", result->undetermined_count);
    else
        buffer_append_string(text, ": no difference");
}

static void print_text(const struct verify_result *result) {
    for (size_t i = 0; i < result->reported_difference_count; i++) event_report_print_text(&result->differences[i]);
    if (result->difference_count > result->reported_difference_count)
        printf("and %" PRIu64 " more\n", result->difference_count - result->reported_difference_count);
    struct buffer text = {};
    for (size_t i = 0; i < result->note_count; i++) {
        buffer_append_string(&text, "note: ");
        output_append_bytes(&text, slice_from_string(result->notes[i]));
        buffer_append_char(&text, '\n');
    }
    append_summary(&text, result);
    puts(buffer_get_string(&text));
    buffer_free(&text);
}

static void print_json(const struct verify_result *result) {
    json_t *document = json_object();
    json_object_set_new(document, "ok", json_boolean(!result->difference_count && !result->undetermined_count));
    output_set_json_count(document, "rows", result->row_count);
    output_set_json_count(document, "records_read", result->read_record_count);
    output_set_json_count(document, "not_judged", result->undetermined_count);
    for (enum event_status status = 0; status < EVENT_STATUS_COUNT; status++) {
        if (status != EVENT_STATUS_NOT_IN_TABLE)
            output_set_json_count(document, event_status_get_name(status), result->status_counts[status]);
    }
    json_t *differences = json_array();
    for (size_t i = 0; i < result->reported_difference_count; i++)
        json_array_append_new(differences, event_report_to_json(&result->differences[i]));
    json_object_set_new(document, "differences", differences);
    json_t *notes = json_array();
    for (size_t i = 0; i < result->note_count; i++)
        json_array_append_new(notes, output_bytes_to_json(slice_from_string(result->notes[i])));
    json_object_set_new(document, "notes", notes);
    output_print_json(document);
}

enum exit_code cmd_verify(const struct program_config *config) {
    const struct row_selection_config *selection = &config->command.selection;
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, true, &error)) return exit_code_report_usage_error(&error);
    if (!selection_validate(selection, &error)) return exit_code_report_usage_error(&error);

    struct progress_meter meter = {};
    struct verifier *verifier = verifier_create(&config->pipeline, event_report_show_progress, &meter);
    struct verify_result result;
    if (!verifier_verify_rows(verifier, selection, &result, &error)) {
        verifier_destroy(verifier);
        return exit_code_report_error(&error);
    }
    if (config->command.is_json_output)
        print_json(&result);
    else
        print_text(&result);
    verifier_destroy(verifier);
    return event_report_select_exit_code(result.difference_count > 0, result.undetermined_count > 0);
}
