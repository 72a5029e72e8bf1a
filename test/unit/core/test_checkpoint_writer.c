#include "walrelay/core/checkpoint_writer.h"

#include "support/fixtures.h"
#include "support/suite.h"

constexpr uint64_t START_LSN = 100;
constexpr uint64_t STEP_MS = 100;

/* A writer that is not transactional, with the state of its source and its sink. */
struct fixture {
    struct checkpoint_writer writer;
    struct ack_tracker tracker;
    struct source_identity identity;
    uint64_t now_ms;

    const char *source_state; /* nullptr if the source has no checkpoint. */
    enum poll_result store_result;
    enum error_kind store_error_kind;
    struct checkpoint stored; /* Without its `source_state`. */
    struct buffer store_times;
};

static bool get_checkpoint_state(void *self, struct position, struct buffer *state) {
    const struct fixture *fixture = self;
    buffer_append_string(state, fixture->source_state);
    return fixture->source_state != nullptr;
}

static enum poll_result store_checkpoint(void *self, const struct checkpoint *checkpoint, struct error *error) {
    struct fixture *fixture = self;
    if (fixture->store_result == POLL_STALLED) error_set(error, fixture->store_error_kind, "the sink is stalled");
    if (fixture->store_result != POLL_DONE) return fixture->store_result;
    fixture->stored = *checkpoint;
    buffer_printf(&fixture->store_times, " %" PRIu64, fixture->now_ms);
    return POLL_DONE;
}

static void init_fixture(struct fixture *fixture) {
    static const struct source_ops source_ops = {.get_checkpoint_state = get_checkpoint_state};
    *fixture = (struct fixture){
        .writer = {.source = {.self = fixture, .ops = &source_ops},
                   .tracker = &fixture->tracker,
                   .identity = &fixture->identity,
                   .has_store = true},
        .identity = {.system_id = 1, .timeline = 1},
        .source_state = "{}",
    };
}

static void free_fixture(struct fixture *fixture) {
    checkpoint_writer_free(&fixture->writer);
    buffer_free(&fixture->store_times);
}

static struct checkpoint create_checkpoint(uint64_t generation, uint64_t lsn) {
    return (struct checkpoint){
        .system_id = 1, .timeline = 1, .generation = generation, .position = {.commit_lsn = lsn}};
}

static void start_term(struct fixture *fixture, struct checkpoint loaded, struct start_positions start) {
    start.read = start.committed = (struct position){.commit_lsn = START_LSN};
    checkpoint_writer_handle_load(&fixture->writer, &loaded);
    ack_tracker_reset(&fixture->tracker, start.read);
    checkpoint_writer_start_term(&fixture->writer, &start);
}

static void start_default_term(struct fixture *fixture) {
    init_fixture(fixture);
    start_term(fixture, create_checkpoint(1, START_LSN), (struct start_positions){});
}

static void run_step(struct fixture *fixture, bool should_flush) {
    static const struct sink_ops sink_ops = {.store_checkpoint = store_checkpoint};
    checkpoint_writer_poll_store(&fixture->writer, &(struct sink){.self = fixture, .ops = &sink_ops}, should_flush,
                                 fixture->now_ms);
    checkpoint_writer_detect_stall(&fixture->writer, fixture->now_ms);
    fixture->now_ms += STEP_MS;
}

static void advance_position(struct fixture *fixture, uint64_t wal_bytes) {
    uint64_t lsn = fixture->tracker.completed_position.commit_lsn + wal_bytes;
    ack_tracker_add_boundary(&fixture->tracker, (struct position){.commit_lsn = lsn});
}

static void complete_event(struct fixture *fixture) {
    struct position position = {.commit_lsn = fixture->tracker.completed_position.commit_lsn + 1, .ordinal = 1};
    ack_tracker_add_event(&fixture->tracker, fixture_create_event(position, "a"), 0);
    ack_tracker_advance_position(&fixture->tracker);
}

static uint64_t get_confirmable_lsn(const struct fixture *fixture) {
    return checkpoint_writer_get_confirmable_position(&fixture->writer).commit_lsn;
}

static const struct schedule {
    const char *name;
    bool has_events;
    uint64_t wal_bytes_per_step;
    uint64_t duration_ms;
    const char *expected_times;
} schedules[] = {
    {.name = "events are stored every 500 ms",
     .has_events = true,
     .duration_ms = 2000,
     .expected_times = " 0 500 1000 1500 2000"},
    {.name = "without events the interval doubles up to 5 s",
     .wal_bytes_per_step = 1,
     .duration_ms = 18'000,
     .expected_times = " 0 500 1500 3500 7500 12500 17500"},
    {.name = "16 MB of WAL end the interval",
     .wal_bytes_per_step = 1 << 20,
     .duration_ms = 5000,
     .expected_times = " 0 500 1500 3100 4700"},
    {.name = "an unchanged checkpoint is written again every 3 minutes",
     .duration_ms = 400'000,
     .expected_times = " 0 180000 360000"},
};

static void check_schedule(void **state) {
    const struct schedule *schedule = *state;
    struct fixture fixture;
    start_default_term(&fixture);
    while (fixture.now_ms <= schedule->duration_ms) {
        if (schedule->has_events) complete_event(&fixture);
        advance_position(&fixture, schedule->wal_bytes_per_step);
        run_step(&fixture, false);
    }
    assert_string_equal(buffer_get_string(&fixture.store_times), schedule->expected_times);
    free_fixture(&fixture);
}

/* The checkpoint in memory has generation 6 and LSN 200. */
static const struct start_case {
    const char *name;
    uint64_t loaded_generation;
    uint64_t loaded_lsn;
    uint64_t expected_lsn;
    uint64_t expected_generation; /* That of the next term. */
} start_cases[] = {
    {.name = "the in-memory checkpoint is ahead of the one its term stored",
     .loaded_generation = 6,
     .loaded_lsn = 150,
     .expected_lsn = 200,
     .expected_generation = 7},
    {.name = "memory is ahead of an earlier term",
     .loaded_generation = 5,
     .loaded_lsn = 150,
     .expected_lsn = 200,
     .expected_generation = 7},
    {.name = "a later generation wins at any position",
     .loaded_generation = 9,
     .loaded_lsn = 150,
     .expected_lsn = 150,
     .expected_generation = 10},
    {.name = "another relay got further in the same generation",
     .loaded_generation = 6,
     .loaded_lsn = 250,
     .expected_lsn = 250,
     .expected_generation = 7},
    {.name = "a newer stored deletion overrides the in-memory checkpoint",
     .loaded_generation = 7,
     .expected_generation = 8},
    {.name = "the in-memory checkpoint is used if the topic was deleted",
     .expected_lsn = 200,
     .expected_generation = 7},
};

static void check_start_case(void **state) {
    const struct start_case *start_case = *state;
    struct fixture fixture;
    init_fixture(&fixture);
    start_term(&fixture, create_checkpoint(5, START_LSN), (struct start_positions){});
    advance_position(&fixture, 100);
    checkpoint_writer_end_term(&fixture.writer);

    start_term(&fixture, create_checkpoint(start_case->loaded_generation, start_case->loaded_lsn),
               (struct start_positions){});
    struct checkpoint start = checkpoint_writer_get_start(&fixture.writer);
    assert_int_equal(start.position.commit_lsn, start_case->expected_lsn);
    assert_int_equal(start.is_memory_only, start_case->expected_lsn != 0 && start_case->loaded_lsn == 0);
    run_step(&fixture, false);
    assert_int_equal(fixture.stored.generation, start_case->expected_generation);
    free_fixture(&fixture);
}

static void test_generation_is_at_least_that_of_the_identity(void **) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.identity.min_generation = 5000;
    start_term(&fixture, create_checkpoint(1, START_LSN), (struct start_positions){});
    run_step(&fixture, false);
    assert_int_equal(fixture.stored.generation, 5000);
    free_fixture(&fixture);
}

static void test_confirmable_position_waits_for_the_store(void **) {
    struct fixture fixture;
    start_default_term(&fixture);
    assert_int_equal(get_confirmable_lsn(&fixture), 0);
    run_step(&fixture, false);
    complete_event(&fixture);
    advance_position(&fixture, 9);
    fixture.store_result = POLL_PENDING;
    run_step(&fixture, true);
    assert_int_equal(get_confirmable_lsn(&fixture), START_LSN);
    assert_false(checkpoint_writer_is_flushed(&fixture.writer));
    fixture.store_result = POLL_DONE;
    run_step(&fixture, false);
    assert_int_equal(get_confirmable_lsn(&fixture), START_LSN + 10);
    assert_int_equal(fixture.stored.last_commit.lsn, START_LSN + 1);
    assert_true(checkpoint_writer_is_flushed(&fixture.writer));
    free_fixture(&fixture);
}

static void test_changed_state_is_stored_at_the_same_position(void **) {
    struct fixture fixture;
    start_default_term(&fixture);
    run_step(&fixture, true);
    run_step(&fixture, true);
    fixture.source_state = "{\"snapshot\":null}";
    assert_false(checkpoint_writer_is_flushed(&fixture.writer));
    run_step(&fixture, true);
    assert_string_equal(buffer_get_string(&fixture.store_times), " 0 200");
    free_fixture(&fixture);
}

static void test_reading_waits_for_a_required_first_checkpoint(void **) {
    const struct {
        struct checkpoint loaded;
        bool should_store_checkpoint_first;
        bool is_blocking;
    } cases[] = {
        {.loaded = create_checkpoint(1, START_LSN)},
        {.loaded = create_checkpoint(1, START_LSN), .should_store_checkpoint_first = true, .is_blocking = true},
        {.loaded = create_checkpoint(0, START_LSN), .is_blocking = true},
        {.is_blocking = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture fixture;
        init_fixture(&fixture);
        start_term(&fixture, cases[i].loaded,
                   (struct start_positions){.should_store_checkpoint_first = cases[i].should_store_checkpoint_first});
        assert_int_equal(checkpoint_writer_is_blocking(&fixture.writer), cases[i].is_blocking);
        run_step(&fixture, false);
        assert_false(checkpoint_writer_is_blocking(&fixture.writer));
        free_fixture(&fixture);
    }
}

static void test_source_without_a_checkpoint_neither_blocks_nor_stores(void **) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.source_state = nullptr;
    start_term(&fixture, (struct checkpoint){}, (struct start_positions){});
    run_step(&fixture, false);
    assert_false(checkpoint_writer_is_blocking(&fixture.writer));
    assert_true(checkpoint_writer_is_flushed(&fixture.writer));
    assert_int_equal(fixture.store_times.len, 0);
    free_fixture(&fixture);
}

static void test_unverified_term_does_not_store_confirm_or_cache_a_checkpoint(void **) {
    struct fixture fixture;
    init_fixture(&fixture);
    start_term(&fixture, create_checkpoint(1, 500), (struct start_positions){.is_unverified = true});
    run_step(&fixture, true);
    assert_int_equal(fixture.store_times.len, 0);
    assert_int_equal(get_confirmable_lsn(&fixture), 0);
    checkpoint_writer_end_term(&fixture.writer);
    assert_int_equal(checkpoint_writer_get_start(&fixture.writer).position.commit_lsn, 500);
    free_fixture(&fixture);
}

static void test_slow_store_is_an_error_after_2_s_and_does_not_block(void **) {
    struct fixture fixture;
    start_default_term(&fixture);
    fixture.store_result = POLL_PENDING;
    while (fixture.now_ms < 2000) run_step(&fixture, false);
    assert_int_equal(fixture.writer.active_error.kind, ERROR_NONE);
    run_step(&fixture, false);
    assert_error(&fixture.writer.active_error, ERROR_TRANSIENT,
                 "Kafka does not acknowledge the checkpoint, so the slot cannot advance", "");
    assert_false(checkpoint_writer_is_blocking(&fixture.writer));
    fixture.store_result = POLL_DONE;
    run_step(&fixture, false);
    assert_int_equal(fixture.writer.active_error.kind, ERROR_NONE);
    free_fixture(&fixture);
}

static void test_denied_store_blocks_at_once(void **) {
    struct fixture fixture;
    start_default_term(&fixture);
    fixture.store_result = POLL_STALLED;
    fixture.store_error_kind = ERROR_ACTION_REQUIRED;
    run_step(&fixture, false);
    assert_error(&fixture.writer.active_error, ERROR_ACTION_REQUIRED, "the sink is stalled", "");
    assert_true(checkpoint_writer_is_blocking(&fixture.writer));
    free_fixture(&fixture);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, schedules, check_schedule);
    SUITE_ADD_TABLE(&suite, start_cases, check_start_case);
    SUITE_ADD(&suite, test_generation_is_at_least_that_of_the_identity);
    SUITE_ADD(&suite, test_confirmable_position_waits_for_the_store);
    SUITE_ADD(&suite, test_changed_state_is_stored_at_the_same_position);
    SUITE_ADD(&suite, test_reading_waits_for_a_required_first_checkpoint);
    SUITE_ADD(&suite, test_source_without_a_checkpoint_neither_blocks_nor_stores);
    SUITE_ADD(&suite, test_unverified_term_does_not_store_confirm_or_cache_a_checkpoint);
    SUITE_ADD(&suite, test_slow_store_is_an_error_after_2_s_and_does_not_block);
    SUITE_ADD(&suite, test_denied_store_blocks_at_once);
    return suite_run(&suite, "checkpoint_writer");
}
