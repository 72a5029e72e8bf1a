#include "walrelay/model/position.h"

#include "support/suite.h"

static const struct lsn_case {
    const char *name;
    const char *text;
    uint64_t expected;
} lsn_cases[] = {
    {.name = "an LSN has two hexadecimal halves", .text = "16/B374D848", .expected = 0x16B374D848},
    {.name = "lowercase digits are accepted", .text = "a/b", .expected = 0xA0000000B},
    {.name = "the largest LSN is accepted", .text = "FFFFFFFF/FFFFFFFF", .expected = UINT64_MAX},
    {.name = "text may follow an LSN", .text = "0/1\treason", .expected = 1},
    {.name = "empty text is not an LSN", .text = ""},
    {.name = "the slash is required", .text = "16"},
    {.name = "the high half is required", .text = "/1"},
    {.name = "the low half is required", .text = "1/"},
    {.name = "a high half of nine digits is rejected", .text = "100000000/1"},
    {.name = "a low half of nine digits is rejected", .text = "1/100000000"},
    {.name = "a sign is rejected", .text = "-1/1"},
};

static void check_lsn_case(void **state) {
    const struct lsn_case *lsn_case = *state;
    assert_int_equal(lsn_parse(lsn_case->text), lsn_case->expected);
}

static void test_positions_compare_by_lsn_then_ordinal_then_row_sequence(void **) {
    static const struct position ascending[] = {
        {},
        {.row_sequence = 1},
        {.row_sequence = UINT64_MAX},
        {.commit_lsn = 1},
        {.commit_lsn = 1, .row_sequence = 9},
        {.commit_lsn = 1, .ordinal = 1},
        {.commit_lsn = 1, .ordinal = UINT64_MAX},
        {.commit_lsn = 2},
    };
    for (size_t left = 0; left < COUNT_OF(ascending); left++) {
        for (size_t right = 0; right < COUNT_OF(ascending); right++) {
            assert_int_equal(position_is_before(ascending[left], ascending[right]), left < right);
            assert_int_equal(position_equals(ascending[left], ascending[right]), left == right);
        }
    }
}

static void test_table_row_is_stored_with_lsn_zero_and_its_sequence_as_ordinal(void **) {
    struct position position = {.row_sequence = 7};
    struct stored_position stored = position_to_stored(position);
    assert_int_equal(stored.commit_lsn, 0);
    assert_int_equal(stored.ordinal, 7);
    assert_true(position_equals(position_from_stored(stored), position));
}

static void test_wal_position_is_stored_unchanged(void **) {
    struct position position = {.commit_lsn = 100, .ordinal = 7};
    struct stored_position stored = position_to_stored(position);
    assert_int_equal(stored.commit_lsn, 100);
    assert_int_equal(stored.ordinal, 7);
    assert_true(position_equals(position_from_stored(stored), position));
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, lsn_cases, check_lsn_case);
    SUITE_ADD(&suite, test_positions_compare_by_lsn_then_ordinal_then_row_sequence);
    SUITE_ADD(&suite, test_table_row_is_stored_with_lsn_zero_and_its_sequence_as_ordinal);
    SUITE_ADD(&suite, test_wal_position_is_stored_unchanged);
    return suite_run(&suite, "position");
}
