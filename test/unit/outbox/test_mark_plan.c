#include "walrelay/outbox/mark_plan.h"

#include "support/suite.h"

static void assert_condition(struct row_condition condition, const char *expected) {
    struct buffer sql = {};
    row_condition_append(&sql, &condition);
    assert_string_equal(buffer_get_string(&sql), expected);
    buffer_free(&sql);
}

static void test_each_row_state_has_its_condition([[maybe_unused]] void **state) {
    struct mark_plan plan = {.table = "public.outbox"};
    buffer_append_string(&plan.unmarked_condition, "published_at IS NULL");
    assert_condition((struct row_condition){.plan = &plan, .state = ROW_UNMARKED}, " AND published_at IS NULL");

    buffer_append_string(&plan.not_failed_condition, "NOT failed");
    assert_condition((struct row_condition){.plan = &plan, .state = ROW_UNPUBLISHED}, " AND published_at IS NULL");
    assert_condition((struct row_condition){.plan = &plan, .state = ROW_UNMARKED},
                     " AND published_at IS NULL AND NOT failed");
    assert_condition((struct row_condition){.plan = &plan, .state = ROW_PUBLISHED}, " AND NOT (published_at IS NULL)");
    mark_plan_free(&plan);
}

/* Retention must delete nothing when it cannot read the marks. */
static void test_plan_without_table_matches_no_row([[maybe_unused]] void **state) {
    assert_condition((struct row_condition){.plan = &(struct mark_plan){}, .state = ROW_PUBLISHED}, " AND false");
}

static void test_dead_letters_are_excluded_if_their_table_exists([[maybe_unused]] void **state) {
    struct dead_letter_table table = {.slot = "shop"};
    struct row_condition condition = {.dead_letters = &table, .id_column = "Id"};
    assert_condition(condition, "");

    buffer_append_string(&table.sql_name, "public.failed");
    assert_condition(condition, " AND NOT EXISTS (SELECT FROM (SELECT coalesce(event_id, '') FROM public.failed"
                                " WHERE slot = 'shop' AND commit_lsn IS NOT NULL)"
                                " dead_letters (walrelay_parked) WHERE walrelay_parked = concat(\"Id\"))");
    dead_letter_table_free(&table);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_each_row_state_has_its_condition);
    SUITE_ADD(&suite, test_plan_without_table_matches_no_row);
    SUITE_ADD(&suite, test_dead_letters_are_excluded_if_their_table_exists);
    return suite_run(&suite, "outbox/mark_plan");
}
