/* Writes records to a compacted topic: through the topic's own producer, or in the transaction of the sink's. */
#include <assert.h>
#include <inttypes.h>

#include "compacted_topic_internal.h"
#include "error_mapping.h"
#include "producer_internal.h"
#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"

/* After this time the writer is replaced, because librdkafka keeps using an unresponsive connection for a minute. */
constexpr uint64_t WRITE_TIMEOUT_MS = 12'000;

/* Waits for the report of the writer's only outstanding record, and sets `*code` and `*offset` from it. */
static bool wait_for_report(const struct compacted_topic *topic, rd_kafka_queue_t *queue,
                            const struct cancel_token *cancel_token, rd_kafka_resp_err_t *code, int64_t *offset,
                            struct error *error) {
    uint64_t deadline_ms = clock_get_monotonic_ms() + WRITE_TIMEOUT_MS;
    kafka_set_unacknowledged_error(error, topic->name, COMPACTED_TOPIC_PARTITION);
    while (!error_requires_action(error) && clock_get_monotonic_ms() < deadline_ms) {
        if (!cancel_token_check(cancel_token, "write to Kafka", error)) return false;
        rd_kafka_event_t *event = rd_kafka_queue_poll(queue, CANCEL_CHECK_INTERVAL_MS);
        if (!event) continue;
        bool is_report = rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR;
        if (is_report) {
            const rd_kafka_message_t *message = rd_kafka_event_message_next(event);
            *code = message->err;
            *offset = message->offset;
        } else {
            kafka_client_apply_error_event(&topic->writer.client, event, error);
        }
        rd_kafka_event_destroy(event);
        if (is_report) return true;
    }
    return false;
}

bool compacted_topic_send_record(struct compacted_topic *topic, struct slice key, struct slice value,
                                 const struct cancel_token *cancel_token, rd_kafka_resp_err_t *code,
                                 struct error *error) {
    struct topic_client *writer = &topic->writer;
    *code = RD_KAFKA_RESP_ERR__FAIL;
    if (rd_kafka_produce(writer->handle, COMPACTED_TOPIC_PARTITION, RD_KAFKA_MSG_F_COPY, (void *)value.ptr, value.len,
                         key.ptr, key.len, nullptr) != 0)
        return kafka_set_topic_error(error, rd_kafka_last_error(), topic->name);

    int64_t offset = RD_KAFKA_OFFSET_INVALID;
    rd_kafka_queue_t *queue = rd_kafka_queue_get_main(writer->client.handle);
    bool is_reported = wait_for_report(topic, queue, cancel_token, code, &offset, error);
    rd_kafka_queue_destroy(queue);
    if (!is_reported) return false;
    if (*code) return kafka_set_topic_error(error, *code, topic->name);
    if (offset < 0) return kafka_set_unacknowledged_error(error, topic->name, COMPACTED_TOPIC_PARTITION);
    writer->has_written = true;
    compacted_topic_on_written(topic, &writer->client, offset);
    return true;
}

/* Reports that the latest record has been deleted. Returns false when the partition's first offset is not available. */
static bool check_truncation(const struct compacted_topic *topic) {
    int64_t first_offset;
    if (topic_client_fetch_offset(&topic->writer, RD_KAFKA_OFFSET_BEGINNING, &first_offset)) return false;
    if (first_offset >= topic->end_offset)
        log_message(LOG_LEVEL_WARNING, "topic \"%s\" was truncated: its records before offset %" PRId64 " are deleted",
                    topic->name, first_offset);
    return true;
}

/* A request that times out without a reported cause is repeated, because authentication may only be slow. */
static bool connect_writer(struct compacted_topic *topic, const struct cancel_token *cancel_token,
                           struct error *error) {
    struct topic_client *writer = compacted_topic_get_client(topic, RD_KAFKA_PRODUCER, error);
    if (!writer) return false;
    uint64_t deadline_ms = clock_get_monotonic_ms() + WRITE_TIMEOUT_MS;
    while (cancel_token_check(cancel_token, "write to Kafka", error)) {
        if (compacted_topic_ensure_exists(topic, writer, error)) return true;
        if (error->code != ERROR_CODE_KAFKA_NO_RESPONSE || clock_get_monotonic_ms() >= deadline_ms) break;
    }
    return false;
}

bool compacted_topic_open_writer(struct compacted_topic *topic, struct error *error) {
    return compacted_topic_get_client(topic, RD_KAFKA_PRODUCER, error) != nullptr;
}

bool compacted_topic_write_value(struct compacted_topic *topic, struct slice key, struct slice value,
                                 const struct cancel_token *cancel_token, struct error *error) {
    rd_kafka_resp_err_t code;
    if (topic->writer.has_written) {
        if (check_truncation(topic) && compacted_topic_send_record(topic, key, value, cancel_token, &code, error))
            return true;
        /* This failure is not reported, because a new writer recovers from a deleted topic and a rotated secret. */
        topic_client_free(&topic->writer);
        if (!cancel_token_check(cancel_token, "write to Kafka", error)) return false;
    }
    if (connect_writer(topic, cancel_token, error) &&
        compacted_topic_send_record(topic, key, value, cancel_token, &code, error))
        return true;
    topic_client_free(&topic->writer);
    return false;
}

bool compacted_topic_attach_producer(struct compacted_topic *topic, struct kafka_producer *producer,
                                     struct error *error) {
    return kafka_producer_attach_topic(producer, topic->name, error);
}

bool compacted_topic_commit_value(struct compacted_topic *topic, struct kafka_producer *producer, struct slice key,
                                  struct slice value, struct error *error) {
    assert(producer->compacted_topic);
    struct record record = {.key = key, .value = value};
    if (kafka_producer_send_record(producer, producer->compacted_topic, COMPACTED_TOPIC_PARTITION, &record, nullptr,
                                   error) != POLL_DONE)
        return false;
    if (!kafka_producer_commit_transaction(producer, error)) return false;
    /* The commit has waited until the loop thread read the record's delivery report. */
    int64_t offset = producer->compacted_topic_offset;
    if (offset >= 0) compacted_topic_on_written(topic, &producer->client, offset);
    return true;
}
