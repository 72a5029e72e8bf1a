#include "walrelay/metrics/rate_estimator.h"

#include "support/suite.h"

static const char SNAPSHOT_LABEL[] = "backfill";

static struct rate_estimate record_rows(struct rate_estimator *estimator, uint64_t row_count, uint64_t now_ms) {
    struct backlog backlog = {.label = SNAPSHOT_LABEL, .unit = BACKLOG_ROWS, .completed = row_count, .total = 10'000};
    return rate_estimator_update(estimator, backlog, now_ms);
}

static void test_rows_sent_before_a_resume_do_not_count_towards_the_rate(void **) {
    struct rate_estimator estimator = {};
    assert_false(record_rows(&estimator, 8000, 100'000).has_remaining_time);
    struct rate_estimate estimate = record_rows(&estimator, 8200, 102'000);
    assert_int_equal(estimate.units_per_second, 100);
    assert_true(estimate.has_remaining_time);
    assert_int_equal(estimate.remaining_ms, 18'000);
}

static void test_rate_falls_to_zero_within_ten_seconds_of_a_stall(void **) {
    struct rate_estimator estimator = {};
    record_rows(&estimator, 0, 0);
    assert_int_equal(record_rows(&estimator, 500, 5000).units_per_second, 100);
    struct rate_estimate estimate = record_rows(&estimator, 500, 10'000);
    assert_int_equal(estimate.units_per_second, 0);
    assert_false(estimate.has_remaining_time);
}

static void test_measurement_restarts_when_progress_decreases(void **) {
    struct rate_estimator estimator = {};
    record_rows(&estimator, 5000, 0);
    assert_int_equal(record_rows(&estimator, 100, 1000).units_per_second, 0);
    assert_int_equal(record_rows(&estimator, 300, 2000).units_per_second, 200);
}

static void test_exceeded_total_has_a_rate_and_no_remaining_time(void **) {
    struct rate_estimator estimator = {};
    record_rows(&estimator, 0, 0);
    struct rate_estimate estimate = record_rows(&estimator, 12'000, 1000);
    assert_int_equal(estimate.units_per_second, 12'000);
    assert_false(estimate.has_remaining_time);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_rows_sent_before_a_resume_do_not_count_towards_the_rate);
    SUITE_ADD(&suite, test_rate_falls_to_zero_within_ten_seconds_of_a_stall);
    SUITE_ADD(&suite, test_measurement_restarts_when_progress_decreases);
    SUITE_ADD(&suite, test_exceeded_total_has_a_rate_and_no_remaining_time);
    return suite_run(&suite, "rate_estimator");
}
