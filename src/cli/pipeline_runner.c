#include "walrelay/cli/pipeline_runner.h"

#include "walrelay/api/api_server.h"
#include "walrelay/base/log.h"
#include "walrelay/cli/progress_meter.h"
#include "walrelay/cli/stop_signals.h"

static void show_progress(void *context, struct backlog backlog, uint64_t delivered_count, uint64_t now_ms) {
    progress_meter_update(context, backlog, delivered_count, now_ms);
}

static struct pipeline_result report_start_error(const struct error *error) {
    log_error(LOG_LEVEL_ERROR, "", error);
    return (struct pipeline_result){.error_kind = error->kind};
}

static struct pipeline_result serve_pipeline(struct pipeline *pipeline, const struct pipeline_runner_options *options) {
    struct api_server *server = nullptr;
    if (options->http_address) {
        struct error error;
        server = api_server_create(pipeline_get_loop(pipeline), options->http_address, pipeline_get_collector(pipeline),
                                   &error);
        if (!server) return report_start_error(&error);
    }
    struct stop_signals *signals = stop_signals_create(pipeline, options->is_streaming_to_stdout);
    struct pipeline_result result = pipeline_run(pipeline);
    stop_signals_destroy(signals);
    api_server_close(server);
    return result;
}

struct pipeline_runner_result pipeline_runner_run(const struct pipeline_config *config,
                                                  struct pipeline_runner_options options) {
    struct progress_meter meter = {};
    struct pipeline_options pipeline_options = {
        .run_mode = options.run_mode,
        .customizer = options.customizer,
        .report_progress = show_progress,
        .progress_context = &meter,
    };
    struct error error;
    struct pipeline *pipeline = pipeline_create(config, &pipeline_options, &error);
    if (!pipeline) return (struct pipeline_runner_result){.pipeline = report_start_error(&error)};
    struct pipeline_runner_result result = {.pipeline = serve_pipeline(pipeline, &options)};
    result.has_blocked_worker = !pipeline_destroy(pipeline);
    return result;
}
