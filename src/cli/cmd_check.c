#include "walrelay/cli/commands.h"
#include "walrelay/cli/findings_printer.h"
#include "walrelay/command/check/runner.h"
#include "walrelay/config/validation.h"

enum exit_code cmd_check(const struct program_config *config) {
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, false, &error)) return exit_code_report_usage_error(&error);
    struct findings findings = {};
    check_run_all(config, &findings);
    if (config->command.is_json_output)
        findings_print_json(&findings);
    else
        findings_print_text(&findings);
    bool has_problems = findings.counts_by_severity[SEVERITY_PROBLEM] > 0;
    findings_free(&findings);
    return has_problems ? EXIT_CODE_PROBLEMS_FOUND : EXIT_CODE_SUCCESS;
}
