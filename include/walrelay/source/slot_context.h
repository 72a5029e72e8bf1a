/* The state that the steps of a slot source share on the lock connection, before the WAL is read: slot_lifecycle,
 * which orders them, and slot_bootstrap, slot_recovery, slot_snapshot and slot_removal.
 *
 * The source embeds the struct. The steps block and run in tasks on the term's worker, one at a time. The loop thread
 * uses the fields only between those tasks, unless a field says so. */
#pragma once

#include "walrelay/kafka/kafka_config.h"
#include "walrelay/postgres/server.h"
#include "walrelay/snapshot/snapshot_reader.h"
#include "walrelay/source/leader_term.h"
#include "walrelay/source/state_tracker.h"

/* What a term remembers from the terms before it. */
struct slot_history {
    uint64_t stop_lsn;      /* for --until-caught-up; otherwise 0 */
    uint32_t stop_timeline; /* in which `stop_lsn` was read */
    /* Since this process last streamed, another relay has led or an operator was asked to replace the slot. A
     * checkpoint that exists only in this process's memory is then out of date. */
    bool may_have_other_leader;
    bool has_failed_verification; /* the stream did not hold the checkpoint's last commit */
    /* If not 0: everything up to this LSN is delivered, and the stream could not decode the next change, because the
     * publication did not exist at its time. */
    uint64_t undecodable_lsn;
};

/* Set the first four fields, and zero the others. */
struct slot_context {
    struct leader_term *term;
    struct state_tracker *tracker;
    const struct kafka_config *kafka;
    enum run_mode run_mode;
    struct slot_history history;

    /* slot_lifecycle_end_term resets the remaining fields. */
    /* The staging slot retains the WAL while the snapshot for a new slot is sent, and is then copied to its final name.
     */
    char staging_name[NAME_SIZE];
    uint64_t staging_lsn; /* 0 without a healthy staging slot */
    struct setup_state setup;
    bool has_existing_slot; /* `slot create` found a healthy slot, and leaves it and its checkpoint as they are */
    /* Set while a step waits for open transactions. The loop thread may then read `oldest_writer`. */
    atomic_bool is_waiting_for_writers;
    struct buffer oldest_writer;

    /* The input of slot_lifecycle_start. Its `source_state` points into `stored_state`. */
    struct checkpoint checkpoint;
    struct buffer stored_state;
    /* The output of slot_lifecycle_start and slot_lifecycle_complete_snapshot: a snapshot to send, whose ownership
     * passes to the source; or the WAL; or neither, when the command's work is done. */
    struct snapshot_reader *snapshot_reader;
    bool should_read_wal;
    struct start_positions start;
    bool has_state; /* `tracker` has a state, which is to be stored */
    bool can_peek;  /* the WAL after `start` is suitable for a peek_transport */
};

/* The name of the slot that retains the WAL now: the staging slot until the slot itself exists. */
static inline const char *slot_context_get_retaining_slot(const struct slot_context *context) {
    return context->setup.slot == SLOT_HEALTHY ? context->term->identity.slot : context->staging_name;
}

/* Sets `oldest_writer` at most once in a term, because the loop thread may still be reading it after an earlier wait.
 */
[[nodiscard]] static inline bool slot_context_describe_oldest_writer(struct slot_context *context,
                                                                     struct error *error) {
    if (context->oldest_writer.len > 0) return true;
    return server_describe_oldest_writer(context->term->connection, &context->oldest_writer, error);
}

/* Makes the term start at `lsn`, with no earlier commit to verify. */
static inline void slot_context_start_at(struct slot_context *context, uint64_t lsn) {
    context->start = (struct start_positions){.read = {.commit_lsn = lsn}, .committed = {.commit_lsn = lsn}};
}
