#include "checkpoint_worker.h"

#include <stdlib.h>

/* The input and output of one attempt. Its task owns it, so that an attempt can be abandoned while it runs. */
struct attempt {
    struct checkpoint_store store;
    struct source_identity identity;
    struct checkpoint checkpoint;
    struct buffer source_state; /* the memory of `checkpoint.source_state` */
};

struct checkpoint_worker {
    struct worker *worker;
    uv_loop_t *loop;
    const struct retry_config *retry;

    struct attempt request; /* copied for each attempt; after a load, it holds the result */
    bool is_loaded;
    bool is_storing;
    bool is_reader_open;
    bool is_connected;

    struct task *task;         /* the running attempt, or nullptr */
    struct task *cleanup_task; /* closes clients; it is kept, because releasing it would cancel it */
    struct backoff backoff;
    struct error last_error; /* of the current operation's last attempt; or ERROR_NONE */
};

static void set_checkpoint(struct attempt *attempt, const struct checkpoint *checkpoint) {
    buffer_reset(&attempt->source_state);
    buffer_append(&attempt->source_state, checkpoint->source_state);
    attempt->checkpoint = *checkpoint;
    if (checkpoint->source_state.ptr) attempt->checkpoint.source_state = buffer_get_slice(&attempt->source_state);
}

static struct attempt *copy_attempt(const struct attempt *original) {
    struct attempt *attempt = memory_allocate(1, sizeof *attempt);
    *attempt = (struct attempt){.store = original->store, .identity = original->identity};
    set_checkpoint(attempt, &original->checkpoint);
    return attempt;
}

static void free_attempt(void *context) {
    struct attempt *attempt = context;
    buffer_free(&attempt->source_state);
    free(attempt);
}

/* These run on the worker, and their context is an attempt. */

static bool run_load(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct attempt *attempt = context;
    struct checkpoint_store store = attempt->store;
    store.ops->bind_source(store.self, &attempt->identity);
    return store.ops->load_checkpoint(store.self, nullptr, &attempt->checkpoint, &attempt->source_state, cancel_token,
                                      error);
}

static bool run_store(void *context, const struct cancel_token *cancel_token, struct error *error) {
    const struct attempt *attempt = context;
    return attempt->store.ops->store_checkpoint(attempt->store.self, &attempt->checkpoint, cancel_token, error);
}

static bool run_close_reader(void *context, const struct cancel_token *, struct error *) {
    const struct attempt *attempt = context;
    attempt->store.ops->close_reader(attempt->store.self);
    return true;
}

static bool run_disconnect(void *context, const struct cancel_token *, struct error *) {
    const struct attempt *attempt = context;
    attempt->store.ops->disconnect(attempt->store.self);
    return true;
}

static struct task *submit_attempt(const struct checkpoint_worker *worker, task_function *run) {
    return worker_submit_task(worker->worker, run, copy_attempt(&worker->request), free_attempt, NO_TIMEOUT);
}

static void submit_cleanup(struct checkpoint_worker *worker, task_function *run) {
    task_release(worker->cleanup_task);
    worker->cleanup_task = submit_attempt(worker, run);
}

void checkpoint_worker_clear_error(struct checkpoint_worker *worker) {
    error_clear(&worker->last_error);
    worker->backoff = (struct backoff){};
}

/* Starts an attempt when one is due. After a success, `request.checkpoint` is that of the attempt. */
static enum poll_result poll_attempts(struct checkpoint_worker *worker, task_function *run, struct error *error) {
    uint64_t now_ms = uv_now(worker->loop);
    if (!worker->task && backoff_is_elapsed(&worker->backoff, now_ms)) {
        worker->task = submit_attempt(worker, run);
        worker->is_connected = true;
    }
    enum poll_result result = worker->task ? task_poll(worker->task, &worker->last_error) : POLL_PENDING;
    if (result == POLL_DONE) {
        const struct attempt *attempt = task_get_context(worker->task);
        set_checkpoint(&worker->request, &attempt->checkpoint);
        checkpoint_worker_clear_error(worker);
    }
    if (result == POLL_FAILED) {
        /* The sink's producer validates the configuration, so a file that it names has changed since then. */
        if (worker->last_error.kind == ERROR_USAGE) worker->last_error.kind = ERROR_ACTION_REQUIRED;
        backoff_schedule_retry(&worker->backoff, &worker->last_error, worker->retry, now_ms);
    }
    if (result != POLL_PENDING) {
        task_release(worker->task);
        worker->task = nullptr;
    }
    if (worker->last_error.kind == ERROR_NONE) return result;
    *error = worker->last_error;
    return POLL_STALLED;
}

enum poll_result checkpoint_worker_poll_load(struct checkpoint_worker *worker, const struct source_identity *identity,
                                             struct checkpoint *stored, struct error *error) {
    if (!worker->is_loaded) {
        worker->request.identity = *identity;
        enum poll_result result = poll_attempts(worker, run_load, error);
        if (result != POLL_DONE) return result;
        worker->is_loaded = true;
        worker->is_reader_open = true;
    }
    *stored = worker->request.checkpoint;
    return POLL_DONE;
}

enum poll_result checkpoint_worker_poll_store(struct checkpoint_worker *worker, const struct checkpoint *checkpoint,
                                              struct error *error) {
    if (!worker->is_storing) set_checkpoint(&worker->request, checkpoint);
    enum poll_result result = poll_attempts(worker, run_store, error);
    worker->is_storing = result != POLL_DONE;
    /* Destroying the consumer joins its threads, which must not delay the term's first checkpoint. */
    if (result != POLL_PENDING && worker->is_reader_open) {
        worker->is_reader_open = false;
        submit_cleanup(worker, run_close_reader);
    }
    return result;
}

void checkpoint_worker_reset(struct checkpoint_worker *worker) {
    task_release(worker->task);
    worker->task = nullptr;
    if (worker->is_connected) submit_cleanup(worker, run_disconnect);
    worker->is_loaded = false;
    worker->is_storing = false;
    worker->is_reader_open = false;
    worker->is_connected = false;
    checkpoint_worker_clear_error(worker);
}

struct checkpoint_worker *checkpoint_worker_create(struct worker_group *workers, const struct retry_config *retry,
                                                   struct checkpoint_store store) {
    struct checkpoint_worker *worker = memory_allocate(1, sizeof *worker);
    worker->worker = worker_create(workers);
    worker->loop = worker_group_get_loop(workers);
    worker->retry = retry;
    worker->request.store = store;
    return worker;
}

void checkpoint_worker_destroy(struct checkpoint_worker *worker) {
    if (!worker) return;
    task_release(worker->task);
    task_release(worker->cleanup_task);
    worker_close(worker->worker, worker->request.store.ops->destroy, worker->request.store.self);
    buffer_free(&worker->request.source_state);
    free(worker);
}
