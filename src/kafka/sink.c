#include "walrelay/kafka/sink.h"

#include <assert.h>
#include <stdlib.h>

#include "checkpoint_worker.h"
#include "error_mapping.h"
#include "producer_internal.h"
#include "secrets_watcher.h"
#include "topic_resolver.h"
#include "walrelay/kafka/user_properties.h"

/* Longer than socket.connection.setup.timeout.ms, so that librdkafka reports a failed connection attempt first. */
constexpr uint64_t UNRESPONSIVE_TIMEOUT_MS = 12'000;

enum sink_state {
    SINK_CLOSED,
    SINK_CREATING_PRODUCER,   /* the worker owns `producer` */
    SINK_ACTIVE,              /* the loop thread uses `producer`, which may still be connecting */
    SINK_DRAINING,            /* as SINK_ACTIVE, but closing: waits for the worker's current task */
    SINK_DESTROYING_PRODUCER, /* the worker owns `producer` and `resolver` */
};

/* The state that lives as long as one producer. It is zeroed when the sink closes. */
struct producer_state {
    struct source_identity identity; /* the input of create_task */
    uint64_t secrets_hash;           /* an output of create_task */
    struct kafka_producer *producer;
    struct topic_resolver resolver;
    bool is_connected;
    struct checkpoint checkpoint; /* the output of connect_task, or the input of commit_task */
    struct buffer source_state;   /* the memory of `checkpoint.source_state` */

    /* Each is nullptr unless its operation is in progress. */
    struct task *create_task;
    struct task *connect_task;
    struct task *commit_task;
    struct task *destroy_task;

    struct error request_error;     /* why the last connection attempt or topic lookup failed; or ERROR_NONE */
    uint64_t unresponsive_since_ms; /* 0 unless requests time out while librdkafka reports no error */
};

struct kafka_sink {
    const struct kafka_config *config;
    const struct retry_config *retry;
    struct worker_group *workers;
    uv_loop_t *loop;
    struct worker *worker;
    /* At most one of these two is present. */
    struct checkpoint_store store; /* used on `worker`, by a transactional sink */
    struct checkpoint_worker *checkpoint_worker;
    struct secrets_watcher secrets_watcher;

    enum sink_state state;
    bool has_created_producer;  /* at least once, which proves that the configuration was valid */
    uint64_t batch_limit_bytes; /* passed from each producer to the next; see producer_options */
    struct producer_state current;
};

/* The tasks. They run on the worker, and their context is the sink. librdkafka's calls cannot be cancelled, but each
 * has a timeout. */

static bool run_create_producer(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                                struct error *error) {
    struct kafka_sink *sink = context;
    struct producer_state *current = &sink->current;
    struct producer_options options = {
        .config = sink->config,
        .batch_limit_bytes = sink->batch_limit_bytes,
        .workers = sink->workers,
    };
    if (sink->store.ops) options.transactional_id = sink->store.ops->bind_source(sink->store.self, &current->identity);
    /* The hash is computed first, so that a file which changes during creation counts as changed. */
    current->secrets_hash = user_properties_hash_secrets(sink->config);
    current->producer = kafka_producer_create(&options, error);
    return current->producer != nullptr;
}

static bool run_connect(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct kafka_sink *sink = context;
    struct producer_state *current = &sink->current;
    if (!kafka_client_wait_for_broker(&current->producer->client, error)) return false;
    if (!sink->store.ops) return true;
    /* load_checkpoint initialises transactions, which fences other producers. A closing sink must not do that. */
    if (!cancel_token_check(cancel_token, "start transactions", error)) return false;
    bool is_loaded = sink->store.ops->load_checkpoint(sink->store.self, current->producer, &current->checkpoint,
                                                      &current->source_state, cancel_token, error);
    sink->store.ops->disconnect(sink->store.self);
    return is_loaded;
}

static bool run_commit(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct kafka_sink *sink = context;
    struct producer_state *current = &sink->current;
    const struct checkpoint *checkpoint = checkpoint_exists(&current->checkpoint) ? &current->checkpoint : nullptr;
    return sink->store.ops->commit_checkpoint(sink->store.self, current->producer, checkpoint, error);
}

static bool run_destroy_producer(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                                 [[maybe_unused]] struct error *error) {
    struct kafka_sink *sink = context;
    topic_resolver_free(&sink->current.resolver);
    kafka_producer_destroy(sink->current.producer);
    return true;
}

/* librdkafka keeps using an unresponsive connection for a minute, whereas a new producer opens new connections. Returns
 * true when requests have timed out without a reported error for UNRESPONSIVE_TIMEOUT_MS. */
static bool check_unresponsive_timeout(struct kafka_sink *sink) {
    struct producer_state *current = &sink->current;
    if (current->request_error.kind != ERROR_TRANSIENT || kafka_producer_get_client_error(current->producer)) {
        current->unresponsive_since_ms = 0;
        return false;
    }
    uint64_t now_ms = uv_now(sink->loop);
    if (current->unresponsive_since_ms == 0) current->unresponsive_since_ms = now_ms;
    return now_ms - current->unresponsive_since_ms >= UNRESPONSIVE_TIMEOUT_MS;
}

/* Reads the producer's next report. If the producer has a client error and a secret file has changed, returns
 * REPORT_FATAL, so that the core creates a producer with the new secrets. A producer without an error is kept, because
 * replacing it could duplicate the records in flight. */
static enum report_kind poll_producer(struct kafka_sink *sink, void **opaque, struct error *error) {
    struct kafka_producer *producer = sink->current.producer;
    enum report_kind kind = kafka_producer_read_report(producer, opaque, error);
    if (kind != REPORT_NONE) return kind;
    bool has_deferred_error = producer->deferred_error.kind != ERROR_NONE;
    if (!has_deferred_error && !kafka_producer_get_client_error(producer)) return REPORT_NONE;
    enum secrets_check_result result =
        secrets_watcher_poll_check(&sink->secrets_watcher, has_deferred_error, uv_now(sink->loop));
    if (result == SECRETS_UNCHANGED) kafka_producer_apply_deferred_error(producer);
    if (result != SECRETS_CHANGED) return REPORT_NONE;
    error_set(error, ERROR_TRANSIENT, "a file with Kafka's secrets or certificates has changed; reconnecting");
    return REPORT_FATAL;
}

static enum poll_result poll_producer_creation(struct kafka_sink *sink, const struct source_identity *identity,
                                               struct error *error) {
    struct producer_state *current = &sink->current;
    if (sink->state == SINK_CLOSED) {
        current->identity = *identity;
        sink->state = SINK_CREATING_PRODUCER;
    }
    enum poll_result result =
        worker_poll_operation(sink->worker, &current->create_task, run_create_producer, sink, error);
    if (result == POLL_PENDING) return POLL_PENDING;
    if (result == POLL_FAILED) {
        /* The configuration has worked before, so a file that it names has changed, and an operator can fix that. */
        if (sink->has_created_producer) error->kind = ERROR_ACTION_REQUIRED;
        sink->state = SINK_CLOSED;
        return POLL_FAILED;
    }

    current->resolver = (struct topic_resolver){
        .config = sink->config,
        .retry = sink->retry,
        .producer = current->producer,
        .worker = sink->worker,
        .request_error = &current->request_error,
    };
    secrets_watcher_set_baseline(&sink->secrets_watcher, current->secrets_hash);
    sink->has_created_producer = true;
    sink->state = SINK_ACTIVE;
    return POLL_DONE;
}

/* A transient failure is retried with the same producer, at the next call. */
static enum poll_result poll_connection(struct kafka_sink *sink, struct error *error) {
    struct producer_state *current = &sink->current;
    void *unused_opaque;
    if (poll_producer(sink, &unused_opaque, error) == REPORT_FATAL) return POLL_FAILED;
    enum poll_result result =
        worker_poll_operation(sink->worker, &current->connect_task, run_connect, sink, &current->request_error);
    if (result == POLL_DONE) {
        kafka_producer_clear_client_error(current->producer);
        error_clear(&current->request_error);
        return POLL_DONE;
    }

    enum poll_result wait_result = kafka_producer_get_connect_error(current->producer, &current->request_error, error);
    if (check_unresponsive_timeout(sink)) return POLL_FAILED;
    if (result == POLL_PENDING) return wait_result;
    /* After a failure, the transaction state of a producer that has initialised transactions is unknown. */
    if (current->producer->are_transactions_initialized || error_requires_action(&current->request_error))
        return POLL_FAILED;
    return wait_result;
}

static enum poll_result poll_producer_ready(struct kafka_sink *sink, const struct source_identity *identity,
                                            struct error *error) {
    if (sink->current.is_connected) return POLL_DONE;
    if (sink->state == SINK_CLOSED || sink->state == SINK_CREATING_PRODUCER) {
        enum poll_result result = poll_producer_creation(sink, identity, error);
        if (result != POLL_DONE) return result;
    }
    assert(sink->state == SINK_ACTIVE);
    enum poll_result result = poll_connection(sink, error);
    if (result != POLL_DONE) return result;
    sink->current.is_connected = true;
    /* The load may have failed only because the brokers were unreachable. */
    if (sink->checkpoint_worker) checkpoint_worker_clear_error(sink->checkpoint_worker);
    return POLL_DONE;
}

static enum poll_result open_sink(void *self, const struct source_identity *identity, struct checkpoint *stored,
                                  struct error *error) {
    struct kafka_sink *sink = self;
    if (identity->has_nothing_to_send) return POLL_DONE;
    enum poll_result result = poll_producer_ready(sink, identity, error);
    if (!stored || result == POLL_FAILED) return result;
    if (!sink->checkpoint_worker) {
        if (result == POLL_DONE) *stored = sink->current.checkpoint;
        return result;
    }
    if (result == POLL_DONE) return checkpoint_worker_poll_load(sink->checkpoint_worker, identity, stored, error);

    /* The load runs while the producer connects. Until then the producer's error is reported, which is more specific.
     */
    struct checkpoint ignored_checkpoint;
    struct error ignored_error;
    (void)checkpoint_worker_poll_load(sink->checkpoint_worker, identity, &ignored_checkpoint, &ignored_error);
    return result;
}

static enum poll_result select_partition(void *self, const struct record *record, struct position position,
                                         uint32_t *partition_handle, struct error *error) {
    struct kafka_sink *sink = self;
    assert(sink->state == SINK_ACTIVE);
    return topic_resolver_select_partition(&sink->current.resolver, record, position, uv_now(sink->loop),
                                           partition_handle, error);
}

static bool prefetch_topic(void *self, const struct record *record) {
    struct kafka_sink *sink = self;
    assert(sink->state == SINK_ACTIVE);
    return topic_resolver_prefetch_topic(&sink->current.resolver, record);
}

static struct topic_partition get_topic_partition(const struct kafka_sink *sink, uint32_t partition_handle) {
    const struct topic_cache *cache = &sink->current.resolver.cache;
    assert(sink->state == SINK_ACTIVE && partition_handle < cache->partition_id_count);
    return cache->partitions[partition_handle];
}

static enum poll_result send_record(void *self, const struct record *record, uint32_t partition_handle, void *opaque,
                                    struct error *error) {
    struct kafka_sink *sink = self;
    struct topic_partition target = get_topic_partition(sink, partition_handle);
    return kafka_producer_send_record(sink->current.producer, target.topic->handle, target.partition, record, opaque,
                                      error);
}

static enum report_kind read_report(void *self, void **opaque, struct error *error) {
    struct kafka_sink *sink = self;
    if (sink->state != SINK_ACTIVE) return REPORT_NONE;
    if (!check_unresponsive_timeout(sink)) return poll_producer(sink, opaque, error);
    *error = sink->current.request_error;
    error_clear(&sink->current.request_error);
    return REPORT_FATAL;
}

static enum poll_result commit_transaction(void *self, const struct checkpoint *checkpoint, struct error *error) {
    struct kafka_sink *sink = self;
    struct producer_state *current = &sink->current;
    assert(sink->state == SINK_ACTIVE && sink->store.ops);
    if (!current->commit_task) {
        current->checkpoint = checkpoint ? *checkpoint : (struct checkpoint){};
        buffer_reset(&current->source_state);
        buffer_append(&current->source_state, current->checkpoint.source_state);
        current->checkpoint.source_state = buffer_get_slice(&current->source_state);
    }
    return worker_poll_operation(sink->worker, &current->commit_task, run_commit, sink, error);
}

static enum poll_result store_checkpoint(void *self, const struct checkpoint *checkpoint, struct error *error) {
    const struct kafka_sink *sink = self;
    assert(sink->checkpoint_worker);
    return checkpoint_worker_poll_store(sink->checkpoint_worker, checkpoint, error);
}

static void get_partition_error(void *self, uint32_t partition_handle, struct error *error) {
    const struct kafka_sink *sink = self;
    struct topic_partition target = get_topic_partition(sink, partition_handle);
    const struct error *client_error = kafka_producer_get_client_error(sink->current.producer);
    if (client_error) {
        *error = *client_error;
        return;
    }
    kafka_set_unacknowledged_error(error, rd_kafka_topic_name(target.topic->handle), target.partition);
}

static void purge_queue(void *self) {
    struct kafka_sink *sink = self;
    if (sink->state == SINK_ACTIVE) kafka_producer_purge(sink->current.producer, false);
}

/* A released task that has started runs to its end. One that is still queued never runs. */
static void release_tasks(struct producer_state *current) {
    task_release(current->create_task);
    task_release(current->connect_task);
    task_release(current->commit_task);
    current->create_task = nullptr;
    current->connect_task = nullptr;
    current->commit_task = nullptr;
    topic_resolver_cancel_lookup(&current->resolver);
}

static void discard_reports(struct kafka_producer *producer) {
    void *ignored_opaque;
    struct error ignored_error;
    while (kafka_producer_read_report(producer, &ignored_opaque, &ignored_error) != REPORT_NONE) continue;
}

static bool close_sink(void *self) {
    struct kafka_sink *sink = self;
    struct producer_state *current = &sink->current;
    if (sink->checkpoint_worker) checkpoint_worker_reset(sink->checkpoint_worker);
    if (sink->state == SINK_CLOSED) return true;
    if (sink->state == SINK_CREATING_PRODUCER) {
        release_tasks(current);
        sink->state = SINK_DESTROYING_PRODUCER;
    }
    if (sink->state == SINK_ACTIVE) {
        release_tasks(current);
        kafka_producer_purge(current->producer, true);
        sink->state = SINK_DRAINING;
    }
    if (sink->state == SINK_DRAINING) {
        if (!worker_is_idle(sink->worker)) {
            /* A commit in progress returns only after the reports of its records have been read. */
            discard_reports(current->producer);
            return false;
        }
        sink->batch_limit_bytes = current->producer->next_batch_limit_bytes;
        sink->state = SINK_DESTROYING_PRODUCER;
    }

    struct error ignored_error;
    if (worker_poll_operation(sink->worker, &current->destroy_task, run_destroy_producer, sink, &ignored_error) ==
        POLL_PENDING)
        return false;
    buffer_free(&current->source_state);
    *current = (struct producer_state){};
    sink->state = SINK_CLOSED;
    return true;
}

static void destroy_sink(void *self) {
    struct kafka_sink *sink = self;
    assert(sink->state == SINK_CLOSED);
    secrets_watcher_free(&sink->secrets_watcher);
    worker_close(sink->worker, nullptr, nullptr);
    if (sink->store.ops) sink->store.ops->destroy(sink->store.self);
    checkpoint_worker_destroy(sink->checkpoint_worker);
    free(sink);
}

static const struct sink_ops kafka_sink_ops = {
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
    .destroy = destroy_sink,
};

struct sink kafka_sink_create(struct worker_group *workers, const struct kafka_config *config,
                              const struct retry_config *retry, struct checkpoint_store store) {
    struct kafka_sink *sink = memory_allocate(1, sizeof *sink);
    *sink = (struct kafka_sink){
        .config = config,
        .retry = retry,
        .workers = workers,
        .loop = worker_group_get_loop(workers),
        .worker = worker_create(workers),
    };
    if (config->is_exactly_once)
        sink->store = store;
    else if (store.ops)
        sink->checkpoint_worker = checkpoint_worker_create(workers, retry, store);
    secrets_watcher_init(&sink->secrets_watcher, workers, config);
    return (struct sink){.self = sink, .ops = &kafka_sink_ops};
}
