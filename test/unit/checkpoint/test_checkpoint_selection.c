#include "walrelay/checkpoint/checkpoint_selection.h"

#include "support/suite.h"

#define MEMBERS(lsn) "\"format\":1,\"timeline\":1,\"lsn\":\"0/" #lsn "\",\"ordinal\":0,\"publication\":\"p\""
#define VERSION_1(lsn) "{" MEMBERS(lsn) "}"
#define VALUE(generation, sequence, lsn)                                                                               \
    "{" MEMBERS(lsn) ",\"version\":2,\"generation\":" #generation ",\"sequence\":" #sequence ",\"source_state\":{}}"
#define TOMBSTONE ""
#define CORRUPT "?"

constexpr size_t MAX_VALUES = 4;

static const struct selection_case {
    const char *name;
    const char *values[MAX_VALUES];
    uint64_t expected_lsn;
    uint64_t expected_generation;
    bool is_corrupt;
} cases[] = {
    {.name = "an empty topic"},
    {.name = "the last write", .values = {VALUE(1, 1, 1), VALUE(1, 2, 2)}, .expected_lsn = 2, .expected_generation = 1},
    {.name = "a late write of an earlier leader",
     .values = {VALUE(2, 1, 1), VALUE(1, 9, 2)},
     .expected_lsn = 1,
     .expected_generation = 2},
    {.name = "a late write of the same leader",
     .values = {VALUE(1, 2, 2), VALUE(1, 1, 1)},
     .expected_lsn = 2,
     .expected_generation = 1},
    {.name = "a new generation at an earlier position",
     .values = {VALUE(1, 9, 9), VALUE(2, 1, 1)},
     .expected_lsn = 1,
     .expected_generation = 2},
    {.name = "a tombstone keeps the generation",
     .values = {VALUE(5, 1, 1), VALUE(4, 1, 2), TOMBSTONE},
     .expected_generation = 5},
    {.name = "two tombstones keep the generation",
     .values = {VALUE(5, 1, 1), TOMBSTONE, TOMBSTONE},
     .expected_generation = 5},
    {.name = "a late write after a tombstone",
     .values = {VALUE(5, 1, 1), TOMBSTONE, VALUE(5, 2, 2)},
     .expected_generation = 5},
    {.name = "a new generation after a tombstone",
     .values = {VALUE(5, 1, 1), TOMBSTONE, VALUE(6, 1, 2)},
     .expected_lsn = 2,
     .expected_generation = 6},
    {.name = "an upgrade", .values = {VERSION_1(2), VALUE(1, 1, 1)}, .expected_lsn = 1, .expected_generation = 1},
    {.name = "a rollback", .values = {VALUE(5, 1, 1), VERSION_1(2), VERSION_1(3)}, .expected_lsn = 3},
    {.name = "an upgrade after a rollback",
     .values = {VALUE(5, 1, 1), VERSION_1(2), VALUE(1, 1, 3)},
     .expected_lsn = 3,
     .expected_generation = 1},
    {.name = "a corrupt last value", .values = {VALUE(1, 1, 1), CORRUPT}, .is_corrupt = true},
    {.name = "a replaced corrupt value",
     .values = {VALUE(5, 1, 1), CORRUPT, VALUE(1, 1, 2)},
     .expected_lsn = 2,
     .expected_generation = 1},
    {.name = "a removed corrupt value", .values = {CORRUPT, TOMBSTONE}},
};

static void check_selection(void **state) {
    const struct selection_case *row = *state;
    struct buffer values[MAX_VALUES] = {};
    size_t value_count = 0;
    for (; row->values[value_count]; value_count++)
        buffer_append_string(&values[value_count], row->values[value_count]);

    struct decoded_checkpoint selected = {};
    struct error error;
    assert_int_equal(checkpoint_selection_select(values, value_count, "p", &selected, &error), !row->is_corrupt);
    assert_int_equal(selected.checkpoint.position.commit_lsn, row->expected_lsn);
    assert_int_equal(selected.checkpoint.generation, row->expected_generation);
    buffer_free(&selected.state_buffer);
    for (size_t i = 0; i < value_count; i++) buffer_free(&values[i]);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_selection);
    return suite_run(&suite, "checkpoint_selection");
}
