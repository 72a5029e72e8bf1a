#include "walrelay/outbox/mark_target.h"

#include <stdlib.h>

#include "support/suite.h"

constexpr size_t MARK_COUNT = 3;

struct mark_input {
    uint32_t xid; /* also the commit LSN; 0 for a table row */
    uint64_t ordinal;
    bool is_last;
    enum mark_kind kind;
};

struct ambiguity_case {
    const char *name;
    struct mark_input marks[MARK_COUNT];
    bool expected[MARK_COUNT];
};

static const struct ambiguity_case ambiguity_cases[] = {
    {"whole transactions",
     {{.xid = 7, .ordinal = 1}, {.xid = 7, .ordinal = 2, .is_last = true}, {.xid = 8, .ordinal = 1, .is_last = true}},
     {false, false, false}},
    {"transaction continues after the batch",
     {{.xid = 7, .ordinal = 1, .is_last = true}, {.xid = 8, .ordinal = 1}, {.xid = 8, .ordinal = 2}},
     {false, true, true}},
    {"last event waits behind a dead letter",
     {{.xid = 7, .ordinal = 1}, {.xid = 7, .ordinal = 2}, {.xid = 8, .ordinal = 3, .is_last = true}},
     {true, true, false}},
    {"middle event waits behind a dead letter",
     {{.xid = 7, .ordinal = 1}, {.xid = 7, .ordinal = 3}, {.xid = 7, .ordinal = 4, .is_last = true}},
     {true, false, false}},
    {"later event has failed",
     {{.xid = 7, .ordinal = 1},
      {.xid = 7, .ordinal = 2, .kind = MARK_FAILED},
      {.xid = 7, .ordinal = 3, .is_last = true}},
     {true, true, false}},
    {"table rows", {}, {false, false, false}},
};

static void test_ambiguity(void **state) {
    constexpr uint32_t ROW_XMIN = 99;
    const struct ambiguity_case *test_case = *state;
    struct event *events[MARK_COUNT];
    struct mark marks[MARK_COUNT];
    for (size_t i = 0; i < MARK_COUNT; i++) {
        const struct mark_input *input = &test_case->marks[i];
        events[i] = memory_allocate(1, sizeof *events[i]);
        events[i]->change = (struct change){
            .xid = input->xid,
            .position = {.commit_lsn = input->xid, .ordinal = input->ordinal},
            .row_xmin = input->xid ? 0 : ROW_XMIN,
        };
        marks[i] = (struct mark){.event = events[i], .kind = input->kind, .is_last_of_transaction = input->is_last};
    }
    struct mark_target targets[MARK_COUNT];
    mark_targets_init(targets, marks, MARK_COUNT);
    for (size_t i = 0; i < MARK_COUNT; i++) {
        assert_int_equal(targets[i].xmin, test_case->marks[i].xid ? test_case->marks[i].xid : ROW_XMIN);
        assert_int_equal(targets[i].is_xmin_ambiguous, test_case->expected[i]);
        free(events[i]);
    }
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, ambiguity_cases, test_ambiguity);
    return suite_run(&suite, "outbox/mark_target");
}
