/* Tests which watermarks the history keeps. */
#include "support/suite.h"
#include "walrelay/checkpoint/xid_history.h"

constexpr int64_t CHECK_INTERVAL_US = 500'000;

static struct xid_watermark create_watermark(uint64_t check_number) {
    return (struct xid_watermark){
        .xid = check_number, .lsn = check_number, .time_us = (int64_t)check_number * CHECK_INTERVAL_US};
}

static void test_equal_xid_keeps_the_earlier_lsn([[maybe_unused]] void **state) {
    struct xid_history history = {};
    xid_history_add(&history, (struct xid_watermark){});
    assert_int_equal(history.count, 0);
    xid_history_add(&history, (struct xid_watermark){.xid = 5, .lsn = 100});
    xid_history_add(&history, (struct xid_watermark){.xid = 5, .lsn = 200});
    assert_int_equal(history.count, 1);
    assert_int_equal(xid_history_get_newest(&history).lsn, 100);
}

static void test_lower_xid_replaces_the_watermarks_above_it([[maybe_unused]] void **state) {
    struct xid_history history = {};
    for (uint64_t xid = 10; xid <= 40; xid += 10) xid_history_add(&history, create_watermark(xid));
    xid_history_add(&history, create_watermark(15));
    assert_int_equal(history.count, 2);
    assert_int_equal(xid_history_get_newest(&history).xid, 15);
}

/* A failover that erases the last `lag` checks must not make a recovery send much more than that period. */
static void test_a_day_of_checks_leaves_a_watermark_near_any_recent_switch_point([[maybe_unused]] void **state) {
    constexpr uint64_t CHECK_COUNT = (uint64_t)2 * 86'400;
    constexpr uint64_t MAX_EXCESS_FACTOR = 12;
    struct xid_history history = {};
    for (uint64_t check_number = 1; check_number <= CHECK_COUNT; check_number++)
        xid_history_add(&history, create_watermark(check_number));
    assert_int_equal(history.count, MAX_WATERMARKS);
    assert_int_equal(xid_history_get_newest(&history).xid, CHECK_COUNT);
    for (uint64_t lag = 1; lag < CHECK_COUNT; lag *= 2) {
        struct xid_history truncated = history;
        xid_history_truncate(&truncated, CHECK_COUNT - lag);
        assert_true(truncated.count > 0);
        assert_in_range(CHECK_COUNT - xid_history_get_newest(&truncated).xid, lag, MAX_EXCESS_FACTOR * lag);
    }
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_equal_xid_keeps_the_earlier_lsn);
    SUITE_ADD(&suite, test_lower_xid_replaces_the_watermarks_above_it);
    SUITE_ADD(&suite, test_a_day_of_checks_leaves_a_watermark_near_any_recent_switch_point);
    return suite_run(&suite, "xid_history");
}
