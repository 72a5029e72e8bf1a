/* Reads the tail of a compacted topic. */
#include <inttypes.h>

#include "compacted_topic_internal.h"
#include "error_mapping.h"
#include "walrelay/base/log.h"

constexpr int FETCH_TIMEOUT_MS = 5'000;
/* Transaction markers, aborted records and other keys occupy offsets too, so the window of offsets that is read grows
 * geometrically until it contains MIN_TAIL_VALUES. */
constexpr size_t MIN_TAIL_VALUES = 8;
constexpr int64_t INITIAL_WINDOW_OFFSETS = 32;
constexpr int64_t WINDOW_GROWTH_FACTOR = 8;

struct tail_scan {
    const struct topic_client *reader;
    struct slice key;
    struct topic_tail *tail;
    int64_t low_watermark; /* the partition's first offset, according to the latest fetch */
    /* The scan ends here. This starts as the last stable offset, which is where an open transaction begins, and the
     * first fetch raises it to the high watermark: the offset after the last replicated record. */
    int64_t end_offset;
    bool has_high_watermark;
};

void topic_tail_free(struct topic_tail *tail) {
    for (size_t i = 0; i < MAX_TAIL_VALUES; i++) buffer_free(&tail->values[i]);
    tail->value_count = 0;
}

/* Discards the oldest value of a full `tail`. */
static void append_value(struct topic_tail *tail, struct slice value) {
    if (tail->value_count == MAX_TAIL_VALUES) {
        buffer_free(&tail->values[0]);
        memmove(&tail->values[0], &tail->values[1], --tail->value_count * sizeof tail->values[0]);
    }
    struct buffer *element = &tail->values[tail->value_count++];
    *element = (struct buffer){};
    buffer_append(element, value);
}

/* Sends no request: librdkafka caches the watermarks of each fetch response. */
static void update_watermarks(struct tail_scan *scan) {
    int64_t high_watermark = RD_KAFKA_OFFSET_INVALID;
    rd_kafka_get_watermark_offsets(scan->reader->client.handle, rd_kafka_topic_name(scan->reader->handle),
                                   COMPACTED_TOPIC_PARTITION, &scan->low_watermark, &high_watermark);
    if (scan->has_high_watermark || high_watermark < 0) return;
    scan->has_high_watermark = true;
    if (high_watermark > scan->end_offset) scan->end_offset = high_watermark;
}

/* Sets `*next_offset` to the first offset that has not been read. */
static rd_kafka_resp_err_t handle_message(struct tail_scan *scan, const rd_kafka_message_t *message,
                                          int64_t *next_offset) {
    bool is_eof = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err && !is_eof) return message->err;
    update_watermarks(scan);
    *next_offset = is_eof ? message->offset : message->offset + 1;
    if (!is_eof && slice_equals((struct slice){.ptr = message->key, .len = message->key_len}, scan->key))
        append_value(scan->tail, (struct slice){.ptr = message->payload, .len = message->len});
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* `next_offset` is negative when no fetch was answered. */
static bool set_timeout_error(const struct tail_scan *scan, int64_t next_offset, struct error *error) {
    const char *name = rd_kafka_topic_name(scan->reader->handle);
    if (next_offset < 0) return topic_client_set_leader_error(scan->reader, RD_KAFKA_RESP_ERR__TIMED_OUT, error);
    error_set(error, ERROR_TRANSIENT,
              "topic \"%s\" cannot be read beyond offset %" PRId64 ", as when a transaction is open", name,
              next_offset);
    return error_set_hint(error,
                          "Wait until the brokers abort the transaction of a relay that ran with --exactly-once, "
                          "which takes its transaction.timeout.ms.");
}

static bool consume_to_end(struct tail_scan *scan, const struct cancel_token *cancel_token, struct error *error) {
    int64_t next_offset = -1;
    int idle_ms = 0;
    while (!scan->has_high_watermark || next_offset < scan->end_offset) {
        if (!cancel_token_check(cancel_token, "read from Kafka", error)) return false;
        if (idle_ms >= FETCH_TIMEOUT_MS) return set_timeout_error(scan, next_offset, error);
        rd_kafka_message_t *message =
            rd_kafka_consume(scan->reader->handle, COMPACTED_TOPIC_PARTITION, CANCEL_CHECK_INTERVAL_MS);
        idle_ms = message ? 0 : idle_ms + CANCEL_CHECK_INTERVAL_MS;
        if (!message) continue;
        rd_kafka_resp_err_t code = handle_message(scan, message, &next_offset);
        rd_kafka_message_destroy(message);
        if (code) return topic_client_set_leader_error(scan->reader, code, error);
    }
    return true;
}

static bool scan_from_offset(struct tail_scan *scan, int64_t start_offset, const struct cancel_token *cancel_token,
                             struct error *error) {
    rd_kafka_topic_t *handle = scan->reader->handle;
    topic_tail_free(scan->tail);
    if (rd_kafka_consume_start(handle, COMPACTED_TOPIC_PARTITION, start_offset) != 0)
        return kafka_set_topic_error(error, rd_kafka_last_error(), rd_kafka_topic_name(handle));
    bool is_read = consume_to_end(scan, cancel_token, error);
    rd_kafka_consume_stop(handle, COMPACTED_TOPIC_PARTITION);
    return is_read;
}

static bool scan_growing_windows(struct tail_scan *scan, const struct cancel_token *cancel_token, struct error *error) {
    for (int64_t window = INITIAL_WINDOW_OFFSETS;; window *= WINDOW_GROWTH_FACTOR) {
        int64_t start_offset = scan->end_offset - window;
        if (start_offset < scan->low_watermark) start_offset = scan->low_watermark;
        if (start_offset < 0) start_offset = 0;
        if (!scan_from_offset(scan, start_offset, cancel_token, error)) return false;
        if (scan->tail->value_count >= MIN_TAIL_VALUES) return true;
        if (start_offset == 0 || start_offset <= scan->low_watermark) return true;
    }
}

bool compacted_topic_read_tail(struct compacted_topic *topic, struct slice key, struct topic_tail *tail,
                               const struct cancel_token *cancel_token, struct error *error) {
    struct tail_scan scan = {
        .reader = compacted_topic_get_client(topic, RD_KAFKA_CONSUMER, error),
        .key = key,
        .tail = tail,
    };
    if (!scan.reader) return false;
    rd_kafka_resp_err_t code = topic_client_fetch_offset(scan.reader, RD_KAFKA_OFFSET_END, &scan.end_offset);
    if (code) return topic_client_set_leader_error(scan.reader, code, error);
    if (!scan_growing_windows(&scan, cancel_token, error)) return false;

    compacted_topic_on_read(topic, scan.end_offset);
    if (tail->value_count == 0 && scan.low_watermark > 0)
        log_message(LOG_LEVEL_WARNING, "topic \"%s\" was truncated: its records before offset %" PRId64 " are deleted",
                    topic->name, scan.low_watermark);
    return true;
}
