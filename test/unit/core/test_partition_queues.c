#include "walrelay/core/partition_queues.h"

#include <ctype.h>

#include "support/fixtures.h"
#include "support/suite.h"

constexpr size_t MAX_EVENTS = 26;
constexpr uint64_t PRODUCER_STATE_TTL_MS = 30'000;

/* The steps of a script:
 *   0-9      enqueue the next event (a, b, ...) for that partition
 *   +a, -a   report event a as stored, or as failed
 *   >        flush
 *   F, E, R  make the sink full, failing with an error, or ready
 *   W, w     advance the clock to 1 ms before the producer state expires, or by 1 ms
 *   C        clear the queues
 * The output has the events of each flush in brackets, "!" after a failed flush, and "*" for the first failure of a
 * partition. */
static const struct script {
    const char *name;
    const char *steps;
    const char *expected_output;
    size_t queued_count;
    size_t in_flight_count;
} scripts[] = {
    {.name = "a new partition has one record in flight",
     .steps = "000 > >",
     .expected_output = "[a][]",
     .queued_count = 2,
     .in_flight_count = 1},
    {.name = "an offset enables pipelining", .steps = "000 > +a >", .expected_output = "[a][bc]", .in_flight_count = 2},
    {.name = "pipelining is enabled for each partition separately",
     .steps = "0101 > +b >",
     .expected_output = "[ab][d]",
     .queued_count = 1,
     .in_flight_count = 2},
    {.name = "records are sent one partition after another",
     .steps = "01 > +a +b 1010 >",
     .expected_output = "[ab][cedf]",
     .in_flight_count = 4},
    {.name = "a high partition handle keeps the existing queues",
     .steps = "00 9 > +a >",
     .expected_output = "[ac][b]",
     .in_flight_count = 2},
    {.name = "pipelining continues after a short idle period",
     .steps = "0 > +a W 00 >",
     .expected_output = "[a][bc]",
     .in_flight_count = 2},
    {.name = "pipelining ends after a long idle period",
     .steps = "0 > +a W w 00 >",
     .expected_output = "[a][b]",
     .queued_count = 1,
     .in_flight_count = 1},
    {.name = "each offset extends pipelining",
     .steps = "0 > +a W 0 > +b W 00 >",
     .expected_output = "[a][b][cd]",
     .in_flight_count = 2},
    {.name = "a failure ends pipelining",
     .steps = "0 > +a 00 > -b 0 >",
     .expected_output = "[a][bc]*[]",
     .queued_count = 1,
     .in_flight_count = 1},
    {.name = "only the first failure of a partition is flagged",
     .steps = "0 > +a 001 > -b -c -d",
     .expected_output = "[a][bcd]**"},
    {.name = "a full sink loses no record and keeps the order",
     .steps = "0 > +a 00 F > 0 R >",
     .expected_output = "[a][][bcd]",
     .in_flight_count = 3},
    {.name = "a failed send ends the flush", .steps = "01 E >", .expected_output = "[]!", .queued_count = 2},
    {.name = "clearing empties the queues and ends pipelining",
     .steps = "00 > +a C 00 >",
     .expected_output = "[a][c]",
     .queued_count = 1,
     .in_flight_count = 1},
    {.name = "the queues are idle once all records are reported", .steps = "0 > +a", .expected_output = "[a]"},
};

struct fixture {
    struct ack_tracker tracker;
    struct partition_queues queues;
    struct tracked_record *records[MAX_EVENTS];
    size_t record_count;
    uint64_t now_ms;
    enum poll_result send_result;
    size_t failed_send_count;
    struct buffer output;
};

static enum poll_result send_record(void *self, const struct record *record, uint32_t partition_handle, void *opaque,
                                    struct error *error) {
    struct fixture *fixture = self;
    struct tracked_record *tracked_record = opaque;
    assert_ptr_equal(record, &tracked_record_get_owner(tracked_record)->event->records[0]);
    assert_int_equal(partition_handle, tracked_record->partition_handle);
    if (fixture->send_result == POLL_DONE) buffer_append(&fixture->output, record->value);
    if (fixture->send_result == POLL_FAILED)
        error_set(error, ERROR_TRANSIENT, "failure %zu", ++fixture->failed_send_count);
    return fixture->send_result;
}

static void enqueue_event(struct fixture *fixture, uint32_t partition_handle) {
    const char id[] = {(char)('a' + fixture->record_count), '\0'};
    struct event *event = fixture_create_event((struct position){.row_sequence = fixture->record_count + 1}, id);
    struct tracked_record *record = &ack_tracker_add_event(&fixture->tracker, event, PENDING_DELIVERY)->records[0];
    record->partition_handle = partition_handle;
    fixture->records[fixture->record_count++] = record;
    partition_queues_enqueue(&fixture->queues, record);
}

static void flush_queues(struct fixture *fixture) {
    static const struct sink_ops ops = {.send_record = send_record};
    struct sink sink = {.self = fixture, .ops = &ops};
    struct error error;
    buffer_append_string(&fixture->output, "[");
    bool is_flushed = partition_queues_flush(&fixture->queues, &sink, fixture->now_ms, &error);
    buffer_append_string(&fixture->output, is_flushed ? "]" : "]!");
    if (!is_flushed) assert_error(&error, ERROR_TRANSIENT, "failure 1", "");
}

static void report_event(struct fixture *fixture, char id, bool is_stored) {
    if (partition_queues_handle_report(&fixture->queues, fixture->records[id - 'a'], is_stored, fixture->now_ms))
        buffer_append_string(&fixture->output, "*");
}

static void run_step(struct fixture *fixture, const char *step) {
    if (isdigit((unsigned char)*step)) enqueue_event(fixture, (uint32_t)(*step - '0'));
    if (*step == '>') flush_queues(fixture);
    if (*step == 'C') partition_queues_clear(&fixture->queues);
    if (*step == 'W') fixture->now_ms += PRODUCER_STATE_TTL_MS - 1;
    if (*step == 'w') fixture->now_ms++;
    if (*step == 'F') fixture->send_result = POLL_PENDING;
    if (*step == 'E') fixture->send_result = POLL_FAILED;
    if (*step == 'R') fixture->send_result = POLL_DONE;
    if (*step == '+' || *step == '-') report_event(fixture, step[1], *step == '+');
}

static void check_script(void **state) {
    const struct script *script = *state;
    struct fixture fixture = {.send_result = POLL_DONE};
    for (const char *step = script->steps; *step; step++) run_step(&fixture, step);
    assert_string_equal(buffer_get_string(&fixture.output), script->expected_output);
    assert_int_equal(fixture.queues.queued_count, script->queued_count);
    assert_int_equal(fixture.queues.in_flight_count, script->in_flight_count);
    assert_int_equal(partition_queues_is_idle(&fixture.queues), script->queued_count + script->in_flight_count == 0);
    partition_queues_clear(&fixture.queues);
    ack_tracker_reset(&fixture.tracker, (struct position){});
    buffer_free(&fixture.output);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, scripts, check_script);
    return suite_run(&suite, "partition_queues");
}
