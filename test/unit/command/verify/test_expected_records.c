#include "support/suite.h"

#include "walrelay/command/verify/expected_records.h"

constexpr int64_t ROW_TIME_MS = 1'000'000;

static const struct record_digest digest_with_id = {
    .identity_hash = 11, .value_hash = 12, .headers_hash = 13, .key_hash = 14, .has_id_header = true};
static const struct record_digest digest_without_id = {
    .identity_hash = 21, .value_hash = 22, .headers_hash = 23, .key_hash = 24};

static void add_row(struct expected_records *records, const struct record_digest *digest, const char *event_id) {
    struct expected_record entry = {
        .identity_hash = digest->identity_hash,
        .row_time_ms = ROW_TIME_MS,
        .value_hash = digest->value_hash,
        .headers_hash = digest->headers_hash,
        .key_hash = digest->key_hash,
        .flags = digest->has_id_header ? EXPECTED_HAS_ID_HEADER : 0,
    };
    assert_true(expected_records_add(records, entry, slice_from_string(event_id)));
}

/* Returns an indexed set of `row_count` rows that all have `digest`. */
static struct expected_records create_records(const struct record_digest *digest, size_t row_count) {
    struct expected_records records = {};
    for (size_t i = 0; i < row_count; i++) add_row(&records, digest, "7");
    expected_records_build_indexes(&records);
    return records;
}

static struct expected_record *match_record(struct expected_records *records, const struct record_digest *digest,
                                            int64_t offset) {
    struct record_location location = {.offset = offset, .timestamp_ms = ROW_TIME_MS};
    return expected_records_match(records, 0, digest, location, false);
}

static void test_equal_record_resolves_row(void **) {
    struct expected_records records = create_records(&digest_with_id, 1);
    assert_true(expected_record_is_unresolved(records.entries));
    assert_ptr_equal(match_record(&records, &digest_with_id, 0), records.entries);
    assert_false(expected_record_is_unresolved(records.entries));
    assert_int_equal(records.unmatched_count, 0);
    assert_int_equal(records.match_count, 0);
    assert_string_equal(expected_records_get_id(&records, records.entries), "7");
    expected_records_free(&records);
}

static void test_first_duplicate_is_stored(void **) {
    struct expected_records records = create_records(&digest_with_id, 1);
    for (int64_t offset = 0; offset < 3; offset++) match_record(&records, &digest_with_id, offset);
    assert_int_equal(records.match_count, 1);
    assert_int_equal(expected_records_find_match(&records, records.entries, EXPECTED_DUPLICATED)->location.offset, 1);
    expected_records_free(&records);
}

static void test_record_with_same_id_reports_differing_parts(void **) {
    struct expected_records records = create_records(&digest_with_id, 1);
    struct record_digest changed = digest_with_id;
    changed.value_hash++;
    changed.key_hash++;
    assert_null(match_record(&records, &changed, 0));
    const struct record_match *match = expected_records_find_match(&records, records.entries, EXPECTED_CONTENT_DIFFERS);
    assert_int_equal(match->differing_parts, RECORD_PART_KEY | RECORD_PART_VALUE);
    assert_int_equal(records.unmatched_count, 1);
    expected_records_free(&records);
}

static void test_record_in_other_topic_does_not_match(void **) {
    struct expected_records records = create_records(&digest_with_id, 1);
    assert_null(expected_records_match(&records, 1, &digest_with_id, (struct record_location){}, false));
    assert_int_equal(records.entries->flags, EXPECTED_HAS_ID_HEADER);
    expected_records_free(&records);
}

static void test_replayed_record_is_not_a_duplicate(void **) {
    struct expected_records records = create_records(&digest_with_id, 1);
    match_record(&records, &digest_with_id, 0);
    assert_null(expected_records_match(&records, 0, &digest_with_id, (struct record_location){.offset = 1}, true));
    assert_int_equal(records.entries->flags, EXPECTED_HAS_ID_HEADER | EXPECTED_FOUND | EXPECTED_REPLAYED);
    expected_records_free(&records);
}

static void test_equal_rows_each_require_a_record(void **) {
    struct expected_records records = create_records(&digest_without_id, 2);
    assert_ptr_equal(match_record(&records, &digest_without_id, 0), &records.entries[0]);
    assert_int_equal(records.unmatched_count, 1);
    assert_ptr_equal(match_record(&records, &digest_without_id, 1), &records.entries[1]);
    assert_int_equal(records.entries[1].flags, EXPECTED_FOUND);
    match_record(&records, &digest_without_id, 2);
    assert_int_equal(records.entries[1].flags, EXPECTED_FOUND | EXPECTED_DUPLICATED);
    expected_records_free(&records);
}

static void test_record_without_id_that_predates_row_is_not_a_duplicate(void **) {
    struct expected_records records = create_records(&digest_without_id, 1);
    struct record_location old_location = {.timestamp_ms = 1};
    expected_records_match(&records, 0, &digest_without_id, old_location, false);
    assert_null(expected_records_match(&records, 0, &digest_without_id, old_location, false));
    match_record(&records, &digest_without_id, 2);
    assert_int_equal(records.entries->flags, EXPECTED_FOUND);
    expected_records_free(&records);
}

static void test_filtered_row_expects_no_record(void **) {
    struct expected_records records = {};
    assert_true(expected_records_add(&records, (struct expected_record){.flags = EXPECTED_FILTERED}, (struct slice){}));
    expected_records_build_indexes(&records);
    assert_int_equal(records.unmatched_count, 0);
    assert_null(match_record(&records, &(struct record_digest){}, 0));
    assert_string_equal(expected_records_get_id(&records, records.entries), "");
    expected_records_free(&records);
}

static void test_table_index_above_16_bits_is_preserved(void **) {
    uint32_t table_index = UINT16_MAX + 1;
    struct expected_records records = {};
    struct expected_record entry = {.table_index = table_index};
    assert_true(expected_records_add(&records, entry, slice_from_string("1")));
    assert_int_equal(records.entries[0].table_index, table_index);
    expected_records_free(&records);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_equal_record_resolves_row);
    SUITE_ADD(&suite, test_first_duplicate_is_stored);
    SUITE_ADD(&suite, test_record_with_same_id_reports_differing_parts);
    SUITE_ADD(&suite, test_record_in_other_topic_does_not_match);
    SUITE_ADD(&suite, test_replayed_record_is_not_a_duplicate);
    SUITE_ADD(&suite, test_equal_rows_each_require_a_record);
    SUITE_ADD(&suite, test_record_without_id_that_predates_row_is_not_a_duplicate);
    SUITE_ADD(&suite, test_filtered_row_expects_no_record);
    SUITE_ADD(&suite, test_table_index_above_16_bits_is_preserved);
    return suite_run(&suite, "expected_records");
}
