#include "walrelay/core/partition_queues.h"

#include <stdlib.h>

/* How long after an acknowledgement the broker is assumed to keep the producer's state for a partition. */
constexpr uint64_t PRODUCER_STATE_TTL_MS = 30'000;

struct partition_queue {
    struct tracked_record *head;
    struct tracked_record *tail; /* Valid if `head` is not nullptr. */
    size_t in_flight_count;
    bool has_failed;
    uint64_t pipelining_deadline_ms; /* Several records may be in flight until this time. */
};

static struct partition_queue *get_or_add_queue(struct partition_queues *queues, uint32_t partition_handle) {
    if (partition_handle >= queues->capacity) {
        size_t capacity = 2 * (size_t)partition_handle + 1;
        queues->queues = memory_reallocate(queues->queues, capacity * sizeof *queues->queues);
        queues->nonempty_ids = memory_reallocate(queues->nonempty_ids, capacity * sizeof *queues->nonempty_ids);
        memset(queues->queues + queues->capacity, 0, (capacity - queues->capacity) * sizeof *queues->queues);
        queues->capacity = capacity;
    }
    return &queues->queues[partition_handle];
}

void partition_queues_enqueue(struct partition_queues *queues, struct tracked_record *record) {
    assert(!record->is_in_flight && !record->is_acknowledged);
    struct partition_queue *queue = get_or_add_queue(queues, record->partition_handle);
    if (queue->head) {
        queue->tail->next_in_queue = record;
    } else {
        queue->head = record;
        queues->nonempty_ids[queues->nonempty_count++] = record->partition_handle;
    }
    queue->tail = record;
    record->next_in_queue = nullptr;
    queues->queued_count++;
}

/* The records of one partition are far apart in memory, and have left the CPU cache since they were read. */
static void prefetch_record(struct tracked_record *record) {
    if (!record) return;
    struct tracked_record *next = record->next_in_queue;
    if (next) {
        __builtin_prefetch(next);
        /* This is the owner of `next` if that is a first record. Reading `next->index` here would miss the cache. */
        __builtin_prefetch((const char *)next - offsetof(struct tracked_event, records));
    }
    event_prefetch(tracked_record_get_owner(record)->event);
}

static bool can_send(const struct partition_queue *queue, uint64_t now_ms) {
    return queue->in_flight_count == 0 || now_ms < queue->pipelining_deadline_ms;
}

static bool flush_queue(struct partition_queues *queues, struct partition_queue *queue, const struct sink *sink,
                        uint64_t now_ms, struct error *error) {
    while (queue->head && can_send(queue, now_ms)) {
        struct tracked_record *record = queue->head;
        prefetch_record(record->next_in_queue);
        const struct event *event = tracked_record_get_owner(record)->event;
        enum poll_result result =
            sink->ops->send_record(sink->self, &event->records[record->index], record->partition_handle, record, error);
        if (result != POLL_DONE) return result != POLL_FAILED;
        record->is_in_flight = true;
        queue->head = record->next_in_queue;
        queue->in_flight_count++;
        queues->in_flight_count++;
        queues->queued_count--;
    }
    return true;
}

bool partition_queues_flush(struct partition_queues *queues, const struct sink *sink, uint64_t now_ms,
                            struct error *error) {
    bool has_failed = false;
    size_t nonempty_count = 0;
    for (size_t i = 0; i < queues->nonempty_count; i++) {
        uint32_t partition_handle = queues->nonempty_ids[i];
        struct partition_queue *queue = &queues->queues[partition_handle];
        if (!has_failed) has_failed = !flush_queue(queues, queue, sink, now_ms, error);
        if (queue->head) queues->nonempty_ids[nonempty_count++] = partition_handle;
    }
    queues->nonempty_count = nonempty_count;
    return !has_failed;
}

bool partition_queues_handle_report(struct partition_queues *queues, struct tracked_record *record, bool is_stored,
                                    uint64_t now_ms) {
    struct partition_queue *queue = &queues->queues[record->partition_handle];
    assert(record->is_in_flight && queue->in_flight_count > 0);
    record->is_in_flight = false;
    queue->in_flight_count--;
    queues->in_flight_count--;
    queue->pipelining_deadline_ms = is_stored ? now_ms + PRODUCER_STATE_TTL_MS : 0;
    if (is_stored || queue->has_failed) return false;
    queue->has_failed = true;
    return true;
}

void partition_queues_clear(struct partition_queues *queues) {
    free(queues->queues);
    free(queues->nonempty_ids);
    *queues = (struct partition_queues){};
}
