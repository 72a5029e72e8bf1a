#include "walrelay/snapshot/row_batch.h"

#include <assert.h>
#include <stdlib.h>

/* PostgreSQL limits a value to 1 GB, so no length can equal this. */
constexpr uint32_t NULL_VALUE_LENGTH = UINT32_MAX;

void row_batch_reset(struct row_batch *batch, const struct relation *relation) {
    buffer_reset(&batch->data);
    buffer_reset(&batch->keys);
    batch->relation = relation;
    batch->is_second_pass = false;
    batch->row_count = 0;
    batch->read_offset = 0;
    if (!relation || relation->column_count <= batch->value_capacity) return;
    batch->value_capacity = relation->column_count;
    batch->values = memory_reallocate(batch->values, batch->value_capacity * sizeof *batch->values);
}

static void append_value(struct buffer *buffer, struct slice value) {
    uint32_t length = value.ptr ? (uint32_t)value.len : NULL_VALUE_LENGTH;
    char *destination = buffer_extend(buffer, sizeof length + value.len);
    memcpy(destination, &length, sizeof length);
    if (value.ptr) memcpy(destination + sizeof length, value.ptr, value.len);
}

void row_batch_append_row(struct row_batch *batch, struct slice key, uint32_t xmin, const struct slice *values) {
    append_value(&batch->keys, key);
    memcpy(buffer_extend(&batch->data, sizeof xmin), &xmin, sizeof xmin);
    for (size_t i = 0; i < batch->relation->column_count; i++) append_value(&batch->data, values[i]);
    batch->row_count++;
}

static uint32_t read_u32(const struct buffer *buffer, size_t *offset) {
    uint32_t number;
    memcpy(&number, buffer->data + *offset, sizeof number);
    *offset += sizeof number;
    return number;
}

static struct slice read_value(const struct buffer *buffer, size_t *offset) {
    uint32_t length = read_u32(buffer, offset);
    if (length == NULL_VALUE_LENGTH) return (struct slice){};
    struct slice value = {.ptr = buffer->data + *offset, .len = length};
    *offset += length;
    return value;
}

struct change row_batch_take_change(struct row_batch *batch, enum change_origin origin, uint64_t row_sequence) {
    assert(batch->row_count > 0);
    struct change change = change_from_table_row(origin, batch->relation, batch->values, row_sequence);
    change.row_xmin = read_u32(&batch->data, &batch->read_offset);
    for (size_t i = 0; i < batch->relation->column_count; i++)
        batch->values[i] = read_value(&batch->data, &batch->read_offset);
    batch->row_count--;
    return change;
}

/* Moves the bytes from `start` to `end` to the offset `*kept_length`, and advances that. */
static void keep_range(struct buffer *buffer, size_t start, size_t end, size_t *kept_length) {
    if (*kept_length != start) memmove(buffer->data + *kept_length, buffer->data + start, end - start);
    *kept_length += end - start;
}

void row_batch_remove_rows(struct row_batch *batch, row_predicate *should_remove, void *context) {
    assert(batch->read_offset == 0);
    size_t key_offset = 0;
    size_t kept_row_count = 0;
    size_t kept_data_length = 0;
    size_t kept_keys_length = 0;
    while (batch->row_count > 0) {
        size_t data_start = batch->read_offset;
        size_t key_start = key_offset;
        struct change row = row_batch_take_change(batch, ORIGIN_SNAPSHOT, 0);
        if (should_remove(context, &row, read_value(&batch->keys, &key_offset))) continue;
        keep_range(&batch->data, data_start, batch->read_offset, &kept_data_length);
        keep_range(&batch->keys, key_start, key_offset, &kept_keys_length);
        kept_row_count++;
    }
    buffer_truncate(&batch->data, kept_data_length);
    buffer_truncate(&batch->keys, kept_keys_length);
    batch->row_count = kept_row_count;
    batch->read_offset = 0;
}

void row_batch_clear_keys(struct row_batch *batch) {
    buffer_reset(&batch->keys);
    for (size_t i = 0; i < batch->row_count; i++) append_value(&batch->keys, slice_from_string(""));
}

struct slice row_batch_find_key(const struct buffer *keys, size_t row_index) {
    size_t offset = 0;
    for (size_t i = 0; i < row_index; i++) read_value(keys, &offset);
    assert(offset < keys->len);
    return read_value(keys, &offset);
}

void row_batch_free(struct row_batch *batch) {
    buffer_free(&batch->data);
    buffer_free(&batch->keys);
    free(batch->values);
    *batch = (struct row_batch){};
}
