#include "walrelay/async/worker.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/base/memory.h"

/* Longer than the interval of every periodic task of a busy pipeline, so that those reuse their thread. */
constexpr uint64_t IDLE_THREAD_TIMEOUT_MS = 10'000;
constexpr uint64_t NANOSECONDS_PER_MS = 1'000'000;

struct worker_group {
    uv_loop_t *loop;
    uv_async_t wakeup;
    const char *log_context;
    /* Guards the fields below, and the queue and flags of every worker and task of the group. */
    uv_mutex_t mutex;
    uv_cond_t thread_exited;
    size_t thread_count;
    bool is_closed;
    /* Each exiting thread joins the one that exited before it, and worker_group_destroy joins the last. Unlike
     * detaching, this ensures that thread-local destructors of libraries have run before the process exits. */
    uv_thread_t last_exited_thread;
    bool has_exited_thread;
};

struct worker {
    struct worker_group *group;
    struct cancel_token *cancel_token;
    uv_cond_t queue_changed;
    struct task *queue; /* tasks that have not started, oldest first */
    struct task *running_task;
    atomic_size_t unfinished_task_count;
    bool has_thread;
    bool is_closed;
    free_function *free_resource;
    void *resource;
};

struct task {
    struct worker_group *group;
    struct worker *worker; /* valid only until the task has finished */
    struct task *next;
    task_function *run;
    void *context;
    free_function *free_context;
    uint64_t timeout_ms;
    bool is_cancelled;
    bool is_released;
    atomic_bool is_finished; /* publishes `has_succeeded`, `error` and the task's output to the loop thread */
    bool has_succeeded;
    struct error error;
};

struct worker_group *worker_group_create(uv_loop_t *loop) {
    struct worker_group *group = memory_allocate(1, sizeof *group);
    group->loop = loop;
    group->log_context = log_get_context();
    uv_async_init(loop, &group->wakeup, nullptr);
    uv_mutex_init(&group->mutex);
    uv_cond_init(&group->thread_exited);
    return group;
}

uv_loop_t *worker_group_get_loop(const struct worker_group *group) {
    return group->loop;
}

void worker_group_wake_loop(struct worker_group *group) {
    uv_mutex_lock(&group->mutex);
    if (!group->is_closed) uv_async_send(&group->wakeup);
    uv_mutex_unlock(&group->mutex);
}

void worker_group_close(struct worker_group *group) {
    uv_mutex_lock(&group->mutex);
    if (!group->is_closed) uv_close((uv_handle_t *)&group->wakeup, nullptr);
    group->is_closed = true;
    uv_mutex_unlock(&group->mutex);
}

bool worker_group_destroy(struct worker_group *group, uint64_t timeout_ms) {
    assert(group->is_closed);
    uint64_t deadline_ms = clock_get_monotonic_ms() + timeout_ms;
    uv_mutex_lock(&group->mutex);
    while (group->thread_count > 0) {
        uint64_t now_ms = clock_get_monotonic_ms();
        if (now_ms >= deadline_ms) break;
        uv_cond_timedwait(&group->thread_exited, &group->mutex, (deadline_ms - now_ms) * NANOSECONDS_PER_MS);
    }
    bool has_threads = group->thread_count > 0;
    uv_mutex_unlock(&group->mutex);
    if (has_threads) return false;

    if (group->has_exited_thread) uv_thread_join(&group->last_exited_thread);
    uv_cond_destroy(&group->thread_exited);
    uv_mutex_destroy(&group->mutex);
    free(group);
    return true;
}

static void destroy_task(struct task *task) {
    if (task->free_context) task->free_context(task->context);
    free(task);
}

static void destroy_worker(struct worker *worker) {
    if (worker->free_resource) worker->free_resource(worker->resource);
    cancel_token_destroy(worker->cancel_token);
    uv_cond_destroy(&worker->queue_changed);
    free(worker);
}

/* Worker thread, with the group's mutex locked. Unlocks the mutex while the task runs. */
static void run_next_task(struct worker *worker) {
    struct worker_group *group = worker->group;
    struct task *task = worker->queue;
    LL_DELETE(worker->queue, task);
    worker->running_task = task;
    cancel_token_reset(worker->cancel_token, task->timeout_ms);
    if (task->is_cancelled || worker->is_closed) cancel_token_cancel(worker->cancel_token);
    uv_mutex_unlock(&group->mutex);

    if (cancel_token_check(worker->cancel_token, "start a task", &task->error))
        task->has_succeeded = task->run(task->context, worker->cancel_token, &task->error);

    uv_mutex_lock(&group->mutex);
    worker->running_task = nullptr;
    if (!worker->is_closed) cancel_token_reset(worker->cancel_token, NO_TIMEOUT);
    if (task->is_released) {
        uv_mutex_unlock(&group->mutex);
        destroy_task(task);
        uv_mutex_lock(&group->mutex);
        worker->unfinished_task_count--;
    } else {
        /* In this order, so that the worker is idle by the time task_poll reports its last task. */
        worker->unfinished_task_count--;
        task->is_finished = true;
    }
    if (!group->is_closed) uv_async_send(&group->wakeup);
}

/* Worker thread, with the group's mutex locked. Returns false when the thread should exit. */
static bool wait_for_task(struct worker *worker) {
    while (!worker->queue && !worker->is_closed) {
        uint64_t timeout_ns = IDLE_THREAD_TIMEOUT_MS * NANOSECONDS_PER_MS;
        if (uv_cond_timedwait(&worker->queue_changed, &worker->group->mutex, timeout_ns) == UV_ETIMEDOUT) break;
    }
    return worker->queue != nullptr;
}

static void record_thread_exit(struct worker_group *group) {
    uv_mutex_lock(&group->mutex);
    uv_thread_t previous_thread = group->last_exited_thread;
    bool has_previous_thread = group->has_exited_thread;
    group->last_exited_thread = uv_thread_self();
    group->has_exited_thread = true;
    group->thread_count--;
    uv_cond_signal(&group->thread_exited);
    uv_mutex_unlock(&group->mutex);
    if (has_previous_thread) uv_thread_join(&previous_thread);
}

static void run_worker_thread(void *argument) {
    struct worker *worker = argument;
    struct worker_group *group = worker->group;
    log_set_context(group->log_context);

    uv_mutex_lock(&group->mutex);
    while (wait_for_task(worker)) run_next_task(worker);
    worker->has_thread = false;
    bool is_closed = worker->is_closed;
    uv_mutex_unlock(&group->mutex);

    if (is_closed) destroy_worker(worker);
    record_thread_exit(group);
}

/* With the group's mutex locked. Aborts when the system has no thread left, as an allocation does without memory. */
static void wake_or_start_thread(struct worker *worker) {
    if (worker->has_thread) {
        uv_cond_signal(&worker->queue_changed);
        return;
    }
    uv_thread_t thread;
    int status = uv_thread_create(&thread, run_worker_thread, worker);
    if (status != 0) {
        log_message(LOG_LEVEL_ERROR, "cannot start a worker thread: %s", uv_strerror(status));
        abort();
    }
    worker->has_thread = true;
    worker->group->thread_count++;
}

struct worker *worker_create(struct worker_group *group) {
    struct worker *worker = memory_allocate(1, sizeof *worker);
    worker->group = group;
    worker->cancel_token = cancel_token_create();
    uv_cond_init(&worker->queue_changed);
    return worker;
}

const struct cancel_token *worker_get_cancel_token(const struct worker *worker) {
    return worker->cancel_token;
}

bool worker_is_idle(const struct worker *worker) {
    return worker->unfinished_task_count == 0;
}

void worker_close(struct worker *worker, free_function *free_resource, void *resource) {
    if (!worker) return;
    struct worker_group *group = worker->group;
    uv_mutex_lock(&group->mutex);
    assert(!worker->is_closed);
    worker->is_closed = true;
    worker->free_resource = free_resource;
    worker->resource = resource;
    cancel_token_cancel(worker->cancel_token);
    bool needs_thread = worker->has_thread || free_resource;
    if (needs_thread) wake_or_start_thread(worker);
    uv_mutex_unlock(&group->mutex);
    if (!needs_thread) destroy_worker(worker);
}

struct task *worker_submit_task(struct worker *worker, task_function *run, void *context, free_function *free_context,
                                uint64_t timeout_ms) {
    struct task *task = memory_allocate(1, sizeof *task);
    task->group = worker->group;
    task->worker = worker;
    task->run = run;
    task->context = context;
    task->free_context = free_context;
    task->timeout_ms = timeout_ms;

    uv_mutex_lock(&worker->group->mutex);
    assert(!worker->is_closed);
    LL_APPEND(worker->queue, task);
    worker->unfinished_task_count++;
    wake_or_start_thread(worker);
    uv_mutex_unlock(&worker->group->mutex);
    return task;
}

enum poll_result task_poll(const struct task *task, struct error *error) {
    if (!task->is_finished) return POLL_PENDING;
    if (task->has_succeeded) return POLL_DONE;
    *error = task->error;
    return POLL_FAILED;
}

void *task_get_context(const struct task *task) {
    return task->context;
}

/* With the group's mutex locked. */
static void cancel_unfinished_task(struct task *task) {
    if (task->is_finished) return;
    task->is_cancelled = true;
    if (task->worker->running_task == task) cancel_token_cancel(task->worker->cancel_token);
}

void task_cancel(struct task *task) {
    uv_mutex_lock(&task->group->mutex);
    cancel_unfinished_task(task);
    uv_mutex_unlock(&task->group->mutex);
}

void task_release(struct task *task) {
    if (!task) return;
    struct worker_group *group = task->group;
    uv_mutex_lock(&group->mutex);
    cancel_unfinished_task(task);
    task->is_released = true;
    bool is_finished = task->is_finished;
    uv_mutex_unlock(&group->mutex);
    /* Otherwise the worker's thread destroys the task. */
    if (is_finished) destroy_task(task);
}

enum poll_result worker_poll_operation(struct worker *worker, struct task **task, task_function *run, void *context,
                                       struct error *error) {
    if (!*task) *task = worker_submit_task(worker, run, context, nullptr, NO_TIMEOUT);
    enum poll_result result = task_poll(*task, error);
    if (result == POLL_PENDING) return result;
    task_release(*task);
    *task = nullptr;
    return result;
}
