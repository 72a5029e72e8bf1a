/* Interrupts blocking calls. A token is an eventfd and an optional deadline, polled beside the caller's own socket.
 *
 * All functions may be called from any thread. Those that take a const token accept nullptr, which is never cancelled.
 */
#pragma once

#include <stdint.h>

#include "walrelay/base/error.h"

constexpr uint64_t NO_TIMEOUT = 0;

struct cancel_token;

enum wait_result {
    WAIT_READY,     /* the descriptor has one of the requested events, an error or a hang-up */
    WAIT_TIMEOUT,   /* `timeout_ms` of this call elapsed */
    WAIT_CANCELLED, /* the token was cancelled or its deadline passed */
};

/* Aborts when the process has no file descriptor left. */
[[nodiscard]] [[gnu::returns_nonnull]] struct cancel_token *cancel_token_create(void);
/* Accepts nullptr. No thread may be waiting on `token`. */
void cancel_token_destroy(struct cancel_token *token);

/* Ends current and future waits until cancel_token_reset. Async-signal-safe. */
void cancel_token_cancel(struct cancel_token *token);
/* Clears a cancellation and sets the deadline to `timeout_ms` from now, or to none with NO_TIMEOUT. Must not run
 * concurrently with cancel_token_cancel. */
void cancel_token_reset(struct cancel_token *token, uint64_t timeout_ms);

/* True after cancel_token_cancel, and once the deadline has passed. */
[[nodiscard]] bool cancel_token_is_cancelled(const struct cancel_token *token);
/* Returns true while the token is not cancelled. Otherwise sets an ERROR_TRANSIENT with ERROR_CODE_CANCELLED or
 * ERROR_CODE_TIMEOUT, whose message is "cannot <operation>: ...". */
[[nodiscard]] bool cancel_token_check(const struct cancel_token *token, const char *operation, struct error *error);

/* Blocks until `fd` has one of poll(2)'s `events`, for at most `timeout_ms` (or NO_TIMEOUT). */
[[nodiscard]] enum wait_result cancel_token_wait_for_fd(const struct cancel_token *token, int fd, short events,
                                                        uint64_t timeout_ms);
/* Blocks for `duration_ms`. Returns false when it was cancelled first. */
bool cancel_token_sleep(const struct cancel_token *token, uint64_t duration_ms);
/* The eventfd, for a library that runs its own poll. It is readable after cancel_token_cancel, but not when only the
 * deadline has passed. Returns -1 for nullptr. */
[[nodiscard]] int cancel_token_get_fd(const struct cancel_token *token);
