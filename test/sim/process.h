/* One walrelay process: the real core, decoder and record processor, on a simulated source, sink and store. */
#pragma once

#include "sink.h"
#include "source.h"
#include "store.h"
#include "walrelay/core/relay.h"

struct process {
    struct relay *relay; /* nullptr while the process is not running. */
    struct simulated_source source;
    struct simulated_sink sink;
    struct simulated_store store;
    struct simulated_marker marker;
    uint64_t suspended_until_ms;
    bool is_stopping;
};

/* Starts `process`, which must not be running. */
void process_start(struct process *process, struct simulation *simulation);

/* Runs one step of `process`, unless it is suspended or not running. */
void process_run_step(struct process *process, struct simulation *simulation);

/* Requests a clean stop, as SIGTERM does. */
void process_request_stop(struct process *process, struct simulation *simulation);

/* Suspends `process` for a random time, as SIGSTOP does. */
void process_suspend(struct process *process, struct simulation *simulation);

/* Ends `process` immediately, as SIGKILL does. */
void process_kill(struct process *process);

/* Returns the active error in the status of `process`, or nullptr. Being a standby is not an error. */
const struct error *process_get_active_error(const struct process *process);
