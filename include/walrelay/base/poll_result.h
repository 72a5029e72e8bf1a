/* The result of a non-blocking operation. The caller repeats the call at every step until the result is POLL_DONE or
 * POLL_FAILED, and the event loop runs a step whenever some state may have changed. */
#pragma once

enum poll_result {
    POLL_DONE,
    POLL_PENDING, /* in progress */
    POLL_STALLED, /* still retrying; the error describes what it is waiting for */
    POLL_FAILED,  /* no longer retrying; the error describes the failure */
};
