#include "walrelay/kafka/producer.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client_config.h"
#include "conf_property.h"
#include "error_mapping.h"
#include "producer_internal.h"
#include "walrelay/kafka/errors.h"

/* Upper bounds for the framing that librdkafka adds when it compares a record with message.max.bytes. */
constexpr size_t RECORD_OVERHEAD_BYTES = 64;
constexpr size_t HEADER_OVERHEAD_BYTES = 10;
/* Each batch that a topic rejects as too large divides batch.size by this. */
constexpr uint64_t BATCH_SIZE_DIVISOR = 4;
constexpr int MAX_PROBE_ATTEMPTS = 5;
constexpr int TRANSACTION_TIMEOUT_MS = 5'000;
constexpr int ABORT_TRANSACTION_TIMEOUT_MS = 200;
constexpr int INIT_TRANSACTIONS_ATTEMPT_TIMEOUT_MS = 50;
constexpr int MAX_METADATA_POLLS = 50;
constexpr unsigned METADATA_POLL_INTERVAL_MS = 20;

/* Runs on a librdkafka thread. */
static void on_event_queued([[maybe_unused]] rd_kafka_t *handle, void *workers) {
    worker_group_wake_loop(workers);
}

static void limit_batch_size(rd_kafka_conf_t *conf, uint64_t limit_bytes) {
    if (limit_bytes == 0 || limit_bytes >= conf_get_number(conf, "batch.size")) return;
    char value[CONF_VALUE_SIZE];
    snprintf(value, sizeof value, "%" PRIu64, limit_bytes);
    conf_set_unchecked(conf, "batch.size", value);
}

struct kafka_producer *kafka_producer_create(const struct producer_options *options, struct error *error) {
    rd_kafka_conf_t *conf = client_config_create_for_producer(options->config, error);
    if (!conf) return nullptr;
    limit_batch_size(conf, options->batch_limit_bytes);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    if (options->transactional_id) conf_set_unchecked(conf, "transactional.id", options->transactional_id);
    uint64_t max_record_bytes = conf_get_number(conf, "message.max.bytes");
    struct kafka_client client;
    if (!kafka_client_init(&client, RD_KAFKA_PRODUCER, conf, options->config, error)) return nullptr;

    struct kafka_producer *producer = memory_allocate(1, sizeof *producer);
    *producer = (struct kafka_producer){
        .client = client,
        .event_queue = rd_kafka_queue_get_main(client.handle),
        .max_record_bytes = max_record_bytes,
        .next_batch_limit_bytes = options->batch_limit_bytes,
        .is_transactional = options->transactional_id != nullptr,
        .should_defer_errors = options->workers != nullptr,
    };
    if (options->workers) rd_kafka_queue_cb_event_enable(producer->event_queue, on_event_queued, options->workers);
    return producer;
}

void kafka_producer_destroy(struct kafka_producer *producer) {
    if (!producer) return;
    /* librdkafka fails an assertion if the client is destroyed while its main thread sends AddPartitionsToTxn. That
     * thread sends no such request once it has begun to abort, whether or not the abort completes. */
    if (producer->is_transaction_open)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(producer->client.handle, ABORT_TRANSACTION_TIMEOUT_MS));
    if (producer->compacted_topic) rd_kafka_topic_destroy(producer->compacted_topic);
    rd_kafka_event_destroy(producer->current_event);
    rd_kafka_queue_cb_event_enable(producer->event_queue, nullptr, nullptr);
    rd_kafka_queue_destroy(producer->event_queue);
    kafka_client_free(&producer->client);
    free(producer);
}

/* The broker that the producer queries may not know a new topic yet. */
bool kafka_producer_attach_topic(struct kafka_producer *producer, const char *name, struct error *error) {
    if (!producer->compacted_topic)
        producer->compacted_topic = rd_kafka_topic_new(producer->client.handle, name, nullptr);
    if (!producer->compacted_topic) return kafka_set_topic_error(error, rd_kafka_last_error(), name);
    assert(strcmp(rd_kafka_topic_name(producer->compacted_topic), name) == 0);

    for (int attempt = 0; attempt < MAX_METADATA_POLLS; attempt++) {
        int32_t partition_count;
        if (!kafka_client_fetch_partition_count(&producer->client, producer->compacted_topic, &partition_count, error))
            return false;
        if (partition_count > 0) return true;
        uv_sleep(METADATA_POLL_INTERVAL_MS);
    }
    return kafka_set_topic_error(error, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, name);
}

/* Takes ownership of `result`, which is nullptr after a success. */
static bool check_transaction_result(const struct kafka_producer *producer, rd_kafka_error_t *result,
                                     const char *operation, struct error *error) {
    if (!result) return true;
    rd_kafka_resp_err_t code = rd_kafka_error_code(result);
    /* librdkafka's own text for a timeout describes how to resume the API call, which is of no use to an operator. */
    const char *reason =
        code == RD_KAFKA_RESP_ERR__TIMED_OUT ? "the request to the brokers timed out" : rd_kafka_error_string(result);
    kafka_client_set_error(&producer->client, code, reason, error);
    rd_kafka_error_destroy(result);
    return error_add_context(error, "cannot %s", operation);
}

/* While the coordinator aborts the open transaction of a killed relay, it returns a retriable error, after which
 * librdkafka backs off for half a second. Resuming the call after a short timeout makes librdkafka retry at once. */
bool kafka_producer_init_transactions(struct kafka_producer *producer, struct error *error) {
    assert(producer->is_transactional);
    if (producer->are_transactions_initialized) return true;
    rd_kafka_error_t *result = nullptr;
    for (int elapsed_ms = 0; elapsed_ms < TRANSACTION_TIMEOUT_MS; elapsed_ms += INIT_TRANSACTIONS_ATTEMPT_TIMEOUT_MS) {
        rd_kafka_error_destroy(result);
        result = rd_kafka_init_transactions(producer->client.handle, INIT_TRANSACTIONS_ATTEMPT_TIMEOUT_MS);
        if (!rd_kafka_error_is_retriable(result)) break;
    }
    producer->are_transactions_initialized = check_transaction_result(producer, result, "start transactions", error);
    return producer->are_transactions_initialized;
}

/* Does not wait for a broker. */
static bool begin_transaction(struct kafka_producer *producer, struct error *error) {
    rd_kafka_error_t *result = rd_kafka_begin_transaction(producer->client.handle);
    producer->is_transaction_open = check_transaction_result(producer, result, "begin a transaction", error);
    return producer->is_transaction_open;
}

bool kafka_producer_commit_transaction(struct kafka_producer *producer, struct error *error) {
    assert(producer->are_transactions_initialized && producer->compacted_topic);
    producer->is_transaction_open = false;
    rd_kafka_error_t *result = rd_kafka_commit_transaction(producer->client.handle, TRANSACTION_TIMEOUT_MS);
    rd_kafka_resp_err_t code = rd_kafka_error_code(result);
    if (code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return check_transaction_result(producer, result, "commit a transaction", error);
    /* Every other record of the transaction has been acknowledged, so the unauthorized topic is the compacted one. */
    rd_kafka_error_destroy(result);
    return kafka_set_topic_error(error, code, rd_kafka_topic_name(producer->compacted_topic));
}

bool kafka_producer_check_record_size(const struct kafka_producer *producer, const struct record *record,
                                      struct error *error) {
    size_t size_bytes = RECORD_OVERHEAD_BYTES + record->key.len + record->value.len;
    for (size_t i = 0; i < record->header_count; i++)
        size_bytes += HEADER_OVERHEAD_BYTES + strlen(record->headers[i].name) + record->headers[i].value.len;
    if (size_bytes <= producer->max_record_bytes) return true;
    error_set(error, ERROR_UNDELIVERABLE, "the record is too large: %zu bytes, and message.max.bytes is %" PRIu64,
              size_bytes, producer->max_record_bytes);
    return error_set_hint(error, KAFKA_HINT_RECORD_EXCEEDS_CLIENT_LIMIT);
}

enum poll_result kafka_producer_send_record(struct kafka_producer *producer, rd_kafka_topic_t *topic, int32_t partition,
                                            const struct record *record, void *opaque, struct error *error) {
    bool should_begin_transaction = producer->is_transactional && !producer->is_transaction_open;
    if (should_begin_transaction && !begin_transaction(producer, error)) return POLL_FAILED;

    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        rd_kafka_header_add(headers, header->name, -1, header->value.ptr, (ssize_t)header->value.len);
    }
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer->client.handle, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_MSGFLAGS(opaque ? 0 : RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.ptr, record->key.len),
        RD_KAFKA_V_VALUE((void *)record->value.ptr, record->value.len), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_TIMESTAMP(record->timestamp_ms), RD_KAFKA_V_OPAQUE(opaque), RD_KAFKA_V_END);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return POLL_DONE;
    rd_kafka_headers_destroy(headers); /* librdkafka takes ownership only on success. */

    if (code == RD_KAFKA_RESP_ERR__STATE) {
        error_set(error, ERROR_TRANSIENT, "a Kafka transaction failed; sending its records again");
        return POLL_FAILED;
    }
    kafka_set_topic_error(error, code, rd_kafka_topic_name(topic));
    error->kind = ERROR_TRANSIENT;
    return code == RD_KAFKA_RESP_ERR__QUEUE_FULL ? POLL_PENDING : POLL_FAILED;
}

/* When a topic is not authorized to join a transaction, its records are reported only as purged. The failed transaction
 * is still open, so an attempt to begin another one fails, and returns the original error code. */
static rd_kafka_resp_err_t get_delivery_error_code(struct kafka_producer *producer, const rd_kafka_message_t *message) {
    if (!producer->is_transactional || message->err != RD_KAFKA_RESP_ERR__PURGE_QUEUE) return message->err;
    if (!producer->transaction_error_code) {
        rd_kafka_error_t *result = rd_kafka_begin_transaction(producer->client.handle);
        producer->transaction_error_code = rd_kafka_error_code(result);
        rd_kafka_error_destroy(result);
    }
    bool is_unauthorized = producer->transaction_error_code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    return is_unauthorized ? producer->transaction_error_code : message->err;
}

static enum report_kind classify_report(struct kafka_producer *producer, const rd_kafka_message_t *message,
                                        struct error *error) {
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
        kafka_producer_clear_client_error(producer);
        return message->offset >= 0 ? REPORT_STORED : REPORT_UNVERIFIED;
    }
    const char *topic = rd_kafka_topic_name(message->rkt);
    if (producer->is_current_batch_too_large) {
        error_set(error, ERROR_TRANSIENT, "a batch is larger than topic \"%s\" allows; sending smaller batches", topic);
        error_set_hint(error, "To avoid this at each start, set -X batch.size below the topic's max.message.bytes.");
        return REPORT_FAILED;
    }
    kafka_set_topic_error(error, get_delivery_error_code(producer, message), topic);
    return REPORT_FAILED;
}

/* Converts `event` into `error`, and returns whether the error is fatal. Of several non-fatal errors, `client_error`
 * keeps the first, unless a later one has a more severe kind. */
static bool handle_error_event(struct kafka_producer *producer, rd_kafka_event_t *event, struct error *error) {
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    if (rd_kafka_event_error_is_fatal(event) || code == RD_KAFKA_RESP_ERR__FATAL) {
        char reason[ERROR_TEXT_SIZE] = "";
        code = rd_kafka_fatal_error(producer->client.handle, reason, sizeof reason);
        kafka_client_set_error(&producer->client, code, reason, error);
        return true;
    }
    kafka_client_set_error(&producer->client, code, rd_kafka_event_error_string(event), error);
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || error->kind <= producer->client_error.kind) return false;
    if (!producer->should_defer_errors || !error_requires_action(error))
        producer->client_error = *error;
    else if (error->kind > producer->deferred_error.kind)
        producer->deferred_error = *error;
    return false;
}

/* A topic's size limit applies to whole batches, so a limit below batch.size would reject every full batch. The next
 * producer uses smaller batches, until a record that is too large by itself is alone in its batch. */
static void check_batch_size(struct kafka_producer *producer, rd_kafka_event_t *batch) {
    producer->is_current_batch_too_large =
        rd_kafka_event_message_count(batch) > 1 && rd_kafka_event_error(batch) == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    if (!producer->is_current_batch_too_large) return;
    uint64_t batch_size_bytes = conf_get_number(rd_kafka_conf(producer->client.handle), "batch.size");
    producer->next_batch_limit_bytes = max_u64(1, batch_size_bytes / BATCH_SIZE_DIVISOR);
}

enum report_kind kafka_producer_read_report(struct kafka_producer *producer, void **opaque, struct error *error) {
    while (true) {
        const rd_kafka_message_t *message =
            producer->current_event ? rd_kafka_event_message_next(producer->current_event) : nullptr;
        /* A record without an opaque went to the compacted topic, and its failure fails the commit instead. */
        if (message && !message->_private) {
            producer->compacted_topic_offset = message->offset;
            continue;
        }
        if (message) {
            *opaque = message->_private;
            return classify_report(producer, message, error);
        }

        rd_kafka_event_destroy(producer->current_event);
        rd_kafka_event_t *event = rd_kafka_queue_poll(producer->event_queue, 0);
        producer->current_event = event;
        if (!event) return REPORT_NONE;
        rd_kafka_event_type_t type = rd_kafka_event_type(event);
        if (type == RD_KAFKA_EVENT_DR) check_batch_size(producer, event);
        if (type == RD_KAFKA_EVENT_ERROR && handle_error_event(producer, event, error)) return REPORT_FATAL;
    }
}

void kafka_producer_purge(struct kafka_producer *producer, bool should_purge_in_flight) {
    int flags = RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING;
    if (should_purge_in_flight) flags |= RD_KAFKA_PURGE_F_INFLIGHT;
    rd_kafka_purge(producer->client.handle, flags);
}

enum poll_result kafka_producer_get_connect_error(const struct kafka_producer *producer,
                                                  const struct error *request_error, struct error *error) {
    const struct error *client_error = kafka_producer_get_client_error(producer);
    bool requires_action = client_error && error_requires_action(client_error);
    if (request_error->kind == ERROR_NONE && !requires_action) return POLL_PENDING;

    /* An error that librdkafka reported is more specific than a request that timed out. */
    if (client_error && client_error->kind >= request_error->kind) {
        *error = *client_error;
        error_set_default_cause(error, CAUSE_KAFKA);
    } else {
        *error = *request_error;
    }
    return POLL_STALLED;
}

/* Copies the error that librdkafka has reported, if any, to `error`, and returns whether there is one. */
static bool read_reported_error(struct kafka_producer *producer, struct error *error) {
    void *unused_opaque;
    struct error fatal_error;
    bool is_fatal = kafka_producer_read_report(producer, &unused_opaque, &fatal_error) == REPORT_FATAL;
    const struct error *reported_error = is_fatal ? &fatal_error : kafka_producer_get_client_error(producer);
    if (!reported_error) return false;
    *error = *reported_error;
    return true;
}

bool kafka_producer_probe_brokers(const struct kafka_config *config, const struct cancel_token *cancel_token,
                                  struct error *error) {
    struct kafka_producer *producer = kafka_producer_create(&(struct producer_options){.config = config}, error);
    if (!producer) return false;
    bool is_connected = false;
    /* A timeout without a reported error is retried, because authentication may only be slow. */
    for (int attempt = 0; attempt < MAX_PROBE_ATTEMPTS; attempt++) {
        is_connected = kafka_client_wait_for_broker(&producer->client, error);
        if (is_connected || read_reported_error(producer, error) || cancel_token_is_cancelled(cancel_token)) break;
    }
    kafka_producer_destroy(producer);
    return is_connected;
}
