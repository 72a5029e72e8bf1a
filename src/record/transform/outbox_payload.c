#include "walrelay/record/transform/outbox_payload.h"

#include "walrelay/record/codec/json_parser.h"
#include "walrelay/record/codec/json_writer.h"

/* The cache is cleared when it is full. */
static constexpr uint32_t MAX_CACHED_ENVELOPE_NAMES = 10'000;

/* A payload that is not a JSON object, or for which no schema can be inferred, remains a string. */
static bool expand_json_payload(const struct json_expansion_config *config, struct typed_record *record,
                                struct error *error) {
    struct value object;
    enum json_parse_result result =
        json_parse_object(record->arena, record->value.value.text, config->should_sanitize_names, &object);
    if (result == JSON_INVALID) return true;
    if (result != JSON_PARSED) return json_set_parse_error(result, "the payload", error);
    const char *column_name = record->fields.relation->columns[record->columns->payload].name;
    const struct schema_name *name = schema_name_create(record->arena, nullptr, slice_from_string(column_name));
    const struct schema *schema = schema_infer_from_json(record->arena, &object, name, config);
    if (schema) record->value = (struct datum){.schema = schema, .value = object};
    return true;
}

/* Returns whether `value` is null, or a string that Java's String.trim reduces to nothing. */
static bool is_null_or_blank(const struct value *value) {
    if (value->type != VALUE_STRING) return value->type == VALUE_NULL;
    for (size_t i = 0; i < value->text.len; i++)
        if ((unsigned char)value->text.ptr[i] > ' ') return false;
    return true;
}

/* Returns whether Debezium regards the decoded bytea `payload` as empty. It tests the result of Java's toString, which
 * is never blank for bytes, so a zero-length value is empty only if binary.handling.mode converts it to a string. */
static bool is_empty_bytea(const struct value *payload, const struct envelope_config *config) {
    if (payload->type == VALUE_NULL) return true;
    return payload->text.len == 0 && config->type_modes.binary_mode != BINARY_MODE_BYTES;
}

static void clear_envelope_names(struct envelope_name_cache *cache) {
    arena_free(&cache->arena);
    cache->names = (struct member_list){};
}

/* The name is "<source topic>.<route>.Value" for a row, and "<route>" for a logical message. */
static const struct schema_name *create_envelope_name(struct arena *arena, const struct envelope_config *config,
                                                      struct slice source_topic, const struct typed_record *record) {
    struct slice route = arena_copy(arena, record->fields.texts[record->columns->route]);
    if (record->fields.message_members) return schema_name_create(arena, nullptr, route);
    struct slice topic = config->should_sanitize_schema_names ? schema_sanitize_avro_name(arena, source_topic, true)
                                                              : arena_copy(arena, source_topic);
    const struct schema_name *topic_name = schema_name_create(arena, nullptr, topic);
    const struct schema_name *route_name = schema_name_create(arena, topic_name, route);
    return schema_name_create(arena, route_name, slice_from_string("Value"));
}

/* Returns the cached schema name of the envelope, creating it if needed. `record->value` must be the payload, not yet
 * wrapped in the envelope. */
static const struct schema_name *get_envelope_name(struct envelope_name_cache *cache, struct transform_context *context,
                                                   struct slice source_topic, const struct typed_record *record) {
    struct slice identity = change_fields_get_text(&record->fields, record->columns->version);
    if (record->columns->version < 0) {
        buffer_reset(&context->scratch);
        json_append_schema(&context->scratch, record->value.schema, false);
        identity = (struct slice){.ptr = context->scratch.data, .len = context->scratch.len};
    }
    uint64_t hash = slice_hash(identity);
    struct slice cache_key = {.ptr = (const char *)&hash, .len = sizeof hash};
    const struct member *entry = member_list_find(&cache->names, cache_key, 0);
    if (entry) return entry->item;

    if (cache->names.count == MAX_CACHED_ENVELOPE_NAMES) clear_envelope_names(cache);
    const struct schema_name *name = create_envelope_name(&cache->arena, context->envelope, source_topic, record);
    member_list_put(&cache->names, &cache->arena, arena_copy(&cache->arena, cache_key), (void *)name);
    return name;
}

static void add_envelope_field(struct arena *arena, struct schema *schema, struct value *envelope, const char *name,
                               const struct datum *field) {
    struct value *value = ARENA_NEW(arena, struct value, 1);
    *value = field->value;
    member_list_put(&schema->fields, arena, slice_from_string(name), (void *)field->schema);
    member_list_put(&envelope->members, arena, slice_from_string(name), value);
}

static bool wrap_in_envelope(struct payload_reader *reader, struct transform_context *context,
                             const struct outbox_columns *columns, struct slice source_topic,
                             struct typed_record *record, struct error *error) {
    /* The version is only validated here: the schema holds its text. */
    int64_t version = 0;
    if (!change_fields_read_unsigned(&record->fields, columns->event.version, INT32_MAX, &version, error)) return false;
    struct schema *schema = schema_create(record->arena, VALUE_STRUCT, false);
    schema->version = change_fields_get_text(&record->fields, columns->event.version);
    if (context->output.includes_value_schema)
        schema->name = get_envelope_name(&reader->envelope_names, context, source_topic, record);

    struct value envelope = {.type = VALUE_STRUCT};
    add_envelope_field(record->arena, schema, &envelope, "payload", &record->value);
    for (size_t i = 0; i < columns->envelope_field_count; i++) {
        const struct named_column *field = &columns->envelope_fields[i];
        struct datum datum;
        if (!change_fields_read_datum(&record->fields, field->column, true, record->arena, &datum, error)) return false;
        add_envelope_field(record->arena, schema, &envelope, field->name, &datum);
    }
    record->value = (struct datum){.schema = schema, .value = envelope};
    return true;
}

bool payload_reader_read(struct payload_reader *reader, struct transform_context *context,
                         const struct event_router_options *options, const struct outbox_columns *columns,
                         struct slice source_topic, struct typed_record *record, struct error *error) {
    int column = columns->event.payload;
    bool is_typed = context->output.is_value_typed || columns->event.is_enveloped;
    if (!change_fields_read_datum(&record->fields, column, is_typed, record->arena, &record->value, error))
        return false;
    struct value *payload = &record->value.value;
    if (!is_typed && typed_record_get_payload_type(record) == TYPE_BYTEA) {
        payload->text = bytea_decode(payload->text, &reader->decoded_bytea);
        if (options->should_tombstone_empty_payload && is_empty_bytea(payload, context->envelope))
            record->value = (struct datum){};
        return true;
    }
    bool should_expand = options->should_expand_json_payload && is_typed && payload->type == VALUE_STRING;
    if (should_expand && !expand_json_payload(&options->expansion, record, error)) return false;

    /* The envelope is built even for a tombstone, because in Debezium a tombstone can determine the schema name. */
    bool is_tombstone = options->should_tombstone_empty_payload && is_null_or_blank(payload);
    if (columns->event.is_enveloped && !wrap_in_envelope(reader, context, columns, source_topic, record, error))
        return false;
    if (is_tombstone) record->value = (struct datum){};
    return true;
}

void payload_reader_free(struct payload_reader *reader) {
    buffer_free(&reader->decoded_bytea);
    clear_envelope_names(&reader->envelope_names);
}
