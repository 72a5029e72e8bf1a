#include "walrelay/source/lsn_confirmer.h"

constexpr uint64_t MIN_CHECK_INTERVAL_MS = 500;
constexpr uint64_t MAX_CHECK_INTERVAL_MS = 10'000;
/* The interval after a slow check, as a multiple of that check's duration. */
constexpr uint64_t CHECK_INTERVAL_FACTOR = 10;

bool lsn_confirmer_is_check_due(const struct lsn_confirmer *confirmer, uint64_t completed_lsn,
                                bool should_check_when_idle, uint64_t now_ms) {
    if (confirmer->is_checking) return true;
    if (now_ms < confirmer->next_check_ms) return false;
    return completed_lsn > confirmer->confirmed_lsn || confirmer->check_error.kind || should_check_when_idle;
}

static void record_failed_check(struct lsn_confirmer *confirmer, uint64_t now_ms) {
    bool is_disconnected = confirmer->report.is_disconnected;
    if (!is_disconnected)
        confirmer->disconnected_since_ms = 0;
    else if (!confirmer->disconnected_since_ms)
        confirmer->disconnected_since_ms = now_ms;
    error_set_default_cause(&confirmer->check_error, is_disconnected ? CAUSE_POSTGRES : CAUSE_OUTBOX);
    confirmer->next_check_ms = now_ms + MIN_CHECK_INTERVAL_MS;
}

static void record_successful_check(struct lsn_confirmer *confirmer, uint64_t now_ms) {
    uint64_t interval_ms = min_u64(CHECK_INTERVAL_FACTOR * confirmer->report.duration_ms, MAX_CHECK_INTERVAL_MS);
    confirmer->next_check_ms = now_ms + max_u64(interval_ms, MIN_CHECK_INTERVAL_MS);
    confirmer->disconnected_since_ms = 0;
    error_clear(&confirmer->check_error);
    confirmer->confirmed_lsn = max_u64(confirmer->confirmed_lsn, confirmer->candidate_lsn);
}

enum poll_result lsn_confirmer_poll_check(struct lsn_confirmer *confirmer, uint64_t completed_lsn, uint64_t now_ms) {
    const struct publication_checker *checker = &confirmer->checker;
    if (!confirmer->is_checking) confirmer->candidate_lsn = completed_lsn;
    enum poll_result result =
        checker->ops->check_publication(checker->self, &confirmer->report, &confirmer->check_error);
    confirmer->is_checking = result == POLL_PENDING;
    if (result == POLL_FAILED) record_failed_check(confirmer, now_ms);
    if (result == POLL_DONE) record_successful_check(confirmer, now_ms);
    return result;
}

enum poll_result lsn_confirmer_poll_final_check(struct lsn_confirmer *confirmer, uint64_t completed_lsn,
                                                uint64_t now_ms) {
    while (confirmer->is_checking || confirmer->confirmed_lsn < completed_lsn) {
        enum poll_result result = lsn_confirmer_poll_check(confirmer, completed_lsn, now_ms);
        /* The next start checks the publication too, and would send these events again if they were not confirmed. */
        if (result == POLL_FAILED && confirmer->check_error.kind == ERROR_TRANSIENT) {
            confirmer->confirmed_lsn = max_u64(confirmer->confirmed_lsn, completed_lsn);
            return POLL_DONE;
        }
        if (result != POLL_DONE) return result;
    }
    return POLL_DONE;
}
