/* Decides which LSN may be confirmed to the slot.
 *
 * PostgreSQL does not report that a table has left the publication: its changes are simply missing from the stream. An
 * LSN therefore becomes confirmable only through a successful publication check that started after every event before
 * that LSN was complete.
 *
 * The caller owns the struct and supplies the time. Loop thread only. */
#pragma once

#include "walrelay/source/publication_checker.h"

/* Set `checker` and `confirmed_lsn`, and zero the other fields. */
struct lsn_confirmer {
    struct publication_checker checker;
    uint64_t confirmed_lsn; /* never decreases */

    bool is_checking;
    uint64_t candidate_lsn; /* becomes `confirmed_lsn` if the running check succeeds */
    uint64_t next_check_ms;
    uint64_t disconnected_since_ms;   /* since when checks have failed to connect; 0 if the last check connected */
    struct publication_report report; /* of the last check */
    struct error check_error;         /* of the last check; ERROR_NONE when it succeeded */
};

/* True when lsn_confirmer_poll_check should be called: a check is running, or the interval has elapsed and there is a
 * new `completed_lsn`, a failure to retry, or `should_check_when_idle`. */
[[nodiscard]] bool lsn_confirmer_is_check_due(const struct lsn_confirmer *confirmer, uint64_t completed_lsn,
                                              bool should_check_when_idle, uint64_t now_ms);
/* Starts a check for `completed_lsn` unless one is running, and polls it. POLL_DONE has advanced `confirmed_lsn` to the
 * `completed_lsn` with which that check started; POLL_FAILED has set `check_error`. */
[[nodiscard]] enum poll_result lsn_confirmer_poll_check(struct lsn_confirmer *confirmer, uint64_t completed_lsn,
                                                        uint64_t now_ms);
/* Polls checks, without waiting for the interval, until `completed_lsn` is confirmable. For the last confirmation of a
 * term. It fails, with `check_error` set, only when that error is not transient. */
[[nodiscard]] enum poll_result lsn_confirmer_poll_final_check(struct lsn_confirmer *confirmer, uint64_t completed_lsn,
                                                              uint64_t now_ms);
