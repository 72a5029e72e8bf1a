#include "outbox.h"

#include <assert.h>

static const char *const keys[KEY_COUNT + 1] = {"a", "b", "c", "d", "e", "", [NULL_KEY] = nullptr};
static const char *const topic_names[TOPIC_COUNT] = {"order", "invoice"};
static const char *const payloads[READ_ORIGIN_COUNT] = {
    [READ_FROM_WAL] = "stream",
    [READ_FROM_TABLE] = "table",
    [READ_FROM_DEAD_LETTER] = "dead letter",
};

size_t outbox_add_row(struct outbox *outbox, struct outbox_row row) {
    size_t id = outbox->row_count++;
    outbox->rows[id] = row;
    outbox->ids[id][0] = (char)('0' + id / 10);
    outbox->ids[id][1] = (char)('0' + id % 10);
    return id;
}

struct slice outbox_row_get_topic_name(const struct outbox_row *row, unsigned index) {
    if (row->defect == DEFECT_NO_ROUTE) return (struct slice){};
    return slice_from_string(topic_names[outbox_row_get_topic(row, index)]);
}

void outbox_get_values(const struct outbox *outbox, size_t id, enum read_origin origin,
                       struct slice values[COLUMN_COUNT]) {
    const struct outbox_row *row = &outbox->rows[id];
    values[ID_COLUMN] = slice_from_string(outbox->ids[id]);
    values[ROUTE_COLUMN] = outbox_row_get_topic_name(row, 0);
    values[KEY_COLUMN] = slice_from_string(keys[row->key]);
    values[PAYLOAD_COLUMN] = slice_from_string(payloads[origin]);
}

size_t outbox_parse_id(struct slice text) {
    if (text.len != ID_DIGITS) return MAX_ROWS;
    return (size_t)(text.ptr[0] - '0') * 10 + (size_t)(text.ptr[1] - '0');
}

bool outbox_identify_record(const struct outbox *outbox, const struct record *record,
                            struct record_delivery *delivery) {
    if (record->header_count != 1) return false;
    *delivery = (struct record_delivery){
        .id = outbox_parse_id(record->headers[0].value),
        .index = (unsigned)record->timestamp_ms,
        .origin = READ_FROM_WAL,
    };
    assert(outbox->row_count <= MAX_ROWS);
    if (delivery->id >= outbox->row_count || delivery->index >= outbox->rows[delivery->id].record_count) return false;
    while (delivery->origin < READ_FROM_DEAD_LETTER &&
           !slice_equals(record->value, slice_from_string(payloads[delivery->origin])))
        delivery->origin++;
    struct slice values[COLUMN_COUNT];
    outbox_get_values(outbox, delivery->id, delivery->origin, values);
    return slice_equals(record->headers[0].value, values[ID_COLUMN]) &&
           slice_equals(record->topic, outbox_row_get_topic_name(&outbox->rows[delivery->id], delivery->index)) &&
           slice_equals(record->key, values[KEY_COLUMN]) && slice_equals(record->value, values[PAYLOAD_COLUMN]);
}
