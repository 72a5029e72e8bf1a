/* The sink of one process: a producer for the simulated broker. */
#pragma once

#include "broker.h"

struct simulated_sink {
    struct simulation *simulation;
    struct simulated_producer *producer; /* nullptr while the sink is closed. */
    bool has_topic_metadata[TOPIC_COUNT];
    bool is_committing;
    struct checkpoint_write *checkpoint_write; /* nullptr unless store_checkpoint is pending. */
    uint64_t write_start_ms;
    struct position loaded_position; /* That of the checkpoint that was loaded last. It outlasts the producer. */
};

/* Initializes `sink` and returns its interface. */
struct sink simulated_sink_init(struct simulated_sink *sink, struct simulation *simulation);

/* Drops the producer of `sink`, as closing the sink or killing its process does. */
void simulated_sink_abandon_producer(struct simulated_sink *sink);
