/* Tests the gap classifier. Unless a case says otherwise, the server is on timeline 1. */
#include "support/suite.h"
#include "walrelay/model/gap.h"

struct gap_case {
    const char *name;
    struct checkpoint checkpoint;
    uint64_t slot_lsn;
    uint64_t timeline_end_lsn;
    bool has_failed_over;
    bool should_reread_for_marks;
    enum gap_kind expected_kind;
    struct position expected_read;
    struct position expected_committed; /* zeroed: the same as `expected_read` */
    bool is_unverified;
    bool keeps_last_commit;
};

/* The last event was committed at 0/300, and the WAL up to 0/500 has been read. */
#define IDLE_FIELDS                                                                                                    \
    .timeline = 1, .generation = 1, .position = {.commit_lsn = 0x500}, .last_commit = {.lsn = 0x300, .xid = 7}
#define IN_TRANSACTION {.commit_lsn = 0x300, .ordinal = 2}
#define AT(lsn) {.commit_lsn = (lsn)}

static const struct gap_case cases[] = {
    {.name = "a slot without a checkpoint is adopted", .slot_lsn = 0x200, .expected_read = AT(0x200)},
    {.name = "a slot at the checkpoint resumes there",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x500,
     .timeline_end_lsn = 0x500,
     .expected_read = AT(0x500),
     .keeps_last_commit = true},
    {.name = "a slot one byte past the checkpoint is a gap",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x501,
     .timeline_end_lsn = 0x900,
     .expected_kind = GAP_SLOT_AHEAD,
     .expected_read = AT(0x501)},
    {.name = "a slot between the last commit and the checkpoint skips nothing",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x301,
     .timeline_end_lsn = 0x900,
     .expected_read = AT(0x301),
     .keeps_last_commit = true},
    {.name = "a slot at the last commit skips only that commit, once it is verified",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x300,
     .timeline_end_lsn = 0x900,
     .expected_read = AT(0x301),
     .is_unverified = true,
     .keeps_last_commit = true},
    {.name = "a checkpoint inside a transaction resumes at its ordinal",
     .checkpoint = {.timeline = 1, .generation = 1, .position = IN_TRANSACTION, .last_commit = {.lsn = 0x300}},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x900,
     .expected_read = IN_TRANSACTION,
     .is_unverified = true,
     .keeps_last_commit = true},
    {.name = "committed changes are read again for their marks",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x900,
     .should_reread_for_marks = true,
     .expected_read = AT(0x200),
     .expected_committed = AT(0x301),
     .is_unverified = true,
     .keeps_last_commit = true},
    {.name = "a checkpoint without an event skips nothing",
     .checkpoint = {.timeline = 1, .generation = 1, .position = AT(0x500)},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x900,
     .expected_read = AT(0x200)},
    {.name = "a checkpoint of another publication skips nothing",
     .checkpoint = {IDLE_FIELDS, .has_different_publication_config = true},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x900,
     .expected_read = AT(0x200)},
    {.name = "a checkpoint of the first release resumes at its position",
     .checkpoint = {.timeline = 1, .position = IN_TRANSACTION},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x900,
     .expected_read = IN_TRANSACTION},
    {.name = "a checkpoint of the first release past the switch point is a gap",
     .checkpoint = {.timeline = 1, .position = AT(0x500)},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x400,
     .has_failed_over = true,
     .expected_kind = GAP_HISTORY_ERASED,
     .expected_read = AT(0x200)},
    {.name = "a WAL that ends before the checkpoint on its timeline is a restore",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x350,
     .timeline_end_lsn = 0x400,
     .expected_kind = GAP_HISTORY_ERASED,
     .expected_read = AT(0x350)},
    {.name = "a failover that lost only WAL without events is no gap",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x350,
     .timeline_end_lsn = 0x400,
     .has_failed_over = true,
     .expected_read = AT(0x350),
     .keeps_last_commit = true},
    {.name = "a failover at the start of the last commit has erased it",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x200,
     .timeline_end_lsn = 0x300,
     .has_failed_over = true,
     .expected_kind = GAP_HISTORY_ERASED,
     .expected_read = AT(0x200)},
    {.name = "a slot past the switch point is a gap although it is behind the checkpoint",
     .checkpoint = {IDLE_FIELDS},
     .slot_lsn = 0x450,
     .timeline_end_lsn = 0x400,
     .has_failed_over = true,
     .expected_kind = GAP_SLOT_AHEAD,
     .expected_read = AT(0x450)},
    {.name = "a checkpoint from an unrelated history is a gap",
     .checkpoint = {.timeline = 1, .generation = 1, .position = AT(0x500)},
     .slot_lsn = 0x200,
     .has_failed_over = true,
     .expected_kind = GAP_HISTORY_ERASED,
     .expected_read = AT(0x200)},
};

static void check_verdict(void **state) {
    const struct gap_case *test_case = *state;
    struct gap_verdict verdict = gap_classify(&(struct gap_input){
        .checkpoint = &test_case->checkpoint,
        .slot_lsn = test_case->slot_lsn,
        .timeline = test_case->has_failed_over ? 2 : 1,
        .timeline_end_lsn = test_case->timeline_end_lsn,
        .should_reread_for_marks = test_case->should_reread_for_marks,
    });
    struct position expected_committed =
        position_has_lsn(test_case->expected_committed) ? test_case->expected_committed : test_case->expected_read;
    assert_int_equal(verdict.kind, test_case->expected_kind);
    assert_true(position_equals(verdict.start.read, test_case->expected_read));
    assert_true(position_equals(verdict.start.committed, expected_committed));
    assert_int_equal(verdict.start.is_unverified, test_case->is_unverified);
    assert_int_equal(verdict.start.last_commit.lsn,
                     test_case->keeps_last_commit ? test_case->checkpoint.last_commit.lsn : 0);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, check_verdict);
    return suite_run(&suite, "gap");
}
