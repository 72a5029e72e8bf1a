#include "secrets_watcher.h"

#include <stdlib.h>

#include "walrelay/kafka/user_properties.h"

constexpr uint64_t CHECK_INTERVAL_MS = 1'000;

struct secrets_check {
    const struct kafka_config *config;
    uint64_t secrets_hash; /* the result */
};

/* Runs on the worker. */
static bool run_check(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                      [[maybe_unused]] struct error *error) {
    struct secrets_check *check = context;
    check->secrets_hash = user_properties_hash_secrets(check->config);
    return true;
}

static void release_check(struct secrets_watcher *watcher) {
    task_release(watcher->task);
    watcher->task = nullptr;
}

void secrets_watcher_init(struct secrets_watcher *watcher, struct worker_group *workers,
                          const struct kafka_config *config) {
    *watcher = (struct secrets_watcher){.config = config, .worker = worker_create(workers)};
}

void secrets_watcher_free(struct secrets_watcher *watcher) {
    release_check(watcher);
    worker_close(watcher->worker, nullptr, nullptr);
    watcher->worker = nullptr;
}

void secrets_watcher_set_baseline(struct secrets_watcher *watcher, uint64_t secrets_hash) {
    /* A check in progress may have read the files before the baseline was computed. */
    release_check(watcher);
    watcher->secrets_hash = secrets_hash;
    watcher->next_check_ms = 0;
}

enum secrets_check_result secrets_watcher_poll_check(struct secrets_watcher *watcher, bool is_urgent, uint64_t now_ms) {
    if (!watcher->task) {
        if (!is_urgent && now_ms < watcher->next_check_ms) return SECRETS_CHECK_PENDING;
        struct secrets_check *check = memory_allocate(1, sizeof *check);
        check->config = watcher->config;
        watcher->task = worker_submit_task(watcher->worker, run_check, check, free, NO_TIMEOUT);
        watcher->next_check_ms = now_ms + CHECK_INTERVAL_MS;
        return SECRETS_CHECK_PENDING;
    }

    struct error ignored_error;
    enum poll_result result = task_poll(watcher->task, &ignored_error);
    if (result == POLL_PENDING) return SECRETS_CHECK_PENDING;
    const struct secrets_check *check = task_get_context(watcher->task);
    bool has_changed = result == POLL_DONE && check->secrets_hash != watcher->secrets_hash;
    if (has_changed) watcher->secrets_hash = check->secrets_hash;
    release_check(watcher);
    return has_changed ? SECRETS_CHANGED : SECRETS_UNCHANGED;
}
