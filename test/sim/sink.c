#include "simulation.h"

static enum poll_result poll_broker(struct simulated_sink *sink, struct error *error) {
    if (!should_progress(sink->simulation)) return POLL_PENDING;
    if (broker_is_up(sink->simulation)) return POLL_DONE;
    fail_operation(error, ERROR_TRANSIENT, "Kafka is down");
    return POLL_STALLED;
}

static enum poll_result open_sink(void *self, const struct source_identity *, struct checkpoint *stored,
                                  struct error *error) {
    struct simulated_sink *sink = self;
    struct simulation *simulation = sink->simulation;
    if (!sink->producer) sink->producer = broker_create_producer(simulation);
    enum poll_result result = poll_broker(sink, error);
    if (result != POLL_DONE) return result;
    if (should_inject_failure(simulation)) return fail_operation(error, ERROR_TRANSIENT, "the producer cannot start");
    if (simulation->parameters.is_exactly_once && sink->producer->epoch == 0) {
        broker_fence_producers(simulation, sink->producer);
        return POLL_PENDING;
    }
    if (!stored) return POLL_DONE;
    *stored = checkpoint_topic_load(&simulation->checkpoint_topic);
    sink->loaded_position = stored->position;
    return POLL_DONE;
}

static enum poll_result select_partition(void *self, const struct record *record, struct position,
                                         uint32_t *partition_handle, struct error *error) {
    struct simulated_sink *sink = self;
    struct simulation *simulation = sink->simulation;
    struct record_delivery delivery;
    if (!checker_check_record(simulation, record, &delivery)) return POLL_PENDING;
    const struct outbox_row *row = &simulation->outbox.rows[delivery.id];
    if (outbox_row_has_defect(row, delivery.index, DEFECT_TOO_LARGE))
        return fail_operation(error, ERROR_UNDELIVERABLE, "the record is too large");
    *partition_handle = outbox_row_get_partition(row, delivery.index);
    unsigned topic = outbox_row_get_topic(row, delivery.index);
    if (sink->has_topic_metadata[topic]) return POLL_DONE;
    enum poll_result result = poll_broker(sink, error);
    if (result != POLL_DONE) return result;
    sink->has_topic_metadata[topic] = simulation->broker.topics[topic] != TOPIC_MISSING;
    if (sink->has_topic_metadata[topic]) return POLL_DONE;
    simulation_record_coverage(simulation, COVERAGE_MISSING_TOPIC, topic);
    fail_operation(error, ERROR_ACTION_REQUIRED, "the topic does not exist");
    return POLL_STALLED;
}

static bool prefetch_topic(void *self, const struct record *record) {
    struct simulated_sink *sink = self;
    if (!sink->producer || record->topic.len == 0)
        simulation_report_violation(sink->simulation, "misuse: prefetch_topic without a producer or a topic");
    return !draw_one_in(sink->simulation, 4);
}

static enum poll_result send_record(void *self, const struct record *record, uint32_t partition_handle, void *opaque,
                                    struct error *error) {
    struct simulated_sink *sink = self;
    struct simulation *simulation = sink->simulation;
    struct producer_queue *queue = &sink->producer->queues[partition_handle];
    if (sink->is_committing || sink->producer->is_purged)
        simulation_report_violation(simulation, "misuse: send_record during a commit or after purge_queue");
    if (queue->enqueued_count - queue->reported_count >= simulation->parameters.producer_queue_capacity)
        return POLL_PENDING;
    struct record_delivery delivery;
    if (!checker_check_record(simulation, record, &delivery) || should_inject_failure(simulation))
        return fail_operation(error, ERROR_TRANSIENT, "cannot produce");
    checker_check_resend(simulation, delivery, sink->loaded_position);
    TRACE(simulation, "send %zu.%u from origin %d", delivery.id, delivery.index, delivery.origin);
    queue->ring[queue->enqueued_count++ % MAX_PRODUCER_QUEUE_CAPACITY] =
        (struct produce_request){.delivery = delivery, .opaque = opaque};
    sink->producer->unanswered_count++;
    return POLL_DONE;
}

static enum report_kind read_queue_report(struct simulated_sink *sink, struct producer_queue *queue, void **opaque,
                                          struct error *error) {
    bool is_purged = sink->producer->is_purged && queue->reported_count >= queue->transmitted_count &&
                     queue->reported_count < queue->enqueued_count;
    if (!is_purged && queue->reported_count >= queue->answered_count) return REPORT_NONE;
    const struct produce_request *request = &queue->ring[queue->reported_count++ % MAX_PRODUCER_QUEUE_CAPACITY];
    enum report_kind report = is_purged ? REPORT_FAILED : request->report;
    TRACE(sink->simulation, "report %zu.%u: kind %d, error %d", request->delivery.id, request->delivery.index, report,
          request->error_kind);
    queue->last_report_ms = sink->simulation->now_ms;
    *opaque = request->opaque;
    if (report == REPORT_FAILED)
        fail_operation(error, is_purged ? ERROR_TRANSIENT : request->error_kind, "the batch failed");
    return report;
}

static enum report_kind read_report(void *self, void **opaque, struct error *error) {
    struct simulated_sink *sink = self;
    struct simulated_producer *producer = sink->producer;
    if (!producer || producer->is_unresponsive) return REPORT_NONE;
    if (producer->has_fatal_error) {
        producer->has_fatal_error = false;
        fail_operation(error, ERROR_TRANSIENT, "fatal producer error");
        return REPORT_FATAL;
    }
    size_t first_partition = draw_below(sink->simulation, PARTITION_COUNT);
    for (size_t i = 0; i < PARTITION_COUNT; i++) {
        struct producer_queue *queue = &producer->queues[(first_partition + i) % PARTITION_COUNT];
        enum report_kind report = read_queue_report(sink, queue, opaque, error);
        if (report != REPORT_NONE) return report;
    }
    return REPORT_NONE;
}

static enum poll_result commit_transaction(void *self, const struct checkpoint *checkpoint, struct error *error) {
    struct simulated_sink *sink = self;
    struct simulation *simulation = sink->simulation;
    struct broker *broker = &simulation->broker;
    bool is_fenced = sink->producer->epoch != broker->epoch;
    if (sink->producer->unanswered_count > 0)
        simulation_report_violation(simulation, "misuse: commit_transaction before all reports");
    if (!sink->is_committing && !is_fenced) {
        broker->is_commit_requested = true;
        broker->requested_checkpoint = checkpoint_record_create(checkpoint);
    }
    sink->is_committing = true;
    if (!should_progress(simulation)) return POLL_PENDING;
    if (is_fenced || !broker_is_up(simulation) || sink->producer->is_unresponsive || should_inject_failure(simulation))
        return fail_operation(error, ERROR_TRANSIENT, "cannot commit");
    broker_commit_transaction(simulation);
    sink->is_committing = false;
    return POLL_DONE;
}

static enum poll_result store_checkpoint(void *self, const struct checkpoint *checkpoint, struct error *error) {
    struct simulated_sink *sink = self;
    struct simulation *simulation = sink->simulation;
    const struct parameters *parameters = &simulation->parameters;
    if (!sink->producer || parameters->is_exactly_once || !parameters->has_checkpoint_store)
        simulation_report_violation(simulation, "misuse: store_checkpoint on a sink that cannot store it");
    if (!sink->checkpoint_write) {
        sink->checkpoint_write = checkpoint_topic_start_write(&simulation->checkpoint_topic, checkpoint);
        sink->write_start_ms = simulation->now_ms;
    }
    if (sink->checkpoint_write->state == WRITE_STORED) {
        sink->checkpoint_write->state = WRITE_UNUSED;
        sink->checkpoint_write = nullptr;
        return POLL_DONE;
    }
    if (!simulation->checkpoint_topic.is_denied || !broker_is_up(simulation)) return POLL_PENDING;
    fail_operation(error, ERROR_ACTION_REQUIRED, "the checkpoint topic is denied");
    return POLL_STALLED;
}

static void get_partition_error(void *, uint32_t, struct error *error) {
    fail_operation(error, ERROR_TRANSIENT, "Kafka does not acknowledge");
}

static void purge_queue(void *self) {
    struct simulated_sink *sink = self;
    struct simulated_producer *producer = sink->producer;
    if (producer->is_purged) return;
    for (size_t i = 0; i < PARTITION_COUNT; i++)
        producer->unanswered_count -= producer->queues[i].enqueued_count - producer->queues[i].transmitted_count;
    producer->is_purged = true;
}

void simulated_sink_abandon_producer(struct simulated_sink *sink) {
    if (!sink->producer) return;
    purge_queue(sink);
    sink->producer->is_abandoned = true;
    struct checkpoint_write *write = sink->checkpoint_write;
    if (write) write->state = write->state == WRITE_PENDING ? WRITE_ABANDONED : WRITE_UNUSED;
    *sink = (struct simulated_sink){.simulation = sink->simulation, .loaded_position = sink->loaded_position};
}

static bool close_sink(void *self) {
    struct simulated_sink *sink = self;
    simulated_sink_abandon_producer(sink);
    return should_progress(sink->simulation);
}

struct sink simulated_sink_init(struct simulated_sink *sink, struct simulation *simulation) {
    static const struct sink_ops ops = {
        .open_sink = open_sink,
        .select_partition = select_partition,
        .prefetch_topic = prefetch_topic,
        .send_record = send_record,
        .read_report = read_report,
        .commit_transaction = commit_transaction,
        .store_checkpoint = store_checkpoint,
        .get_partition_error = get_partition_error,
        .purge_queue = purge_queue,
        .close_sink = close_sink,
    };
    *sink = (struct simulated_sink){.simulation = simulation};
    return (struct sink){.self = sink, .ops = &ops};
}
