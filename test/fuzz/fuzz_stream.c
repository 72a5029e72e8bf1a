/* Fuzzes a replication stream through the decoder and the record processor into events. The input is a script: each
 * step encodes a well-formed frame, which it may then corrupt, or supplies the bytes of a frame directly. */
#include "../unit/support/frames.h"
#include "fuzz.h"
#include "walrelay/model/event.h"
#include "walrelay/pgoutput/decoder.h"
#include "walrelay/record/processor.h"

#define MESSAGE_PREFIX "outbox"

constexpr size_t MAX_COLUMNS = 7;
constexpr uint8_t CORRUPTION_BIT = 0x80;
constexpr char KEEPALIVE_TAG = 'k';

struct stream {
    struct cursor script;
    enum decoder_mode mode;
    struct decoder *decoder;
    struct processor processor;
    uint64_t begin_lsn;            /* The commit LSN of the script's latest Begin. */
    struct position last_position; /* The highest position that the decoder has yielded. */
    bool is_in_transaction;        /* As far as the yielded changes show it. */
    struct event *last_event;      /* Outlives its frame, and possibly its Relation message. */
    struct frame_column columns[MAX_COLUMNS];
    struct slice values[MAX_COLUMNS];
};

static struct slice read_prefixed_bytes(struct cursor *script) {
    return cursor_read_bytes(script, cursor_read_u8(script));
}

/* A zero byte gives the column name that an outbox has at that index. */
static void read_columns(struct stream *stream, size_t column_count) {
    static const char *const names[] = {"id",   "aggregate_type", "aggregate_id", "payload",
                                        "type", "AggregateId",    "ID_"};
    for (size_t i = 0; i < column_count; i++) {
        uint8_t choice = cursor_read_u8(&stream->script);
        stream->columns[i] =
            (struct frame_column){.name = names[(i + choice / 32) % COUNT_OF(names)], .type_oid = choice % 32};
    }
}

static void read_values(struct stream *stream, size_t column_count) {
    for (size_t i = 0; i < column_count; i++)
        stream->values[i] =
            cursor_read_u8(&stream->script) % 2 ? (struct slice){} : read_prefixed_bytes(&stream->script);
}

static void read_logical_message(struct cursor *script, struct frame *frame) {
    static const struct slice valid_content =
        BYTES("{\"id\":1,\"aggregate_type\":\"a\",\"aggregate_id\":\"k\",\"payload\":{}}");
    uint8_t choice = cursor_read_u8(script);
    frame->is_transactional = choice & 1;
    frame->name = choice & 2 ? "other" : MESSAGE_PREFIX;
    frame->bytes = choice & 4 ? read_prefixed_bytes(script) : valid_content;
}

static bool is_row_frame(enum frame_kind kind) {
    return kind == FRAME_INSERT || kind == FRAME_UPDATE || kind == FRAME_DELETE;
}

static struct frame read_frame(struct stream *stream, uint8_t step) {
    struct cursor *script = &stream->script;
    uint8_t argument = cursor_read_u8(script);
    struct frame frame = {
        .kind = FRAME_KEEPALIVE + step % FRAME_RAW,
        .oid = argument / 8,
        .schema = "",
        .name = "bytea",
        .column_count = (argument + 4) % (MAX_COLUMNS + 1),
        .columns = stream->columns,
        .values = stream->values,
    };
    frame.lsn = frame.kind == FRAME_COMMIT ? stream->begin_lsn : stream->begin_lsn + (uint64_t)(int8_t)argument;
    frame.end_lsn = frame.lsn + argument;
    if (frame.kind == FRAME_BEGIN) stream->begin_lsn = frame.lsn;
    if (frame.kind == FRAME_RELATION) read_columns(stream, frame.column_count);
    if (frame.kind == FRAME_DATA || frame.kind == FRAME_RAW) frame.bytes = cursor_read_bytes(script, argument);
    if (frame.kind == FRAME_MESSAGE) read_logical_message(script, &frame);
    if (is_row_frame(frame.kind)) read_values(stream, frame.column_count);
    return frame;
}

static bool is_column_value(const struct change *change, struct slice value) {
    for (size_t i = 0; i < change->relation->column_count; i++)
        if (slice_equals(change->after.values[i], value)) return true;
    return false;
}

static void check_row_record(const struct event *event) {
    const struct change *change = &event->change;
    const struct record *record = &event->records[0];
    assert(is_column_value(change, event->id) && is_column_value(change, record->key));
    assert(strcmp(record->headers[0].name, "id") == 0 && slice_equals(record->headers[0].value, event->id));
    for (size_t i = 0; i < record->header_count; i++) assert(is_column_value(change, record->headers[i].value));
    int payload_index = relation_find_column_normalized(change->relation, "payload");
    struct slice payload = change->after.values[payload_index];
    if (change->relation->columns[payload_index].type_oid == TYPE_BYTEA)
        assert(!record->value.ptr == !payload.ptr && record->value.len <= payload.len / 2);
    else
        assert(slice_equals(record->value, payload));
}

static void check_event(const struct event *event) {
    if (!event) return;
    if (event->error) {
        struct error error = *event->error;
        event_add_parking_hint(&error, event->id);
        assert(error_requires_action(&error) && strstr(error.hint, "dead-letters park"));
        return;
    }
    enum change_operation operation = event->change.operation;
    if (operation != CHANGE_INSERT && operation != CHANGE_MESSAGE) return;
    bool is_message = relation_is_logical_message(event->change.relation);
    if (is_message && event_is_filtered(event)) return;
    assert(event->record_count == 1);
    assert_valid_topic_name(event->records[0].topic);
    if (is_message)
        assert(slice_equals(event->change.after.values[0], slice_from_string(MESSAGE_PREFIX)));
    else
        check_row_record(event);
}

static void check_tuple_copy(struct tuple copy, struct tuple original, size_t column_count) {
    assert(!copy.values == !original.values && !copy.is_unchanged_toast == !original.is_unchanged_toast);
    for (size_t i = 0; original.values && i < column_count; i++) {
        assert(slice_equals(copy.values[i], original.values[i]));
        assert(!original.is_unchanged_toast || copy.is_unchanged_toast[i] == original.is_unchanged_toast[i]);
    }
}

/* Yields no record. The outbox's processor is not used for updates, deletes and truncates. */
static enum poll_result filter_change(void *, const struct change *, struct record_list *, struct error *) {
    return POLL_DONE;
}

/* `encoded_values` is the row that the frame was encoded from, or nullptr if that is unknown. */
static void handle_change(struct stream *stream, const struct change *change, const struct slice *encoded_values) {
    assert(position_is_before(stream->last_position, change->position));
    assert(change->position.ordinal > 0 || (change->operation == CHANGE_MESSAGE && !stream->is_in_transaction));
    assert(!stream->is_in_transaction || change->position.commit_lsn == stream->last_position.commit_lsn);
    stream->last_position = change->position;
    stream->is_in_transaction = change->position.ordinal > 0;

    static const struct processor_ops filter_ops = {.process_change = filter_change};
    bool is_outbox_change = change->operation == CHANGE_INSERT || change->operation == CHANGE_MESSAGE;
    assert(is_outbox_change || stream->mode == DECODER_ALL_CHANGES);
    event_destroy(stream->last_event);
    stream->last_event =
        event_create(change, is_outbox_change ? &stream->processor : &(struct processor){.ops = &filter_ops});

    const struct change *copy = &stream->last_event->change;
    size_t column_count = change->relation->column_count;
    check_tuple_copy(copy->before, change->before, column_count);
    check_tuple_copy(copy->after, change->after, column_count);
    if (encoded_values)
        check_tuple_copy(change->operation == CHANGE_DELETE ? copy->before : copy->after,
                         (struct tuple){.values = encoded_values}, column_count);
}

/* A keepalive may be behind the last position. Only a commit ends a transaction, and it follows all of its changes. */
static void handle_boundary(struct stream *stream, struct position position, bool is_keepalive) {
    assert(position.ordinal == 0 && position.commit_lsn <= decoder_get_stats(stream->decoder)->received_lsn);
    assert(is_keepalive ? !stream->is_in_transaction : position_is_before(stream->last_position, position));
    if (position_is_before(stream->last_position, position)) stream->last_position = position;
    stream->is_in_transaction = false;
}

/* Returns false if the decoder rejects `frame`. */
static bool decode_frame(struct stream *stream, struct slice frame, const struct slice *encoded_values) {
    struct decoder *decoder = stream->decoder;
    struct change change;
    struct error error;
    enum decode_result result;
    do {
        result = decoder_decode_frame(decoder, frame, &change, &error);
        if (result == DECODED_UNCLASSIFIED_TABLE) {
            decoder_classify_relation(decoder, decoder_get_unclassified_relation(decoder)->oid % 4 != 3);
            result = decoder_decode_frame(decoder, frame, &change, &error);
            assert(result == DECODED_CHANGE || result == DECODED_IGNORED_UPDATE || result == DECODED_NOTHING);
        }
        if (result == DECODED_CHANGE) handle_change(stream, &change, encoded_values);
    } while (decoder_needs_same_frame(decoder));
    if (result == DECODED_IGNORED_UPDATE)
        assert(stream->mode == DECODER_INSERTS_REPORT_UPDATES && change.relation->name);
    if (result == DECODED_BOUNDARY) handle_boundary(stream, change.position, frame.ptr[0] == KEEPALIVE_TAG);
    if (result == DECODED_FAILED) assert_error_has_hint(&error, ERROR_ACTION_REQUIRED);
    return result != DECODED_FAILED;
}

static bool run_step(struct stream *stream, struct buffer *encoded) {
    uint8_t step = cursor_read_u8(&stream->script);
    struct frame frame = read_frame(stream, step);
    size_t length = frame_encode(&frame, encoded).len;
    bool is_corrupted = (step & CORRUPTION_BIT) && length > 0;
    if (is_corrupted) {
        size_t index = cursor_read_u8(&stream->script) % length;
        encoded->data[index] = (char)cursor_read_u8(&stream->script);
        length -= cursor_read_u8(&stream->script) % length;
    }
    /* A separate allocation lets the sanitizer detect a read beyond the frame, or after it is freed. */
    char *copy = memcpy(memory_reallocate(nullptr, length), buffer_get_slice(encoded).ptr, length);
    const struct slice *encoded_values = is_row_frame(frame.kind) && !is_corrupted ? frame.values : nullptr;
    bool is_accepted = decode_frame(stream, (struct slice){.ptr = copy, .len = length}, encoded_values);
    free(copy);
    check_event(stream->last_event);
    return is_accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct record_config config = {
        .envelope = {.messages = {.prefixes = {.items = (char *[]){MESSAGE_PREFIX}, .count = 1}}},
        .outbox = {.topic_template = "${routedByValue}"},
    };
    struct record_processor *processor = record_processor_create(&config, (struct record_processor_dependencies){});
    struct stream stream = {
        .script = cursor_from_slice((struct slice){.ptr = (const char *)data, .len = size}),
        .processor = record_processor_get_interface(processor),
    };
    stream.begin_lsn = cursor_read_u8(&stream.script);
    stream.last_position =
        (struct position){.commit_lsn = stream.begin_lsn, .ordinal = cursor_read_u8(&stream.script) % 4};
    stream.mode = cursor_read_u8(&stream.script) % (DECODER_ALL_CHANGES + 1);
    stream.decoder = decoder_create(stream.last_position, stream.mode);
    struct buffer encoded = {};
    while (stream.script.remaining_bytes > 0 && run_step(&stream, &encoded)) continue;
    buffer_free(&encoded);
    decoder_destroy(stream.decoder);
    record_processor_destroy(processor);
    check_event(stream.last_event);
    event_destroy(stream.last_event);
    return 0;
}
