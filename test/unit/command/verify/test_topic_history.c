#include "support/suite.h"

#include "walrelay/command/verify/topic_history.h"

static struct topic_history create_history(int32_t partition_count) {
    struct topic_history history = {};
    topic_history_set_partition_count(&history, partition_count);
    return history;
}

/* Adds a record whose offset equals its timestamp, and that has no table row. */
static void add_record(struct topic_history *history, int32_t key_hash, int32_t partition, int64_t timestamp_ms) {
    struct record_location location = {.offset = timestamp_ms, .timestamp_ms = timestamp_ms, .partition = partition};
    topic_history_add_record(history, key_hash, location, 0);
}

static void test_partition_starts_at_its_lowest_offset(void **) {
    struct topic_history history = create_history(2);
    add_record(&history, NO_KEY, 0, 200);
    add_record(&history, NO_KEY, 0, 100);
    assert_true(topic_history_starts_after(&history, 0, 100));
    assert_false(topic_history_starts_after(&history, 0, 101));
    assert_true(topic_history_starts_after(&history, 1, 101));
    topic_history_free(&history);
}

static void test_later_row_time_overrides_record_timestamp(void **) {
    struct topic_history history = create_history(1);
    topic_history_add_record(&history, NO_KEY, (struct record_location){.timestamp_ms = 100}, 500);
    assert_true(topic_history_starts_after(&history, 0, 500));
    topic_history_free(&history);
}

static void test_only_tracked_keys_are_overwritten(void **) {
    struct topic_history history = create_history(1);
    topic_history_track_key(&history, 1);
    assert_false(topic_history_is_key_overwritten(&history, 1, 0));
    add_record(&history, 1, 0, 100);
    add_record(&history, 2, 0, 100);
    assert_true(topic_history_is_key_overwritten(&history, 1, 100));
    assert_false(topic_history_is_key_overwritten(&history, 1, 101));
    assert_false(topic_history_is_key_overwritten(&history, 2, 100));
    topic_history_add_tombstone(&history, 1, 300);
    assert_true(topic_history_is_key_overwritten(&history, 1, 300));
    topic_history_free(&history);
}

/* The key hashes 2 and 8 map to partition 0 of 2 partitions, and to partition 2 of 3. */
static void test_earlier_partition_count_requires_two_records(void **) {
    struct topic_history history = create_history(3);
    add_record(&history, 2, 0, 100);
    assert_false(topic_history_was_key_on_partition(&history, 2, 0, 100));
    add_record(&history, 8, 0, 110);
    assert_true(topic_history_was_key_on_partition(&history, 2, 0, 100));
    topic_history_free(&history);
}

static void test_earlier_partition_count_ends_at_first_conflicting_record(void **) {
    struct topic_history history = create_history(3);
    add_record(&history, 2, 0, 100);
    add_record(&history, 8, 0, 110);
    add_record(&history, 2, 2, 200);
    assert_true(topic_history_was_key_on_partition(&history, 8, 0, 199));
    assert_false(topic_history_was_key_on_partition(&history, 8, 0, 200));
    add_record(&history, 2, 2, 105);
    assert_false(topic_history_was_key_on_partition(&history, 2, 0, 100));
    topic_history_free(&history);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_partition_starts_at_its_lowest_offset);
    SUITE_ADD(&suite, test_later_row_time_overrides_record_timestamp);
    SUITE_ADD(&suite, test_only_tracked_keys_are_overwritten);
    SUITE_ADD(&suite, test_earlier_partition_count_requires_two_records);
    SUITE_ADD(&suite, test_earlier_partition_count_ends_at_first_conflicting_record);
    return suite_run(&suite, "topic_history");
}
