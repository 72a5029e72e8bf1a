/* The simulated topic of checkpoints, and the writes that are on their way to it. */
#pragma once

#include "snapshot.h"

struct simulation;

constexpr size_t MAX_CHECKPOINT_WRITES = 8;

/* A checkpoint with a copy of its state. `checkpoint.source_state` is not used. */
struct checkpoint_record {
    struct checkpoint checkpoint;
    struct source_state state;
    uint64_t write_number; /* Orders the asynchronous writes of one generation. */
};

enum write_state {
    WRITE_UNUSED,
    WRITE_PENDING,
    WRITE_ABANDONED, /* Its sink is closed, but it may still arrive. */
    WRITE_STORED,
};

struct checkpoint_write {
    enum write_state state;
    struct checkpoint_record record;
};

struct checkpoint_topic {
    struct checkpoint_record newest; /* What a reader selects. */
    uint64_t write_count;
    bool is_denied;
    bool was_deleted;
    struct checkpoint_write writes[MAX_CHECKPOINT_WRITES];
};

/* Returns a copy of `checkpoint`, or a zeroed record for nullptr. */
struct checkpoint_record checkpoint_record_create(const struct checkpoint *checkpoint);

/* Returns the newest checkpoint, which borrows its state from `topic`. */
struct checkpoint checkpoint_topic_load(const struct checkpoint_topic *topic);

/* Appends `record` to the topic. */
void checkpoint_topic_append(struct simulation *simulation, const struct checkpoint_record *record);

/* Returns a pending write of `checkpoint`, in an unused entry or else in that of an abandoned write. */
struct checkpoint_write *checkpoint_topic_start_write(struct checkpoint_topic *topic,
                                                      const struct checkpoint *checkpoint);

/* Completes a random part of the writes. */
void checkpoint_topic_run_tick(struct simulation *simulation);
