#include "walrelay/postgres/auxiliary_connection.h"

#include <stdlib.h>

#include "walrelay/async/clock.h"

constexpr uint64_t MAX_CONNECTION_AGE_MS = 5'000;

struct auxiliary_connection {
    const struct connection_config *config;
    const struct server_address *address;
    struct worker *worker;
    /* Separate from the worker's token, so that one cancellation covers the tasks of every module. */
    struct cancel_token *cancel_token;
    /* These two belong to the worker's thread unless the worker is idle. */
    struct connection *connection;
    uint64_t connect_time_ms;
};

struct auxiliary_connection *auxiliary_connection_create(struct worker_group *workers,
                                                         const struct connection_config *config,
                                                         const struct server_address *address) {
    struct auxiliary_connection *auxiliary = memory_allocate(1, sizeof *auxiliary);
    *auxiliary = (struct auxiliary_connection){
        .config = config,
        .address = address,
        .worker = worker_create(workers),
        .cancel_token = cancel_token_create(),
    };
    return auxiliary;
}

static void close_connection(struct auxiliary_connection *auxiliary) {
    connection_close(auxiliary->connection);
    auxiliary->connection = nullptr;
}

static void free_auxiliary_connection(void *resource) {
    struct auxiliary_connection *auxiliary = resource;
    close_connection(auxiliary);
    cancel_token_destroy(auxiliary->cancel_token);
    free(auxiliary);
}

void auxiliary_connection_destroy(struct auxiliary_connection *auxiliary) {
    if (!auxiliary) return;
    cancel_token_cancel(auxiliary->cancel_token);
    worker_close(auxiliary->worker, free_auxiliary_connection, auxiliary);
}

struct worker *auxiliary_connection_get_worker(const struct auxiliary_connection *auxiliary) {
    return auxiliary->worker;
}

const struct cancel_token *auxiliary_connection_get_cancel_token(const struct auxiliary_connection *auxiliary) {
    return auxiliary->cancel_token;
}

bool auxiliary_connection_is_usable(const struct auxiliary_connection *auxiliary) {
    return auxiliary->connection && connection_is_idle(auxiliary->connection);
}

static bool is_expired(const struct auxiliary_connection *auxiliary) {
    return clock_get_monotonic_ms() - auxiliary->connect_time_ms >= MAX_CONNECTION_AGE_MS;
}

struct connection *auxiliary_connection_acquire(struct auxiliary_connection *auxiliary, struct error *error) {
    /* A task that was still queued when the term ended must not send its statements. */
    if (!cancel_token_check(auxiliary->cancel_token, "connect to PostgreSQL", error)) return nullptr;
    if (auxiliary_connection_is_usable(auxiliary) && !is_expired(auxiliary)) return auxiliary->connection;
    close_connection(auxiliary);
    auxiliary->connection = connection_open(auxiliary->config, auxiliary->address, auxiliary->cancel_token, error);
    auxiliary->connect_time_ms = clock_get_monotonic_ms();
    return auxiliary->connection;
}

void auxiliary_connection_close_if_expired(struct auxiliary_connection *auxiliary) {
    if (!worker_is_idle(auxiliary->worker)) return;
    if (auxiliary->connection && is_expired(auxiliary)) close_connection(auxiliary);
}

bool auxiliary_connection_reset(struct auxiliary_connection *auxiliary) {
    if (!worker_is_idle(auxiliary->worker)) {
        cancel_token_cancel(auxiliary->cancel_token);
        return false;
    }
    close_connection(auxiliary);
    cancel_token_reset(auxiliary->cancel_token, NO_TIMEOUT);
    return true;
}
