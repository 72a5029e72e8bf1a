#include "walrelay/checkpoint/source_state.h"

#include <stdlib.h>

static const char *const snapshot_kind_names[] = {[SNAPSHOT_BACKFILL] = "backfill", [SNAPSHOT_RECOVERY] = "recovery"};

void source_state_free(struct source_state *state) {
    table_set_free(&state->tables);
    json_decref(state->snapshot.token);
    *state = (struct source_state){};
}

void source_state_clear_snapshot(struct source_state *state) {
    json_decref(state->snapshot.token);
    state->snapshot = (struct snapshot_plan){};
    for (size_t i = 0; i < state->tables.table_count; i++) state->tables.tables[i].should_send_all = false;
}

static json_t *encode_watermark(struct xid_watermark watermark) {
    return json_pack("[III]", (json_int_t)watermark.xid, (json_int_t)watermark.lsn, (json_int_t)watermark.time_us);
}

static json_t *encode_table(const struct table_entry *table) {
    json_t *entries = json_array();
    for (size_t i = 0; i < table->entry_count; i++)
        json_array_append_new(
            entries, json_pack("[II]", (json_int_t)table->entries[i].table_oid, (json_int_t)table->entries[i].xid));
    return json_pack("{ss sI so so* so*}", "name", table->name, "oid", (json_int_t)table->oid, "entries", entries,
                     "restricted", table->has_publication_filter ? json_true() : nullptr, "send_all",
                     table->should_send_all ? json_true() : nullptr);
}

/* Returns nullptr when there is no snapshot. */
static json_t *encode_snapshot(const struct snapshot_plan *plan) {
    if (plan->kind == SNAPSHOT_NONE) return nullptr;
    return json_pack("{ss sI sI sI so sO*}", "kind", snapshot_kind_names[plan->kind], "max_age_ms",
                     (json_int_t)plan->max_age_ms, "min_xid", (json_int_t)plan->min_xid, "min_time_us",
                     (json_int_t)plan->min_time_us, "watermark", encode_watermark(plan->watermark), "token",
                     plan->token);
}

void source_state_encode(const struct source_state *state, const struct unsent_ranges *unsent, struct buffer *json) {
    json_t *tables = json_array();
    for (size_t i = 0; i < state->tables.table_count; i++)
        json_array_append_new(tables, encode_table(&state->tables.tables[i]));
    json_t *delivered = json_array();
    for (size_t i = 0; i < state->delivered.count; i++)
        json_array_append_new(delivered, encode_watermark(state->delivered.watermarks[i]));
    const struct publication_version *publication = &state->tables.publication;
    json_t *object = json_pack(
        "{s[IIII] so so so so* so*}", "publication", (json_int_t)publication->oid, (json_int_t)publication->xid,
        (json_int_t)publication->settings_hash, (json_int_t)publication->dead_row_count, "tables", tables, "delivered",
        delivered, "unsent", unsent_ranges_encode(unsent), "snapshot", encode_snapshot(&state->snapshot),
        "recovered_lsn", state->recovered_lsn ? json_integer((json_int_t)state->recovered_lsn) : nullptr);
    char *text = json_dumps(object, JSON_COMPACT);
    buffer_append_string(json, text);
    free(text);
    json_decref(object);
}

static bool decode_u64(const json_t *json, uint64_t *value) {
    *value = (uint64_t)json_integer_value(json);
    return json_is_integer(json) && json_integer_value(json) >= 0;
}

static bool decode_u32(const json_t *json, uint32_t *value) {
    uint64_t number;
    if (!decode_u64(json, &number) || number > UINT32_MAX) return false;
    *value = (uint32_t)number;
    return true;
}

static bool decode_time(const json_t *json, int64_t *time_us) {
    *time_us = json_integer_value(json);
    return json_is_integer(json) && *time_us >= 0;
}

static bool decode_watermark(const json_t *json, struct xid_watermark *watermark) {
    return decode_u64(json_array_get(json, 0), &watermark->xid) &&
           decode_u64(json_array_get(json, 1), &watermark->lsn) &&
           decode_time(json_array_get(json, 2), &watermark->time_us);
}

static bool decode_history(const json_t *json, struct xid_history *history) {
    for (size_t i = 0; i < json_array_size(json); i++) {
        struct xid_watermark watermark;
        if (!decode_watermark(json_array_get(json, i), &watermark)) return false;
        xid_history_add(history, watermark);
    }
    return json_is_array(json);
}

static bool decode_table(const json_t *json, struct table_entry *table) {
    const char *name = json_string_value(json_object_get(json, "name"));
    const json_t *entries = json_object_get(json, "entries");
    if (!name || !json_is_array(entries) || !decode_u32(json_object_get(json, "oid"), &table->oid)) return false;
    table->name = memory_copy_string(name);
    table->has_publication_filter = json_is_true(json_object_get(json, "restricted"));
    table->should_send_all = json_is_true(json_object_get(json, "send_all"));
    table->entry_count = json_array_size(entries);
    table->entries = memory_allocate(table->entry_count, sizeof *table->entries);
    for (size_t i = 0; i < table->entry_count; i++) {
        const json_t *entry = json_array_get(entries, i);
        if (!decode_u32(json_array_get(entry, 0), &table->entries[i].table_oid)) return false;
        if (!decode_u32(json_array_get(entry, 1), &table->entries[i].xid)) return false;
    }
    return true;
}

static bool decode_publication(const json_t *json, struct publication_version *publication) {
    return decode_u32(json_array_get(json, 0), &publication->oid) &&
           decode_u32(json_array_get(json, 1), &publication->xid) &&
           decode_u32(json_array_get(json, 2), &publication->settings_hash) &&
           decode_u32(json_array_get(json, 3), &publication->dead_row_count);
}

static bool decode_tables(const json_t *json, struct table_set *set) {
    set->table_count = json_array_size(json);
    set->tables = memory_allocate(set->table_count, sizeof *set->tables);
    for (size_t i = 0; i < set->table_count; i++)
        if (!decode_table(json_array_get(json, i), &set->tables[i])) return false;
    return json_is_array(json);
}

static bool decode_snapshot(const json_t *json, struct snapshot_plan *plan) {
    if (!json) return true;
    const char *kind_name = json_string_value(json_object_get(json, "kind"));
    for (enum snapshot_kind kind = SNAPSHOT_BACKFILL; kind_name && kind <= SNAPSHOT_RECOVERY; kind++)
        if (strcmp(kind_name, snapshot_kind_names[kind]) == 0) plan->kind = kind;
    if (plan->kind == SNAPSHOT_NONE) return false;
    plan->token = json_incref(json_object_get(json, "token"));
    return decode_u64(json_object_get(json, "max_age_ms"), &plan->max_age_ms) &&
           decode_u64(json_object_get(json, "min_xid"), &plan->min_xid) &&
           decode_time(json_object_get(json, "min_time_us"), &plan->min_time_us) &&
           decode_watermark(json_object_get(json, "watermark"), &plan->watermark);
}

/* `object` is nullptr for text that is not JSON. */
static bool decode_object(const json_t *object, struct source_state *state) {
    if (!decode_publication(json_object_get(object, "publication"), &state->tables.publication)) return false;
    if (!decode_tables(json_object_get(object, "tables"), &state->tables)) return false;
    if (!decode_history(json_object_get(object, "delivered"), &state->delivered)) return false;
    if (!decode_snapshot(json_object_get(object, "snapshot"), &state->snapshot)) return false;
    const json_t *recovered_lsn = json_object_get(object, "recovered_lsn");
    return !recovered_lsn || decode_u64(recovered_lsn, &state->recovered_lsn);
}

bool source_state_decode(struct slice json, struct source_state *state, struct unsent_ranges *unsent,
                         struct error *error) {
    source_state_free(state);
    unsent_ranges_free(unsent);
    if (json.len == 0) return true;
    json_t *object = json_loadb(json.ptr, json.len, 0, nullptr);
    bool is_valid = decode_object(object, state);
    if (is_valid) unsent_ranges_decode(json_object_get(object, "unsent"), unsent);
    json_decref(object);
    if (is_valid) return true;
    source_state_free(state);
    error_set(error, ERROR_ACTION_REQUIRED,
              "the source state in the checkpoint is corrupt, or in the format of a later release");
    error_set_default_cause(error, CAUSE_KAFKA);
    return error_set_hint(error, "Run that release, or replace the checkpoint with `walrelay slot recover`, which then "
                                 "sends every row.");
}
