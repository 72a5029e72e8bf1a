#include "walrelay/source/leader_term.h"

#include <assert.h>
#include <poll.h>

#include "walrelay/postgres/server.h"

constexpr uint64_t STANDBY_RETRY_INTERVAL_MS = 200;
constexpr uint64_t SOCKET_CHECK_INTERVAL_MS = 50;
/* A standby queries the slot's holder only once in this many attempts. */
constexpr unsigned ATTEMPTS_PER_HOLDER_QUERY = 25;
/* The session of a relay that has just exited can hold the slot until its backend has exited too. */
constexpr unsigned MAX_DROP_SLOT_ATTEMPTS = 10;

void leader_term_init(struct leader_term *term, struct worker_group *workers, const struct source_config *config) {
    *term = (struct leader_term){
        .config = config,
        .loop = worker_group_get_loop(workers),
        .worker = worker_create(workers),
        .auxiliary = auxiliary_connection_create(workers, config->connection, &term->address),
        .resolver = {.config = config},
        .state = {.slot = term->identity.slot, .catalog = &term->catalog},
    };
}

void leader_term_free(struct leader_term *term) {
    assert(!term->connection);
    auxiliary_connection_destroy(term->auxiliary);
    worker_close(term->worker, nullptr, nullptr);
    table_resolver_free(&term->resolver);
}

enum poll_result leader_term_poll_acquire(struct leader_term *term, task_function *acquire, void *context,
                                          struct source_identity *identity, struct error *error) {
    uint64_t now_ms = uv_now(term->loop);
    if (now_ms < term->next_acquire_ms) return POLL_PENDING;
    enum poll_result result = worker_poll_operation(term->worker, &term->acquire_task, acquire, context, error);
    if (result == POLL_FAILED && error->kind == ERROR_STANDBY) {
        term->next_acquire_ms = now_ms + STANDBY_RETRY_INTERVAL_MS;
        return POLL_STALLED;
    }
    if (result != POLL_DONE) return result;
    term->state.has_nothing_to_send = term->identity.has_nothing_to_send || term->config->is_dry_run;
    term->next_ping_ms = now_ms + LEADER_PING_INTERVAL_MS;
    *identity = term->identity;
    return POLL_DONE;
}

static bool run_ping(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    return leader_term_ping_server(context, error);
}

/* libpq may close the socket on the worker's thread, so the loop cannot watch it with a handle. */
static bool is_socket_closed(const struct connection *connection) {
    struct pollfd descriptor = {.fd = connection_get_socket(connection), .events = POLLRDHUP};
    return poll(&descriptor, 1, 0) > 0;
}

/* A ping on a closed socket fails with the reason that the server gave. */
static bool is_ping_due(struct leader_term *term, uint64_t now_ms) {
    if (now_ms < term->next_socket_check_ms) return false;
    term->next_socket_check_ms = now_ms + SOCKET_CHECK_INTERVAL_MS;
    if (!worker_is_idle(term->worker)) return false;
    return now_ms >= term->next_ping_ms || is_socket_closed(term->connection);
}

bool leader_term_keep_alive(struct leader_term *term, struct error *error) {
    uint64_t now_ms = uv_now(term->loop);
    auxiliary_connection_close_if_expired(term->auxiliary);
    if (!term->ping_task && !is_ping_due(term, now_ms)) return true;
    enum poll_result result = worker_poll_operation(term->worker, &term->ping_task, run_ping, term, error);
    if (result == POLL_DONE) term->next_ping_ms = now_ms + LEADER_PING_INTERVAL_MS;
    return result != POLL_FAILED;
}

bool leader_term_end(struct leader_term *term) {
    task_release(term->acquire_task);
    task_release(term->ping_task);
    term->acquire_task = nullptr;
    term->ping_task = nullptr;
    bool is_auxiliary_idle = auxiliary_connection_reset(term->auxiliary);
    if (!worker_is_idle(term->worker)) return false;
    connection_close(term->connection);
    term->connection = nullptr;
    if (!is_auxiliary_idle) return false;

    term->address = (struct server_address){};
    term->identity = (struct source_identity){};
    term->state.backend_pid = 0;
    term->state.has_nothing_to_send = false;
    term->slot = (struct slot_status){};
    catalog_free(&term->catalog);
    unsent_ranges_free(&term->unsent_ranges);
    term->standby_attempt_count = 0;
    buffer_free(&term->holder_description);
    return true;
}

bool leader_term_try_lock(struct leader_term *term, struct error *error) {
    const char *slot_name = term->identity.slot;
    if (!term->state.backend_pid &&
        !leader_lock_try_acquire(term->connection, slot_name, &term->state.backend_pid, error))
        return false;
    if (slot_query_status(term->connection, slot_name, &term->slot, error)) return true;
    return error_set_default_cause(error, CAUSE_SLOT);
}

bool leader_term_is_leader(const struct leader_term *term) {
    return term->state.backend_pid && !term->slot.is_active;
}

bool leader_term_set_standby_error(struct leader_term *term, enum run_mode run_mode, struct error *error) {
    const char *slot_name = term->identity.slot;
    bool should_query_holder = term->standby_attempt_count % ATTEMPTS_PER_HOLDER_QUERY == 0;
    term->standby_attempt_count++;
    if (should_query_holder &&
        !server_describe_slot_holder(term->connection, slot_name, true, &term->holder_description, error))
        return false;

    bool should_give_up = run_mode == RUN_MODE_DROP_SLOT && term->standby_attempt_count > MAX_DROP_SLOT_ATTEMPTS;
    error_set(error, should_give_up ? ERROR_ACTION_REQUIRED : ERROR_STANDBY, "slot \"%s\" is held by %s", slot_name,
              buffer_get_string(&term->holder_description));
    bool is_one_shot = run_mode != RUN_MODE_RELAY || term->config->should_stop_when_caught_up;
    if (is_one_shot) error_set_hint(error, "Stop the relay or connector that uses it.");
    return false;
}

bool leader_term_ping_server(struct leader_term *term, struct error *error) {
    return connection_execute(term->connection, "keep the leader lock", SQL("SELECT"), error);
}

/* The next term's gap check reports what happened to the slot. */
bool leader_term_check_slot_unchanged(const struct leader_term *term, struct error *error) {
    struct slot_status status;
    if (!slot_query_status(term->connection, term->identity.slot, &status, error)) return false;
    if (status.state == SLOT_HEALTHY && !status.is_active && status.confirmed_lsn == term->slot.confirmed_lsn)
        return true;
    error_set(error, ERROR_TRANSIENT, "slot \"%s\" was taken, moved or lost while this relay was not streaming from it",
              term->identity.slot);
    return error_set_default_cause(error, CAUSE_SLOT);
}
