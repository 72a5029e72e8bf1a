/* Handles SIGINT and SIGTERM while a pipeline runs. The first signal requests a graceful stop; the second ends the
 * process with the exit code 128 + the signal's number. Use it on the thread that runs the pipeline's loop. */
#pragma once

struct pipeline;
struct stop_signals;

/* Starts to handle the signals on the loop of `pipeline`. Call it before pipeline_run.
 *
 * Each signal is logged and SIGPIPE is ignored, unless `is_streaming_to_stdout`: such a command must stop silently, and
 * must end when its reader closes the pipe. */
[[nodiscard]] [[gnu::returns_nonnull]] struct stop_signals *stop_signals_create(struct pipeline *pipeline,
                                                                                bool is_streaming_to_stdout);
/* Call it after pipeline_run and before pipeline_destroy, which frees `signals` through the loop. Accepts nullptr. */
void stop_signals_destroy(struct stop_signals *signals);
