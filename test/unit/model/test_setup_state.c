#include "walrelay/model/setup_state.h"

#include "support/suite.h"

constexpr int MAX_STEPS = 8;

static const struct step_case {
    const char *name;
    struct setup_state state;
    enum bootstrap_step expected;
} step_cases[] = {
    {.name = "a first start creates the publication first",
     .state = {.publication = PUBLICATION_ABSENT},
     .expected = BOOTSTRAP_CREATE_PUBLICATION},
    {.name = "the snapshot follows the publication",
     .state = {.publication = PUBLICATION_UNFINISHED},
     .expected = BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT},
    {.name = "an interrupted snapshot keeps its staging slot",
     .state = {.publication = PUBLICATION_UNFINISHED, .staging_slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_SNAPSHOT_WITH_EXISTING_STAGING_SLOT},
    {.name = "an unfinished publication with a slot is finished",
     .state = {.publication = PUBLICATION_UNFINISHED, .slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_FINISH},
    {.name = "a remaining staging slot is cleaned up",
     .state = {.publication = PUBLICATION_OWNED, .slot = SLOT_HEALTHY, .staging_slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_FINISH},
    {.name = "a slot with an owned publication is streamed",
     .state = {.publication = PUBLICATION_OWNED, .slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_STREAM},
    {.name = "a slot with an adopted publication is streamed",
     .state = {.publication = PUBLICATION_ADOPTED, .slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_STREAM},
    {.name = "a staging slot older than the publication is dropped",
     .state = {.staging_slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_DROP_STAGING_SLOT},
    {.name = "a missing slot is rejected",
     .state = {.publication = PUBLICATION_OWNED},
     .expected = BOOTSTRAP_REJECT_MISSING_SLOT},
    {.name = "an adopted publication without a slot needs slot create",
     .state = {.publication = PUBLICATION_ADOPTED},
     .expected = BOOTSTRAP_REJECT_MISSING_SLOT},
    {.name = "losing slot and publication while running is not a first start",
     .state = {.has_streamed = true},
     .expected = BOOTSTRAP_REJECT_MISSING_SLOT},
    {.name = "an invalidated slot is rejected",
     .state = {.publication = PUBLICATION_OWNED, .slot = SLOT_INVALIDATED},
     .expected = BOOTSTRAP_REJECT_INVALIDATED_SLOT},
    {.name = "an invalidated staging slot is rejected",
     .state = {.publication = PUBLICATION_UNFINISHED, .staging_slot = SLOT_INVALIDATED},
     .expected = BOOTSTRAP_REJECT_INVALIDATED_SLOT},
    {.name = "a slot without its publication is rejected",
     .state = {.slot = SLOT_HEALTHY},
     .expected = BOOTSTRAP_REJECT_MISSING_PUBLICATION},
    {.name = "slot create replaces a missing slot",
     .state = {.publication = PUBLICATION_OWNED, .is_creation_requested = true},
     .expected = BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT},
    {.name = "slot create drops an invalidated slot",
     .state = {.publication = PUBLICATION_OWNED, .slot = SLOT_INVALIDATED, .is_creation_requested = true},
     .expected = BOOTSTRAP_DROP_SLOT},
    {.name = "slot create drops an invalidated staging slot",
     .state = {.publication = PUBLICATION_OWNED, .staging_slot = SLOT_INVALIDATED, .is_creation_requested = true},
     .expected = BOOTSTRAP_DROP_STAGING_SLOT},
};

static void check_step_case(void **state) {
    const struct step_case *step_case = *state;
    assert_int_equal(bootstrap_select_step(&step_case->state), step_case->expected);
}

/* Asserts that `step` is safe in `setup`, and applies its effect. Returns false if `step` ends the bootstrap. */
static bool apply_step(enum bootstrap_step step, struct setup_state *setup) {
    switch (step) {
    case BOOTSTRAP_CREATE_PUBLICATION:
        assert_true(setup->publication == PUBLICATION_ABSENT && setup->slot == SLOT_ABSENT &&
                    setup->staging_slot == SLOT_ABSENT);
        setup->publication = PUBLICATION_UNFINISHED;
        return true;
    case BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT:
    case BOOTSTRAP_SNAPSHOT_WITH_EXISTING_STAGING_SLOT:
        assert_true(setup->publication != PUBLICATION_ABSENT && setup->slot == SLOT_ABSENT);
        assert_int_equal(setup->staging_slot,
                         step == BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT ? SLOT_ABSENT : SLOT_HEALTHY);
        setup->slot = SLOT_HEALTHY;
        setup->staging_slot = SLOT_HEALTHY;
        return true;
    case BOOTSTRAP_FINISH:
        assert_int_equal(setup->slot, SLOT_HEALTHY);
        if (setup->publication == PUBLICATION_UNFINISHED) setup->publication = PUBLICATION_OWNED;
        setup->staging_slot = SLOT_ABSENT;
        return true;
    case BOOTSTRAP_DROP_SLOT:
        assert_true(setup->slot == SLOT_INVALIDATED && setup->is_creation_requested);
        setup->slot = SLOT_ABSENT;
        return true;
    case BOOTSTRAP_DROP_STAGING_SLOT:
        assert_true(setup->staging_slot == SLOT_INVALIDATED ||
                    (setup->staging_slot == SLOT_HEALTHY && setup->publication == PUBLICATION_ABSENT));
        setup->staging_slot = SLOT_ABSENT;
        return true;
    default:
        return false;
    }
}

static void check_bootstrap_from(const struct setup_state initial) {
    struct setup_state setup = initial;
    for (int step_count = 0; apply_step(bootstrap_select_step(&setup), &setup); step_count++)
        assert_in_range(step_count, 0, MAX_STEPS);
    bool is_streaming = bootstrap_select_step(&setup) == BOOTSTRAP_STREAM;
    if (is_streaming) {
        assert_true(setup.slot == SLOT_HEALTHY && setup.staging_slot == SLOT_ABSENT);
        assert_true(setup.publication == PUBLICATION_OWNED || setup.publication == PUBLICATION_ADOPTED);
    }
    bool is_slot_expected =
        initial.has_streamed || initial.publication == PUBLICATION_OWNED || initial.publication == PUBLICATION_ADOPTED;
    bool is_slot_lost = initial.slot == SLOT_INVALIDATED || (initial.slot == SLOT_ABSENT && is_slot_expected);
    if (is_slot_lost) assert_int_equal(is_streaming, initial.is_creation_requested);
    if (initial.slot == SLOT_HEALTHY) assert_int_equal(is_streaming, initial.publication != PUBLICATION_ABSENT);
}

static void test_every_bootstrap_terminates_and_replaces_a_lost_slot_only_on_request(void **) {
    for (unsigned publication = 0; publication <= PUBLICATION_ADOPTED; publication++)
        for (unsigned slot = 0; slot <= SLOT_INVALIDATED; slot++)
            for (unsigned staging_slot = 0; staging_slot <= SLOT_INVALIDATED; staging_slot++)
                for (unsigned flags = 0; flags < 4; flags++)
                    check_bootstrap_from((struct setup_state){
                        .publication = publication,
                        .slot = slot,
                        .staging_slot = staging_slot,
                        .is_creation_requested = flags & 1,
                        .has_streamed = flags & 2,
                    });
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, step_cases, check_step_case);
    SUITE_ADD(&suite, test_every_bootstrap_terminates_and_replaces_a_lost_slot_only_on_request);
    return suite_run(&suite, "setup_state");
}
