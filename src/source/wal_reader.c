#include "walrelay/source/wal_reader.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/pgoutput/decoder.h"
#include "walrelay/source/lsn_confirmer.h"

/* A walsender that sends a change this long after its commit has a backlog. */
constexpr int64_t BEHIND_THRESHOLD_US = 100'000;
constexpr uint64_t CLASSIFY_RETRY_INTERVAL_MS = 50;
/* When the core has not requested an item for this long, it is applying back-pressure. */
constexpr uint64_t PAUSE_THRESHOLD_MS = 500;
/* A batch that is not read for this long is abandoned, because it occupies a temporary file and a snapshot. */
constexpr uint64_t PEEK_PAUSE_TIMEOUT_MS = 2'000;

constexpr uint64_t STATUS_INTERVAL_MS = 2'000;
/* A server that is shutting down requests another reply as soon as it has received one. */
constexpr uint64_t MIN_REPLY_INTERVAL_MS = 50;
constexpr uint64_t SHUTDOWN_GRACE_MS = 2'000;
constexpr unsigned MAX_IDLE_TIMEOUT_DOUBLINGS = 6;

constexpr uint64_t BACKLOG_THRESHOLD_MS = 1'000;
constexpr uint64_t LARGE_TRANSACTION_EVENT_COUNT = 500;

enum reader_state {
    READER_NEW,
    READER_PEEKING,
    READER_CLOSING_PEEK,
    READER_OPENING_STREAM, /* after the peek transport has closed */
    READER_STREAMING,
    READER_FAILED, /* the transport has failed, so nothing more can be sent on it */
};

struct wal_reader {
    struct wal_reader_options options;
    enum reader_state state;
    struct decoder *decoder;
    const struct decoder_stats *stats; /* of `decoder` */
    uint64_t open_lsn;                 /* where the first transport starts */
    uint64_t switch_lsn;               /* where the stream takes over from the peek transport */

    uint64_t last_read_ms;       /* when the core last requested a frame */
    struct slice retained_frame; /* must be decoded again, once its relation is classified */
    uint64_t next_classify_ms;
    struct error classify_error; /* why the relation of `retained_frame` cannot be classified yet */
    bool has_logged_updates;

    struct lsn_confirmer confirmer;
    uint64_t checked_lsn; /* the completed LSN when the last publication check started */
    uint64_t last_status_ms;
    uint64_t reply_requested_since_ms; /* the time of the first of the consecutive reply requests, or 0 */
    uint64_t last_pause_ms;            /* the time before this does not count as idle */

    /* The end of the WAL at `target_set_ms`. Not reaching `target_lsn` soon afterwards means there is a backlog. */
    uint64_t target_lsn;
    uint64_t target_set_ms;
    uint64_t backlog_start_lsn; /* the completed LSN at `target_set_ms` */
};

struct wal_reader *wal_reader_create(const struct wal_reader_options *options) {
    assert(options->stream.ops && options->checker.ops && options->idle_timeout_count);
    struct wal_reader *reader = memory_allocate(1, sizeof *reader);
    enum decoder_mode mode =
        options->update_policy == UPDATES_IGNORED ? DECODER_INSERTS : DECODER_INSERTS_REPORT_UPDATES;
    reader->options = *options;
    reader->decoder = decoder_create(options->start, mode);
    reader->stats = decoder_get_stats(reader->decoder);
    reader->open_lsn = options->start.commit_lsn;
    if (options->expected_commit.lsn)
        reader->open_lsn = decoder_expect_commit(reader->decoder, options->expected_commit, options->confirmed_lsn);
    reader->checked_lsn = options->confirmed_lsn;
    reader->confirmer.checker = options->checker;
    reader->confirmer.confirmed_lsn = options->confirmed_lsn;
    return reader;
}

void wal_reader_destroy(struct wal_reader *reader) {
    if (!reader) return;
    if (reader->stats->ignored_row_count)
        log_message(LOG_LEVEL_INFO, "ignored %" PRIu64 " rows of tables that are not outboxes",
                    reader->stats->ignored_row_count);
    decoder_destroy(reader->decoder);
    free(reader);
}

enum poll_result wal_reader_open(struct wal_reader *reader, uint64_t now_ms, struct error *error) {
    assert(reader->state == READER_NEW);
    bool has_peek = reader->options.peek.ops != nullptr;
    const struct wal_transport *transport = has_peek ? &reader->options.peek : &reader->options.stream;
    enum poll_result result = transport->ops->open_transport(transport->self, reader->open_lsn, error);
    if (result != POLL_DONE) return result;
    reader->state = has_peek ? READER_PEEKING : READER_STREAMING;
    reader->last_read_ms = now_ms;
    return POLL_DONE;
}

/* Returns nullptr while neither transport is open. */
static const struct wal_transport *get_open_transport(const struct wal_reader *reader) {
    if (reader->state == READER_STREAMING) return &reader->options.stream;
    return reader->state == READER_PEEKING ? &reader->options.peek : nullptr;
}

static enum poll_result read_frame(struct wal_reader *reader, uint64_t now_ms, struct slice *frame,
                                   struct error *error) {
    reader->last_read_ms = now_ms;
    const struct wal_transport *transport = get_open_transport(reader);
    if (!transport) return POLL_PENDING;
    bool is_behind = reader->stats->lag_us > BEHIND_THRESHOLD_US;
    enum poll_result result = transport->ops->read_frame(transport->self, is_behind, frame, error);
    if (result == POLL_FAILED) reader->state = READER_FAILED;
    return result;
}

static enum poll_result classify_relation(struct wal_reader *reader, uint64_t now_ms, struct error *error) {
    if (now_ms < reader->next_classify_ms) return POLL_PENDING;
    const struct publication_checker *checker = &reader->options.checker;
    struct relation *relation = decoder_get_unclassified_relation(reader->decoder);
    bool is_outbox = false;
    enum poll_result result =
        checker->ops->classify_relation(checker->self, relation, reader->stats->xid, &is_outbox, error);
    if (result == POLL_STALLED) {
        reader->classify_error = *error;
        reader->next_classify_ms = now_ms + CLASSIFY_RETRY_INTERVAL_MS;
        return POLL_PENDING;
    }
    if (result == POLL_FAILED) error_set_default_cause(error, CAUSE_OUTBOX);
    if (result != POLL_DONE) return result;

    error_clear(&reader->classify_error);
    if (!is_outbox)
        log_message(LOG_LEVEL_INFO, "ignoring the rows of %s.%s, which is not an outbox", relation->schema,
                    relation->name);
    decoder_classify_relation(reader->decoder, is_outbox);
    return POLL_DONE;
}

static bool apply_update_policy(struct wal_reader *reader, const struct relation *relation, struct error *error) {
    if (reader->options.update_policy == UPDATES_BLOCK) {
        error_set(error, ERROR_ACTION_REQUIRED, "a row of %s.%s was updated, which %s makes fatal", relation->schema,
                  relation->name, reader->options.config_path);
        error_set_default_cause(error, CAUSE_OUTBOX);
        return error_set_hint(error, "Updates are never sent. To continue, set the EventRouter's "
                                     "table.op.invalid.behavior to \"warn\" and restart.");
    }
    if (!reader->has_logged_updates)
        log_message(LOG_LEVEL_WARNING, "rows of %s.%s are being updated; only inserts are events", relation->schema,
                    relation->name);
    reader->has_logged_updates = true;
    return true;
}

enum item_kind wal_reader_read_item(struct wal_reader *reader, uint64_t now_ms, struct change *change,
                                    struct error *error) {
    uint64_t stop_lsn = reader->options.stop_lsn;
    if (stop_lsn && reader->stats->received_lsn >= stop_lsn && !wal_reader_is_verifying(reader)) return ITEM_END;
    for (;;) {
        struct slice frame = reader->retained_frame;
        enum poll_result result = frame.ptr ? POLL_DONE : read_frame(reader, now_ms, &frame, error);
        if (result != POLL_DONE) return result == POLL_FAILED ? ITEM_FAILED : ITEM_NONE;

        enum decode_result decoded = decoder_decode_frame(reader->decoder, frame, change, error);
        reader->retained_frame = decoder_needs_same_frame(reader->decoder) ? frame : (struct slice){};
        switch (decoded) {
        case DECODED_CHANGE:
            return ITEM_CHANGE;
        case DECODED_BOUNDARY:
            return ITEM_BOUNDARY;
        case DECODED_FAILED:
            return ITEM_FAILED;
        case DECODED_IGNORED_UPDATE:
            if (!apply_update_policy(reader, change->relation, error)) return ITEM_FAILED;
            break;
        case DECODED_UNCLASSIFIED_TABLE:
            result = classify_relation(reader, now_ms, error);
            if (result != POLL_DONE) return result == POLL_FAILED ? ITEM_FAILED : ITEM_NONE;
            break;
        case DECODED_NOTHING:
            break;
        }
    }
}

static bool is_paused(const struct wal_reader *reader, uint64_t now_ms) {
    return now_ms - reader->last_read_ms >= PAUSE_THRESHOLD_MS;
}

uint64_t wal_reader_get_idle_ms(const struct wal_reader *reader, uint64_t now_ms) {
    if (reader->state != READER_STREAMING) return 0;
    const struct wal_transport *stream = &reader->options.stream;
    return now_ms -
           min_u64(now_ms, max_u64(stream->ops->get_stats(stream->self).last_receive_ms, reader->last_pause_ms));
}

/* During the switch no transport is open; the status is sent once the stream is open. */
static bool send_status(struct wal_reader *reader, uint64_t now_ms, struct error *error) {
    const struct wal_transport *transport = get_open_transport(reader);
    if (!transport) return true;
    reader->last_status_ms = now_ms;
    struct wal_status status = {
        .received_lsn = reader->stats->received_lsn,
        .flushed_lsn = reader->confirmer.confirmed_lsn,
        .should_request_reply = wal_reader_get_idle_ms(reader, now_ms) >= STATUS_INTERVAL_MS,
    };
    return transport->ops->send_status(transport->self, status, error);
}

/* A server that is shutting down waits until the client reports everything that it sent. A status with no flush
 * position ends that wait and confirms nothing. Events in flight get SHUTDOWN_GRACE_MS first, or they would be sent
 * twice. */
static bool reply_to_server(struct wal_reader *reader, uint64_t completed_lsn, uint64_t now_ms, struct error *error) {
    decoder_clear_reply_request(reader->decoder);
    if (!reader->reply_requested_since_ms) reader->reply_requested_since_ms = now_ms;
    if (!send_status(reader, now_ms, error)) return false;

    uint64_t received_lsn = reader->stats->received_lsn;
    if (reader->confirmer.confirmed_lsn >= received_lsn) return true;
    if (completed_lsn < received_lsn && now_ms - reader->reply_requested_since_ms < SHUTDOWN_GRACE_MS) return true;
    const struct wal_transport *stream = &reader->options.stream;
    return stream->ops->send_status(stream->self, (struct wal_status){.received_lsn = received_lsn}, error);
}

static bool send_status_if_due(struct wal_reader *reader, uint64_t completed_lsn, uint64_t now_ms,
                               struct error *error) {
    uint64_t elapsed_ms = now_ms - reader->last_status_ms;
    if (reader->stats->is_reply_requested) {
        if (elapsed_ms < MIN_REPLY_INTERVAL_MS) return true;
        return reply_to_server(reader, completed_lsn, now_ms, error);
    }
    if (elapsed_ms < STATUS_INTERVAL_MS) return true;
    reader->reply_requested_since_ms = 0;
    return send_status(reader, now_ms, error);
}

/* A walsender that decodes a huge transaction can send nothing for a long time, so each timeout doubles the next one,
 * until a term has read past the WAL that existed when it began. */
static bool check_idle_timeout(struct wal_reader *reader, uint64_t now_ms, struct error *error) {
    unsigned *timeout_count = reader->options.idle_timeout_count;
    if (is_paused(reader, now_ms)) reader->last_pause_ms = now_ms;
    if (reader->stats->received_lsn > reader->options.initial_wal_end_lsn) *timeout_count = 0;
    uint64_t timeout_ms = reader->options.idle_timeout_ms << min_u64(*timeout_count, MAX_IDLE_TIMEOUT_DOUBLINGS);
    if (wal_reader_get_idle_ms(reader, now_ms) < timeout_ms) return true;
    ++*timeout_count;
    return error_set(error, ERROR_TRANSIENT, "PostgreSQL has sent nothing for %" PRIu64 " s", timeout_ms / 1'000);
}

static bool maintain_stream(struct wal_reader *reader, uint64_t completed_lsn, uint64_t now_ms, struct error *error) {
    const struct wal_transport *stream = &reader->options.stream;
    if (!stream->ops->run_periodic_tasks(stream->self, error)) return false;
    if (!check_idle_timeout(reader, now_ms, error)) return false;
    return send_status_if_due(reader, completed_lsn, now_ms, error);
}

static enum poll_result wait_for_peek_end(struct wal_reader *reader, uint64_t now_ms, struct error *error) {
    const struct wal_transport *peek = &reader->options.peek;
    if (now_ms - reader->last_read_ms >= PEEK_PAUSE_TIMEOUT_MS)
        peek->ops->stop_reading(peek->self, "delivery is stalled");
    if (reader->confirmer.disconnected_since_ms)
        peek->ops->stop_reading(peek->self, "the publication check may need a batch connection");
    if (!peek->ops->run_periodic_tasks(peek->self, error)) return POLL_FAILED;
    /* A retained frame is in the peek transport's memory, so the transport stays open until that frame is decoded. */
    if (!peek->ops->get_stats(peek->self).end_reason || reader->retained_frame.ptr) return POLL_PENDING;
    reader->switch_lsn = decoder_restart(reader->decoder);
    reader->state = READER_CLOSING_PEEK;
    return POLL_DONE;
}

static enum poll_result close_peek(struct wal_reader *reader, struct error *error) {
    const struct wal_transport *peek = &reader->options.peek;
    enum poll_result result = peek->ops->close_transport(peek->self, error);
    if (result == POLL_DONE) reader->state = READER_OPENING_STREAM;
    return result;
}

static enum poll_result open_stream_after_peek(struct wal_reader *reader, struct error *error) {
    const struct wal_transport *stream = &reader->options.stream;
    const struct wal_transport *peek = &reader->options.peek;
    enum poll_result result = stream->ops->open_transport(stream->self, reader->switch_lsn, error);
    if (result != POLL_DONE) return result;
    log_message(LOG_LEVEL_INFO, "batches end at " LSN_FORMAT ": %s", LSN_FORMAT_ARGS(reader->switch_lsn),
                peek->ops->get_stats(peek->self).end_reason);
    reader->state = READER_STREAMING;
    return POLL_DONE;
}

/* Maintains the peek transport, and replaces it when it has ended. Returns POLL_DONE once the stream has taken over. */
static enum poll_result advance_to_stream(struct wal_reader *reader, uint64_t now_ms, struct error *error) {
    enum poll_result result = POLL_DONE;
    if (reader->state == READER_PEEKING) result = wait_for_peek_end(reader, now_ms, error);
    if (reader->state == READER_CLOSING_PEEK) result = close_peek(reader, error);
    if (reader->state == READER_OPENING_STREAM) result = open_stream_after_peek(reader, error);
    if (result == POLL_FAILED) reader->state = READER_FAILED;
    if (result != POLL_DONE) return result;
    return send_status(reader, now_ms, error) ? POLL_DONE : POLL_FAILED;
}

/* A walsender that cannot send cannot shut down. While the stream is not read, the only sign of a shutdown is that the
 * publication check cannot connect. */
static bool is_blocking_server_shutdown(const struct wal_reader *reader, uint64_t now_ms) {
    uint64_t disconnected_since_ms = reader->confirmer.disconnected_since_ms;
    return is_paused(reader, now_ms) && disconnected_since_ms && now_ms - disconnected_since_ms >= SHUTDOWN_GRACE_MS;
}

/* Returns false when the term must end. A check that fails transiently does not end it. */
static bool confirm_if_due(struct wal_reader *reader, struct delivery_progress progress, uint64_t now_ms,
                           struct error *error) {
    struct lsn_confirmer *confirmer = &reader->confirmer;
    uint64_t confirmable_lsn = progress.confirmable.commit_lsn;
    /* Any new WAL may have changed the publication, and the check need not wait until a checkpoint covers that WAL. */
    bool should_check_when_idle = is_paused(reader, now_ms) || progress.completed.commit_lsn > reader->checked_lsn;
    if (!lsn_confirmer_is_check_due(confirmer, confirmable_lsn, should_check_when_idle, now_ms)) return true;
    if (!confirmer->is_checking) reader->checked_lsn = progress.completed.commit_lsn;
    enum poll_result result = lsn_confirmer_poll_check(confirmer, confirmable_lsn, now_ms);
    if (result == POLL_PENDING) return true;
    if (result == POLL_FAILED) {
        *error = confirmer->check_error;
        return !error_requires_action(error) && !is_blocking_server_shutdown(reader, now_ms);
    }
    if (!send_status(reader, now_ms, error)) return false;
    if (!confirmer->report.unconfigured_error.kind) return true;
    *error = confirmer->report.unconfigured_error;
    return error_set_default_cause(error, CAUSE_OUTBOX);
}

enum poll_result wal_reader_confirm_lsn(struct wal_reader *reader, struct delivery_progress progress, uint64_t now_ms,
                                        struct error *error) {
    assert(reader->state != READER_NEW);
    if (reader->state == READER_FAILED) return POLL_DONE;
    if (reader->state == READER_STREAMING) {
        if (!maintain_stream(reader, progress.completed.commit_lsn, now_ms, error)) return POLL_FAILED;
    } else if (advance_to_stream(reader, now_ms, error) == POLL_FAILED) {
        return POLL_FAILED;
    }
    if (!confirm_if_due(reader, progress, now_ms, error)) return POLL_FAILED;

    if (reader->confirmer.check_error.kind) {
        *error = reader->confirmer.check_error;
        return POLL_STALLED;
    }
    if (reader->classify_error.kind && is_paused(reader, now_ms)) {
        *error = reader->classify_error;
        return POLL_STALLED;
    }
    return POLL_DONE;
}

enum poll_result wal_reader_flush_lsn(struct wal_reader *reader, uint64_t completed_lsn, uint64_t now_ms,
                                      struct error *error) {
    assert(reader->state != READER_NEW);
    if (reader->state == READER_FAILED) {
        error_set(error, ERROR_TRANSIENT, "cannot confirm: PostgreSQL has ended the stream");
        return POLL_FAILED;
    }
    if (reader->state == READER_PEEKING) {
        reader->retained_frame = (struct slice){};
        reader->options.peek.ops->stop_reading(reader->options.peek.self, "reading has ended");
    }
    if (reader->state != READER_STREAMING) {
        enum poll_result result = advance_to_stream(reader, now_ms, error);
        if (result != POLL_DONE) return result;
    }

    uint64_t previous_lsn = reader->confirmer.confirmed_lsn;
    enum poll_result result = lsn_confirmer_poll_final_check(&reader->confirmer, completed_lsn, now_ms);
    if (reader->confirmer.confirmed_lsn > previous_lsn && !send_status(reader, now_ms, error)) return POLL_FAILED;
    if (result == POLL_FAILED) *error = reader->confirmer.check_error;
    return result;
}

bool wal_reader_is_streaming(const struct wal_reader *reader) {
    return reader->state == READER_STREAMING;
}

bool wal_reader_is_verifying(const struct wal_reader *reader) {
    return decoder_is_verifying(reader->decoder);
}

uint64_t wal_reader_get_confirmed_lsn(const struct wal_reader *reader) {
    return reader->confirmer.confirmed_lsn;
}

uint64_t wal_reader_get_commit_time_us(const struct wal_reader *reader) {
    return reader->stats->commit_time_us;
}

struct backlog wal_reader_get_backlog(struct wal_reader *reader, struct position completed, uint64_t now_ms) {
    /* The progress meter compares labels by address. */
    static const char label[] = "catching up";
    uint64_t wal_end_lsn = max_u64(reader->confirmer.report.wal_end_lsn, reader->options.initial_wal_end_lsn);
    if (completed.commit_lsn >= reader->target_lsn) {
        reader->backlog_start_lsn = completed.commit_lsn;
        reader->target_lsn = wal_end_lsn;
        reader->target_set_ms = now_ms;
    }
    if (now_ms - reader->target_set_ms < BACKLOG_THRESHOLD_MS) return (struct backlog){};
    /* Every change of a transaction has the LSN of its commit, so the LSN shows no progress within a large one. */
    if (completed.ordinal > LARGE_TRANSACTION_EVENT_COUNT)
        return (struct backlog){.label = label, .unit = BACKLOG_TRANSACTION_EVENTS, .completed = completed.ordinal};
    return (struct backlog){
        .label = label,
        .unit = BACKLOG_WAL_BYTES,
        .completed = completed.commit_lsn - reader->backlog_start_lsn,
        .total = wal_end_lsn - reader->backlog_start_lsn,
    };
}
