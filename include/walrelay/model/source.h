/* The interface through which the core reads changes. Loop thread only; every operation is polled as
 * base/poll_result.h describes.
 *
 * One leader term is: acquire_leadership, start_reading, any number of read_item and confirm_position calls, optionally
 * flush_position, and release_leadership. An ERROR_TRANSIENT failure means that a connection may have been lost, and
 * with it the leader lock. After any other failure, leadership is still held. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/base/poll_result.h"
#include "walrelay/model/change.h"
#include "walrelay/model/checkpoint.h"

/* The size of a PostgreSQL identifier with its terminator: NAMEDATALEN. */
constexpr size_t NAME_SIZE = 64;

/* Identifies the pipeline and the WAL history that it reads. */
struct source_identity {
    uint64_t system_id;
    uint32_t timeline;
    char database[NAME_SIZE];
    char slot[NAME_SIZE];
    /* The server's clock after leadership was acquired, in microseconds since the Unix epoch, or 0. The term's
     * checkpoint generation is at least this, so it also exceeds the generations of in-flight and deleted checkpoints.
     */
    uint64_t min_generation;
    /* The term replaces the checkpoint, so a stored one that cannot be decoded counts as absent. */
    bool can_discard_checkpoint;
    /* The term will yield no change, and neither loads nor stores a checkpoint, so the sink need not connect. */
    bool has_nothing_to_send;
};

struct start_positions {
    struct position read; /* Reading starts after this position. */
    /* The sink has already committed the changes up to this position. They are read only to mark their rows. */
    struct position committed;
    /* The `last_commit` of the term's checkpoints until a later event completes: that of the loaded checkpoint, or zero
     * if the WAL does not hold it. */
    struct commit_identity last_commit;
    /* The source has yet to find `last_commit` in the WAL, and yields no item before that. Until the first item, the
     * core neither stores a checkpoint nor confirms a position. */
    bool is_unverified;
    /* Nothing is read until the term's first checkpoint is stored. That is implied when the sink holds none. */
    bool should_store_checkpoint_first;
};

struct delivery_progress {
    struct position completed; /* Every event up to this position is complete. */
    /* The part of `completed` that the stored checkpoint covers; the slot must not pass it. Zero until the term's first
     * checkpoint is stored, and equal to `completed` if checkpoints are disabled. */
    struct position confirmable;
};

enum item_kind {
    ITEM_NONE,     /* Nothing is available now. */
    ITEM_CHANGE,   /* The change is borrowed until the next call. */
    ITEM_BOUNDARY, /* Only the change's `position` is set: every change before that position has been yielded. */
    ITEM_END,      /* Everything that was requested has been read. */
    ITEM_FAILED,
};

struct source_ops {
    /* Connects, becomes the leader, validates the database's set-up and fills `identity`. Modifies nothing. */
    enum poll_result (*acquire_leadership)(void *self, struct source_identity *identity, struct error *error);
    /* Prepares to read after `checkpoint` or, if that is zeroed, from the source's own position. Fills `start`, which
     * the core has zeroed. `checkpoint->source_state` is valid only during the call. */
    enum poll_result (*start_reading)(void *self, const struct checkpoint *checkpoint, struct start_positions *start,
                                      struct error *error);
    /* Yields the next item. The core applies back-pressure by not calling this. */
    enum item_kind (*read_item)(void *self, struct change *change, struct error *error);
    /* Keeps the connections alive, and confirms `progress.confirmable` to the server on the source's own schedule.
     * Called at every step once leadership is held. */
    enum poll_result (*confirm_position)(void *self, struct delivery_progress progress, struct error *error);
    /* Optional: a source without it has no checkpoint. Appends to `state` the `source_state` that is true once every
     * event up to `position` is delivered. Returns false if no checkpoint is to be stored.
     *
     * Called between a successful start_reading and release_leadership, also after a failure. `position` has an LSN,
     * and is never before the last `progress.completed`. `position` can exceed `progress.completed`, for a transaction
     * of the sink that may yet abort, so the call must not change the source. */
    bool (*get_checkpoint_state)(void *self, struct position position, struct buffer *state);
    /* Reads the table row of `original` again by `event_id`, since an operator may have corrected it. Sets
     * `current->relation` to nullptr if the row was deleted. POLL_FAILED only means that the row's state is unknown. */
    enum poll_result (*reread_row)(void *self, const struct change *original, struct slice event_id,
                                   struct change *current);
    /* Confirms `position` now, and makes the server persist it. */
    enum poll_result (*flush_position)(void *self, struct position position, struct error *error);
    /* Gives up leadership immediately. Returns true once all resources are released and a new term may begin. */
    bool (*release_leadership)(void *self);
    /* Frees the source. Requires that leadership is released. */
    void (*destroy)(void *self);
};

struct source {
    void *self;
    const struct source_ops *ops;
};
