#include "walrelay/cli/commands.h"
#include "walrelay/cli/status_printer.h"
#include "walrelay/config/validation.h"

enum exit_code cmd_status(const struct program_config *config) {
    bool requires_kafka = config->pipeline.metrics.consumer_groups.count > 0;
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, requires_kafka, &error))
        return exit_code_report_usage_error(&error);
    struct status_report report;
    if (!status_report_load(&config->pipeline, &report, &error)) {
        status_report_free(&report);
        return exit_code_report_error(&error);
    }
    if (config->command.is_json_output)
        status_report_print_json(&report);
    else
        status_report_print_text(&report);
    status_report_free(&report);
    return EXIT_CODE_SUCCESS;
}
