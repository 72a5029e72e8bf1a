#include "walrelay/model/change.h"

#include "support/suite.h"

static const struct dead_letter_case {
    const char *name;
    const char *schema;
    const char *table;
    struct stored_position stored;
    enum change_operation expected_operation;
    enum change_origin expected_origin;
    struct position expected_position;
} dead_letter_cases[] = {
    {.name = "a dead letter with an LSN is an insert",
     .schema = "public",
     .table = "outbox",
     .stored = {.commit_lsn = 100, .ordinal = 2},
     .expected_operation = CHANGE_INSERT,
     .expected_origin = ORIGIN_WAL,
     .expected_position = {.commit_lsn = 100, .ordinal = 2}},
    {.name = "a dead letter with LSN 0/0 is a table row",
     .schema = "public",
     .table = "outbox",
     .stored = {.ordinal = 2},
     .expected_operation = CHANGE_READ,
     .expected_origin = ORIGIN_SNAPSHOT,
     .expected_position = {.row_sequence = 2}},
    {.name = "a dead letter of the message pseudo-table is a message",
     .schema = MESSAGE_SCHEMA,
     .table = MESSAGE_TABLE,
     .stored = {.commit_lsn = 100},
     .expected_operation = CHANGE_MESSAGE,
     .expected_origin = ORIGIN_WAL,
     .expected_position = {.commit_lsn = 100}},
};

static void check_dead_letter_case(void **state) {
    const struct dead_letter_case *test_case = *state;
    struct relation *relation = relation_create(test_case->schema, test_case->table);
    struct slice value = {};
    struct change change = change_from_dead_letter(relation, &value, test_case->stored);
    assert_int_equal(change.operation, test_case->expected_operation);
    assert_int_equal(change.origin, test_case->expected_origin);
    assert_true(position_equals(change.position, test_case->expected_position));
    assert_ptr_equal(change.after.values, &value);
    assert_null(change.before.values);
    relation_release(relation);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, dead_letter_cases, check_dead_letter_case);
    return suite_run(&suite, "change");
}
