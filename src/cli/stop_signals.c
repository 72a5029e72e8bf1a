#include "walrelay/cli/stop_signals.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "walrelay/base/log.h"
#include "walrelay/pipeline/pipeline.h"

/* The shell's convention: a process that is terminated by signal N exits with SIGNAL_EXIT_CODE_BASE + N. */
constexpr int SIGNAL_EXIT_CODE_BASE = 128;

static const int signal_numbers[] = {SIGINT, SIGTERM};

struct stop_signals {
    struct pipeline *pipeline;
    bool should_log;
    bool is_stop_requested;
    uv_signal_t handles[COUNT_OF(signal_numbers)];
    size_t open_handle_count;
};

static void handle_signal(uv_signal_t *handle, int signal_number) {
    struct stop_signals *signals = handle->data;
    if (signals->is_stop_requested) {
        if (signals->should_log)
            log_message(LOG_LEVEL_WARNING, "exiting immediately; unconfirmed events will be sent again");
        _exit(SIGNAL_EXIT_CODE_BASE + signal_number);
    }
    if (signals->should_log)
        log_message(LOG_LEVEL_INFO,
                    "stopping once the events already read are delivered; a second signal exits immediately");
    signals->is_stop_requested = true;
    pipeline_request_state(signals->pipeline, PIPELINE_STOPPED);
}

struct stop_signals *stop_signals_create(struct pipeline *pipeline, bool is_streaming_to_stdout) {
    struct stop_signals *signals = memory_allocate(1, sizeof *signals);
    *signals = (struct stop_signals){.pipeline = pipeline, .should_log = !is_streaming_to_stdout};
    if (!is_streaming_to_stdout) signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        uv_signal_t *handle = &signals->handles[i];
        uv_signal_init(pipeline_get_loop(pipeline), handle);
        handle->data = signals;
        uv_signal_start(handle, handle_signal, signal_numbers[i]);
        uv_unref((uv_handle_t *)handle);
        signals->open_handle_count++;
    }
    return signals;
}

static void free_after_last_handle(uv_handle_t *handle) {
    struct stop_signals *signals = handle->data;
    if (--signals->open_handle_count == 0) free(signals);
}

void stop_signals_destroy(struct stop_signals *signals) {
    if (!signals) return;
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        uv_close((uv_handle_t *)&signals->handles[i], free_after_last_handle);
}
