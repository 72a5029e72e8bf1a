#include "walrelay/checkpoint/unsent_ranges.h"

#include <stdlib.h>

void unsent_ranges_free(struct unsent_ranges *unsent) {
    for (size_t i = 0; i < unsent->table_count; i++) free(unsent->tables[i].attachments);
    free(unsent->tables);
    *unsent = (struct unsent_ranges){};
}

void unsent_ranges_copy(struct unsent_ranges *target, const struct unsent_ranges *source) {
    unsent_ranges_free(target);
    for (size_t i = 0; i < source->table_count; i++) unsent_ranges_set_table(target, &source->tables[i]);
}

struct unsent_table *unsent_ranges_find_table(const struct unsent_ranges *unsent, uint32_t oid) {
    for (size_t i = 0; i < unsent->table_count; i++)
        if (unsent->tables[i].oid == oid) return &unsent->tables[i];
    return nullptr;
}

struct unsent_table *unsent_ranges_reset_table(struct unsent_ranges *unsent, uint32_t oid) {
    struct unsent_table *table = unsent_ranges_find_table(unsent, oid);
    if (table) {
        free(table->attachments);
    } else {
        unsent->tables = memory_reallocate(unsent->tables, (unsent->table_count + 1) * sizeof *unsent->tables);
        table = &unsent->tables[unsent->table_count++];
    }
    *table = (struct unsent_table){.oid = oid};
    return table;
}

void unsent_ranges_set_table(struct unsent_ranges *unsent, const struct unsent_table *table) {
    struct unsent_table *copy = unsent_ranges_reset_table(unsent, table->oid);
    *copy = *table;
    copy->attachments = nullptr;
    if (table->attachment_count == 0) return;
    copy->attachments = memory_allocate(table->attachment_count, sizeof *table->attachments);
    memcpy(copy->attachments, table->attachments, table->attachment_count * sizeof *table->attachments);
}

void unsent_ranges_remove_table(struct unsent_ranges *unsent, uint32_t oid) {
    struct unsent_table *table = unsent_ranges_find_table(unsent, oid);
    if (!table) return;
    free(table->attachments);
    *table = unsent->tables[--unsent->table_count];
}

/* The milliseconds between two ranges, or 0 if they overlap. */
static uint64_t get_distance_ms(struct unsent_range left, struct unsent_range right) {
    if (left.last_time_ms < right.first_time_ms) return (uint64_t)right.first_time_ms - (uint64_t)left.last_time_ms;
    if (right.last_time_ms < left.first_time_ms) return (uint64_t)left.first_time_ms - (uint64_t)right.last_time_ms;
    return 0;
}

static struct unsent_range merge_ranges(struct unsent_range left, struct unsent_range right) {
    return (struct unsent_range){
        .partition_oid = left.partition_oid == right.partition_oid ? left.partition_oid : 0,
        .first_time_ms = left.first_time_ms < right.first_time_ms ? left.first_time_ms : right.first_time_ms,
        .last_time_ms = left.last_time_ms > right.last_time_ms ? left.last_time_ms : right.last_time_ms,
    };
}

/* Merges the two nearest ranges of the full `table`, which frees one element. */
static void merge_nearest_ranges(struct unsent_table *table) {
    struct unsent_range *ranges = table->ranges;
    size_t left = 0;
    size_t right = 1;
    for (size_t i = 0; i < table->range_count; i++) {
        for (size_t j = i + 1; j < table->range_count; j++) {
            if (get_distance_ms(ranges[i], ranges[j]) >= get_distance_ms(ranges[left], ranges[right])) continue;
            left = i;
            right = j;
        }
    }
    ranges[left] = merge_ranges(ranges[left], ranges[right]);
    ranges[right] = ranges[--table->range_count];
}

void unsent_table_add_range(struct unsent_table *table, struct unsent_range range) {
    size_t kept_count = 0;
    for (size_t i = 0; i < table->range_count; i++) {
        struct unsent_range other = table->ranges[i];
        if (other.partition_oid == range.partition_oid && get_distance_ms(other, range) == 0)
            range = merge_ranges(other, range);
        else
            table->ranges[kept_count++] = other;
    }
    table->range_count = kept_count;
    if (table->range_count == MAX_UNSENT_RANGES) merge_nearest_ranges(table);
    table->ranges[table->range_count++] = range;
}

/* An entry is {"oid":16384,"column":"created_at","ranges":[[partition,first,last]],"attachments":[[child,xid]]}.
 * Returns nullptr if the column's name is not valid UTF-8. */
static json_t *encode_table(const struct unsent_table *table) {
    json_t *ranges = json_array();
    for (size_t i = 0; i < table->range_count; i++) {
        const struct unsent_range *range = &table->ranges[i];
        json_array_append_new(ranges, json_pack("[III]", (json_int_t)range->partition_oid,
                                                (json_int_t)range->first_time_ms, (json_int_t)range->last_time_ms));
    }
    json_t *attachments = json_array();
    for (size_t i = 0; i < table->attachment_count; i++) {
        const struct partition_attachment *attachment = &table->attachments[i];
        json_array_append_new(attachments,
                              json_pack("[II]", (json_int_t)attachment->child_oid, (json_int_t)attachment->xid));
    }
    return json_pack("{sI ss so so}", "oid", (json_int_t)table->oid, "column", table->time_column, "ranges", ranges,
                     "attachments", attachments);
}

json_t *unsent_ranges_encode(const struct unsent_ranges *unsent) {
    json_t *tables = json_array();
    for (size_t i = 0; i < unsent->table_count; i++) {
        json_t *table = encode_table(&unsent->tables[i]);
        if (table) json_array_append_new(tables, table);
    }
    return tables;
}

static bool is_uint32(json_int_t value) {
    return value >= 0 && value <= UINT32_MAX;
}

static bool decode_ranges(const json_t *ranges, struct unsent_table *table) {
    if (!json_is_array(ranges) || json_array_size(ranges) > MAX_UNSENT_RANGES) return false;
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        json_int_t partition_oid;
        json_int_t first_time_ms;
        json_int_t last_time_ms;
        if (json_unpack(json_array_get(ranges, i), "[III!]", &partition_oid, &first_time_ms, &last_time_ms) != 0)
            return false;
        if (!is_uint32(partition_oid) || first_time_ms > last_time_ms || !*table->time_column) return false;
        table->ranges[table->range_count++] = (struct unsent_range){
            .partition_oid = (uint32_t)partition_oid, .first_time_ms = first_time_ms, .last_time_ms = last_time_ms};
    }
    return true;
}

static bool decode_attachments(const json_t *attachments, struct unsent_table *table) {
    if (!json_is_array(attachments)) return false;
    table->attachments = memory_allocate(json_array_size(attachments), sizeof *table->attachments);
    for (size_t i = 0; i < json_array_size(attachments); i++) {
        json_int_t child_oid;
        json_int_t xid;
        if (json_unpack(json_array_get(attachments, i), "[II!]", &child_oid, &xid) != 0) return false;
        if (!is_uint32(child_oid) || !is_uint32(xid)) return false;
        table->attachments[table->attachment_count++] =
            (struct partition_attachment){.child_oid = (uint32_t)child_oid, .xid = (uint32_t)xid};
    }
    return true;
}

/* The caller frees `table->attachments` in either case. A member that a later release adds may mark more rows as
 * unsent, so an entry with an unknown member is malformed. */
static bool decode_table(json_t *object, struct unsent_table *table) {
    json_int_t oid;
    const char *column;
    size_t column_length;
    json_t *ranges;
    json_t *attachments;
    if (json_unpack(object, "{sI ss% so so !}", "oid", &oid, "column", &column, &column_length, "ranges", &ranges,
                    "attachments", &attachments) != 0)
        return false;
    if (!is_uint32(oid) || column_length >= sizeof table->time_column || strlen(column) != column_length) return false;
    table->oid = (uint32_t)oid;
    memcpy(table->time_column, column, column_length);
    return decode_ranges(ranges, table) && decode_attachments(attachments, table);
}

void unsent_ranges_decode(const json_t *json, struct unsent_ranges *unsent) {
    unsent_ranges_free(unsent);
    for (size_t i = 0; i < json_array_size(json); i++) {
        struct unsent_table table = {};
        if (decode_table(json_array_get(json, i), &table)) unsent_ranges_set_table(unsent, &table);
        free(table.attachments);
    }
}
