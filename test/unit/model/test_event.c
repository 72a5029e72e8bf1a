#include "walrelay/model/event.h"

#include "support/fixtures.h"
#include "support/frames.h"
#include "support/suite.h"

#define PARKING_HINT "To dead-letter the event and continue: walrelay dead-letters park "

/* Returns `result` with copies of `records`, and takes the event id from the first column of the old or new row. */
struct fake_processor {
    enum poll_result result;
    enum retry_policy retry_policy;
    const struct record *records;
    size_t record_count;
};

static enum poll_result process_change(void *self, const struct change *change, struct record_list *records,
                                       struct error *error) {
    const struct fake_processor *processor = self;
    records->event_id = change->after.values ? change->after.values[0] : change->before.values[0];
    records->retry_policy = processor->retry_policy;
    for (size_t i = 0; i < processor->record_count; i++) *record_list_append(records) = processor->records[i];
    if (processor->result == POLL_STALLED) error_set(error, ERROR_TRANSIENT, "the registry is down");
    if (processor->result == POLL_FAILED) error_set(error, ERROR_UNDELIVERABLE, "the payload is invalid");
    return processor->result;
}

/* Creates an event of `change` in a relation with the columns id and payload. */
static struct event *create_event(struct change change, struct fake_processor processor) {
    static const struct processor_ops ops = {.process_change = process_change};
    change.relation = fixture_create_relation("id payload");
    struct event *event = event_create(&change, &(struct processor){.self = &processor, .ops = &ops});
    relation_release(change.relation);
    return event;
}

static void test_event_owns_both_tuples_and_all_records(void **) {
    /* The fields are: old id, new id, topic, header name and terminator, header value, record value. */
    char memory[] = "12tn\0hv";
    struct slice before[] = {{.ptr = memory, .len = 1}, SQL_NULL};
    struct slice after[] = {{.ptr = memory + 1, .len = 1}, SQL_NULL};
    bool is_unchanged_toast[] = {false, true};
    struct slice topic = {.ptr = memory + 2, .len = 1};
    struct header header = {.name = memory + 3, .value = {.ptr = memory + 5, .len = 1}};
    struct record records[] = {
        {.topic = topic,
         .key = before[0],
         .value = {.ptr = memory + 6, .len = 1},
         .headers = &header,
         .header_count = 1,
         .has_dynamic_header_names = true},
        {.topic = topic, .key = before[0]},
        {.topic = topic,
         .key = after[0],
         .value = {.ptr = memory, .len = 0},
         .headers = &header,
         .header_count = 1,
         .has_dynamic_header_names = true},
    };
    struct change change = {
        .operation = CHANGE_UPDATE,
        .before = {.values = before},
        .after = {.values = after, .is_unchanged_toast = is_unchanged_toast},
    };
    struct event *event = create_event(change, (struct fake_processor){.records = records, .record_count = 3});
    memset(memory, 'x', sizeof memory - 1);
    is_unchanged_toast[1] = false;

    assert_slice(event->change.before.values[0], slice_from_string("1"));
    assert_null(event->change.before.is_unchanged_toast);
    assert_slice(event->change.after.values[0], slice_from_string("2"));
    assert_true(event->change.after.is_unchanged_toast[1]);
    assert_slice(event->id, slice_from_string("2"));
    assert_int_equal(event->record_count, 3);
    const char *expected_keys[] = {"1", "1", "2"};
    const char *expected_values[] = {"v", nullptr, ""};
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        const struct record *record = &event->records[i];
        assert_slice(record->topic, slice_from_string("t"));
        assert_slice(record->key, slice_from_string(expected_keys[i]));
        assert_slice(record->value, slice_from_string(expected_values[i]));
        assert_int_equal(record->header_count, i != 1);
        if (record->header_count == 0) continue;
        assert_string_equal(record->headers[0].name, "n");
        assert_slice(record->headers[0].value, slice_from_string("h"));
    }
    event_destroy(event);
}

static void test_column_value_in_record_is_stored_once(void **) {
    struct slice values[] = {BYTES("e1"), BYTES("payload")};
    struct record record = {.topic = BYTES("t"), .value = values[1]};
    struct event *event = create_event((struct change){.after = {.values = values}},
                                       (struct fake_processor){.records = &record, .record_count = 1});
    assert_ptr_equal(event->records[0].value.ptr, event->change.after.values[1].ptr);
    assert_int_equal(event->size_bytes, sizeof *event + sizeof record + sizeof values + strlen("e1payloadt"));
    event_destroy(event);
}

static void test_delete_without_records_is_filtered(void **) {
    struct slice values[] = {BYTES("e1"), SQL_NULL};
    struct event *event = create_event((struct change){.operation = CHANGE_DELETE, .before = {.values = values}},
                                       (struct fake_processor){});
    assert_true(event_is_filtered(event));
    assert_null(event->change.after.values);
    assert_slice(event->id, values[0]);
    event_destroy(event);
}

static const struct result_case {
    const char *name;
    enum poll_result result;
    enum retry_policy processor_policy;
    enum retry_policy expected_policy;
    const char *expected_message;
} result_cases[] = {
    {.name = "a pending schema gives no error", .result = POLL_PENDING, .expected_policy = RETRY_AFTER_SCHEMA_FETCH},
    {.name = "an outage is kept unchanged",
     .result = POLL_STALLED,
     .expected_policy = RETRY_AFTER_SCHEMA_FETCH,
     .expected_message = "the registry is down"},
    {.name = "a failure names the event",
     .result = POLL_FAILED,
     .expected_message = "event e1 of public.outbox cannot be delivered: the payload is invalid"},
    {.name = "a failure keeps the processor's retry policy",
     .result = POLL_FAILED,
     .processor_policy = RETRY_AFTER_OPERATOR_FIX,
     .expected_policy = RETRY_AFTER_OPERATOR_FIX,
     .expected_message = "event e1 of public.outbox cannot be delivered: the payload is invalid"},
};

static void check_result_case(void **state) {
    const struct result_case *result_case = *state;
    struct slice values[] = {BYTES("e1"), SQL_NULL};
    struct record incomplete_record = {.topic = BYTES("t")};
    struct fake_processor processor = {
        .result = result_case->result,
        .retry_policy = result_case->processor_policy,
        .records = &incomplete_record,
        .record_count = 1,
    };
    struct event *event = create_event((struct change){.after = {.values = values}}, processor);
    assert_int_equal(event->record_count, 0);
    assert_false(event_is_filtered(event));
    assert_int_equal(event->retry_policy, result_case->expected_policy);
    assert_nullable_string(event->error ? event->error->message : nullptr, result_case->expected_message);
    assert_int_equal(event->size_bytes > sizeof(struct error), event->error != nullptr);
    event_destroy(event);
}

static const struct hint_case {
    const char *name;
    const char *event_id;
    const char *hint;
    const char *expected;
} hint_cases[] = {
    {.name = "the command follows the hint",
     .event_id = "e1",
     .hint = "Fix the row.",
     .expected = "Fix the row. " PARKING_HINT "e1"},
    {.name = "a null id is written as NULL", .hint = "", .expected = PARKING_HINT "NULL"},
    {.name = "a negative id follows the end of options",
     .event_id = "-5",
     .hint = "",
     .expected = PARKING_HINT "-- -5"},
    {.name = "an id with a space becomes a placeholder", .event_id = "a b", .hint = "", .expected = PARKING_HINT "ID"},
    {.name = "an empty id becomes a placeholder", .event_id = "", .hint = "", .expected = PARKING_HINT "ID"},
};

static void check_hint_case(void **state) {
    const struct hint_case *hint_case = *state;
    struct error error;
    error_set(&error, ERROR_UNDELIVERABLE, "invalid");
    error_set_hint(&error, "%s", hint_case->hint);
    event_add_parking_hint(&error, slice_from_string(hint_case->event_id));
    assert_error(&error, ERROR_UNDELIVERABLE, "invalid", hint_case->expected);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_event_owns_both_tuples_and_all_records);
    SUITE_ADD(&suite, test_column_value_in_record_is_stored_once);
    SUITE_ADD(&suite, test_delete_without_records_is_filtered);
    SUITE_ADD_TABLE(&suite, result_cases, check_result_case);
    SUITE_ADD_TABLE(&suite, hint_cases, check_hint_case);
    return suite_run(&suite, "event");
}
