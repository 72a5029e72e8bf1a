/* The simulated Kafka cluster, and the requests that each producer sends to it. */
#pragma once

#include "checkpoint_topic.h"
#include "walrelay/model/sink.h"

struct simulation;

constexpr size_t MAX_PRODUCERS = 6;
constexpr size_t MAX_PRODUCER_QUEUE_CAPACITY = 16;
constexpr size_t MAX_UNCOMMITTED_RECORDS = 4 * MAX_RECORDS_PER_CHANGE * MAX_ROWS;

enum topic_state { TOPIC_WRITABLE, TOPIC_MISSING, TOPIC_DENIED };

/* One record in a producer's queue, and the broker's response to it. */
struct produce_request {
    struct record_delivery delivery;
    void *opaque;
    enum report_kind report;
    enum error_kind error_kind;
};

/* The records of one producer for one partition. Each counter is also the sequence number of the next record at its
 * stage: reported_count <= answered_count <= transmitted_count <= enqueued_count. */
struct producer_queue {
    size_t reported_count;
    size_t answered_count;
    size_t transmitted_count;
    size_t enqueued_count;
    bool has_broker_state; /* Without state for this producer, the broker accepts any sequence number. */
    size_t expected_sequence;
    uint64_t last_report_ms;
    struct produce_request ring[MAX_PRODUCER_QUEUE_CAPACITY];
};

struct simulated_producer {
    bool is_in_use;
    bool is_abandoned;    /* The sink is closed, but transmitted records may still be written. */
    bool is_unresponsive; /* No response reaches the producer. */
    bool is_purged;
    bool has_fatal_error;
    uint64_t epoch;
    size_t unanswered_count;
    struct producer_queue queues[PARTITION_COUNT];
};

struct broker {
    uint64_t down_until_ms;
    enum topic_state topics[TOPIC_COUNT];
    struct simulated_producer producers[MAX_PRODUCERS];

    uint64_t epoch; /* The only transactional producer epoch that is not fenced. */
    struct record_delivery uncommitted[MAX_UNCOMMITTED_RECORDS];
    size_t uncommitted_count;
    bool is_commit_requested;
    struct checkpoint_record requested_checkpoint;
};

/* Returns whether the broker is reachable. */
bool broker_is_up(const struct simulation *simulation);

/* Returns a new producer, in an unused entry or else in that of an abandoned producer. */
struct simulated_producer *broker_create_producer(struct simulation *simulation);

/* Commits or aborts the open transaction, and gives `producer` a new epoch that fences all others. */
void broker_fence_producers(struct simulation *simulation, struct simulated_producer *producer);

/* Completes the requested commit. */
void broker_commit_transaction(struct simulation *simulation);

/* Transmits and answers a random part of the producers' requests. */
void broker_run_tick(struct simulation *simulation);
