/* An event's allocation holds, in this order: the struct, its records, the headers of all records, the value arrays of
 * both tuples, and the bytes that those point to. */
#include "walrelay/model/event.h"

#include <ctype.h>
#include <stdlib.h>

constexpr size_t CACHE_LINE_BYTES = 64;
constexpr size_t PREFETCH_BYTES = 384;

/* The state of copying a change and its records into an event. */
struct event_writer {
    const struct change *original;
    const struct change *copy;
    struct header *next_header;
    struct slice *next_value;
    char *next_byte;
};

/* Returns the index of the column of the new row whose value is the same memory as `bytes`, or NO_COLUMN. Most parts of
 * a record are unmodified column values, which the event stores only once. */
static int find_shared_column(const struct change *change, struct slice bytes) {
    const struct slice *values = change->after.values;
    if (!values) return NO_COLUMN;
    for (size_t i = 0; i < change->relation->column_count; i++)
        if (values[i].ptr == bytes.ptr && values[i].len == bytes.len) return (int)i;
    return NO_COLUMN;
}

static size_t get_unshared_size(const struct change *change, struct slice bytes) {
    return find_shared_column(change, bytes) == NO_COLUMN ? bytes.len : 0;
}

static struct slice get_terminated_name(const struct header *header) {
    return (struct slice){.ptr = header->name, .len = strlen(header->name) + 1};
}

static size_t get_value_count(const struct change *change, struct tuple tuple) {
    return tuple.values ? change->relation->column_count : 0;
}

static size_t get_tuple_size(const struct change *change, struct tuple tuple) {
    size_t value_count = get_value_count(change, tuple);
    size_t size = value_count * sizeof *tuple.values;
    for (size_t i = 0; i < value_count; i++) size += tuple.values[i].len;
    if (tuple.is_unchanged_toast) size += value_count * sizeof *tuple.is_unchanged_toast;
    return size;
}

static size_t get_record_size(const struct change *change, const struct record *record) {
    size_t size = sizeof *record + record->topic.len + get_unshared_size(change, record->key) +
                  get_unshared_size(change, record->value);
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        size += sizeof *header + get_unshared_size(change, header->value);
        if (record->has_dynamic_header_names) size += get_terminated_name(header).len;
    }
    return size;
}

static size_t get_event_size(const struct change *change, const struct record_list *records) {
    size_t size = sizeof(struct event) + get_tuple_size(change, change->before) +
                  get_tuple_size(change, change->after) + get_unshared_size(change, records->event_id) +
                  get_unshared_size(change, records->order_key);
    for (size_t i = 0; i < records->count; i++) size += get_record_size(change, &records->records[i]);
    return size;
}

static struct slice copy_bytes(struct event_writer *writer, struct slice bytes) {
    if (!bytes.ptr) return bytes;
    struct slice copy = {.ptr = memcpy(writer->next_byte, bytes.ptr, bytes.len), .len = bytes.len};
    writer->next_byte += bytes.len;
    return copy;
}

/* Requires that the new row has been copied. */
static struct slice share_or_copy_bytes(struct event_writer *writer, struct slice bytes) {
    int column_index = find_shared_column(writer->original, bytes);
    if (column_index == NO_COLUMN) return copy_bytes(writer, bytes);
    assert(writer->copy->after.values);
    return writer->copy->after.values[column_index];
}

static struct tuple copy_tuple(struct event_writer *writer, struct tuple tuple) {
    if (!tuple.values) return (struct tuple){};
    size_t value_count = writer->original->relation->column_count;
    struct slice *values = writer->next_value;
    writer->next_value += value_count;
    for (size_t i = 0; i < value_count; i++) values[i] = copy_bytes(writer, tuple.values[i]);
    struct tuple copy = {.values = values};
    if (tuple.is_unchanged_toast) {
        size_t flags_size = value_count * sizeof *tuple.is_unchanged_toast;
        copy.is_unchanged_toast = memcpy(writer->next_byte, tuple.is_unchanged_toast, flags_size);
        writer->next_byte += flags_size;
    }
    return copy;
}

static void copy_record(struct event_writer *writer, const struct record *record, struct record *copy) {
    struct header *headers = writer->next_header;
    writer->next_header += record->header_count;
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        headers[i].name =
            record->has_dynamic_header_names ? copy_bytes(writer, get_terminated_name(header)).ptr : header->name;
        headers[i].value = share_or_copy_bytes(writer, header->value);
    }
    *copy = *record;
    copy->headers = headers;
    copy->topic = copy_bytes(writer, record->topic);
    copy->key = share_or_copy_bytes(writer, record->key);
    copy->value = share_or_copy_bytes(writer, record->value);
}

static void add_size(struct event *event, size_t size_bytes) {
    event->size_bytes = (uint32_t)min_u64(event->size_bytes + size_bytes, UINT32_MAX);
}

static struct event *allocate_event(const struct change *change, const struct record_list *records) {
    size_t size = get_event_size(change, records);
    /* Unlike memory_allocate, this does not zero the memory. */
    struct event *event = memory_reallocate(nullptr, size);
    *event = (struct event){.change = *change, .record_count = records->count};
    add_size(event, size);
    relation_retain(change->relation);

    size_t header_count = 0;
    for (size_t i = 0; i < records->count; i++) header_count += records->records[i].header_count;
    size_t value_count = get_value_count(change, change->before) + get_value_count(change, change->after);
    struct event_writer writer = {.original = change, .copy = &event->change};
    writer.next_header = (struct header *)(event->records + records->count);
    writer.next_value = (struct slice *)(writer.next_header + header_count);
    writer.next_byte = (char *)(writer.next_value + value_count);

    event->change.after = copy_tuple(&writer, change->after);
    event->change.before = copy_tuple(&writer, change->before);
    for (size_t i = 0; i < records->count; i++) copy_record(&writer, &records->records[i], &event->records[i]);
    event->id = share_or_copy_bytes(&writer, records->event_id);
    event->order_key = share_or_copy_bytes(&writer, records->order_key);
    assert(writer.next_byte == (char *)event + size);
    return event;
}

static void store_error(struct event *event, const struct error *error) {
    if (!event->error) event->error = memory_reallocate(nullptr, sizeof *event->error);
    *event->error = *error;
}

struct event *event_create(const struct change *change, const struct processor *processor) {
    struct record_list records;
    struct error error;
    enum poll_result result = processor_process_change(processor, change, &records, &error);
    if (result != POLL_DONE) records.count = 0;
    assert(change->operation != CHANGE_READ || records.count <= 1);
    struct event *event = allocate_event(change, &records);
    if (result == POLL_DONE) return event;

    event->retry_policy = result == POLL_FAILED ? records.retry_policy : RETRY_AFTER_SCHEMA_FETCH;
    if (result == POLL_PENDING) return event;
    if (result == POLL_STALLED) {
        store_error(event, &error);
    } else {
        error_set_default_cause(&error, CAUSE_OUTBOX);
        event_set_error(event, &error);
    }
    /* An error is larger than most rows, and every row of a backlog may have one. */
    add_size(event, sizeof error);
    return event;
}

void event_destroy(struct event *event) {
    if (!event) return;
    relation_release(event->change.relation);
    free(event->error);
    free(event);
}

void event_set_error(struct event *event, const struct error *cause) {
    store_error(event, cause);
    event_add_error_context(event->error, event->id, event->change.relation);
}

void event_clear_error(struct event *event) {
    free(event->error);
    event->error = nullptr;
}

void event_prefetch(const struct event *event) {
    for (size_t offset = 0; offset < PREFETCH_BYTES; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)event->records + offset);
}

void event_add_error_context(struct error *error, struct slice event_id, const struct relation *relation) {
    if (error->kind == ERROR_UNDELIVERABLE) error->cause = CAUSE_EVENT;
    error_set_default_cause(error, CAUSE_TOPIC);
    error_add_context(error, "event %.*s of %s.%s cannot be delivered", SLICE_FORMAT_ARGS(event_id), relation->schema,
                      relation->name);
}

/* Returns `event_id` as a shell argument. Operators paste the hint into a shell, so an id that a message would
 * truncate, or that contains shell syntax, is replaced by the placeholder "ID". */
static struct slice get_shell_argument(struct slice event_id) {
    if (!event_id.ptr) return slice_from_string("NULL");
    struct slice placeholder = slice_from_string("ID");
    if (event_id.len == 0 || (size_t)slice_get_display_length(event_id) != event_id.len) return placeholder;
    for (size_t i = 0; i < event_id.len; i++)
        if (!isalnum((unsigned char)event_id.ptr[i]) && !strchr("-_.:", event_id.ptr[i])) return placeholder;
    return event_id;
}

void event_add_parking_hint(struct error *error, struct slice event_id) {
    struct slice argument = get_shell_argument(event_id);
    const char *separator = error->hint[0] ? " " : "";
    const char *end_of_options = argument.ptr[0] == '-' ? "-- " : "";
    error_set_hint(error, "%s%sTo dead-letter the event and continue: walrelay dead-letters park %s%.*s", error->hint,
                   separator, end_of_options, (int)argument.len, argument.ptr);
}
