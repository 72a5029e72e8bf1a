/* Decodes the input as the unsent ranges of a checkpoint, which must then survive a round trip and a merge. */

#include "fuzz.h"
#include "walrelay/checkpoint/unsent_ranges.h"

static bool is_covered(const struct unsent_table *table, struct unsent_range expected) {
    for (size_t i = 0; i < table->range_count; i++) {
        const struct unsent_range *range = &table->ranges[i];
        if (range->partition_oid != 0 && range->partition_oid != expected.partition_oid) continue;
        if (range->first_time_ms <= expected.first_time_ms && expected.last_time_ms <= range->last_time_ms) return true;
    }
    return false;
}

static void check_merge(const struct unsent_ranges *unsent) {
    struct unsent_table merged = {};
    for (size_t i = 0; i < unsent->table_count; i++)
        for (size_t j = 0; j < unsent->tables[i].range_count; j++)
            unsent_table_add_range(&merged, unsent->tables[i].ranges[j]);
    for (size_t i = 0; i < unsent->table_count; i++)
        for (size_t j = 0; j < unsent->tables[i].range_count; j++)
            assert(is_covered(&merged, unsent->tables[i].ranges[j]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *input = json_loadb((const char *)data, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, nullptr);
    struct unsent_ranges unsent = {};
    unsent_ranges_decode(input, &unsent);
    check_merge(&unsent);
    json_t *first_encoding = unsent_ranges_encode(&unsent);
    assert(json_array_size(first_encoding) == unsent.table_count);
    unsent_ranges_decode(first_encoding, &unsent);
    json_t *second_encoding = unsent_ranges_encode(&unsent);
    assert(json_equal(first_encoding, second_encoding));
    json_decref(second_encoding);
    json_decref(first_encoding);
    json_decref(input);
    unsent_ranges_free(&unsent);
    return 0;
}
