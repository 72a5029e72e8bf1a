/* `walrelay run` and `walrelay slot ...`: the commands that run a pipeline on the relay's own slot. */
#include "walrelay/cli/commands.h"
#include "walrelay/cli/pipeline_runner.h"
#include "walrelay/config/validation.h"

static enum exit_code run_pipeline(const struct pipeline_config *config, enum run_mode run_mode) {
    struct error error;
    if (!pipeline_config_validate(config, run_mode_requires_kafka(run_mode, &config->source), &error))
        return exit_code_report_usage_error(&error);

    struct pipeline_runner_options options = {.run_mode = run_mode, .http_address = config->metrics.http_address};
    struct pipeline_runner_result result = pipeline_runner_run(config, options);
    enum exit_code code = exit_code_from_error_kind(result.pipeline.error_kind);
    if (result.has_blocked_worker) exit_code_exit_immediately(code);
    return code;
}

enum exit_code cmd_run(const struct program_config *config) {
    return run_pipeline(&config->pipeline, RUN_MODE_RELAY);
}

enum exit_code cmd_slot_create(const struct program_config *config) {
    return run_pipeline(&config->pipeline, RUN_MODE_CREATE_SLOT);
}

enum exit_code cmd_slot_recover(const struct program_config *config) {
    if (config->pipeline.source.kind != SOURCE_POLL) return run_pipeline(&config->pipeline, RUN_MODE_RECOVER_SLOT);
    struct error error;
    error_set(&error, ERROR_USAGE, "--source poll has no slot to recover");
    error_set_hint(&error, "Run the relay, which sends every unmarked row.");
    return exit_code_report_usage_error(&error);
}

enum exit_code cmd_slot_drop(const struct program_config *config) {
    return run_pipeline(&config->pipeline, RUN_MODE_DROP_SLOT);
}
