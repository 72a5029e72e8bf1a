/* Debezium's CloudEventsConverter, for a routed record: it wraps the JSON value in a structured CloudEvent. It also
 * fills in the source, op and transaction headers, which transform/header_from.c adds without a value. */
#include <strings.h>

#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/converter_registry.h"
#include "walrelay/record/converter/json_converter.h"

#define METADATA_SOURCE_KEY "metadata.source"

static constexpr uint64_t MICROSECONDS_PER_MILLISECOND = 1000;
static constexpr int64_t MICROSECONDS_PER_SECOND = 1'000'000;
static constexpr uint64_t NANOSECONDS_PER_MICROSECOND = 1000;
static constexpr int TIME_FRACTION_DIGITS = 3;

static const struct property_definition properties[] = {
    {.key = METADATA_SOURCE_KEY, .description = "must start with header; id:generate is not supported"},
    {.key = "json.schemas.enable", .description = "decides whether the schema is written with the data"},
    {.key = "json.decimal.format", .description = "decides whether a decimal is written as base64 or as a number"},
    {.key = "serializer.type", .description = "must be json"},
    {.key = "data.serializer.type", .description = "must be json"},
    {.key = "extension.attributes.enable", .description = "must be set to false"},
    {.key = "opentelemetry.tracing.attributes.enable", .description = "must be false"},
    {.key = "schema.data.name.source.header.enable", .description = "must be false"},
    {.key = "schema.cloudevents.name", .support = PROPERTY_IGNORED, .description = PROPERTY_NO_EFFECT},
    {.key = "schema.name.adjustment.mode", .support = PROPERTY_IGNORED, .description = PROPERTY_NO_EFFECT},
    {},
};

struct cloudevents_converter_options {
    struct converter data_converter;
    const char *topic_prefix;
    const char *source;        /* The source attribute. */
    const char *database_name; /* The db field of the source header. */
    bool should_generate_type; /* The type attribute is Debezium's constant, instead of the type header. */
};

static void read_metadata_source(struct property_scope scope, struct cloudevents_converter_options *options) {
    const char **entries = property_get_list(scope, METADATA_SOURCE_KEY);
    if (!entries[0] || strcasecmp(entries[0], "header") != 0) {
        property_reject(scope, METADATA_SOURCE_KEY, "Set the key to header. " CLOUDEVENTS_FLAG_HINT,
                        "does not begin with header, so Debezium sends every routed event without a value");
        return;
    }
    const char *const *supported_entries =
        STRING_ARRAY("id:header", "type:header", "type:generate", "traceparent:header", "traceparent:generate",
                     "dataSchemaName:header", "dataSchemaName:generate");
    for (size_t i = 1; entries[i]; i++) {
        const char *entry = entries[i];
        if (!string_is_one_of(entry, supported_entries))
            property_reject(scope, METADATA_SOURCE_KEY, "Remove that entry.",
                            "has the entry \"%s\", which walrelay does not support", entry);
        if (string_starts_with(entry, "type:")) options->should_generate_type = strcmp(entry, "type:generate") == 0;
    }
}

static void reject_if_enabled(struct property_scope scope, const char *key, bool default_value, const char *reason) {
    if (!property_get_boolean(scope, key, default_value)) return;
    property_reject(scope, key,
                    "Set the key to false if consumers do not need that output, or keep this connector in Connect.",
                    "is true%s, and %s", property_has_value(scope, key) ? "" : " by default", reason);
}

static void validate_fixed_properties(struct property_scope scope) {
    property_get_choice(scope, "serializer.type", STRING_ARRAY("json"));
    property_get_choice(scope, "data.serializer.type", STRING_ARRAY("json"));
    reject_if_enabled(scope, "extension.attributes.enable", true,
                      "the iodebezium attributes hold Debezium's own version and offsets");
    reject_if_enabled(scope, "opentelemetry.tracing.attributes.enable", false,
                      "the attribute refers to a span that Debezium creates");
    reject_if_enabled(scope, "schema.data.name.source.header.enable", false,
                      "walrelay does not read a schema name from a header");
    /* These keys name the schema of the CloudEvent itself, which its JSON format does not include. */
    property_scope_mark_used(property_scope_get_child(scope, "schema.cloudevents.name"), PROPERTY_NO_EFFECT);
    property_scope_mark_used(property_scope_get_child(scope, "schema.name.adjustment.mode"), PROPERTY_NO_EFFECT);
}

static struct converter create_converter(const struct converter_declaration *declaration,
                                         const struct converter_load_context *context) {
    if (declaration->role != CONVERTER_ROLE_VALUE) {
        property_reject(declaration->key_scope, declaration->key, "Use StringConverter or JsonConverter.",
                        "is CloudEventsConverter, which is only for values");
        return (struct converter){};
    }
    struct property_scope scope = declaration->properties;
    struct cloudevents_converter_options *options =
        ARENA_NEW(scope.reader->arena, struct cloudevents_converter_options, 1);
    read_metadata_source(scope, options);
    validate_fixed_properties(scope);
    options->data_converter = json_converter_load(property_scope_get_child(scope, "json."));
    const struct envelope_config *envelope = context->envelope;
    options->topic_prefix = envelope->topic_prefix;
    options->source = arena_printf(scope.reader->arena, "/debezium/postgresql/%s", envelope->topic_prefix);
    options->database_name = envelope->database_name ? envelope->database_name : "";
    return (struct converter){
        .class = &debezium_cloudevents_converter_class,
        .options = options,
        .includes_schema = options->data_converter.includes_schema,
    };
}

/* Encodes only the data of the CloudEvent. Debezium gives a struct a new schema, with the same fields. */
static enum poll_result encode_datum(const struct converter *converter, struct converter_context *context,
                                     const struct datum *datum, struct buffer *output, struct slice *bytes,
                                     struct error *error) {
    static const char name_text[] = "io.debezium.connector.postgresql.Data";
    static const struct schema_name name = {.segment = {.ptr = name_text, .len = sizeof name_text - 1}};
    const struct cloudevents_converter_options *options = converter->options;
    const struct schema data_schema = {.type = VALUE_STRUCT, .name = &name, .fields = datum->schema->fields};
    struct datum data = *datum;
    if (data.value.type == VALUE_STRUCT) data.schema = &data_schema;
    return converter_encode(&options->data_converter, context, &data, output, bytes, error);
}

/* The metadata headers, as JsonConverter writes them with schemas. */
#define FIELD_SCHEMA(type, optional, name) "{\"type\":\"" type "\",\"optional\":" #optional ",\"field\":\"" name "\"}"
#define STRUCT_SCHEMA_START "{\"schema\":{\"type\":\"struct\",\"fields\":["
#define OP_HEADER(letter) "{\"schema\":{\"type\":\"string\",\"optional\":false},\"payload\":\"" letter "\"}"

// clang-format off
static const char source_header_start[] = STRUCT_SCHEMA_START
    FIELD_SCHEMA("string", false, "version") ","
    FIELD_SCHEMA("string", false, "connector") ","
    FIELD_SCHEMA("string", false, "name") ","
    FIELD_SCHEMA("int64", false, "ts_ms") ","
    "{\"type\":\"string\",\"optional\":true,\"name\":\"io.debezium.data.Enum\",\"version\":1,\"parameters\":"
    "{\"allowed\":\"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental\"},"
    "\"default\":\"false\",\"field\":\"snapshot\"},"
    FIELD_SCHEMA("string", false, "db") ","
    FIELD_SCHEMA("string", true, "sequence") ","
    FIELD_SCHEMA("int64", true, "ts_us") ","
    FIELD_SCHEMA("int64", true, "ts_ns") ","
    FIELD_SCHEMA("string", false, "schema") ","
    FIELD_SCHEMA("string", false, "table") ","
    FIELD_SCHEMA("int64", true, "txId") ","
    FIELD_SCHEMA("int64", true, "lsn") ","
    FIELD_SCHEMA("int64", true, "xmin") ","
    FIELD_SCHEMA("string", true, "origin") ","
    FIELD_SCHEMA("int64", true, "origin_lsn")
    "],\"optional\":false,\"name\":\"" DEBEZIUM_SOURCE_SCHEMA "\",\"version\":1},"
    "\"payload\":{\"version\":\"walrelay " WALRELAY_VERSION "\",\"connector\":\"postgresql\"";

static const char null_transaction_header[] = STRUCT_SCHEMA_START
    FIELD_SCHEMA("string", false, "id") ","
    FIELD_SCHEMA("int64", false, "total_order") ","
    FIELD_SCHEMA("int64", false, "data_collection_order")
    "],\"optional\":true,\"name\":\"event.block\",\"version\":1},\"payload\":null}";
// clang-format on

/* `prefix` is the JSON text that precedes the value, here and in append_number_member. */
static void append_string_member(struct buffer *output, const char *prefix, struct slice text) {
    buffer_append_string(output, prefix);
    json_append_string(output, text);
}

static void append_number_member(struct buffer *output, const char *prefix, uint64_t number, bool is_known) {
    buffer_append_string(output, prefix);
    if (!is_known) {
        buffer_append_string(output, "null");
        return;
    }
    /* This runs five times for each event, so it avoids printf. */
    char digits[sizeof "18446744073709551615"];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    buffer_append(output, (struct slice){.ptr = digits + start, .len = sizeof digits - start});
}

/* The transaction id and commit time of a logical message are not part of its record. */
static bool has_transaction_metadata(const struct change *change) {
    return change->xid != 0 && change->operation != CHANGE_MESSAGE;
}

static struct slice format_source_header(const struct cloudevents_converter_options *options,
                                         const struct change *change, const struct datetime *event_time,
                                         struct buffer *output) {
    int64_t signed_us;
    bool is_after_1970 = datetime_to_epoch_units(event_time, MICROSECONDS_PER_SECOND, &signed_us) && signed_us > 0;
    uint64_t epoch_us = is_after_1970 ? (uint64_t)signed_us : 0;
    bool is_from_wal = change_is_from_wal(change);
    buffer_reset(output);
    buffer_append_string(output, source_header_start);
    append_string_member(output, ",\"name\":", slice_from_string(options->topic_prefix));
    append_number_member(output, ",\"ts_ms\":", epoch_us / MICROSECONDS_PER_MILLISECOND, true);
    append_string_member(output, ",\"snapshot\":", slice_from_string(is_from_wal ? "false" : "true"));
    append_string_member(output, ",\"db\":", slice_from_string(options->database_name));
    append_number_member(output, ",\"sequence\":null,\"ts_us\":", epoch_us, true);
    append_number_member(output, ",\"ts_ns\":", epoch_us * NANOSECONDS_PER_MICROSECOND,
                         epoch_us <= INT64_MAX / NANOSECONDS_PER_MICROSECOND);
    append_string_member(output, ",\"schema\":", slice_from_string(change->relation->schema));
    append_string_member(output, ",\"table\":", slice_from_string(change->relation->name));
    append_number_member(output, ",\"txId\":", change->xid, has_transaction_metadata(change));
    append_number_member(output, ",\"lsn\":", change->position.commit_lsn, is_from_wal);
    buffer_append_string(output, ",\"xmin\":null,\"origin\":null,\"origin_lsn\":null}}");
    return buffer_get_slice(output);
}

/* Returns the commit time, which only a change from the WAL has; otherwise the time column; otherwise 1970-01-01. */
static struct datetime get_event_time(const struct typed_record *source) {
    struct datetime datetime;
    int64_t commit_time_us = has_transaction_metadata(source->change) ? source->change->commit_time_us : 0;
    bool is_known = commit_time_us ? datetime_from_epoch_us(commit_time_us, &datetime)
                                   : change_fields_read_event_time(&source->fields, source->columns->time, &datetime);
    return is_known ? datetime : (struct datetime){.year = 1970, .month = 1, .day = 1};
}

static void fill_metadata_header(const struct cloudevents_converter_options *options, struct converter_context *context,
                                 const struct datetime *event_time, struct header *header) {
    const struct typed_record *source = context->record;
    if (strcmp(header->name, "source") == 0)
        header->value =
            arena_copy(source->arena, format_source_header(options, source->change, event_time, &context->scratch));
    else if (strcmp(header->name, "op") == 0)
        header->value = slice_from_string(change_is_from_wal(source->change) ? OP_HEADER("c") : OP_HEADER("r"));
    else if (strcmp(header->name, "transaction") == 0)
        header->value = slice_from_string(null_transaction_header);
}

static bool read_attribute_header(const struct typed_record *source, const char *name, struct slice *text,
                                  struct error *error) {
    const struct typed_header *header = typed_record_find_header(source, name);
    *text = header ? header->datum.value.text : (struct slice){};
    if (text->ptr) return true;
    error_set(error, ERROR_UNDELIVERABLE, "the header \"%s\" is missing or NULL, and CloudEventsConverter needs it",
              name);
    return error_set_hint(error, "Add COLUMN:header:%s to table.fields.additional.placement, with a NOT NULL column.",
                          name);
}

static bool finish_record(const struct converter *converter, struct converter_context *context, struct record *record,
                          struct header *headers, struct buffer *output, struct error *error) {
    const struct cloudevents_converter_options *options = converter->options;
    const struct typed_record *source = context->record;
    struct datetime event_time = get_event_time(source);
    for (size_t i = 0; i < record->header_count; i++)
        if (!headers[i].value.ptr) fill_metadata_header(options, context, &event_time, &headers[i]);
    if (!record->value.ptr) return true;

    struct slice id;
    struct slice type = slice_from_string("io.debezium.connector.postgresql.DataChangeEvent");
    if (!read_attribute_header(source, "id", &id, error)) return false;
    if (!options->should_generate_type && !read_attribute_header(source, "type", &type, error)) return false;
    buffer_reset(output);
    append_string_member(output, "{\"id\":", id);
    append_string_member(output, ",\"source\":", slice_from_string(options->source));
    append_string_member(output, ",\"specversion\":\"1.0\",\"type\":", type);
    append_string_member(output, ",\"time\":",
                         datetime_format_iso(source->arena, &event_time, DATETIME_DATE_AND_TIME, TIME_FRACTION_DIGITS));
    buffer_append_string(output, ",\"datacontenttype\":\"" JSON_CONTENT_TYPE "\",\"data\":");
    buffer_append(output, record->value);
    buffer_append_char(output, '}');
    record->value = buffer_get_slice(output);
    return true;
}

const struct converter_class debezium_cloudevents_converter_class = {
    .class_names = STRING_ARRAY("CloudEventsConverter"),
    .properties = properties,
    .content_type = JSON_CONTENT_TYPE,
    .create_converter = create_converter,
    .encode_datum = encode_datum,
    .finish_record = finish_record,
};
