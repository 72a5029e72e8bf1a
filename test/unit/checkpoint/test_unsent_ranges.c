#include "walrelay/checkpoint/unsent_ranges.h"

#include <stdlib.h>

#include "support/suite.h"

#define ENTRY(oid, column, ranges, attachments)                                                                        \
    "{\"oid\":" oid ",\"column\":\"" column "\",\"ranges\":[" ranges "],\"attachments\":[" attachments "]}"
#define EXTREME_RANGE "[4294967295,-9223372036854775808,9223372036854775807]"

struct codec_case {
    const char *name;
    const char *json;
    const char *expected; /* nullptr: equal to `json` */
};

static const struct codec_case codec_cases[] = {
    {"no entry", "[]", nullptr},
    {"table without unsent rows", "[" ENTRY("1", "", "", "") "]", nullptr},
    {"ranges and attachments", "[" ENTRY("1", "t", "[0,-5,5]," EXTREME_RANGE, "[7,8],[9,10]") "]", nullptr},
    {"not an array", "{}", "[]"},
    {"malformed entry beside a valid one", "[7," ENTRY("1", "", "", "") "]", "[" ENTRY("1", "", "", "") "]"},
    {"oid above 32 bits", "[" ENTRY("4294967297", "", "", "") "]", "[]"},
    {"range without a column", "[" ENTRY("1", "", "[0,1,2]", "") "]", "[]"},
    {"reversed range", "[" ENTRY("1", "t", "[0,2,1]", "") "]", "[]"},
    {"incomplete range", "[" ENTRY("1", "t", "[0,1]", "") "]", "[]"},
    {"negative xid", "[" ENTRY("1", "t", "", "[7,-1]") "]", "[]"},
    {"column name of 64 bytes",
     "[" ENTRY("1", "0123456789012345678901234567890123456789012345678901234567890123", "", "") "]", "[]"},
    {"unknown member", "[{\"oid\":1,\"column\":\"\",\"ranges\":[],\"attachments\":[],\"ids\":[]}]", "[]"},
};

static void test_codec(void **state) {
    const struct codec_case *test_case = *state;
    json_t *input = json_loads(test_case->json, 0, nullptr);
    assert_non_null(input);
    struct unsent_ranges decoded = {};
    unsent_ranges_decode(input, &decoded);
    struct unsent_ranges copy = {};
    unsent_ranges_copy(&copy, &decoded);
    unsent_ranges_free(&decoded);
    json_t *output = unsent_ranges_encode(&copy);
    char *text = json_dumps(output, JSON_COMPACT);
    assert_string_equal(text, test_case->expected ? test_case->expected : test_case->json);
    free(text);
    json_decref(output);
    json_decref(input);
    unsent_ranges_free(&copy);
}

static bool is_covered(const struct unsent_table *table, uint32_t partition_oid, int64_t time_ms) {
    for (size_t i = 0; i < table->range_count; i++) {
        const struct unsent_range *range = &table->ranges[i];
        if (range->partition_oid != 0 && range->partition_oid != partition_oid) continue;
        if (range->first_time_ms <= time_ms && time_ms <= range->last_time_ms) return true;
    }
    return false;
}

static void test_overlapping_ranges_of_one_partition_are_merged([[maybe_unused]] void **state) {
    struct unsent_table table = {};
    unsent_table_add_range(&table, (struct unsent_range){.first_time_ms = 10, .last_time_ms = 20});
    unsent_table_add_range(&table, (struct unsent_range){.first_time_ms = 30, .last_time_ms = 40});
    unsent_table_add_range(&table, (struct unsent_range){.partition_oid = 7, .first_time_ms = 0, .last_time_ms = 50});
    assert_false(is_covered(&table, 8, 25));
    unsent_table_add_range(&table, (struct unsent_range){.first_time_ms = 20, .last_time_ms = 30});
    assert_int_equal(table.range_count, 2);
    assert_true(is_covered(&table, 8, 10) && is_covered(&table, 8, 25) && is_covered(&table, 8, 40));
    assert_false(is_covered(&table, 8, 41));
}

static void test_full_table_merges_the_nearest_ranges_and_still_covers_all([[maybe_unused]] void **state) {
    constexpr uint32_t RANGE_COUNT = 3 * MAX_UNSENT_RANGES;
    struct unsent_table table = {};
    unsent_table_add_range(&table, (struct unsent_range){.first_time_ms = INT64_MIN, .last_time_ms = INT64_MIN});
    for (uint32_t i = 1; i <= RANGE_COUNT; i++)
        unsent_table_add_range(&table,
                               (struct unsent_range){.partition_oid = i, .first_time_ms = i, .last_time_ms = i});
    assert_int_equal(table.range_count, MAX_UNSENT_RANGES);
    for (uint32_t i = 1; i <= RANGE_COUNT; i++) assert_true(is_covered(&table, i, i));
    assert_true(is_covered(&table, 1, INT64_MIN));
    assert_false(is_covered(&table, 1, 0));
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, codec_cases, test_codec);
    SUITE_ADD(&suite, test_overlapping_ranges_of_one_partition_are_merged);
    SUITE_ADD(&suite, test_full_table_merges_the_nearest_ranges_and_still_covers_all);
    return suite_run(&suite, "checkpoint/unsent_ranges");
}
