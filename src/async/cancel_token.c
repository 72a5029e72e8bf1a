#include "walrelay/async/cancel_token.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/base/memory.h"

constexpr uint64_t NO_DEADLINE = UINT64_MAX;

struct cancel_token {
    int event_fd;             /* readable exactly while `is_cancelled` is set */
    atomic_bool is_cancelled; /* lets a check avoid a system call */
    _Atomic uint64_t deadline_ms;
    _Atomic uint64_t timeout_ms; /* the duration that `deadline_ms` was computed from, for the error message */
};

static uint64_t compute_deadline_ms(uint64_t timeout_ms) {
    return timeout_ms == NO_TIMEOUT ? NO_DEADLINE : clock_get_monotonic_ms() + timeout_ms;
}

struct cancel_token *cancel_token_create(void) {
    int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0) {
        log_message(LOG_LEVEL_ERROR, "cannot create an eventfd: %s", strerror(errno));
        abort();
    }
    struct cancel_token *token = memory_allocate(1, sizeof *token);
    token->event_fd = event_fd;
    token->deadline_ms = NO_DEADLINE;
    return token;
}

void cancel_token_destroy(struct cancel_token *token) {
    if (!token) return;
    close(token->event_fd);
    free(token);
}

void cancel_token_cancel(struct cancel_token *token) {
    if (!atomic_exchange(&token->is_cancelled, true)) eventfd_write(token->event_fd, 1);
}

void cancel_token_reset(struct cancel_token *token, uint64_t timeout_ms) {
    eventfd_t counter;
    if (atomic_exchange(&token->is_cancelled, false)) eventfd_read(token->event_fd, &counter);
    token->timeout_ms = timeout_ms;
    token->deadline_ms = compute_deadline_ms(timeout_ms);
}

bool cancel_token_is_cancelled(const struct cancel_token *token) {
    if (!token) return false;
    if (token->is_cancelled) return true;
    uint64_t deadline_ms = token->deadline_ms;
    return deadline_ms != NO_DEADLINE && clock_get_monotonic_ms() >= deadline_ms;
}

bool cancel_token_check(const struct cancel_token *token, const char *operation, struct error *error) {
    if (!cancel_token_is_cancelled(token)) return true;
    if (token->is_cancelled) {
        error_set(error, ERROR_TRANSIENT, "cannot %s: the operation was cancelled", operation);
        error_set_code(error, ERROR_CODE_CANCELLED);
        return false;
    }
    error_set(error, ERROR_TRANSIENT, "cannot %s: timed out after %" PRIu64 " ms", operation, token->timeout_ms);
    error_set_code(error, ERROR_CODE_TIMEOUT);
    return false;
}

enum wait_result cancel_token_wait_for_fd(const struct cancel_token *token, int fd, short events, uint64_t timeout_ms) {
    uint64_t call_deadline_ms = compute_deadline_ms(timeout_ms);
    uint64_t deadline_ms = token ? min_u64(call_deadline_ms, token->deadline_ms) : call_deadline_ms;
    /* poll ignores a negative descriptor. */
    struct pollfd descriptors[] = {{.fd = fd, .events = events}, {.fd = cancel_token_get_fd(token), .events = POLLIN}};
    while (!cancel_token_is_cancelled(token)) {
        uint64_t now_ms = clock_get_monotonic_ms();
        if (now_ms >= call_deadline_ms) return WAIT_TIMEOUT;
        int poll_timeout_ms = (int)min_u64(max_u64(deadline_ms, now_ms) - now_ms, INT_MAX);
        if (poll(descriptors, COUNT_OF(descriptors), poll_timeout_ms) > 0 && descriptors[0].revents) return WAIT_READY;
    }
    return WAIT_CANCELLED;
}

bool cancel_token_sleep(const struct cancel_token *token, uint64_t duration_ms) {
    if (duration_ms == 0) return !cancel_token_is_cancelled(token);
    return cancel_token_wait_for_fd(token, -1, 0, duration_ms) == WAIT_TIMEOUT;
}

int cancel_token_get_fd(const struct cancel_token *token) {
    return token ? token->event_fd : -1;
}
