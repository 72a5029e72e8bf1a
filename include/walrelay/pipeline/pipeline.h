/* One pipeline: a source, the record processor, the delivery core and a sink, on an event loop of their own. It runs
 * `run`, the `slot` commands, `replay` and `tail`. It logs its errors, and does not handle signals, write to
 * stdout or exit.
 *
 * One thread creates, runs and destroys a pipeline, and the callbacks run on that thread. Only pipeline_request_state
 * may be called from another. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/config/pipeline_config.h"
#include "walrelay/core/relay.h"
#include "walrelay/model/backlog.h"

/* The core is stepped at least this often. */
constexpr uint64_t PIPELINE_TICK_MS = 50;

enum pipeline_state {
    PIPELINE_RUNNING,
    PIPELINE_PAUSED,  /* reads nothing more, delivers what it has read, and remains the leader */
    PIPELINE_STOPPED, /* delivers and confirms what it has read, and then ends; this request is final */
};

/* Replaces the slot, the dead-letter table and the Kafka sink. Such a pipeline has no metrics, row marks, retention or
 * Kafka transactions, and it passes each undeliverable event to the dead-letter store. It ends at an error that
 * requires action or that persists for `give_up_after_ms`. */
struct pipeline_customizer {
    void *context;
    /* Called once, by pipeline_create. `dependencies` arrives with only the processor set. The function sets the
     * source, the sink and the dead-letter store, and may set the listener or wrap the processor. The pipeline destroys
     * those three through their ops, except where that op is nullptr. */
    void (*configure_dependencies)(void *context, struct worker_group *workers,
                                   struct relay_dependencies *dependencies);
    /* Optional. Called for each new error, which it may modify. Returns false to keep the error out of the log. */
    bool (*filter_error)(void *context, enum error_cause cause, struct error *error);
    /* Optional. Returns the backlog for the progress callback. */
    struct backlog (*get_backlog)(void *context, const struct relay_status *status);
};

/* Called at every tick, and with a zeroed `backlog` when the pipeline ends. `delivered_count` is a running total. */
typedef void pipeline_progress_function(void *context, struct backlog backlog, uint64_t delivered_count,
                                        uint64_t now_ms);

/* Zeroed options describe `run`, without progress reports. */
struct pipeline_options {
    const char *name; /* the log context; nullptr for none */
    enum run_mode run_mode;
    struct pipeline_customizer customizer;       /* zeroed for `run` and the `slot` commands */
    pipeline_progress_function *report_progress; /* optional */
    void *progress_context;
};

struct pipeline_result {
    /* ERROR_NONE, or the kind of the error that ended the pipeline, which has been logged. A one-shot command without a
     * customizer also fails when it was stopped before its work was complete. */
    enum error_kind error_kind;
    bool is_complete; /* the source reached its end, and every event was delivered and confirmed */
};

struct pipeline;

/* Assembles the pipeline and does no I/O. Borrows `config` and the pointers in `options`. Returns nullptr when the
 * event loop cannot be created. */
[[nodiscard]] struct pipeline *pipeline_create(const struct pipeline_config *config,
                                               const struct pipeline_options *options, struct error *error);
/* Runs the loop on the calling thread until the pipeline ends. Call it at most once. Without a customizer, it logs how
 * the run ended. */
[[nodiscard]] struct pipeline_result pipeline_run(struct pipeline *pipeline);
/* Requests a transition to `state`, and returns immediately. Any thread, but not a signal handler; valid from
 * pipeline_create until pipeline_destroy is called. */
void pipeline_request_state(struct pipeline *pipeline, enum pipeline_state state);
/* Whether or not the pipeline has run. Every handle that the caller added to the loop must be closing or closed; their
 * close callbacks run here. Returns false when a worker thread is still blocked: the caller must then not free
 * `config`, and should end the process with _exit. Accepts nullptr. */
[[nodiscard]] bool pipeline_destroy(struct pipeline *pipeline);

/* The loop, to which the caller may add handles, such as signals or an HTTP server. They do not delay pipeline_run. */
[[nodiscard]] uv_loop_t *pipeline_get_loop(struct pipeline *pipeline);
/* The metrics collector, or nullptr without an HTTP address in the configuration or with a customizer. */
[[nodiscard]] struct collector *pipeline_get_collector(const struct pipeline *pipeline);
