#include "walrelay/checkpoint/checkpoint_json.h"

#include <jansson.h>
#include <stdlib.h>

constexpr int FORMAT = 1;
constexpr int VERSION = 2;
constexpr json_int_t GENERATION_LIMIT = 1LL << 53;

static void append_json(struct buffer *buffer, const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    buffer_append_string(buffer, text);
    free(text);
}

/* A scope that is not valid UTF-8 is stored as null, which matches no scope when it is decoded. */
static void append_scope(struct buffer *json, const char *ordinal_scope) {
    json_t *scope = json_string(ordinal_scope);
    append_json(json, scope ? scope : json_null());
    json_decref(scope);
}

static void append_version_2_members(struct buffer *json, const struct checkpoint *checkpoint, uint64_t sequence) {
    buffer_printf(json, ",\"version\":%d,\"generation\":%" PRIu64 ",\"sequence\":%" PRIu64, VERSION,
                  checkpoint->generation, sequence);
    const struct commit_identity *commit = &checkpoint->last_commit;
    if (commit->lsn != 0)
        buffer_printf(json,
                      ",\"last_commit\":{\"lsn\":\"" LSN_FORMAT "\",\"xid\":%" PRIu32 ",\"time_us\":%" PRId64
                      ",\"hash\":%" PRIu32 "}",
                      LSN_FORMAT_ARGS(commit->lsn), commit->xid, commit->time_us, commit->content_hash);
    if (checkpoint->source_state.len == 0) return;
    buffer_append_string(json, ",\"source_state\":");
    buffer_append(json, checkpoint->source_state);
}

static bool is_json_object(struct slice text) {
    json_t *value = json_loadb(text.ptr, text.len, 0, nullptr);
    bool is_object = json_is_object(value);
    json_decref(value);
    return is_object;
}

bool checkpoint_json_encode(const struct checkpoint *checkpoint, uint64_t sequence, const char *ordinal_scope,
                            struct buffer *json, struct error *error) {
    /* A value that cannot be decoded would block the next start. */
    if (checkpoint->source_state.len > 0 && !is_json_object(checkpoint->source_state)) {
        error_set(error, ERROR_ACTION_REQUIRED, "the checkpoint's source state is not a JSON object");
        return error_set_hint(error, "Report this as a bug of walrelay.");
    }
    size_t initial_length = json->len;
    buffer_printf(
        json,
        "{\"format\":%d,\"timeline\":%" PRIu32 ",\"lsn\":\"" LSN_FORMAT "\",\"ordinal\":%" PRIu64 ",\"publication\":",
        FORMAT, checkpoint->timeline, LSN_FORMAT_ARGS(checkpoint->position.commit_lsn), checkpoint->position.ordinal);
    append_scope(json, ordinal_scope);
    if (checkpoint->generation != 0) append_version_2_members(json, checkpoint, sequence);
    buffer_append_char(json, '}');

    size_t size_bytes = json->len - initial_length;
    if (size_bytes <= MAX_CHECKPOINT_BYTES) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "the checkpoint has %zu bytes, and the limit is %zu", size_bytes,
              MAX_CHECKPOINT_BYTES);
    return error_set_hint(error, "The checkpoint grows with the number of tables: divide them among several slots.");
}

static bool is_uint32(json_int_t value) {
    return value >= 0 && value <= UINT32_MAX;
}

/* `object` is nullptr for text that is not JSON. */
static bool decode_version_1_members(json_t *object, const char *ordinal_scope, struct checkpoint *checkpoint) {
    json_int_t format;
    json_int_t timeline;
    const char *lsn_text;
    json_int_t ordinal;
    json_t *stored_scope;
    if (json_unpack(object, "{sI sI ss sI so}", "format", &format, "timeline", &timeline, "lsn", &lsn_text, "ordinal",
                    &ordinal, "publication", &stored_scope) != 0)
        return false;
    if (format != FORMAT || timeline == 0 || !is_uint32(timeline)) return false;
    uint64_t lsn = lsn_parse(lsn_text);
    if (lsn == 0 || ordinal < 0) return false;

    bool is_same_scope =
        slice_equals(slice_from_string(json_string_value(stored_scope)), slice_from_string(ordinal_scope));
    checkpoint->timeline = (uint32_t)timeline;
    checkpoint->position = (struct position){.commit_lsn = lsn, .ordinal = is_same_scope ? (uint64_t)ordinal : 0};
    checkpoint->has_different_publication_config = !is_same_scope;
    return true;
}

static bool decode_commit(json_t *object, struct commit_identity *commit) {
    const char *lsn_text;
    json_int_t xid;
    json_int_t time_us;
    json_int_t hash;
    if (json_unpack(object, "{ss sI sI sI}", "lsn", &lsn_text, "xid", &xid, "time_us", &time_us, "hash", &hash) != 0)
        return false;
    *commit = (struct commit_identity){
        .lsn = lsn_parse(lsn_text),
        .time_us = time_us,
        .xid = (uint32_t)xid,
        .content_hash = (uint32_t)hash,
    };
    return commit->lsn != 0 && is_uint32(xid) && is_uint32(hash);
}

/* Allocates `decoded->state_buffer` only on success. */
static bool decode_version_2_members(json_t *object, struct decoded_checkpoint *decoded) {
    if (!json_object_get(object, "version")) return true;
    json_int_t version;
    json_int_t generation;
    json_int_t sequence;
    json_t *commit = nullptr;
    json_t *state = nullptr;
    if (json_unpack(object, "{sI sI sI s?o s?o}", "version", &version, "generation", &generation, "sequence", &sequence,
                    "last_commit", &commit, "source_state", &state) != 0)
        return false;
    if (version < VERSION || sequence < 0) return false;
    if (generation <= 0 || generation >= GENERATION_LIMIT) return false;
    if (commit && !decode_commit(commit, &decoded->checkpoint.last_commit)) return false;
    if (state && !json_is_object(state)) return false;

    decoded->checkpoint.generation = (uint64_t)generation;
    decoded->sequence = (uint64_t)sequence;
    if (!state) return true;
    append_json(&decoded->state_buffer, state);
    decoded->checkpoint.source_state = buffer_get_slice(&decoded->state_buffer);
    return true;
}

bool checkpoint_json_decode(struct slice json, const char *ordinal_scope, struct decoded_checkpoint *decoded,
                            struct error *error) {
    json_t *object = json_loadb(json.ptr, json.len, 0, nullptr);
    struct decoded_checkpoint result = {};
    bool is_valid = decode_version_1_members(object, ordinal_scope, &result.checkpoint) &&
                    decode_version_2_members(object, &result);
    json_decref(object);
    if (!is_valid) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "the stored checkpoint is corrupt, or in the format of a later release");
        return error_set_hint(error, "Run that release, or replace the checkpoint with `walrelay slot recover`.");
    }
    buffer_free(&decoded->state_buffer);
    *decoded = result;
    return true;
}
