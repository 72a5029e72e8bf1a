/* The interface through which the Kafka sink loads and stores the checkpoint. The operations block. The sink calls one
 * at a time, on a worker, and may repeat any of them after a failure unless it says otherwise. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/kafka/producer.h"
#include "walrelay/model/source.h"

struct checkpoint_store_ops {
    /* Binds the store to the slot of `identity`, before any other operation. Returns the transactional.id for that
     * slot, which is valid until the next call. */
    const char *(*bind_source)(void *self, const struct source_identity *identity);
    /* Creates the topic if it is missing, and fills `stored` as sink_ops.open_sink describes. Its `source_state` points
     * into `state_buffer`. `producer` is nullptr unless the sink is transactional. Its transactions are then
     * initialised before the read, which fences earlier producers so that none can commit a later checkpoint. */
    bool (*load_checkpoint)(void *self, struct kafka_producer *producer, struct checkpoint *stored,
                            struct buffer *state_buffer, const struct cancel_token *cancel_token, struct error *error);
    /* Adds `checkpoint`, unless it is nullptr, to the producer's transaction, and commits the transaction. After a
     * failure the outcome is unknown, and the producer must be replaced. */
    bool (*commit_checkpoint)(void *self, struct kafka_producer *producer, const struct checkpoint *checkpoint,
                              struct error *error);
    /* Stores `checkpoint` outside any transaction, through a producer that belongs to the store. */
    bool (*store_checkpoint)(void *self, const struct checkpoint *checkpoint, const struct cancel_token *cancel_token,
                             struct error *error);
    /* Destroys the consumer that load_checkpoint has used. */
    void (*close_reader)(void *self);
    /* Destroys all of the store's clients. Later operations create new ones. */
    void (*disconnect)(void *self);
    void (*destroy)(void *self);
};

/* A zeroed store is absent. */
struct checkpoint_store {
    void *self;
    const struct checkpoint_store_ops *ops;
};
