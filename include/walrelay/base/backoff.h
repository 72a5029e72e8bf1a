/* Exponential backoff between retries. The caller owns the state and supplies the time. Not thread-safe. */
#pragma once

#include "walrelay/base/error.h"

struct retry_config {
    uint64_t min_delay_ms;     /* the first delay after a transient error */
    uint64_t max_delay_ms;     /* the limit up to which that delay doubles */
    uint64_t blocked_delay_ms; /* the fixed delay after an error that requires an operator's action */
};

/* A zero-initialised backoff allows an attempt immediately; zero it again after a success. */
struct backoff {
    uint64_t delay_ms;        /* the current delay for transient errors */
    uint64_t next_attempt_ms; /* the time of the next attempt */
};

/* Records an attempt that failed with `cause` at `now_ms`, and schedules the next one. */
static inline void backoff_schedule_retry(struct backoff *backoff, const struct error *cause,
                                          const struct retry_config *config, uint64_t now_ms) {
    backoff->delay_ms = min_u64(max_u64(2 * backoff->delay_ms, config->min_delay_ms), config->max_delay_ms);
    backoff->next_attempt_ms = now_ms + (error_requires_action(cause) ? config->blocked_delay_ms : backoff->delay_ms);
}

/* True when the next attempt is due at `now_ms`. */
static inline bool backoff_is_elapsed(const struct backoff *backoff, uint64_t now_ms) {
    return now_ms >= backoff->next_attempt_ms;
}
