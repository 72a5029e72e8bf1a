#include <stdio.h>

#include "walrelay/cli/commands.h"
#include "walrelay/cli/pipeline_runner.h"
#include "walrelay/cli/record_printer.h"
#include "walrelay/command/tail.h"
#include "walrelay/config/validation.h"

static void flush_stdout(void) {
    fflush(stdout);
}

static enum exit_code print_newest_rows(struct tail *tail, uint64_t row_count) {
    uint64_t undeliverable_count;
    struct error error;
    if (!tail_read_newest_rows(tail, row_count, &undeliverable_count, &error)) return exit_code_report_error(&error);
    return undeliverable_count > 0 ? EXIT_CODE_PROBLEMS_FOUND : EXIT_CODE_SUCCESS;
}

static enum exit_code follow_stream(struct tail *tail, const struct pipeline_config *config) {
    struct pipeline_runner_options options = {.customizer = tail_get_customizer(tail), .is_streaming_to_stdout = true};
    struct pipeline_runner_result result = pipeline_runner_run(config, options);
    enum exit_code code = exit_code_from_error_kind(result.pipeline.error_kind);
    if (result.has_blocked_worker) exit_code_exit_immediately(code);
    return code;
}

enum exit_code cmd_tail(const struct program_config *config) {
    struct error error;
    if (!pipeline_config_validate(&config->pipeline, false, &error)) return exit_code_report_usage_error(&error);
    struct tail_listener listener = {
        .on_record = config->command.is_json_output ? record_print_json : record_print_text,
        .on_batch_end = flush_stdout,
    };
    struct tail *tail = tail_create(&config->pipeline, listener);
    uint64_t row_count = config->command.last_row_count;
    enum exit_code code = row_count > 0 ? print_newest_rows(tail, row_count) : follow_stream(tail, &config->pipeline);
    tail_destroy(tail);
    return code;
}
