/* The definition of kafka_producer, and the operations that the sink uses. They do not block, and run on the loop
 * thread, unless they say otherwise. */
#pragma once

#include "client.h"
#include "walrelay/async/worker.h"
#include "walrelay/kafka/producer.h"
#include "walrelay/model/sink.h"

struct producer_options {
    const struct kafka_config *config; /* borrowed by the producer */
    const char *transactional_id;      /* nullptr for a producer that is only idempotent */
    uint64_t batch_limit_bytes;        /* lowers batch.size; 0 leaves it as configured */
    struct worker_group *workers;      /* its loop is woken when an event is queued; may be nullptr */
};

struct kafka_producer {
    struct kafka_client client;
    rd_kafka_queue_t *event_queue;   /* delivery reports and errors */
    rd_kafka_event_t *current_event; /* the batch whose delivery reports are being read, or nullptr */
    bool is_current_batch_too_large; /* the topic rejected `current_event` for the combined size of its records */
    uint64_t max_record_bytes;       /* message.max.bytes */
    /* The batch_limit_bytes for the producer that replaces this one. Lowered when a topic rejects a batch's size. */
    uint64_t next_batch_limit_bytes;

    /* The loop thread begins a transaction and a worker commits it, but never both at the same time. */
    bool is_transactional;
    bool are_transactions_initialized;
    bool is_transaction_open;
    rd_kafka_resp_err_t transaction_error_code; /* why the open transaction failed; queried once, on demand */
    rd_kafka_topic_t *compacted_topic;          /* see kafka_producer_attach_topic; or nullptr */
    _Atomic int64_t compacted_topic_offset;     /* of the last record reported for that topic; negative when unknown */

    /* The non-fatal error that librdkafka has reported since the last success; its kind is ERROR_NONE without one. */
    struct error client_error;
    /* With `workers` in the options, an error that requires action is stored here instead, until the sink has checked
     * whether a secret file has changed. A rotated password then causes a reconnection, and no `blocked:` message. */
    struct error deferred_error;
    bool should_defer_errors;
};

/* Reads the secret files, so it blocks; any thread. Returns nullptr on failure. */
[[nodiscard]] struct kafka_producer *kafka_producer_create(const struct producer_options *options, struct error *error);
/* Blocks; any thread. Accepts nullptr. The caller's topic handles must have been destroyed. */
void kafka_producer_destroy(struct kafka_producer *producer);

/* Sets `compacted_topic` to the topic `name`, and waits until the producer has its metadata. Blocks; any thread. */
[[nodiscard]] bool kafka_producer_attach_topic(struct kafka_producer *producer, const char *name, struct error *error);

/* Fails with ERROR_UNDELIVERABLE when `record` exceeds the producer's message.max.bytes. */
[[nodiscard]] bool kafka_producer_check_record_size(const struct kafka_producer *producer, const struct record *record,
                                                    struct error *error);
/* Enqueues `record`; a transactional producer first begins a transaction when none is open. With an `opaque`, the value
 * is borrowed until its delivery report or kafka_producer_destroy. With nullptr, the value is copied and there is no
 * report. POLL_PENDING means that the queue is full, and also sets `error`. */
[[nodiscard]] enum poll_result kafka_producer_send_record(struct kafka_producer *producer, rd_kafka_topic_t *topic,
                                                          int32_t partition, const struct record *record, void *opaque,
                                                          struct error *error);
/* Returns the next delivery report or fatal error, and stores the non-fatal errors that precede it in `client_error`.
 * `error` may be overwritten with any result. */
[[nodiscard]] enum report_kind kafka_producer_read_report(struct kafka_producer *producer, void **opaque,
                                                          struct error *error);
/* Fails the records that have not been transmitted and, with `should_purge_in_flight`, those that have. */
void kafka_producer_purge(struct kafka_producer *producer, bool should_purge_in_flight);

/* Returns `client_error`, or nullptr when there is none. */
static inline const struct error *kafka_producer_get_client_error(const struct kafka_producer *producer) {
    return producer->client_error.kind == ERROR_NONE ? nullptr : &producer->client_error;
}

/* Discards `client_error` and `deferred_error`, after a request has succeeded. */
static inline void kafka_producer_clear_client_error(struct kafka_producer *producer) {
    producer->client_error.kind = ERROR_NONE;
    producer->deferred_error.kind = ERROR_NONE;
}

/* Makes `deferred_error`, if there is one, the `client_error`. */
static inline void kafka_producer_apply_deferred_error(struct kafka_producer *producer) {
    if (producer->deferred_error.kind == ERROR_NONE) return;
    producer->client_error = producer->deferred_error;
    producer->deferred_error.kind = ERROR_NONE;
}

/* Returns the result for an operation that waits for a request. `request_error` is the error of the previous attempt,
 * and has the kind ERROR_NONE when there was none. Returns POLL_STALLED and sets `error` when that attempt failed or
 * the client error requires action, and POLL_PENDING otherwise. */
[[nodiscard]] enum poll_result kafka_producer_get_connect_error(const struct kafka_producer *producer,
                                                                const struct error *request_error, struct error *error);
