/* Turns the frames of a replication stream into changes and transaction boundaries, each with its position. It does
 * no I/O. One thread at a time. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/model/checkpoint.h"

/* Selects the operations that the decoder yields, and thereby those that ordinals count. Ordinals are stored in
 * checkpoints and dead letters, so a position from DECODER_ALL_CHANGES is not comparable with one from another mode. */
enum decoder_mode {
    DECODER_INSERTS,                /* Yields and counts inserts and logical messages. */
    DECODER_INSERTS_REPORT_UPDATES, /* The same, and returns DECODED_IGNORED_UPDATE for updates of included tables. */
    DECODER_ALL_CHANGES,            /* Also yields and counts updates, deletes, and each table of a TRUNCATE. */
};

enum decode_result {
    DECODED_NOTHING,
    DECODED_CHANGE,             /* The change borrows from the frame and from the decoder until the next call. */
    DECODED_BOUNDARY,           /* Only the change's `position` is set. */
    DECODED_UNCLASSIFIED_TABLE, /* Call decoder_get_unclassified_relation and decoder_classify_relation. */
    DECODED_IGNORED_UPDATE,     /* Only the change's `relation` is set. */
    DECODED_FAILED,
};

struct decoder_stats {
    uint64_t received_lsn; /* The highest LSN that ended a commit or came in a keepalive. */
    /* The time from the latest change's commit to its sending, on the server's clock; 0 after a keepalive. */
    int64_t lag_us;
    /* The commit time of the latest transaction, or the send time of a non-transactional message, in microseconds
     * since PostgreSQL's epoch. */
    uint64_t commit_time_us;
    uint32_t xid;               /* The id of the latest transaction. */
    bool is_reply_requested;    /* A keepalive has requested a status update; see decoder_clear_reply_request. */
    uint64_t ignored_row_count; /* Changes of excluded tables. */
};

struct decoder;

/* Returns a decoder that drops the changes up to `start`, which were delivered earlier. */
[[nodiscard]] [[gnu::returns_nonnull]] struct decoder *decoder_create(struct position start, enum decoder_mode mode);

/* Makes a new decoder yield nothing, not even a boundary, until the stream has sent `commit`. If the stream has another
 * commit at that LSN or passes it, decoding fails with ERROR_CODE_GAP. The slot is at `slot_lsn`, which must be at most
 * `commit.lsn`, and the decoder's start must be from checkpoint_get_resume_position. Returns the LSN at which the
 * stream must start. */
[[nodiscard]] uint64_t decoder_expect_commit(struct decoder *decoder, struct commit_identity commit, uint64_t slot_lsn);

/* Returns whether the commit of decoder_expect_commit has yet to arrive. */
bool decoder_is_verifying(const struct decoder *decoder);

/* Frees `decoder` and releases its relations. Accepts nullptr. */
void decoder_destroy(struct decoder *decoder);

/* Decodes `frame`, and fills as much of `change` as the result says. Sets `error` with DECODED_FAILED. */
[[nodiscard]] enum decode_result decoder_decode_frame(struct decoder *decoder, struct slice frame,
                                                      struct change *change, struct error *error);

/* Returns whether the next call of decoder_decode_frame must repeat the last frame: after DECODED_UNCLASSIFIED_TABLE,
 * and between the tables of a TRUNCATE. */
bool decoder_needs_same_frame(const struct decoder *decoder);

/* Returns the relation that caused DECODED_UNCLASSIFIED_TABLE. No change refers to it yet, so the caller may add
 * catalog metadata to its columns. */
struct relation *decoder_get_unclassified_relation(const struct decoder *decoder);

/* Sets whether the changes of the unclassified relation are yielded. That holds until the server describes the table
 * again. */
void decoder_classify_relation(struct decoder *decoder, bool is_included);

/* Prepares for a new stream, and returns the LSN at which it must start. The changes in it that were already decoded
 * are dropped, even those of an unfinished transaction. */
[[nodiscard]] uint64_t decoder_restart(struct decoder *decoder);

/* Returns the statistics of `decoder`. The pointer is valid, and shows current values, until decoder_destroy. */
const struct decoder_stats *decoder_get_stats(const struct decoder *decoder);

/* Clears `is_reply_requested` in the statistics. */
void decoder_clear_reply_request(struct decoder *decoder);
