/* Chooses the checkpoint from which a leader term starts, and decides when the term stores its own. Only a position
 * that a stored checkpoint covers may be confirmed. Loop thread only.
 *
 * With exactly-once delivery, core/transaction_committer.h stores the checkpoints in the sink's transactions. Otherwise
 * checkpoint_writer_poll_store stores them while delivery continues. */
#pragma once

#include "walrelay/core/ack_tracker.h"
#include "walrelay/model/sink.h"

/* A position, and the latest transaction that had an event at or before it. */
struct delivery_point {
    struct position position;
    struct commit_identity last_commit;
};

/* A checkpoint whose `source_state` points into `state`. Its position keeps the `row_sequence`. */
struct owned_checkpoint {
    struct checkpoint checkpoint;
    struct buffer state;
};

/* The state that lasts from checkpoint_writer_start_term to checkpoint_writer_end_term. */
struct checkpoint_term {
    bool is_started;
    bool is_unverified; /* See start_positions. The source reader clears it at the source's first item. */
    bool should_store_checkpoint_first; /* Reading waits for the term's first checkpoint. */
    bool has_stored;
    /* The sink holds a checkpoint whose commit this term did not observe. Another leader may have stored it, after
     * dead-lettering events that this term does not know of, so the term must end. */
    bool has_unexpected_checkpoint;
    struct delivery_point start; /* What was committed before this term. No earlier position is stored. */

    bool is_writing;         /* `pending` has been prepared, and the outcome of its write is not known yet. */
    bool is_write_overdue;   /* A write was prepared, and none has succeeded since. */
    uint64_t write_start_ms; /* When `is_write_overdue` was set. */
    uint64_t last_store_ms;
    uint64_t next_check_ms; /* The source's state is not requested before this time, except to flush. */
    uint64_t idle_interval_ms;
    /* The tracker's `completed_count` when `pending`, and when the last stored checkpoint, was prepared. */
    uint64_t pending_event_count;
    uint64_t stored_event_count;
};

/* Set the fields before `latest`, whose pointers are borrowed, and zero the others. */
struct checkpoint_writer {
    struct source source;
    const struct ack_tracker *tracker;
    const struct source_identity *identity;
    bool has_store; /* The sink stores checkpoints. Otherwise they are only kept in memory. */
    bool is_transactional;

    struct owned_checkpoint latest;  /* What the last term reached, or the newer checkpoint that was loaded since. */
    struct owned_checkpoint stored;  /* What the sink holds. */
    struct owned_checkpoint pending; /* What is being written. */
    uint64_t generation;             /* That of the current term. Between terms, the highest that was used or loaded. */
    struct checkpoint_term term;
    struct error active_error; /* Why a checkpoint that is due has not been stored, or ERROR_NONE. */
};

/* Frees the contents of `writer`. */
void checkpoint_writer_free(struct checkpoint_writer *writer);

/* Returns whether the sink must load its checkpoint when it opens. */
bool checkpoint_writer_needs_load(const struct checkpoint_writer *writer);

/* Copies `loaded`, which the sink returned when it opened. Within a term, that resolves the pending write. */
void checkpoint_writer_handle_load(struct checkpoint_writer *writer, const struct checkpoint *loaded);

/* Returns the checkpoint from which the next term starts, or a zeroed one. Its `source_state` is valid until the next
 * load or the end of the term. */
struct checkpoint checkpoint_writer_get_start(const struct checkpoint_writer *writer);

/* Starts a term at `start`, in a new generation. */
void checkpoint_writer_start_term(struct checkpoint_writer *writer, const struct start_positions *start);

/* Keeps the checkpoint of the completed position in memory for the next term, because a server restart can lose what
 * was confirmed. Call it before the source releases leadership. Does nothing if no term was started. */
void checkpoint_writer_end_term(struct checkpoint_writer *writer);

/* Returns the point up to which every event is complete. */
struct delivery_point checkpoint_writer_get_completed_point(const struct checkpoint_writer *writer);

/* Returns whether the checkpoint interval has passed, so that checkpoint_writer_prepare_write should be called. */
bool checkpoint_writer_is_due(const struct checkpoint_writer *writer, uint64_t now_ms);

/* Prepares the write of the checkpoint for `point`, unless the sink holds that and needs no periodic rewrite. Returns
 * whether it did. Requires that no write is pending. */
bool checkpoint_writer_prepare_write(struct checkpoint_writer *writer, struct delivery_point point, uint64_t now_ms);

/* Returns the checkpoint of the pending write. Its `source_state` is valid until the write completes. */
struct checkpoint checkpoint_writer_get_pending(const struct checkpoint_writer *writer);

/* Records that the sink has stored the checkpoint of the pending write. */
void checkpoint_writer_complete_write(struct checkpoint_writer *writer, uint64_t now_ms);

/* Starts and polls the writes of an open `sink` that is not transactional. With `should_flush`, a write starts without
 * waiting for the checkpoint interval. */
void checkpoint_writer_poll_store(struct checkpoint_writer *writer, const struct sink *sink, bool should_flush,
                                  uint64_t now_ms);

/* Sets `active_error` if a write is taking too long. */
void checkpoint_writer_detect_stall(struct checkpoint_writer *writer, uint64_t now_ms);

/* Returns whether the sink holds the checkpoint of the completed position, or there is none to store. */
bool checkpoint_writer_is_flushed(const struct checkpoint_writer *writer);

/* Returns whether an event has completed since the last stored checkpoint was prepared. */
bool checkpoint_writer_has_unstored_events(const struct checkpoint_writer *writer);

/* Returns whether reading must pause: the term's first checkpoint is required, or a write requires action. */
bool checkpoint_writer_is_blocking(const struct checkpoint_writer *writer);

/* Returns the position that may be confirmed to the source. */
struct position checkpoint_writer_get_confirmable_position(const struct checkpoint_writer *writer);
