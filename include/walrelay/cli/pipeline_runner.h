/* Runs one pipeline in the foreground, with signal handling, a progress meter and an optional HTTP server. Main thread
 * only. */
#pragma once

#include "walrelay/pipeline/pipeline.h"

/* Zeroed options describe `run` without an HTTP server. */
struct pipeline_runner_options {
    enum run_mode run_mode;
    struct pipeline_customizer customizer;
    const char *http_address;    /* nullptr for no HTTP server; must be nullptr with a customizer */
    bool is_streaming_to_stdout; /* see stop_signals_create */
};

struct pipeline_runner_result {
    struct pipeline_result pipeline; /* an error has already been logged */
    /* A worker thread still uses the configuration and the customizer's context. The caller must free neither, and must
     * end with exit_code_exit_immediately. */
    bool has_blocked_worker;
};

/* Creates the pipeline, runs it until it ends or a signal stops it, and destroys it. */
[[nodiscard]] struct pipeline_runner_result pipeline_runner_run(const struct pipeline_config *config,
                                                                struct pipeline_runner_options options);
