/* A sink that passes each record to a callback instead of sending it to Kafka, and reports it as stored. `tail` and
 * `replay --dry-run` use it. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/model/sink.h"

/* With zeroed callbacks the sink discards the records. */
struct sink_callbacks {
    void *context;
    /* Called once for each record, in source order. `record` is borrowed for the duration of the call. */
    void (*on_record)(void *context, const struct record *record);
    /* Called after each run of consecutive records. */
    void (*on_batch_end)(void *context);
};

/* Borrows `workers`, whose loop it wakes when a report is ready. Free the sink with its destroy operation. */
[[nodiscard]] struct sink callback_sink_create(struct worker_group *workers, struct sink_callbacks callbacks);
