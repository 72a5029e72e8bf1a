#include "walrelay/metrics/lag.h"

#include "support/suite.h"

constexpr uint64_t SECOND_US = 1'000'000;
constexpr uint64_t MEGABYTE = 1 << 20;

static const struct lag_inputs idle_inputs = {.is_streaming = true, .completed_lsn = MEGABYTE};
static const struct lag_inputs disconnected_inputs = {};

static uint64_t estimate_lag_seconds(struct lag_estimator *estimator, uint64_t now_seconds, struct lag_inputs inputs) {
    return lag_update_estimate(estimator, &inputs, now_seconds * SECOND_US) / SECOND_US;
}

static void test_outage_counts_from_the_last_caught_up_time([[maybe_unused]] void **state) {
    struct lag_estimator estimator = {};
    assert_int_equal(estimate_lag_seconds(&estimator, 100, idle_inputs), 0);
    assert_int_equal(estimate_lag_seconds(&estimator, 107, disconnected_inputs), 7);
    assert_int_equal(estimate_lag_seconds(&estimator, 108, idle_inputs), 0);
}

static void test_lag_keeps_growing_after_the_term_discards_pending_events([[maybe_unused]] void **state) {
    struct lag_estimator estimator = {};
    struct lag_inputs pending_inputs = {.has_pending_events = true, .oldest_pending_age_us = 60 * SECOND_US};
    assert_int_equal(estimate_lag_seconds(&estimator, 100, pending_inputs), 60);
    assert_int_equal(estimate_lag_seconds(&estimator, 105, disconnected_inputs), 65);
    assert_int_equal(estimate_lag_seconds(&estimator, 106, (struct lag_inputs){.is_standby = true}), 0);
}

static void test_gap_between_bursts_keeps_the_delivery_latency([[maybe_unused]] void **state) {
    struct lag_estimator estimator = {};
    lag_record_delivery(&estimator, 30 * SECOND_US, 100 * SECOND_US);
    assert_int_equal(estimate_lag_seconds(&estimator, 100, idle_inputs), 30);
    assert_int_equal(estimate_lag_seconds(&estimator, 101, idle_inputs), 0);
}

static void test_unread_wal_counts_from_the_oldest_unreached_sample([[maybe_unused]] void **state) {
    struct lag_estimator estimator = {};
    lag_record_wal_end(&estimator, 50 * MEGABYTE, 100 * SECOND_US);
    lag_record_wal_end(&estimator, 90 * MEGABYTE, 105 * SECOND_US);
    assert_int_equal(estimate_lag_seconds(&estimator, 109, idle_inputs), 9);
    struct lag_inputs caught_up_inputs = {.is_streaming = true, .completed_lsn = 50 * MEGABYTE - 8192};
    assert_int_equal(estimate_lag_seconds(&estimator, 110, caught_up_inputs), 0);
}

static void test_target_lsn_is_discarded_when_the_stream_ends([[maybe_unused]] void **state) {
    struct lag_estimator estimator = {};
    lag_record_wal_end(&estimator, 50 * MEGABYTE, 100 * SECOND_US);
    estimate_lag_seconds(&estimator, 101, disconnected_inputs);
    assert_int_equal(estimate_lag_seconds(&estimator, 102, idle_inputs), 0);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_outage_counts_from_the_last_caught_up_time);
    SUITE_ADD(&suite, test_lag_keeps_growing_after_the_term_discards_pending_events);
    SUITE_ADD(&suite, test_gap_between_bursts_keeps_the_delivery_latency);
    SUITE_ADD(&suite, test_unread_wal_counts_from_the_oldest_unreached_sample);
    SUITE_ADD(&suite, test_target_lsn_is_discarded_when_the_stream_ends);
    return suite_run(&suite, "lag");
}
