/* Tests the wal_reader and its lsn_confirmer on fake transports, a fake publication checker and a simulated clock. */
#include <assert.h>

#include "support/frames.h"
#include "support/suite.h"
#include "walrelay/source/wal_reader.h"

constexpr uint32_t OUTBOX_OID = 16384;
constexpr uint64_t START_LSN = 50;
constexpr uint64_t IDLE_TIMEOUT_MS = 15'000;
constexpr size_t MAX_STATUS_COUNT = 256;

#define BEGIN(commit_lsn) {.kind = FRAME_BEGIN, .lsn = (commit_lsn), .xid = 700}
#define INSERT(id) {.kind = FRAME_INSERT, .oid = OUTBOX_OID, FRAME_VALUES(BYTES(id))}
#define COMMIT(commit_lsn) {.kind = FRAME_COMMIT, .lsn = (commit_lsn), .end_lsn = (commit_lsn) + 10}
#define REPLY_REQUEST(wal_end_lsn) {.kind = FRAME_KEEPALIVE, .lsn = (wal_end_lsn), .is_reply_requested = true}

static const struct frame relation_frame = {
    .kind = FRAME_RELATION,
    .oid = OUTBOX_OID,
    .schema = "public",
    .name = "outbox",
    FRAME_COLUMNS(FRAME_COLUMN("id", TYPE_TEXT)),
};

/* Three transactions with the rows a to f. The last one ends at LSN 310. */
static const struct frame wal[] = {
    BEGIN(100), INSERT("a"), COMMIT(100),                           //
    BEGIN(200), INSERT("b"), INSERT("c"), INSERT("d"), COMMIT(200), //
    BEGIN(300), INSERT("e"), INSERT("f"), COMMIT(300),              //
};

/* Like a server, it sends a Relation message and then each whole transaction that commits at or after the start LSN. */
struct fake_transport {
    size_t frame_limit; /* the index in `wal` at which the transport stops */
    bool is_finite;
    bool is_open_blocked;
    bool should_fail_open;
    bool should_fail_read;
    const struct frame *injected_frame; /* is sent next, once */

    bool is_open;
    bool is_closed;
    uint64_t start_lsn;
    bool has_sent_relation;
    size_t frame_index;
    struct buffer frame_bytes;
    const char *end_reason;
    uint64_t last_receive_ms;
    struct wal_status statuses[MAX_STATUS_COUNT];
    size_t status_count;
};

struct fake_checker {
    enum poll_result check_result;
    enum error_kind error_kind;
    struct publication_report report;
    enum poll_result classify_result;
    bool is_outbox;
    unsigned classify_count;
};

struct fixture {
    struct fake_transport stream;
    struct fake_transport peek;
    struct fake_checker checker;
    struct wal_reader_options options;
    unsigned idle_timeout_count;
    struct wal_reader *reader;
    uint64_t now_ms;
    struct buffer row_ids; /* of every change that was read */
    struct error error;
};

static enum poll_result open_transport(void *self, uint64_t start_lsn, struct error *error) {
    struct fake_transport *transport = self;
    assert_false(transport->is_open);
    if (transport->is_open_blocked) return POLL_PENDING;
    if (transport->should_fail_open) {
        error_set(error, ERROR_TRANSIENT, "cannot connect");
        return POLL_FAILED;
    }
    transport->is_open = true;
    transport->start_lsn = start_lsn;
    while (transport->frame_index < COUNT_OF(wal) &&
           (wal[transport->frame_index].kind != FRAME_BEGIN || wal[transport->frame_index].lsn < start_lsn))
        transport->frame_index++;
    return POLL_DONE;
}

static const struct frame *take_next_frame(struct fake_transport *transport) {
    const struct frame *injected_frame = transport->injected_frame;
    transport->injected_frame = nullptr;
    if (injected_frame) return injected_frame;
    if (transport->end_reason || transport->frame_index >= transport->frame_limit) return nullptr;
    if (transport->has_sent_relation) return &wal[transport->frame_index++];
    transport->has_sent_relation = true;
    return &relation_frame;
}

static enum poll_result read_frame(void *self, [[maybe_unused]] bool is_behind, struct slice *frame,
                                   struct error *error) {
    struct fake_transport *transport = self;
    assert_true(transport->is_open && !transport->is_closed);
    if (transport->should_fail_read) {
        error_set(error, ERROR_ACTION_REQUIRED, "the publication does not exist");
        return POLL_FAILED;
    }
    const struct frame *next_frame = take_next_frame(transport);
    if (next_frame) {
        *frame = frame_encode(next_frame, &transport->frame_bytes);
        return POLL_DONE;
    }
    if (transport->is_finite && !transport->end_reason) transport->end_reason = "the backlog is read";
    return POLL_PENDING;
}

static bool send_status(void *self, struct wal_status status, [[maybe_unused]] struct error *error) {
    struct fake_transport *transport = self;
    assert_true(transport->is_open && !transport->is_closed);
    assert(transport->status_count < MAX_STATUS_COUNT);
    transport->statuses[transport->status_count++] = status;
    return true;
}

static bool run_periodic_tasks(void *self, [[maybe_unused]] struct error *error) {
    const struct fake_transport *transport = self;
    assert_true(transport->is_open && !transport->is_closed);
    return true;
}

static struct wal_transport_stats get_stats(const void *self) {
    const struct fake_transport *transport = self;
    return (struct wal_transport_stats){.last_receive_ms = transport->last_receive_ms,
                                        .end_reason = transport->end_reason};
}

static void stop_reading(void *self, const char *reason) {
    struct fake_transport *transport = self;
    if (!transport->end_reason) transport->end_reason = reason;
}

static enum poll_result close_transport(void *self, [[maybe_unused]] struct error *error) {
    struct fake_transport *transport = self;
    assert_non_null(transport->end_reason);
    transport->is_closed = true;
    buffer_free(&transport->frame_bytes);
    return POLL_DONE;
}

static const struct wal_transport_ops transport_ops = {
    .open_transport = open_transport,
    .read_frame = read_frame,
    .send_status = send_status,
    .run_periodic_tasks = run_periodic_tasks,
    .get_stats = get_stats,
    .stop_reading = stop_reading,
    .close_transport = close_transport,
};

static enum poll_result check_publication(void *self, struct publication_report *report, struct error *error) {
    const struct fake_checker *checker = self;
    if (checker->check_result != POLL_PENDING) *report = checker->report;
    if (checker->check_result == POLL_FAILED) error_set(error, checker->error_kind, "the check failed");
    return checker->check_result;
}

static enum poll_result classify_relation(void *self, [[maybe_unused]] struct relation *relation,
                                          [[maybe_unused]] uint32_t xid, bool *is_outbox, struct error *error) {
    struct fake_checker *checker = self;
    checker->classify_count++;
    *is_outbox = checker->is_outbox;
    if (checker->classify_result == POLL_STALLED) error_set(error, ERROR_TRANSIENT, "the commit is not visible");
    return checker->classify_result;
}

static const struct publication_checker_ops checker_ops = {
    .check_publication = check_publication,
    .classify_relation = classify_relation,
};

/* Prepares a stream with the whole WAL, and a checker whose calls succeed. */
static void init_fixture(struct fixture *fixture) {
    constexpr uint64_t initial_time_ms = 100'000;
    *fixture = (struct fixture){
        .stream = {.frame_limit = COUNT_OF(wal), .last_receive_ms = initial_time_ms},
        .checker = {.check_result = POLL_DONE, .classify_result = POLL_DONE, .is_outbox = true},
        .options =
            {
                .stream = {.self = &fixture->stream, .ops = &transport_ops},
                .checker = {.self = &fixture->checker, .ops = &checker_ops},
                .start = {.commit_lsn = START_LSN},
                .confirmed_lsn = START_LSN,
                .initial_wal_end_lsn = 310,
                .config_path = "connector.json",
                .idle_timeout_ms = IDLE_TIMEOUT_MS,
                .idle_timeout_count = &fixture->idle_timeout_count,
            },
        .now_ms = initial_time_ms,
    };
}

static void add_peek_transport(struct fixture *fixture, size_t frame_limit) {
    fixture->peek = (struct fake_transport){.frame_limit = frame_limit, .is_finite = true};
    fixture->options.peek = (struct wal_transport){.self = &fixture->peek, .ops = &transport_ops};
}

static void open_reader(struct fixture *fixture) {
    fixture->reader = wal_reader_create(&fixture->options);
    assert_int_equal(wal_reader_open(fixture->reader, fixture->now_ms, &fixture->error), POLL_DONE);
}

static void free_fixture(struct fixture *fixture) {
    wal_reader_destroy(fixture->reader);
    buffer_free(&fixture->stream.frame_bytes);
    buffer_free(&fixture->peek.frame_bytes);
    buffer_free(&fixture->row_ids);
}

static enum item_kind read_item(struct fixture *fixture) {
    struct change change;
    enum item_kind item = wal_reader_read_item(fixture->reader, fixture->now_ms, &change, &fixture->error);
    if (item == ITEM_CHANGE) buffer_append(&fixture->row_ids, change.after.values[0]);
    return item;
}

/* Returns the first item that is neither a change nor a boundary. */
static enum item_kind read_available_items(struct fixture *fixture) {
    for (;;) {
        enum item_kind item = read_item(fixture);
        if (item != ITEM_CHANGE && item != ITEM_BOUNDARY) return item;
    }
}

static enum poll_result confirm_after(struct fixture *fixture, uint64_t elapsed_ms, uint64_t completed_lsn) {
    fixture->now_ms += elapsed_ms;
    struct position completed = {.commit_lsn = completed_lsn};
    return wal_reader_confirm_lsn(fixture->reader,
                                  (struct delivery_progress){.completed = completed, .confirmable = completed},
                                  fixture->now_ms, &fixture->error);
}

/* Like confirm_after, for a core that keeps asking for items. */
static enum poll_result read_and_confirm_after(struct fixture *fixture, uint64_t elapsed_ms, uint64_t completed_lsn) {
    fixture->now_ms += elapsed_ms;
    assert_int_equal(read_available_items(fixture), ITEM_NONE);
    return confirm_after(fixture, 0, completed_lsn);
}

static enum poll_result flush_lsn(struct fixture *fixture, uint64_t completed_lsn) {
    return wal_reader_flush_lsn(fixture->reader, completed_lsn, fixture->now_ms, &fixture->error);
}

static uint64_t get_highest_flushed_lsn(const struct fake_transport *transport) {
    uint64_t lsn = 0;
    for (size_t i = 0; i < transport->status_count; i++) lsn = max_u64(lsn, transport->statuses[i].flushed_lsn);
    return lsn;
}

static struct wal_status get_last_status(const struct fake_transport *transport) {
    assert_true(transport->status_count > 0);
    return transport->statuses[transport->status_count - 1];
}

static void assert_row_ids(const struct fixture *fixture, const char *expected) {
    assert_string_equal(buffer_get_string(&fixture->row_ids), expected);
}

static void test_switch_after_any_frame_loses_and_repeats_no_row([[maybe_unused]] void **state) {
    for (size_t frame_limit = 0; frame_limit <= COUNT_OF(wal); frame_limit++) {
        struct fixture fixture;
        init_fixture(&fixture);
        add_peek_transport(&fixture, frame_limit);
        open_reader(&fixture);
        assert_false(wal_reader_is_streaming(fixture.reader));
        assert_int_equal(read_and_confirm_after(&fixture, 0, START_LSN), POLL_DONE);
        assert_true(fixture.peek.is_closed);
        assert_true(wal_reader_is_streaming(fixture.reader));
        assert_int_equal(read_available_items(&fixture), ITEM_NONE);
        assert_row_ids(&fixture, "abcdef");
        free_fixture(&fixture);
    }
}

static void test_switch_inside_transaction_starts_stream_at_its_commit([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    add_peek_transport(&fixture, 6);
    fixture.stream.is_open_blocked = true;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, START_LSN), POLL_DONE);
    assert_row_ids(&fixture, "abc");

    /* A position that is confirmed while neither transport is open is sent when the stream opens. */
    assert_int_equal(read_and_confirm_after(&fixture, 500, 110), POLL_DONE);
    fixture.stream.is_open_blocked = false;
    assert_int_equal(read_and_confirm_after(&fixture, 0, 110), POLL_DONE);
    assert_int_equal(fixture.stream.start_lsn, 200);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 110);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    assert_row_ids(&fixture, "abcdef");
    free_fixture(&fixture);
}

static void test_switch_keeps_dropping_rows_before_start_position([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    add_peek_transport(&fixture, 5);
    fixture.options.start = (struct position){.commit_lsn = 200, .ordinal = 2};
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, START_LSN), POLL_DONE);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    assert_row_ids(&fixture, "def");
    free_fixture(&fixture);
}

static void test_peek_transport_ends_when_it_is_not_read([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    add_peek_transport(&fixture, COUNT_OF(wal));
    open_reader(&fixture);
    assert_int_equal(read_item(&fixture), ITEM_CHANGE);
    assert_int_equal(confirm_after(&fixture, 1'999, START_LSN), POLL_DONE);
    assert_null(fixture.peek.end_reason);
    assert_int_equal(confirm_after(&fixture, 1, START_LSN), POLL_DONE);
    assert_string_equal(fixture.peek.end_reason, "delivery is stalled");
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    assert_row_ids(&fixture, "abcdef");
    free_fixture(&fixture);
}

static void test_switch_waits_for_frame_with_unclassified_relation([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    add_peek_transport(&fixture, COUNT_OF(wal));
    fixture.checker.classify_result = POLL_PENDING;
    open_reader(&fixture);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    assert_int_equal(confirm_after(&fixture, 2'000, START_LSN), POLL_DONE);
    assert_non_null(fixture.peek.end_reason);
    assert_false(fixture.peek.is_closed);

    fixture.checker.classify_result = POLL_DONE;
    assert_int_equal(read_and_confirm_after(&fixture, 0, START_LSN), POLL_DONE);
    assert_true(fixture.peek.is_closed);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    assert_row_ids(&fixture, "abcdef");
    free_fixture(&fixture);
}

static void test_failure_to_open_stream_after_peek_ends_term([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    add_peek_transport(&fixture, 3);
    fixture.stream.should_fail_open = true;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, 110), POLL_FAILED);
    assert_error(&fixture.error, ERROR_TRANSIENT, "cannot connect", "");
    assert_int_equal(flush_lsn(&fixture, 110), POLL_FAILED);
    free_fixture(&fixture);
}

static void test_lsn_is_confirmed_only_by_check_that_started_after_it_completed([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.check_result = POLL_PENDING;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, 110), POLL_DONE);
    assert_int_equal(read_and_confirm_after(&fixture, 2'000, 310), POLL_DONE);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), START_LSN);

    fixture.checker.check_result = POLL_DONE;
    assert_int_equal(read_and_confirm_after(&fixture, 0, 310), POLL_DONE);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 110);
    assert_int_equal(read_and_confirm_after(&fixture, 499, 310), POLL_DONE);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 110);
    assert_int_equal(read_and_confirm_after(&fixture, 1, 310), POLL_DONE);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 310);
    assert_int_equal(wal_reader_get_confirmed_lsn(fixture.reader), 310);
    free_fixture(&fixture);
}

static void test_slow_check_lengthens_interval([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.report.duration_ms = 300;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, 110), POLL_DONE);
    assert_int_equal(read_and_confirm_after(&fixture, 2'999, 310), POLL_DONE);
    assert_int_equal(wal_reader_get_confirmed_lsn(fixture.reader), 110);
    assert_int_equal(read_and_confirm_after(&fixture, 1, 310), POLL_DONE);
    assert_int_equal(wal_reader_get_confirmed_lsn(fixture.reader), 310);
    free_fixture(&fixture);
}

static void test_unpublished_table_prevents_every_confirmation([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.check_result = POLL_FAILED;
    fixture.checker.error_kind = ERROR_ACTION_REQUIRED;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, 310), POLL_FAILED);
    assert_int_equal(fixture.error.cause, CAUSE_OUTBOX);
    assert_int_equal(flush_lsn(&fixture, 310), POLL_FAILED);
    assert_error(&fixture.error, ERROR_ACTION_REQUIRED, "the check failed", "");
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), START_LSN);
    free_fixture(&fixture);
}

static void test_transient_check_failure_stalls_until_final_confirmation([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.check_result = POLL_FAILED;
    fixture.checker.error_kind = ERROR_TRANSIENT;
    fixture.checker.report.is_disconnected = true;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, 310), POLL_STALLED);
    assert_int_equal(read_and_confirm_after(&fixture, 5'000, 310), POLL_STALLED);
    assert_int_equal(fixture.error.cause, CAUSE_POSTGRES);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), START_LSN);
    assert_int_equal(flush_lsn(&fixture, 310), POLL_DONE);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 310);
    free_fixture(&fixture);
}

static void test_unconfigured_table_fails_after_confirmation([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    error_set(&fixture.checker.report.unconfigured_error, ERROR_ACTION_REQUIRED, "another table is published");
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, 310), POLL_FAILED);
    assert_error(&fixture.error, ERROR_ACTION_REQUIRED, "another table is published", "");
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 310);
    free_fixture(&fixture);
}

static void test_flush_while_peeking_confirms_on_stream([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    add_peek_transport(&fixture, COUNT_OF(wal));
    open_reader(&fixture);
    assert_int_equal(read_item(&fixture), ITEM_CHANGE);
    assert_int_equal(read_item(&fixture), ITEM_BOUNDARY);
    assert_int_equal(flush_lsn(&fixture, 110), POLL_DONE);
    assert_true(fixture.peek.is_closed);
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), 110);
    free_fixture(&fixture);
}

static void test_nothing_is_sent_after_stream_has_failed([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.stream.should_fail_read = true;
    open_reader(&fixture);
    assert_int_equal(read_item(&fixture), ITEM_FAILED);
    assert_false(wal_reader_is_streaming(fixture.reader));
    assert_int_equal(confirm_after(&fixture, 5'000, 110), POLL_DONE);
    assert_int_equal(flush_lsn(&fixture, 110), POLL_FAILED);
    assert_error(&fixture.error, ERROR_TRANSIENT, "cannot confirm: PostgreSQL has ended the stream", "");
    assert_int_equal(fixture.stream.status_count, 0);
    free_fixture(&fixture);
}

static void test_server_shutdown_waits_for_events_in_flight_and_confirms_nothing([[maybe_unused]] void **state) {
    static const struct frame reply_request = REPLY_REQUEST(310);
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.check_result = POLL_PENDING;
    open_reader(&fixture);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    for (uint64_t elapsed_ms = 0; elapsed_ms <= 2'000; elapsed_ms += 100) {
        fixture.stream.injected_frame = &reply_request;
        assert_int_equal(read_and_confirm_after(&fixture, 100, 110), POLL_DONE);
        assert_int_equal(get_last_status(&fixture.stream).received_lsn, 310);
        assert_int_equal(get_last_status(&fixture.stream).flushed_lsn, elapsed_ms < 2'000 ? START_LSN : 0);
    }
    assert_int_equal(get_highest_flushed_lsn(&fixture.stream), START_LSN);
    free_fixture(&fixture);
}

static void test_server_shutdown_is_not_delayed_without_events_in_flight([[maybe_unused]] void **state) {
    static const struct frame reply_request = REPLY_REQUEST(310);
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.check_result = POLL_PENDING;
    open_reader(&fixture);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    fixture.stream.injected_frame = &reply_request;
    assert_int_equal(read_and_confirm_after(&fixture, 0, 310), POLL_DONE);
    assert_int_equal(get_last_status(&fixture.stream).flushed_lsn, 0);
    free_fixture(&fixture);
}

static void test_paused_reader_disconnects_when_check_cannot_connect([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.check_result = POLL_FAILED;
    fixture.checker.error_kind = ERROR_TRANSIENT;
    fixture.checker.report.is_disconnected = true;
    open_reader(&fixture);
    assert_int_equal(confirm_after(&fixture, 500, START_LSN), POLL_STALLED);
    assert_int_equal(confirm_after(&fixture, 1'500, START_LSN), POLL_STALLED);
    assert_int_equal(confirm_after(&fixture, 500, START_LSN), POLL_FAILED);
    free_fixture(&fixture);
}

static void test_idle_timeout_doubles_after_each_timeout([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.idle_timeout_count = 1;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 2 * IDLE_TIMEOUT_MS - 1, START_LSN), POLL_DONE);
    assert_true(get_last_status(&fixture.stream).should_request_reply);
    assert_int_equal(read_and_confirm_after(&fixture, 1, START_LSN), POLL_FAILED);
    assert_error(&fixture.error, ERROR_TRANSIENT, "PostgreSQL has sent nothing for 30 s", "");
    assert_int_equal(fixture.idle_timeout_count, 2);
    free_fixture(&fixture);
}

static void test_idle_timeout_resets_once_past_initial_wal_end([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.idle_timeout_count = 3;
    fixture.options.initial_wal_end_lsn = 210;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, START_LSN), POLL_DONE);
    assert_int_equal(fixture.idle_timeout_count, 0);
    free_fixture(&fixture);
}

static void test_paused_reader_has_no_idle_timeout([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    open_reader(&fixture);
    assert_int_equal(confirm_after(&fixture, 10 * IDLE_TIMEOUT_MS, START_LSN), POLL_DONE);
    assert_int_equal(wal_reader_get_idle_ms(fixture.reader, fixture.now_ms), 0);
    free_fixture(&fixture);
}

static void test_stalled_classification_is_retried_and_reported([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.classify_result = POLL_STALLED;
    open_reader(&fixture);
    assert_int_equal(read_and_confirm_after(&fixture, 0, START_LSN), POLL_DONE);
    assert_int_equal(read_and_confirm_after(&fixture, 49, START_LSN), POLL_DONE);
    assert_int_equal(fixture.checker.classify_count, 1);
    assert_int_equal(read_and_confirm_after(&fixture, 500, START_LSN), POLL_STALLED);
    assert_error(&fixture.error, ERROR_TRANSIENT, "the commit is not visible", "");

    fixture.checker.classify_result = POLL_DONE;
    assert_int_equal(read_and_confirm_after(&fixture, 50, START_LSN), POLL_DONE);
    assert_row_ids(&fixture, "abcdef");
    free_fixture(&fixture);
}

static void test_rows_of_other_tables_are_ignored([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.checker.is_outbox = false;
    open_reader(&fixture);
    assert_int_equal(read_available_items(&fixture), ITEM_NONE);
    assert_row_ids(&fixture, "");
    assert_int_equal(fixture.checker.classify_count, 1);
    free_fixture(&fixture);
}

static void test_reading_ends_at_stop_lsn([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.options.stop_lsn = 205;
    open_reader(&fixture);
    assert_int_equal(read_available_items(&fixture), ITEM_END);
    assert_row_ids(&fixture, "abcd");
    free_fixture(&fixture);
}

struct update_case {
    const char *name;
    enum update_policy policy;
    enum item_kind expected_item;
};

static const struct update_case update_cases[] = {
    {.name = "update is ignored", .policy = UPDATES_IGNORED, .expected_item = ITEM_NONE},
    {.name = "update is only logged", .policy = UPDATES_WARN, .expected_item = ITEM_NONE},
    {.name = "update blocks", .policy = UPDATES_BLOCK, .expected_item = ITEM_FAILED},
};

static void check_update_policy(void **state) {
    const struct update_case *test_case = *state;
    const struct frame update = {.kind = FRAME_UPDATE, .oid = OUTBOX_OID, FRAME_VALUES(BYTES("a"))};
    struct fixture fixture;
    init_fixture(&fixture);
    fixture.options.update_policy = test_case->policy;
    open_reader(&fixture);
    assert_int_equal(read_item(&fixture), ITEM_CHANGE);
    fixture.stream.injected_frame = &update;
    assert_int_equal(read_available_items(&fixture), test_case->expected_item);
    if (test_case->expected_item == ITEM_FAILED)
        assert_string_equal(fixture.error.message,
                            "a row of public.outbox was updated, which connector.json makes fatal");
    else
        assert_row_ids(&fixture, "abcdef");
    free_fixture(&fixture);
}

static void test_backlog_is_reported_after_one_second_behind([[maybe_unused]] void **state) {
    struct fixture fixture;
    init_fixture(&fixture);
    open_reader(&fixture);
    assert_null(wal_reader_get_backlog(fixture.reader, fixture.options.start, fixture.now_ms).label);
    struct backlog backlog =
        wal_reader_get_backlog(fixture.reader, (struct position){.commit_lsn = 110}, fixture.now_ms + 1'000);
    assert_string_equal(backlog.label, "catching up");
    assert_int_equal(backlog.completed, 110 - START_LSN);
    assert_int_equal(backlog.total, 310 - START_LSN);
    assert_null(
        wal_reader_get_backlog(fixture.reader, (struct position){.commit_lsn = 310}, fixture.now_ms + 2'000).label);
    free_fixture(&fixture);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_switch_after_any_frame_loses_and_repeats_no_row);
    SUITE_ADD(&suite, test_switch_inside_transaction_starts_stream_at_its_commit);
    SUITE_ADD(&suite, test_switch_keeps_dropping_rows_before_start_position);
    SUITE_ADD(&suite, test_peek_transport_ends_when_it_is_not_read);
    SUITE_ADD(&suite, test_switch_waits_for_frame_with_unclassified_relation);
    SUITE_ADD(&suite, test_failure_to_open_stream_after_peek_ends_term);
    SUITE_ADD(&suite, test_lsn_is_confirmed_only_by_check_that_started_after_it_completed);
    SUITE_ADD(&suite, test_slow_check_lengthens_interval);
    SUITE_ADD(&suite, test_unpublished_table_prevents_every_confirmation);
    SUITE_ADD(&suite, test_transient_check_failure_stalls_until_final_confirmation);
    SUITE_ADD(&suite, test_unconfigured_table_fails_after_confirmation);
    SUITE_ADD(&suite, test_flush_while_peeking_confirms_on_stream);
    SUITE_ADD(&suite, test_nothing_is_sent_after_stream_has_failed);
    SUITE_ADD(&suite, test_server_shutdown_waits_for_events_in_flight_and_confirms_nothing);
    SUITE_ADD(&suite, test_server_shutdown_is_not_delayed_without_events_in_flight);
    SUITE_ADD(&suite, test_paused_reader_disconnects_when_check_cannot_connect);
    SUITE_ADD(&suite, test_idle_timeout_doubles_after_each_timeout);
    SUITE_ADD(&suite, test_idle_timeout_resets_once_past_initial_wal_end);
    SUITE_ADD(&suite, test_paused_reader_has_no_idle_timeout);
    SUITE_ADD(&suite, test_stalled_classification_is_retried_and_reported);
    SUITE_ADD(&suite, test_rows_of_other_tables_are_ignored);
    SUITE_ADD(&suite, test_reading_ends_at_stop_lsn);
    SUITE_ADD(&suite, test_backlog_is_reported_after_one_second_behind);
    SUITE_ADD_TABLE(&suite, update_cases, check_update_policy);
    return suite_run(&suite, "wal_reader");
}
