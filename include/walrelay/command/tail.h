/* The logic of `tail`: builds the records that a relay would send, and passes them to a listener. It uses neither the
 * relay's slot nor its lock, and writes nothing to Kafka. An undeliverable event is logged and skipped. One thread. */
#pragma once

#include "walrelay/pipeline/pipeline.h"

struct tail;

struct tail_listener {
    /* `record` is borrowed for the duration of the call. `partition` is negative when it is unknown. */
    void (*on_record)(const struct record *record, int32_t partition);
    /* Called when no further record is immediately available. */
    void (*on_batch_end)(void);
};

/* Borrows `config`. When `config` names brokers, this blocks while it connects to them for the partition counts; a
 * failure is only logged. */
[[nodiscard]] [[gnu::returns_nonnull]] struct tail *tail_create(const struct pipeline_config *config,
                                                                struct tail_listener listener);
/* For --last: reads the newest `row_count` rows of each table, and counts the undeliverable ones. Blocks. */
[[nodiscard]] bool tail_read_newest_rows(struct tail *tail, uint64_t row_count, uint64_t *undeliverable_count,
                                         struct error *error);
/* Returns the customizer for a pipeline that follows new events through a temporary slot. `tail` must outlive that
 * pipeline, which ends at its first error. */
[[nodiscard]] struct pipeline_customizer tail_get_customizer(struct tail *tail);
/* Frees `tail`. */
void tail_destroy(struct tail *tail);
