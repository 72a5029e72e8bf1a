#include "simulation.h"

constexpr uint64_t PRODUCER_STATE_EXPIRY_MS = 35'000;

bool broker_is_up(const struct simulation *simulation) {
    return simulation->now_ms >= simulation->broker.down_until_ms;
}

struct simulated_producer *broker_create_producer(struct simulation *simulation) {
    struct simulated_producer *producer = nullptr;
    for (size_t i = 0; i < MAX_PRODUCERS && (!producer || producer->is_in_use); i++) {
        struct simulated_producer *candidate = &simulation->broker.producers[i];
        if (!candidate->is_in_use || candidate->is_abandoned) producer = candidate;
    }
    assert(producer);
    *producer = (struct simulated_producer){.is_in_use = true};
    return producer;
}

void broker_commit_transaction(struct simulation *simulation) {
    struct broker *broker = &simulation->broker;
    struct position position = broker->requested_checkpoint.checkpoint.position;
    TRACE(simulation, "commit at %" PRIu64 "+%" PRIu64, position.commit_lsn, position.ordinal);
    checker_check_transaction(simulation, broker->uncommitted, broker->uncommitted_count);
    for (size_t i = 0; i < broker->uncommitted_count; i++) checker_record_arrival(simulation, broker->uncommitted[i]);
    if (position_has_lsn(position)) checkpoint_topic_append(simulation, &broker->requested_checkpoint);
    broker->uncommitted_count = 0;
    broker->is_commit_requested = false;
}

void broker_fence_producers(struct simulation *simulation, struct simulated_producer *producer) {
    struct broker *broker = &simulation->broker;
    if (broker->is_commit_requested && draw_one_in(simulation, 2)) {
        simulation_record_coverage(simulation, COVERAGE_UNKNOWN_COMMIT, broker->epoch);
        broker_commit_transaction(simulation);
    }
    broker->uncommitted_count = 0;
    broker->is_commit_requested = false;
    producer->epoch = ++broker->epoch;
    TRACE(simulation, "epoch %" PRIu64, broker->epoch);
}

static void append_record(struct simulation *simulation, struct record_delivery delivery) {
    struct broker *broker = &simulation->broker;
    if (!simulation->parameters.is_exactly_once)
        checker_record_arrival(simulation, delivery);
    else if (broker->uncommitted_count < MAX_UNCOMMITTED_RECORDS)
        broker->uncommitted[broker->uncommitted_count++] = delivery;
    else
        simulation_report_violation(simulation, "stalled: a transaction never ends");
}

/* Returns the error kind with which the broker rejects the next `batch_size` records of `queue`, or ERROR_NONE. */
static enum error_kind validate_batch(struct simulation *simulation, const struct simulated_producer *producer,
                                      const struct producer_queue *queue, size_t batch_size) {
    if (simulation->parameters.is_exactly_once && producer->epoch != simulation->broker.epoch) {
        if (!producer->is_abandoned) simulation_record_coverage(simulation, COVERAGE_FENCED, producer->epoch);
        return ERROR_TRANSIENT;
    }
    for (size_t i = 0; i < batch_size; i++) {
        struct record_delivery delivery =
            queue->ring[(queue->answered_count + i) % MAX_PRODUCER_QUEUE_CAPACITY].delivery;
        const struct outbox_row *row = &simulation->outbox.rows[delivery.id];
        if (simulation->broker.topics[outbox_row_get_topic(row, delivery.index)] == TOPIC_DENIED)
            return ERROR_ACTION_REQUIRED;
        if (!outbox_row_has_defect(row, delivery.index, DEFECT_REJECTED)) continue;
        if (batch_size > 1) simulation_record_coverage(simulation, COVERAGE_REJECTED_BATCH, batch_size);
        return ERROR_UNDELIVERABLE;
    }
    bool is_out_of_sequence = queue->has_broker_state && queue->expected_sequence != queue->answered_count;
    return is_out_of_sequence || should_inject_failure(simulation) ? ERROR_TRANSIENT : ERROR_NONE;
}

static void answer_batch(struct simulation *simulation, struct simulated_producer *producer,
                         struct producer_queue *queue) {
    size_t batch_size = 1 + draw_below(simulation, queue->transmitted_count - queue->answered_count);
    enum error_kind error_kind = validate_batch(simulation, producer, queue, batch_size);
    enum report_kind report = error_kind == ERROR_NONE ? REPORT_STORED : REPORT_FAILED;
    if (report == REPORT_STORED && should_inject_failure(simulation)) {
        report = REPORT_UNVERIFIED;
        simulation_record_coverage(simulation, COVERAGE_UNVERIFIED_REPORT, batch_size);
    }
    bool is_written = report == REPORT_STORED;
    if (is_written) {
        if (producer->is_abandoned) simulation_record_coverage(simulation, COVERAGE_LATE_REQUEST, batch_size);
        queue->has_broker_state = true;
        queue->expected_sequence = queue->answered_count + batch_size;
        /* A request can time out although it was written. */
        if (should_inject_failure(simulation)) {
            report = REPORT_FAILED;
            error_kind = ERROR_TRANSIENT;
        }
    }
    for (size_t i = 0; i < batch_size; i++) {
        struct produce_request *request = &queue->ring[queue->answered_count++ % MAX_PRODUCER_QUEUE_CAPACITY];
        request->report = report;
        request->error_kind = error_kind;
        producer->unanswered_count--;
        if (is_written) append_record(simulation, request->delivery);
    }
}

static void transmit_records(struct simulation *simulation, struct producer_queue *queue) {
    bool is_idle = queue->reported_count == queue->transmitted_count;
    if (is_idle && queue->has_broker_state && simulation->now_ms - queue->last_report_ms >= PRODUCER_STATE_EXPIRY_MS) {
        simulation_record_coverage(simulation, COVERAGE_PRODUCER_STATE_EXPIRED, queue->transmitted_count);
        queue->has_broker_state = false;
    }
    queue->transmitted_count = queue->enqueued_count;
}

static void serve_queue(struct simulation *simulation, struct simulated_producer *producer,
                        struct producer_queue *queue) {
    bool can_transmit = !producer->is_abandoned && !producer->is_purged;
    if (can_transmit && queue->transmitted_count < queue->enqueued_count && should_progress(simulation))
        transmit_records(simulation, queue);
    while (queue->answered_count < queue->transmitted_count) {
        /* The requests of an abandoned producer are delayed, so that they can arrive after those of its successor. */
        bool should_answer = producer->is_abandoned ? draw_one_in(simulation, 12) : should_progress(simulation);
        if (!should_answer) return;
        answer_batch(simulation, producer, queue);
    }
}

void broker_run_tick(struct simulation *simulation) {
    if (!broker_is_up(simulation)) return;
    for (size_t i = 0; i < MAX_PRODUCERS; i++) {
        struct simulated_producer *producer = &simulation->broker.producers[i];
        for (size_t partition = 0; partition < PARTITION_COUNT && producer->unanswered_count > 0; partition++)
            serve_queue(simulation, producer, &producer->queues[partition]);
        if (producer->is_abandoned && producer->unanswered_count == 0) producer->is_in_use = false;
    }
}
