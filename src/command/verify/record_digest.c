#include "walrelay/command/verify/record_digest.h"

#include "walrelay/base/strings.h"
#include "walrelay/kafka/partitioner.h"

#define DEBEZIUM_CONTEXT_PREFIX "__debezium.context."
#define PAYLOAD_MEMBER "\"payload\":"

constexpr uint64_t HASH_MULTIPLIER = 0x9e3779b97f4a7c15;

static const char *find_substring(struct slice bytes, const char *substring) {
    return bytes.ptr ? memmem(bytes.ptr, bytes.len, substring, strlen(substring)) : nullptr;
}

/* True when `value` is `event_id` unencoded, as a JSON string, or as the payload of a JSON object with a schema. */
static bool is_encoded_id(struct slice value, struct slice event_id) {
    if (!value.ptr || !event_id.len) return false;
    const char *payload = find_substring(value, PAYLOAD_MEMBER);
    if (payload && value.ptr[value.len - 1] == '}')
        value = slice_from_range(payload + strlen(PAYLOAD_MEMBER), value.ptr + value.len - 1);
    if (value.len == event_id.len + 2 && value.ptr[0] == '"')
        value = (struct slice){.ptr = value.ptr + 1, .len = event_id.len};
    return slice_equals(value, event_id);
}

const char *record_digest_find_id_header(const struct record *record, struct slice event_id) {
    const char *renamed_header = nullptr;
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        if (strcmp(header->name, "id") == 0) return header->name;
        if (!renamed_header && is_encoded_id(header->value, event_id)) renamed_header = header->name;
    }
    return renamed_header;
}

/* A null slice hashes differently from an empty one. The shift folds the high bits into the low 32 bits, which are the
 * only ones that a digest keeps. */
static uint64_t combine_hash(uint64_t hash, struct slice bytes) {
    hash = (hash ^ (bytes.ptr ? slice_hash(bytes) : 1)) * HASH_MULTIPLIER;
    return hash ^ hash >> 32;
}

int32_t record_digest_hash_key(struct slice key) {
    return key.ptr ? partitioner_get_key_partition(key, INT32_MAX) : NO_KEY;
}

/* These headers cannot be derived from the row: Debezium sends either no trace context or a span of its own, and its
 * metadata headers describe how the row was read. */
static bool is_excluded_header(const char *name, bool is_debezium_cloudevent) {
    if (string_starts_with(name, DEBEZIUM_CONTEXT_PREFIX)) return true;
    if (string_is_one_of(name, STRING_ARRAY(REPLAY_HEADER, "traceparent", "tracestate", "baggage"))) return true;
    return is_debezium_cloudevent && string_is_one_of(name, STRING_ARRAY("source", "op", "transaction"));
}

/* True for a record in the format of Debezium's CloudEventsConverter. */
static bool has_debezium_source_header(const struct record *record) {
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        if (strcmp(header->name, "source") == 0 && find_substring(header->value, DEBEZIUM_SOURCE_SCHEMA)) return true;
    }
    return false;
}

/* Hashes `value` without its "time" member. That member is the commit time, which the table does not store. */
static uint64_t hash_cloudevent_value(struct slice value) {
    const char *time_start = find_substring(value, ",\"time\":");
    if (!time_start) return combine_hash(0, value);
    const char *value_end = value.ptr + value.len;
    const char *time_end = find_substring(slice_from_range(time_start, value_end), ",\"datacontenttype\":");
    if (!time_end) return combine_hash(0, value);
    uint64_t hash = combine_hash(0, slice_from_range(value.ptr, time_start));
    return combine_hash(hash, slice_from_range(time_end, value_end));
}

struct record_digest record_digest_compute(const struct record *record, const char *id_header) {
    bool is_debezium_cloudevent = has_debezium_source_header(record);
    uint64_t value_hash =
        is_debezium_cloudevent ? hash_cloudevent_value(record->value) : combine_hash(0, record->value);
    uint64_t headers_hash = 0;
    struct slice event_id = {};
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        if (is_excluded_header(header->name, is_debezium_cloudevent)) continue;
        if (!event_id.ptr && id_header && strcmp(header->name, id_header) == 0) event_id = header->value;
        headers_hash = combine_hash(headers_hash, slice_from_string(header->name));
        headers_hash = combine_hash(headers_hash, header->value);
    }
    return (struct record_digest){
        .identity_hash =
            event_id.ptr ? combine_hash(0, event_id) : combine_hash(value_hash + 3 * headers_hash, record->key),
        .value_hash = (uint32_t)value_hash,
        .headers_hash = (uint32_t)headers_hash,
        .key_hash = record_digest_hash_key(record->key),
        .has_id_header = event_id.ptr != nullptr,
    };
}
