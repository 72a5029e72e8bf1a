#include "walrelay/metrics/prometheus.h"

#include <stdio.h>

#include "support/suite.h"

static void assert_metrics_contain(const struct counters *counters, const char *slot_name, const char *expected) {
    struct health health = {.slot_name = slot_name, .counters = counters, .consumer_groups = &(struct string_list){}};
    struct buffer output = {};
    prometheus_append_metrics(&health, &output);
    if (!strstr(buffer_get_string(&output), expected))
        fail_msg("no \"%s\" in:\n%s", expected, buffer_get_string(&output));
    buffer_free(&output);
}

static void test_topics_beyond_the_limit_share_one_series([[maybe_unused]] void **state) {
    constexpr unsigned TOPIC_COUNT = MAX_COUNTED_TOPICS + 50;
    struct counters counters = {};
    for (unsigned i = 0; i < 2 * TOPIC_COUNT; i++) {
        char topic[32];
        snprintf(topic, sizeof topic, "t%u", i % TOPIC_COUNT);
        counters_record_event(&counters, slice_from_string(topic), i % 3);
    }
    assert_metrics_contain(&counters, "", "{topic=\"t199\"} 2\nwalrelay_events_total{topic=\"(other)\"} 100\n#");
    counters_free(&counters);
}

static void test_buckets_are_inclusive_and_cumulative([[maybe_unused]] void **state) {
    struct counters counters = {};
    counters_record_latency(&counters, 1'000);
    counters_record_latency(&counters, 1'001);
    counters_record_latency(&counters, 400'000'000);
    assert_metrics_contain(&counters, "", "{le=\"0.001\"} 1\nwalrelay_delivery_seconds_bucket{le=\"0.0025\"} 2\n");
    assert_metrics_contain(&counters, "",
                           "{le=\"300\"} 2\nwalrelay_delivery_seconds_bucket{le=\"+Inf\"} 3\n"
                           "walrelay_delivery_seconds_sum 400.002001\nwalrelay_delivery_seconds_count 3\n");
}

static void test_label_is_escaped_and_valid_utf8([[maybe_unused]] void **state) {
    assert_metrics_contain(&(struct counters){}, "a\"\\\n\xc3\xa9\xff", "slot=\"a\\\"\\\\\\n\xc3\xa9\\\\xff\"} 1\n");
}

static void test_remaining_time_is_omitted_while_a_snapshot_has_no_estimate(void **) {
    struct health health = {
        .slot_name = "",
        .snapshot = {.is_running = true, .delivered_row_count = 7, .expected_row_count = 10},
        .counters = &(struct counters){},
        .consumer_groups = &(struct string_list){},
    };
    struct buffer output = {};
    prometheus_append_metrics(&health, &output);
    assert_non_null(strstr(buffer_get_string(&output), "\nwalrelay_snapshot_delivered_rows 7\n"));
    assert_null(strstr(buffer_get_string(&output), "snapshot_remaining_seconds"));
    buffer_free(&output);
    assert_metrics_contain(health.counters, "", "\nwalrelay_snapshot_remaining_seconds 0\n");
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_topics_beyond_the_limit_share_one_series);
    SUITE_ADD(&suite, test_buckets_are_inclusive_and_cumulative);
    SUITE_ADD(&suite, test_label_is_escaped_and_valid_utf8);
    SUITE_ADD(&suite, test_remaining_time_is_omitted_while_a_snapshot_has_no_estimate);
    return suite_run(&suite, "prometheus");
}
