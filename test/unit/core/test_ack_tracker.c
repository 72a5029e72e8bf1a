#include "walrelay/core/ack_tracker.h"

#include "support/fixtures.h"
#include "support/suite.h"

constexpr uint64_t START_LSN = 10;
constexpr size_t MAX_STEPS = 8;
constexpr uint64_t SEED_COUNT = 200;
constexpr size_t STEPS_PER_SEED = 300;

enum step_kind { STEP_END, STEP_ADD_EVENT, STEP_ADD_BOUNDARY, STEP_DELIVER };

struct step {
    enum step_kind kind;
    struct position position;
    size_t add_step_index; /* For STEP_DELIVER: the step that added the event. */
};

#define ADD_EVENT(lsn, number)                                                                                         \
    {                                                                                                                  \
        .kind = STEP_ADD_EVENT, .position = {.commit_lsn = (lsn), .ordinal = (number) }                                \
    }
#define ADD_BOUNDARY(lsn)                                                                                              \
    {                                                                                                                  \
        .kind = STEP_ADD_BOUNDARY, .position = {.commit_lsn = (lsn) }                                                  \
    }
#define DELIVER(index) {.kind = STEP_DELIVER, .add_step_index = (index)}

static const struct script {
    const char *name;
    struct step steps[MAX_STEPS];
    struct position completed_position;
    uint64_t completed_count;
} scripts[] = {
    {.name = "a boundary without earlier events completes at once",
     .steps = {ADD_BOUNDARY(50)},
     .completed_position = {.commit_lsn = 50}},
    {.name = "a boundary before the start is ignored",
     .steps = {ADD_BOUNDARY(5)},
     .completed_position = {.commit_lsn = START_LSN}},
    {.name = "an undelivered event blocks every later boundary",
     .steps = {ADD_EVENT(20, 1), ADD_BOUNDARY(30), ADD_BOUNDARY(50)},
     .completed_position = {.commit_lsn = START_LSN}},
    {.name = "a delivery completes the boundaries after the event",
     .steps = {ADD_EVENT(20, 1), ADD_BOUNDARY(30), ADD_BOUNDARY(50), DELIVER(0)},
     .completed_position = {.commit_lsn = 50},
     .completed_count = 1},
    {.name = "a partly delivered transaction does not reach its end",
     .steps = {ADD_EVENT(20, 1), ADD_EVENT(20, 2), ADD_BOUNDARY(30), DELIVER(0)},
     .completed_position = {.commit_lsn = 20, .ordinal = 1},
     .completed_count = 1},
    {.name = "a later delivery waits for an earlier one",
     .steps = {ADD_EVENT(20, 1), ADD_BOUNDARY(30), ADD_EVENT(30, 1), ADD_BOUNDARY(40), DELIVER(2)},
     .completed_position = {.commit_lsn = START_LSN}},
    {.name = "the earlier delivery completes both events",
     .steps = {ADD_EVENT(20, 1), ADD_BOUNDARY(30), ADD_EVENT(30, 1), ADD_BOUNDARY(40), DELIVER(2), DELIVER(0)},
     .completed_position = {.commit_lsn = 40},
     .completed_count = 2},
    {.name = "a boundary before an event does not lower its position",
     .steps = {ADD_EVENT(20, 1), ADD_BOUNDARY(20), DELIVER(0)},
     .completed_position = {.commit_lsn = 20, .ordinal = 1},
     .completed_count = 1},
    {.name = "a commit that is read after its delivery completes at once",
     .steps = {ADD_EVENT(20, 1), DELIVER(0), ADD_BOUNDARY(30)},
     .completed_position = {.commit_lsn = 30},
     .completed_count = 1},
};

static void assert_position(struct position actual, struct position expected) {
    assert_int_equal(actual.commit_lsn, expected.commit_lsn);
    assert_int_equal(actual.ordinal, expected.ordinal);
    assert_int_equal(actual.row_sequence, expected.row_sequence);
}

static struct tracked_event *add_event(struct ack_tracker *tracker, struct position position) {
    return ack_tracker_add_event(tracker, fixture_create_event(position, "id"), PENDING_DELIVERY);
}

/* Adds an event of the transaction that commits at LSN 20. */
static struct tracked_event *add_transaction_event(struct ack_tracker *tracker, uint64_t ordinal) {
    return add_event(tracker, (struct position){.commit_lsn = 20, .ordinal = ordinal});
}

static void assert_reset_empties_tracker(struct ack_tracker *tracker) {
    ack_tracker_reset(tracker, (struct position){.commit_lsn = 1});
    assert_null(tracker->head);
    assert_null(ack_tracker_find_unsent(tracker));
    assert_int_equal(tracker->used_bytes, 0);
    assert_position(ack_tracker_get_read_position(tracker), (struct position){.commit_lsn = 1});
}

static void check_script(void **state) {
    const struct script *script = *state;
    struct ack_tracker tracker = {.completed_position = {.commit_lsn = START_LSN}};
    struct tracked_event *added[MAX_STEPS] = {};
    for (size_t i = 0; script->steps[i].kind != STEP_END; i++) {
        struct step step = script->steps[i];
        if (step.kind == STEP_ADD_EVENT) added[i] = add_event(&tracker, step.position);
        if (step.kind == STEP_ADD_BOUNDARY) ack_tracker_add_boundary(&tracker, step.position);
        if (step.kind == STEP_DELIVER) tracked_event_complete_action(added[step.add_step_index], PENDING_DELIVERY);
        ack_tracker_advance_position(&tracker);
    }
    assert_position(tracker.completed_position, script->completed_position);
    assert_int_equal(tracker.completed_count, script->completed_count);
    assert_reset_empties_tracker(&tracker);
}

static void test_wal_position_is_not_reached_before_snapshot_is_delivered(void **) {
    struct ack_tracker tracker = {};
    struct tracked_event *first = add_event(&tracker, (struct position){.row_sequence = 1});
    struct tracked_event *second = add_event(&tracker, (struct position){.row_sequence = 2});
    ack_tracker_add_boundary(&tracker, (struct position){.commit_lsn = 50});
    tracked_event_complete_action(first, PENDING_DELIVERY);
    ack_tracker_advance_position(&tracker);
    assert_position(tracker.completed_position, (struct position){.row_sequence = 1});
    tracked_event_complete_action(second, PENDING_DELIVERY);
    ack_tracker_advance_position(&tracker);
    assert_position(tracker.completed_position, (struct position){.commit_lsn = 50});
}

static void test_find_unsent_skips_delivered_events(void **) {
    struct ack_tracker tracker = {};
    struct tracked_event *first = add_transaction_event(&tracker, 1);
    struct tracked_event *second = add_transaction_event(&tracker, 2);
    struct tracked_event *third = add_transaction_event(&tracker, 3);
    tracked_event_complete_action(second, PENDING_DELIVERY);
    assert_ptr_equal(ack_tracker_find_unsent(&tracker), first);
    tracker.next_unsent = first->next;
    assert_ptr_equal(ack_tracker_find_unsent(&tracker), third);
    tracker.next_unsent = third->next;
    assert_null(ack_tracker_find_unsent(&tracker));
    struct tracked_event *fourth = add_transaction_event(&tracker, 4);
    assert_ptr_equal(ack_tracker_find_unsent(&tracker), fourth);
    assert_reset_empties_tracker(&tracker);
}

static void test_replacing_event_updates_used_bytes(void **) {
    struct ack_tracker tracker = {};
    struct position position = {.row_sequence = 1};
    struct tracked_event *tracked =
        ack_tracker_add_event(&tracker, fixture_create_event(position, "a long id"), PENDING_DELIVERY);
    size_t overhead_bytes = tracker.used_bytes - tracked->event->size_bytes;
    ack_tracker_replace_event(&tracker, tracked, fixture_create_event(position, "b"));
    assert_slice(tracked->event->id, slice_from_string("b"));
    assert_int_equal(tracker.used_bytes, overhead_bytes + tracked->event->size_bytes);
    assert_reset_empties_tracker(&tracker);
}

static void test_event_completed_out_of_order_is_freed_without_advancing_position(void **) {
    struct ack_tracker tracker = {.completed_position = {.commit_lsn = START_LSN}, .max_freed_bytes = 1};
    struct tracked_event *first = add_transaction_event(&tracker, 1);
    struct tracked_event *second = add_transaction_event(&tracker, 2);
    struct tracked_event *third = add_transaction_event(&tracker, 3);
    size_t initial_bytes = tracker.used_bytes;
    size_t event_bytes = second->event->size_bytes;
    ack_tracker_free_if_complete(&tracker, second);
    assert_int_equal(tracker.used_bytes, initial_bytes);
    tracked_event_complete_action(second, PENDING_DELIVERY);
    ack_tracker_free_if_complete(&tracker, second);
    tracked_event_complete_action(third, PENDING_DELIVERY);
    ack_tracker_free_if_complete(&tracker, third); /* This does nothing, since max_freed_bytes is reached. */
    ack_tracker_advance_position(&tracker);
    assert_int_equal(tracker.used_bytes, initial_bytes - event_bytes);
    assert_int_equal(tracker.event_count, 2);
    assert_position(tracker.completed_position, (struct position){.commit_lsn = START_LSN});
    tracked_event_complete_action(first, PENDING_DELIVERY);
    ack_tracker_advance_position(&tracker);
    assert_position(tracker.completed_position, (struct position){.commit_lsn = 20, .ordinal = 3});
    assert_int_equal(tracker.delivered_count, 3);
    assert_int_equal(tracker.freed_bytes, 0);
    assert_int_equal(tracker.used_bytes, 0);
}

/* The reference model: every item that was read, in order. */
struct model {
    struct position positions[STEPS_PER_SEED];
    struct tracked_event *undelivered[STEPS_PER_SEED]; /* nullptr for a boundary or a delivered event. */
    size_t item_count;
    struct position read_position;
};

static struct position get_expected_position(const struct model *model) {
    struct position position = {.commit_lsn = START_LSN};
    for (size_t i = 0; i < model->item_count && !model->undelivered[i]; i++)
        if (position_is_before(position, model->positions[i])) position = model->positions[i];
    return position;
}

static void deliver_item(struct model *model, struct ack_tracker *tracker, size_t index) {
    if (!model->undelivered[index]) return;
    tracked_event_complete_action(model->undelivered[index], PENDING_DELIVERY);
    if (index % 2) ack_tracker_free_if_complete(tracker, model->undelivered[index]);
    model->undelivered[index] = nullptr;
}

static void add_random_item(struct model *model, struct ack_tracker *tracker, uint64_t *random_state) {
    struct position position = model->read_position;
    if (fixture_next_random(random_state, 2)) {
        position.ordinal++;
        model->undelivered[model->item_count] = add_event(tracker, position);
    } else {
        position = (struct position){.commit_lsn = position.commit_lsn - 2 + fixture_next_random(random_state, 10)};
        ack_tracker_add_boundary(tracker, position);
    }
    model->positions[model->item_count++] = position;
    if (position_is_before(model->read_position, position)) model->read_position = position;
}

static void test_completed_position_is_delivered_prefix_for_any_report_order(void **) {
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        uint64_t random_state = seed;
        struct ack_tracker tracker = {.completed_position = {.commit_lsn = START_LSN}, .max_freed_bytes = SIZE_MAX};
        struct model model = {.read_position = {.commit_lsn = START_LSN}};
        for (size_t step = 0; step < STEPS_PER_SEED; step++) {
            add_random_item(&model, &tracker, &random_state);
            for (uint64_t remaining = fixture_next_random(&random_state, 12); remaining > 0; remaining--)
                deliver_item(&model, &tracker, fixture_next_random(&random_state, model.item_count));
            ack_tracker_advance_position(&tracker);
            if (!position_equals(tracker.completed_position, get_expected_position(&model)))
                fail_msg("seed %" PRIu64 ", step %zu: completed_position is not the delivered prefix", seed, step);
            assert_position(ack_tracker_get_read_position(&tracker), model.read_position);
        }
        for (size_t i = 0; i < model.item_count; i++) deliver_item(&model, &tracker, i);
        ack_tracker_advance_position(&tracker);
        assert_position(tracker.completed_position, model.read_position);
        assert_int_equal(tracker.used_bytes, 0);
    }
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, scripts, check_script);
    SUITE_ADD(&suite, test_wal_position_is_not_reached_before_snapshot_is_delivered);
    SUITE_ADD(&suite, test_find_unsent_skips_delivered_events);
    SUITE_ADD(&suite, test_replacing_event_updates_used_bytes);
    SUITE_ADD(&suite, test_event_completed_out_of_order_is_freed_without_advancing_position);
    SUITE_ADD(&suite, test_completed_position_is_delivered_prefix_for_any_report_order);
    return suite_run(&suite, "ack_tracker");
}
