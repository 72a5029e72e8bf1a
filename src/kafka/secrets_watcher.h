/* Detects that a file with Kafka's secrets or certificates has changed. librdkafka reconnects with the secrets that its
 * client was created with, so only a new producer uses the new files. The sink owns the watcher, which reads the files
 * on a worker of its own. Loop thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/kafka/kafka_config.h"

struct secrets_watcher {
    const struct kafka_config *config;
    struct worker *worker;
    struct task *task;     /* the check in progress, or nullptr */
    uint64_t secrets_hash; /* of the files as they were last seen */
    uint64_t next_check_ms;
};

/* Borrows `workers` and `config`. */
void secrets_watcher_init(struct secrets_watcher *watcher, struct worker_group *workers,
                          const struct kafka_config *config);
/* Frees the contents of `watcher`, and does not wait for a check in progress. */
void secrets_watcher_free(struct secrets_watcher *watcher);

/* Sets the result of user_properties_hash_secrets with which later checks are compared. */
void secrets_watcher_set_baseline(struct secrets_watcher *watcher, uint64_t secrets_hash);

enum secrets_check_result {
    SECRETS_CHECK_PENDING, /* No check has finished since the last call. */
    SECRETS_UNCHANGED,
    SECRETS_CHANGED, /* Returned once for each change. */
};

/* Starts a check of the files if none is running and either `is_urgent` is set or the last one began a second ago. */
[[nodiscard]] enum secrets_check_result secrets_watcher_poll_check(struct secrets_watcher *watcher, bool is_urgent,
                                                                   uint64_t now_ms);
