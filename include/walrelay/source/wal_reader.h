/* Reads a slot's WAL as changes and boundaries. It owns the decoder, switches from the peek transport to the stream
 * transport without losing or repeating a change, sends the status updates, and detects an unresponsive server.
 *
 * It does its I/O through the transports and the publication checker, and `now_ms` is always the loop's time. Loop
 * thread only. */
#pragma once

#include "walrelay/model/backlog.h"
#include "walrelay/model/source.h"
#include "walrelay/source/publication_checker.h"
#include "walrelay/source/source_config.h"
#include "walrelay/source/wal_transport.h"

/* The reader borrows the transports, the checker and the pointers. */
struct wal_reader_options {
    struct wal_transport stream;
    struct wal_transport peek; /* optional: is read until it ends, and `stream` is opened only then */
    struct publication_checker checker;

    struct position start; /* the changes up to this position are dropped */
    /* Optional. Nothing is yielded until the WAL is seen to hold this commit; see decoder_expect_commit. */
    struct commit_identity expected_commit;
    uint64_t confirmed_lsn;       /* the slot's position */
    uint64_t initial_wal_end_lsn; /* the end of the server's WAL when the term began */
    uint64_t stop_lsn;            /* reading ends once this LSN is received; 0: never */

    enum update_policy update_policy;
    const char *config_path; /* the file that sets UPDATES_BLOCK */

    uint64_t idle_timeout_ms;     /* doubles with each of `*idle_timeout_count` */
    unsigned *idle_timeout_count; /* consecutive terms that ended in an idle timeout; the reader updates it */
};

struct wal_reader;

/* Copies `options`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct wal_reader *wal_reader_create(const struct wal_reader_options *options);
/* Does not close the transports. Accepts nullptr. */
void wal_reader_destroy(struct wal_reader *reader);

/* Opens the first transport. Poll it until it is done, before any of the next three functions. */
[[nodiscard]] enum poll_result wal_reader_open(struct wal_reader *reader, uint64_t now_ms, struct error *error);
/* Implements the read_item of source_ops. */
[[nodiscard]] enum item_kind wal_reader_read_item(struct wal_reader *reader, uint64_t now_ms, struct change *change,
                                                  struct error *error);
/* Call it at every step. Keeps the transport alive, and confirms `progress.confirmable` about twice a second.
 * Returns POLL_STALLED while a catalog query fails transiently, and never POLL_PENDING. */
[[nodiscard]] enum poll_result wal_reader_confirm_lsn(struct wal_reader *reader, struct delivery_progress progress,
                                                      uint64_t now_ms, struct error *error);
/* Confirms `completed_lsn` as soon as possible, and always on the stream transport, which is open after POLL_DONE. No
 * item may be read afterwards. */
[[nodiscard]] enum poll_result wal_reader_flush_lsn(struct wal_reader *reader, uint64_t completed_lsn, uint64_t now_ms,
                                                    struct error *error);

/* True while the stream transport is open and has not failed, so that the server shows the slot as active. */
[[nodiscard]] bool wal_reader_is_streaming(const struct wal_reader *reader);
/* True until the WAL is seen to hold `expected_commit`. */
[[nodiscard]] bool wal_reader_is_verifying(const struct wal_reader *reader);
/* The highest LSN that has passed the publication check. */
[[nodiscard]] uint64_t wal_reader_get_confirmed_lsn(const struct wal_reader *reader);
/* The commit time of the change that was read last, in microseconds since PostgreSQL's epoch. */
[[nodiscard]] uint64_t wal_reader_get_commit_time_us(const struct wal_reader *reader);
/* How long the reader has waited on the stream without receiving anything. An idle server that is asked to reply sends
 * something at least every 4 s. */
[[nodiscard]] uint64_t wal_reader_get_idle_ms(const struct wal_reader *reader, uint64_t now_ms);
/* The progress through the WAL once `completed` has been behind its end for a second; otherwise zeroed. Call it several
 * times a second. */
[[nodiscard]] struct backlog wal_reader_get_backlog(struct wal_reader *reader, struct position completed,
                                                    uint64_t now_ms);
