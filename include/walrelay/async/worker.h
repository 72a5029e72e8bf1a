/* The only way to run blocking work off a libuv loop.
 *
 * A worker runs its tasks in submission order on one thread, which starts on demand and exits when idle. Each blocking
 * resource (a connection, a Kafka client) has its own worker, so a server that hangs delays nothing else. A group
 * holds the workers of one loop, and wakes that loop when a task finishes.
 *
 * Loop thread only, unless a function says otherwise. Only worker_group_destroy waits. */
#pragma once

#include <uv.h>

#include "walrelay/async/cancel_token.h"
#include "walrelay/base/error.h"
#include "walrelay/base/poll_result.h"

struct worker_group;
struct worker;
struct task;

/* Runs on the worker's thread. Returns false and sets `error` on failure. It may use `context`, the worker's own
 * resource and immutable objects; the loop thread must not touch what it writes until task_poll has reported. */
typedef bool task_function(void *context, const struct cancel_token *cancel_token, struct error *error);
/* Runs on the loop thread or on the worker's thread, so it must not release anything that the loop shares. */
typedef void free_function(void *resource);

/* Adds one handle to `loop`. Worker threads log with the log context of the calling thread. */
[[nodiscard]] [[gnu::returns_nonnull]] struct worker_group *worker_group_create(uv_loop_t *loop);
[[nodiscard]] uv_loop_t *worker_group_get_loop(const struct worker_group *group);
/* Makes the loop run an iteration. Any thread; does nothing after worker_group_close. */
void worker_group_wake_loop(struct worker_group *group);
/* Closes the group's handle, so that the loop can end. Idempotent. Workers can still be closed afterwards. */
void worker_group_close(struct worker_group *group);
/* Call after the loop has ended, every worker was closed and every task released. Waits up to `timeout_ms` for the
 * threads to exit. Returns false when one is still blocked in a call that cannot be cancelled (getaddrinfo, for
 * example): the caller must then not free anything that tasks borrow, such as the configuration. */
[[nodiscard]] bool worker_group_destroy(struct worker_group *group, uint64_t timeout_ms);

[[nodiscard]] [[gnu::returns_nonnull]] struct worker *worker_create(struct worker_group *group);
/* The token that each task receives. It is reset between tasks, and stays valid, but cancelled, while worker_close
 * frees the resource, so a connection that only this worker uses can keep it. */
[[nodiscard]] const struct cancel_token *worker_get_cancel_token(const struct worker *worker);
/* True when no task is queued or running. The loop thread may then use the worker's resource. */
[[nodiscard]] bool worker_is_idle(const struct worker *worker);
/* Cancels every task and invalidates `worker`; accepts nullptr. Calls `free_resource(resource)`, unless it is nullptr,
 * on the worker's thread after the last task has returned, so it may block. Every task must still be released. */
void worker_close(struct worker *worker, free_function *free_resource, void *resource);

/* Queues `run(context)`. The task owns `context` and passes it to `free_context` once it is released and not running;
 * with a nullptr `free_context`, `context` must be part of the worker's resource. The token expires `timeout_ms` after
 * the task starts, or never with NO_TIMEOUT. */
[[nodiscard]] [[gnu::returns_nonnull]] struct task *worker_submit_task(struct worker *worker, task_function *run,
                                                                       void *context, free_function *free_context,
                                                                       uint64_t timeout_ms);
/* POLL_PENDING until the task has returned; then, at every call, POLL_DONE or POLL_FAILED with the task's error. */
[[nodiscard]] enum poll_result task_poll(const struct task *task, struct error *error);
/* The `context` that was submitted. */
[[nodiscard]] void *task_get_context(const struct task *task);
/* Cancels the task's token; the task is still polled and released. One that has not started fails without running. */
void task_cancel(struct task *task);
/* Cancels the task unless it has finished, and invalidates `task`. Accepts nullptr. */
void task_release(struct task *task);

/* For a repeated operation whose `context` is part of the worker's resource. Submits it when `*task` is nullptr, and
 * polls it. With any result but POLL_PENDING it releases the task and resets `*task`, so the next call runs it again.
 */
[[nodiscard]] enum poll_result worker_poll_operation(struct worker *worker, struct task **task, task_function *run,
                                                     void *context, struct error *error);
