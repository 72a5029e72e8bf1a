#include "walrelay/snapshot/snapshot_token.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "walrelay/snapshot/sort_key.h"

/* Keeps a checkpoint small when --order-by names a column with large values. */
constexpr size_t MAX_STORED_KEY_BYTES = 2048;
constexpr size_t OID_TEXT_SIZE = sizeof "4294967295";

void table_progress_free(struct table_progress *progress) {
    free(progress->max);
    buffer_free(&progress->after);
    *progress = (struct table_progress){};
}

/* json_string returns nullptr for text that is not UTF-8, and the member is then omitted. */
static void set_string(json_t *object, const char *name, const char *text) {
    if (text && strlen(text) <= MAX_STORED_KEY_BYTES) json_object_set_new(object, name, json_string(text));
}

json_t *snapshot_token_create(const struct snapshot_totals *totals) {
    json_t *token = json_pack("{sIsIsIs{}}", "xmin", (json_int_t)totals->origin.xmin, "rows",
                              (json_int_t)totals->row_count, "total", (json_int_t)totals->total_row_count, "tables");
    /* Without `xmax`, every transaction since `xmin` counts as running. */
    set_string(token, "running", totals->origin.running_xids);
    if (totals->origin.xmax && (!totals->origin.running_xids || json_object_get(token, "running")))
        json_object_set_new(token, "xmax", json_integer((json_int_t)totals->origin.xmax));
    set_string(token, "min_time", totals->origin.min_time);
    return token;
}

/* Returns nullptr if `key` is empty or cannot be stored. */
static json_t *serialize_key(struct slice key) {
    if (key.len == 0 || key.len > MAX_STORED_KEY_BYTES) return nullptr;
    json_t *fields = json_array();
    while (key.len > 0) {
        const char *field = sort_key_take_field(&key);
        if (json_array_append_new(fields, field ? json_string(field) : json_null()) != 0) {
            json_decref(fields);
            return nullptr;
        }
    }
    return fields;
}

static void format_table_oid(const struct row_query *query, char text[OID_TEXT_SIZE]) {
    snprintf(text, OID_TEXT_SIZE, "%" PRIu32, query->table->oid);
}

void snapshot_token_add_table(json_t *token, const struct row_query *query, const struct table_progress *progress,
                              struct slice after) {
    json_t *table = json_object();
    if (progress->is_done) {
        json_object_set_new(table, "done", json_true());
    } else if (progress->is_scanned) {
        json_object_set_new(table, "scanned", json_true());
    } else {
        set_string(table, "order", buffer_get_string(&query->order.signature));
        set_string(table, "max", progress->max);
        json_object_set_new(table, "after", serialize_key(after));
    }
    char oid[OID_TEXT_SIZE];
    format_table_oid(query, oid);
    json_object_set_new(json_object_get(token, "tables"), oid, table);
}

static uint64_t read_count(const json_t *object, const char *name) {
    json_int_t number = json_integer_value(json_object_get(object, name));
    return number > 0 ? (uint64_t)number : 0;
}

static char *copy_string(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? memory_copy_string(text) : nullptr;
}

bool snapshot_token_read_totals(const json_t *token, struct snapshot_totals *totals) {
    *totals = (struct snapshot_totals){};
    if (read_count(token, "xmin") == 0) return false;
    *totals = (struct snapshot_totals){
        .origin = {.xmin = read_count(token, "xmin"),
                   .xmax = read_count(token, "xmax"),
                   .running_xids = copy_string(token, "running"),
                   .min_time = copy_string(token, "min_time")},
        .row_count = read_count(token, "rows"),
        .total_row_count = read_count(token, "total"),
    };
    return true;
}

/* Leaves `key` empty unless `fields` is a complete sort key for `query`. Only an order column can be NULL. */
static void parse_key(const json_t *fields, const struct row_query *query, struct buffer *key) {
    if (json_array_size(fields) != row_query_get_key_field_count(query)) return;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        if (!json_is_string(field) && !(json_is_null(field) && i < query->order.columns.count)) {
            buffer_reset(key);
            return;
        }
        sort_key_append_field(key, slice_from_string(json_string_value(field)));
    }
}

struct table_progress snapshot_token_read_table(const json_t *token, const struct row_query *query) {
    char oid[OID_TEXT_SIZE];
    format_table_oid(query, oid);
    const json_t *table = json_object_get(json_object_get(token, "tables"), oid);
    struct table_progress progress = {.is_done = json_is_true(json_object_get(table, "done")),
                                      .is_scanned = json_is_true(json_object_get(table, "scanned"))};
    const char *order = json_string_value(json_object_get(table, "order"));
    if (!order || strcmp(order, buffer_get_string(&query->order.signature)) != 0) return progress;
    if (query->order.columns.count > 0) progress.max = copy_string(table, "max");
    parse_key(json_object_get(table, "after"), query, &progress.after);
    return progress;
}
