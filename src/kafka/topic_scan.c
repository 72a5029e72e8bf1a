#include "walrelay/kafka/topic_scan.h"

#include <assert.h>
#include <stdlib.h>

#include "consumer_internal.h"
#include "error_mapping.h"

constexpr int POLL_TIMEOUT_MS = 25;
/* The pass_end_offset of a partition that the current pass is not reading. */
constexpr int64_t NOT_READING = -1;

/* One call of topic_scan_read_forward or topic_scan_read_backward. */
struct scan_pass {
    struct topic_scan *scan;
    const struct scan_visitor *visitor;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;        /* receives the records of all partitions */
    int32_t active_partition_count; /* the partitions that have not reached their pass_end_offset */
    bool is_stopped_by_visitor;
    rd_kafka_resp_err_t error_code;
    const rd_kafka_message_t *message; /* the record that is being visited */
    struct header *headers;            /* reused by each call of consumed_record_get_headers */
    size_t header_capacity;
};

static bool set_read_error(const struct topic_scan *scan, rd_kafka_resp_err_t code, struct error *error) {
    kafka_set_topic_error(error, code, scan->topic);
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        error_set_hint(error, "Grant this Kafka user Read and Describe on the topic.");
    else if (error->hint[0] == '\0')
        error_set_hint(error, "Try again when each of the topic's partitions has a leader that responds.");
    return error_add_context(error, "cannot read");
}

/* The consumer owns the handle. Returns nullptr on failure. */
static rd_kafka_topic_t *get_topic_handle(const struct topic_scan *scan, struct error *error) {
    struct kafka_consumer *consumer = scan->consumer;
    const struct cached_topic *topic =
        topic_cache_find_or_add(&consumer->topics, consumer->client.handle, slice_from_string(scan->topic), error);
    return topic ? topic->handle : nullptr;
}

bool topic_scan_refresh_partitions(struct topic_scan *scan, struct error *error) {
    rd_kafka_topic_t *topic = get_topic_handle(scan, error);
    if (!topic) return false;
    int32_t partition_count;
    if (!kafka_client_fetch_partition_count(&scan->consumer->client, topic, &partition_count, error)) return false;
    if (partition_count <= scan->partition_count) return true;

    scan->partitions = memory_reallocate(scan->partitions, (size_t)partition_count * sizeof *scan->partitions);
    for (int32_t i = scan->partition_count; i < partition_count; i++)
        scan->partitions[i] = (struct partition_scan){.pass_end_offset = NOT_READING};
    scan->partition_count = partition_count;
    return true;
}

/* Returns the selected partitions in ascending order, each with its offset for `time_ms`, or nullptr on failure. The
 * caller destroys the list. */
static rd_kafka_topic_partition_list_t *list_offsets(const struct topic_scan *scan, int64_t time_ms,
                                                     struct error *error) {
    rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(scan->partition_count);
    for (int32_t i = 0; i < scan->partition_count; i++)
        if (scan->partitions[i].is_selected) rd_kafka_topic_partition_list_add(offsets, scan->topic, i);
    rd_kafka_resp_err_t code = kafka_client_list_offsets(&scan->consumer->client, offsets, time_ms);
    if (!code) return offsets;
    rd_kafka_topic_partition_list_destroy(offsets);
    set_read_error(scan, code, error);
    return nullptr;
}

static void start_partition(struct scan_pass *pass, int32_t partition, int64_t start_offset, int64_t end_offset) {
    if (rd_kafka_consume_start_queue(pass->topic, partition, start_offset, pass->queue) != 0) {
        pass->error_code = rd_kafka_last_error();
        return;
    }
    pass->scan->partitions[partition].pass_end_offset = end_offset;
    pass->active_partition_count++;
}

static void stop_partition(struct scan_pass *pass, int32_t partition) {
    struct topic_scan *scan = pass->scan;
    int64_t low_watermark;
    rd_kafka_get_watermark_offsets(scan->consumer->client.handle, scan->topic, partition, &low_watermark,
                                   &scan->partitions[partition].high_watermark);
    scan->partitions[partition].pass_end_offset = NOT_READING;
    rd_kafka_consume_stop(pass->topic, partition);
    pass->active_partition_count--;
}

static void visit_message(struct scan_pass *pass, const rd_kafka_message_t *message) {
    struct consumed_record record = {
        .partition = message->partition,
        .offset = message->offset,
        .timestamp_ms = rd_kafka_message_timestamp(message, nullptr),
        .key = {.ptr = message->key, .len = message->key_len},
        .value = {.ptr = message->payload, .len = message->len},
        .pass = pass,
    };
    pass->message = message;
    pass->is_stopped_by_visitor = !pass->visitor->visit_record(pass->visitor->self, &record);
    pass->message = nullptr;
}

static void handle_message(struct scan_pass *pass, const rd_kafka_message_t *message) {
    bool is_end_of_partition = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err && !is_end_of_partition) {
        pass->error_code = message->err;
        return;
    }
    int64_t end_offset = pass->scan->partitions[message->partition].pass_end_offset;
    if (end_offset == NOT_READING) return;
    if (!is_end_of_partition && message->offset < end_offset) visit_message(pass, message);
    int64_t next_offset = is_end_of_partition ? message->offset : message->offset + 1;
    if (next_offset >= end_offset) stop_partition(pass, message->partition);
}

/* After its queue has been full, librdkafka pauses fetching for a second. Any request to the leaders resumes it. */
static bool resume_fetching(const struct topic_scan *scan, struct error *error) {
    rd_kafka_topic_partition_list_t *end_offsets = list_offsets(scan, RD_KAFKA_OFFSET_END, error);
    if (!end_offsets) return false;
    rd_kafka_topic_partition_list_destroy(end_offsets);
    return true;
}

static bool consume_messages(struct scan_pass *pass, struct error *error) {
    uint64_t idle_ms = 0;
    while (pass->active_partition_count > 0 && !pass->is_stopped_by_visitor && !pass->error_code) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(pass->queue, POLL_TIMEOUT_MS);
        if (message) {
            handle_message(pass, message);
            rd_kafka_message_destroy(message);
            idle_ms = 0;
            continue;
        }
        if (!resume_fetching(pass->scan, error)) return false;
        idle_ms += POLL_TIMEOUT_MS;
        if (idle_ms > pass->visitor->idle_timeout_ms) pass->error_code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    }
    if (pass->error_code) return set_read_error(pass->scan, pass->error_code, error);
    return true;
}

static struct scan_pass begin_pass(struct topic_scan *scan, rd_kafka_topic_t *topic,
                                   const struct scan_visitor *visitor) {
    return (struct scan_pass){
        .scan = scan,
        .visitor = visitor,
        .topic = topic,
        .queue = rd_kafka_queue_new(scan->consumer->client.handle),
    };
}

/* Reads the partitions that were started, and frees the contents of `pass`. */
static bool complete_pass(struct scan_pass *pass, struct error *error) {
    bool is_complete = consume_messages(pass, error);
    for (int32_t i = 0; i < pass->scan->partition_count; i++)
        if (pass->scan->partitions[i].pass_end_offset != NOT_READING) stop_partition(pass, i);
    rd_kafka_queue_destroy(pass->queue);
    free(pass->headers);
    return is_complete;
}

/* `offset_at_start_time` is negative when the partition has no record at or after the start time. */
static void start_partition_forward(struct scan_pass *pass, int32_t partition, int64_t offset_at_start_time,
                                    int64_t end_offset) {
    struct partition_scan *range = &pass->scan->partitions[partition];
    if (!range->is_started) {
        bool has_later_records = offset_at_start_time >= 0 && offset_at_start_time <= end_offset;
        range->start_offset = has_later_records ? offset_at_start_time : end_offset;
        range->end_offset = range->start_offset;
        range->is_started = true;
    }
    /* An empty range is fetched too, because only a fetch response reports `high_watermark`. */
    start_partition(pass, partition, range->end_offset, end_offset);
    range->end_offset = end_offset;
}

bool topic_scan_read_forward(struct topic_scan *scan, int64_t start_time_ms, const struct scan_visitor *visitor,
                             struct error *error) {
    rd_kafka_topic_t *topic = get_topic_handle(scan, error);
    if (!topic) return false;
    rd_kafka_topic_partition_list_t *starts =
        list_offsets(scan, start_time_ms > 0 ? start_time_ms : RD_KAFKA_OFFSET_BEGINNING, error);
    if (!starts) return false;
    rd_kafka_topic_partition_list_t *ends = list_offsets(scan, RD_KAFKA_OFFSET_END, error);
    if (!ends) {
        rd_kafka_topic_partition_list_destroy(starts);
        return false;
    }

    struct scan_pass pass = begin_pass(scan, topic, visitor);
    for (int i = 0; i < ends->cnt; i++)
        start_partition_forward(&pass, ends->elems[i].partition, starts->elems[i].offset, ends->elems[i].offset);
    rd_kafka_topic_partition_list_destroy(starts);
    rd_kafka_topic_partition_list_destroy(ends);
    return complete_pass(&pass, error);
}

bool topic_scan_read_backward(struct topic_scan *scan, const struct scan_visitor *visitor, struct error *error) {
    rd_kafka_topic_t *topic = get_topic_handle(scan, error);
    if (!topic) return false;
    rd_kafka_topic_partition_list_t *log_starts = list_offsets(scan, RD_KAFKA_OFFSET_BEGINNING, error);
    if (!log_starts) return false;

    struct scan_pass pass = begin_pass(scan, topic, visitor);
    for (int i = 0; i < log_starts->cnt; i++) {
        int32_t partition = log_starts->elems[i].partition;
        struct partition_scan *range = &scan->partitions[partition];
        range->log_start_offset = log_starts->elems[i].offset;
        if (range->log_start_offset >= range->start_offset) continue;
        start_partition(&pass, partition, range->log_start_offset, range->start_offset);
        range->start_offset = range->log_start_offset;
    }
    rd_kafka_topic_partition_list_destroy(log_starts);
    return complete_pass(&pass, error);
}

void topic_scan_free(struct topic_scan *scan) {
    free(scan->partitions);
    scan->partitions = nullptr;
    scan->partition_count = 0;
}

const struct header *consumed_record_get_headers(const struct consumed_record *record, size_t *header_count) {
    struct scan_pass *pass = record->pass;
    assert(pass->message);
    rd_kafka_headers_t *headers;
    *header_count = 0;
    if (rd_kafka_message_headers(pass->message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) return nullptr;

    size_t count = rd_kafka_header_cnt(headers);
    if (count > pass->header_capacity) {
        pass->headers = memory_reallocate(pass->headers, count * sizeof *pass->headers);
        pass->header_capacity = count;
    }
    for (size_t i = 0; i < count; i++) {
        struct header *header = &pass->headers[i];
        const void *value;
        rd_kafka_header_get_all(headers, i, &header->name, &value, &header->value.len);
        header->value.ptr = value;
    }
    *header_count = count;
    return pass->headers;
}
