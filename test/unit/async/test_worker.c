#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/suite.h"
#include "walrelay/async/worker.h"

/* Only a failing test waits this long. */
constexpr uint64_t TEST_TIMEOUT_MS = 60'000;

struct fixture {
    uv_loop_t loop;
    struct worker_group *group;
    struct worker *worker;
};

/* What the tasks of one test record. */
struct observations {
    uv_sem_t task_started;
    uv_sem_t task_may_return;
    atomic_int run_count;
    atomic_int free_count;
    atomic_int run_count_when_freed;
};

static void open_fixture(struct fixture *fixture, struct observations *observations) {
    assert_int_equal(uv_loop_init(&fixture->loop), 0);
    fixture->group = worker_group_create(&fixture->loop);
    fixture->worker = worker_create(fixture->group);
    *observations = (struct observations){};
    uv_sem_init(&observations->task_started, 0);
    uv_sem_init(&observations->task_may_return, 0);
}

static void close_loop(struct fixture *fixture) {
    worker_group_close(fixture->group);
    uv_run(&fixture->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&fixture->loop), 0);
}

static void close_fixture(struct fixture *fixture) {
    worker_close(fixture->worker, nullptr, nullptr);
    close_loop(fixture);
    assert_true(worker_group_destroy(fixture->group, TEST_TIMEOUT_MS));
}

/* The loop has no timer, so this returns only if a finished task wakes it. */
static enum poll_result wait_for_task(struct fixture *fixture, const struct task *task, struct error *error) {
    while (task_poll(task, error) == POLL_PENDING) uv_run(&fixture->loop, UV_RUN_ONCE);
    return task_poll(task, error);
}

static bool count_run(void *context, const struct cancel_token *, struct error *) {
    struct observations *observations = context;
    observations->run_count++;
    return true;
}

static bool block_until_cancelled(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct observations *observations = context;
    uv_sem_post(&observations->task_started);
    cancel_token_sleep(cancel_token, TEST_TIMEOUT_MS);
    observations->run_count++;
    return cancel_token_check(cancel_token, "sleep", error);
}

static bool block_ignoring_cancellation(void *context, const struct cancel_token *, struct error *) {
    struct observations *observations = context;
    uv_sem_post(&observations->task_started);
    uv_sem_wait(&observations->task_may_return);
    observations->run_count++;
    return true;
}

static void count_free(void *resource) {
    struct observations *observations = resource;
    observations->run_count_when_freed = observations->run_count;
    observations->free_count++;
}

static void test_tasks_run_in_submission_order(void **) {
    struct fixture fixture;
    struct observations observations;
    struct error error;
    open_fixture(&fixture, &observations);
    struct task *first =
        worker_submit_task(fixture.worker, block_ignoring_cancellation, &observations, nullptr, NO_TIMEOUT);
    struct task *second = worker_submit_task(fixture.worker, count_run, &observations, nullptr, NO_TIMEOUT);
    uv_sem_wait(&observations.task_started);
    assert_false(worker_is_idle(fixture.worker));
    assert_int_equal(observations.run_count, 0);

    uv_sem_post(&observations.task_may_return);
    assert_int_equal(wait_for_task(&fixture, second, &error), POLL_DONE);
    assert_int_equal(task_poll(first, &error), POLL_DONE);
    assert_true(worker_is_idle(fixture.worker));
    task_release(first);
    task_release(second);
    close_fixture(&fixture);
}

static void test_blocked_worker_delays_no_other_worker(void **) {
    struct fixture fixture;
    struct observations observations;
    struct error error;
    open_fixture(&fixture, &observations);
    /* More than the four threads of libuv's pool. */
    struct worker *blocked_workers[8];
    struct task *blocked_tasks[COUNT_OF(blocked_workers)];
    for (size_t i = 0; i < COUNT_OF(blocked_workers); i++) {
        blocked_workers[i] = worker_create(fixture.group);
        blocked_tasks[i] =
            worker_submit_task(blocked_workers[i], block_until_cancelled, &observations, nullptr, NO_TIMEOUT);
        uv_sem_wait(&observations.task_started);
    }
    struct task *task = worker_submit_task(fixture.worker, count_run, &observations, nullptr, NO_TIMEOUT);
    assert_int_equal(wait_for_task(&fixture, task, &error), POLL_DONE);
    assert_int_equal(observations.run_count, 1);
    task_release(task);
    for (size_t i = 0; i < COUNT_OF(blocked_workers); i++) {
        worker_close(blocked_workers[i], nullptr, nullptr);
        task_release(blocked_tasks[i]);
    }
    close_fixture(&fixture);
}

static void test_cancellation_affects_only_its_task(void **) {
    struct fixture fixture;
    struct observations observations;
    struct error error;
    open_fixture(&fixture, &observations);
    struct task *running =
        worker_submit_task(fixture.worker, block_until_cancelled, &observations, nullptr, NO_TIMEOUT);
    struct task *queued = worker_submit_task(fixture.worker, count_run, &observations, nullptr, NO_TIMEOUT);
    struct task *last = worker_submit_task(fixture.worker, count_run, &observations, nullptr, NO_TIMEOUT);
    uv_sem_wait(&observations.task_started);
    task_cancel(queued);
    task_cancel(running);

    assert_int_equal(wait_for_task(&fixture, last, &error), POLL_DONE);
    assert_int_equal(task_poll(queued, &error), POLL_FAILED);
    assert_int_equal(task_poll(running, &error), POLL_FAILED);
    assert_error(&error, ERROR_TRANSIENT, "cannot sleep: the operation was cancelled", "");
    assert_int_equal(error.code, ERROR_CODE_CANCELLED);
    assert_int_equal(observations.run_count, 2);
    task_release(running);
    task_release(queued);
    task_release(last);
    close_fixture(&fixture);
}

static void test_deadline_fails_task_with_timeout_code(void **) {
    struct fixture fixture;
    struct observations observations;
    struct error error;
    open_fixture(&fixture, &observations);
    struct task *task = worker_submit_task(fixture.worker, block_until_cancelled, &observations, nullptr, 5);
    assert_int_equal(wait_for_task(&fixture, task, &error), POLL_FAILED);
    assert_int_equal(error.code, ERROR_CODE_TIMEOUT);
    assert_false(cancel_token_is_cancelled(worker_get_cancel_token(fixture.worker)));
    task_release(task);
    close_fixture(&fixture);
}

static void test_context_and_resource_are_freed_after_released_task_returns(void **) {
    struct fixture fixture;
    struct observations observations;
    open_fixture(&fixture, &observations);
    struct task *task =
        worker_submit_task(fixture.worker, block_ignoring_cancellation, &observations, count_free, NO_TIMEOUT);
    uv_sem_wait(&observations.task_started);
    task_release(task);
    worker_close(fixture.worker, count_free, &observations);
    close_loop(&fixture);
    assert_false(worker_group_destroy(fixture.group, 1));
    assert_int_equal(observations.free_count, 0);

    uv_sem_post(&observations.task_may_return);
    assert_true(worker_group_destroy(fixture.group, TEST_TIMEOUT_MS));
    assert_int_equal(observations.free_count, 2);
    assert_int_equal(observations.run_count_when_freed, 1);
}

static void test_polled_operation_runs_again_after_its_result(void **) {
    struct fixture fixture;
    struct observations observations;
    struct error error;
    open_fixture(&fixture, &observations);
    struct task *task = nullptr;
    for (int expected_run_count = 1; expected_run_count <= 3; expected_run_count++) {
        while (worker_poll_operation(fixture.worker, &task, count_run, &observations, &error) == POLL_PENDING)
            uv_run(&fixture.loop, UV_RUN_ONCE);
        assert_null(task);
        assert_int_equal(observations.run_count, expected_run_count);
    }
    close_fixture(&fixture);
}

static void test_wait_for_fd_distinguishes_input_timeout_and_cancellation(void **) {
    int pipe_fds[2];
    assert_int_equal(pipe(pipe_fds), 0);
    struct cancel_token *token = cancel_token_create();
    assert_int_equal(cancel_token_wait_for_fd(token, pipe_fds[0], POLLIN, 1), WAIT_TIMEOUT);
    cancel_token_cancel(token);
    assert_int_equal(cancel_token_wait_for_fd(token, pipe_fds[0], POLLIN, NO_TIMEOUT), WAIT_CANCELLED);
    cancel_token_reset(token, NO_TIMEOUT);
    assert_int_equal(write(pipe_fds[1], "x", 1), 1);
    assert_int_equal(cancel_token_wait_for_fd(token, pipe_fds[0], POLLIN, NO_TIMEOUT), WAIT_READY);
    assert_int_equal(cancel_token_wait_for_fd(nullptr, pipe_fds[0], POLLIN, NO_TIMEOUT), WAIT_READY);
    cancel_token_destroy(token);
    close(pipe_fds[0]);
    close(pipe_fds[1]);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_tasks_run_in_submission_order);
    SUITE_ADD(&suite, test_blocked_worker_delays_no_other_worker);
    SUITE_ADD(&suite, test_cancellation_affects_only_its_task);
    SUITE_ADD(&suite, test_deadline_fails_task_with_timeout_code);
    SUITE_ADD(&suite, test_context_and_resource_are_freed_after_released_task_returns);
    SUITE_ADD(&suite, test_polled_operation_runs_again_after_its_result);
    SUITE_ADD(&suite, test_wait_for_fd_distinguishes_input_timeout_and_cancellation);
    return suite_run(&suite, "worker");
}
