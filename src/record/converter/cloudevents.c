#include "walrelay/record/converter/cloudevents.h"

#include <assert.h>
#include <ctype.h>
#include <strings.h>

#include "walrelay/base/encoding.h"
#include "walrelay/base/template.h"
#include "walrelay/base/utf8.h"
#include "walrelay/record/codec/json_parser.h"
#include "walrelay/record/codec/json_writer.h"

/* The attributes that are derived from the event, in the order in which they are sent. */
enum standard_attribute {
    ATTRIBUTE_SPECVERSION,
    ATTRIBUTE_ID,
    ATTRIBUTE_SOURCE,
    ATTRIBUTE_TYPE,
    ATTRIBUTE_SUBJECT, /* The first optional attribute. */
    ATTRIBUTE_TIME,
    ATTRIBUTE_TRACEPARENT,
    ATTRIBUTE_TRACESTATE,
    STANDARD_ATTRIBUTE_COUNT,
};

struct attribute_list {
    struct header *entries; /* Named as in binary mode. An attribute with an empty value is not sent. */
    size_t count;
    struct slice content_type; /* datacontenttype; null until it is known. */
};

enum data_encoding { DATA_JSON, DATA_TEXT, DATA_BINARY };

static const char *get_attribute_name(const struct header *attribute) {
    return attribute->name + strlen(CLOUDEVENTS_PREFIX);
}

static struct slice percent_encode(struct arena *arena, struct slice text) {
    static const char hex_digits[] = "0123456789ABCDEF";
    char *encoded = arena_allocate(arena, text.len * strlen("%00"));
    size_t length = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.ptr[i];
        if (isalnum(byte) || byte == '-' || byte == '.' || byte == '_' || byte == '~') {
            encoded[length++] = (char)byte;
            continue;
        }
        encoded[length++] = '%';
        encoded[length++] = hex_digits[byte >> 4];
        encoded[length++] = hex_digits[byte & 0xf];
    }
    return (struct slice){.ptr = encoded, .len = length};
}

/* The route is percent-encoded, because the source attribute is a URI reference. A NULL route is treated as empty. */
static struct slice format_source(const char *template, struct slice route, struct arena *arena,
                                  struct buffer *source) {
    const struct template_variable route_variable = {.name = ROUTE_VARIABLE, .value = percent_encode(arena, route)};
    buffer_reset(source);
    [[maybe_unused]] enum template_result result = template_expand(template, &route_variable, 1, source, nullptr);
    assert(result == TEMPLATE_EXPANDED); /* The option's parser rejects any other placeholder. */
    return arena_copy(arena, buffer_get_slice(source));
}

static struct slice format_time(const struct typed_record *source) {
    struct datetime datetime;
    if (!change_fields_read_event_time(&source->fields, source->columns->time, &datetime)) return (struct slice){};
    return datetime_format_iso(source->arena, &datetime, DATETIME_DATE_AND_TIME, DATETIME_SHORTEST_FRACTION);
}

/* The list has capacity for `extra_capacity` further attributes. */
static struct attribute_list create_attributes(const struct cloudevents_config *config,
                                               struct converter_context *context, const struct trace_context *trace,
                                               size_t extra_capacity) {
    const struct typed_record *source = context->record;
    const struct slice *texts = source->fields.texts;
    struct slice route = texts[source->columns->route];
    struct slice event_type = change_fields_get_text(&source->fields, source->columns->type);
    struct slice source_uri = format_source(config->source_template, route, source->arena, &context->scratch);
    struct header *entries = ARENA_NEW(source->arena, struct header, STANDARD_ATTRIBUTE_COUNT + extra_capacity);
    entries[ATTRIBUTE_SPECVERSION] = (struct header){.name = "ce_specversion", .value = slice_from_string("1.0")};
    entries[ATTRIBUTE_ID] = (struct header){.name = "ce_id", .value = texts[source->columns->id]};
    entries[ATTRIBUTE_SOURCE] = (struct header){.name = "ce_source", .value = source_uri};
    entries[ATTRIBUTE_TYPE] = (struct header){.name = "ce_type", .value = event_type.len ? event_type : route};
    entries[ATTRIBUTE_SUBJECT] = (struct header){.name = "ce_subject", .value = texts[source->columns->key]};
    entries[ATTRIBUTE_TIME] = (struct header){.name = "ce_time", .value = format_time(source)};
    entries[ATTRIBUTE_TRACEPARENT] = (struct header){.name = "ce_traceparent", .value = trace->fields[TRACE_PARENT]};
    entries[ATTRIBUTE_TRACESTATE] = (struct header){.name = "ce_tracestate", .value = trace->fields[TRACE_STATE]};
    return (struct attribute_list){
        .entries = entries,
        .count = STANDARD_ATTRIBUTE_COUNT,
        .content_type = slice_from_string(config->content_type),
    };
}

/* If `header` names an attribute, sets that attribute unless the value is empty, and returns true. */
static bool set_attribute_from_header(struct attribute_list *attributes, const struct header *header) {
    /* A fast path: both "content-type" and "ce_" start with this letter. */
    if (header->name[0] != 'c') return false;
    if (strcmp(header->name, CONTENT_TYPE_HEADER) == 0) {
        if (header->value.len) attributes->content_type = header->value;
        return true;
    }
    if (!string_starts_with(header->name, CLOUDEVENTS_PREFIX)) return false;
    if (!header->value.len) return true;
    size_t index = 0;
    while (index < attributes->count && strcmp(attributes->entries[index].name, header->name) != 0) index++;
    attributes->entries[index] = *header;
    if (index == attributes->count) attributes->count++;
    return true;
}

static bool validate_required_attributes(const struct attribute_list *attributes, struct error *error) {
    for (size_t i = 0; i < ATTRIBUTE_SUBJECT; i++) {
        const struct header *attribute = &attributes->entries[i];
        if (attribute->value.len) continue;
        error_set(error, ERROR_UNDELIVERABLE, "the required CloudEvents attribute %s is NULL or empty",
                  get_attribute_name(attribute));
        return error_set_hint(error, "Set the attribute from another column, with --header COLUMN:%s.",
                              attribute->name);
    }
    return true;
}

/* `data` itself is inspected only if neither the converter nor the payload's type determines the result. */
static enum data_encoding detect_data_encoding(const struct converter *converter, const struct typed_record *source,
                                               struct slice data) {
    const struct converter_class *class = converter->class;
    if (class->schema_format != SCHEMA_FORMAT_NONE) return DATA_BINARY;
    uint32_t payload_type = source->columns->is_enveloped ? TYPE_TEXT : typed_record_get_payload_type(source);
    bool writes_json = class->content_type && strcmp(class->content_type, JSON_CONTENT_TYPE) == 0;
    if (payload_type == TYPE_BYTEA && (!writes_json || converter->should_pass_bytes)) return DATA_BINARY;
    if (writes_json || (class->is_untyped && (payload_type == TYPE_JSONB || payload_type == TYPE_JSON)))
        return DATA_JSON;
    if (!utf8_is_valid(data)) return DATA_BINARY;
    return json_is_document(data) ? DATA_JSON : DATA_TEXT;
}

static const char *get_default_content_type(const struct converter *converter, enum data_encoding encoding) {
    if (encoding == DATA_JSON) return JSON_CONTENT_TYPE;
    if (encoding == DATA_TEXT) return "text/plain";
    if (converter->class->schema_format != SCHEMA_FORMAT_NONE) return converter->class->content_type;
    return "application/octet-stream";
}

/* Returns whether the subtype of `content_type` is json, or ends in +json. */
static bool is_json_content_type(struct slice content_type) {
    const char *parameters = memchr(content_type.ptr, ';', content_type.len);
    if (parameters) content_type = slice_trim(slice_from_range(content_type.ptr, parameters));
    if (content_type.len < strlen("/json")) return false;
    const char *suffix = content_type.ptr + content_type.len - strlen("/json");
    return (suffix[0] == '/' || suffix[0] == '+') && strncasecmp(suffix + 1, "json", strlen("json")) == 0;
}

static struct slice format_structured_event(const struct attribute_list *attributes, enum data_encoding encoding,
                                            struct slice data, struct buffer *output) {
    buffer_reset(output);
    for (size_t i = 0; i < attributes->count; i++) {
        const struct header *attribute = &attributes->entries[i];
        if (!attribute->value.len) continue;
        buffer_append_string(output, output->len ? ",\"" : "{\"");
        buffer_append_string(output, get_attribute_name(attribute));
        buffer_append_string(output, "\":");
        json_append_string(output, attribute->value);
    }
    buffer_append_string(output, ",\"datacontenttype\":");
    json_append_string(output, attributes->content_type);
    if (encoding == DATA_BINARY) {
        buffer_append_string(output, ",\"data_base64\":\"");
        buffer_append_base64(output, data);
        buffer_append_char(output, '"');
    } else if (encoding == DATA_JSON && is_json_content_type(attributes->content_type)) {
        buffer_append_string(output, ",\"data\":");
        buffer_append(output, data);
    } else {
        buffer_append_string(output, ",\"data\":");
        json_append_string(output, data);
    }
    buffer_append_char(output, '}');
    return buffer_get_slice(output);
}

bool cloudevents_wrap_record(const struct cloudevents_config *config, const struct converter *value_converter,
                             struct converter_context *context, const struct trace_context *trace,
                             struct buffer *output, struct record *record, struct error *error) {
    assert(config->mode != CLOUDEVENTS_OFF);
    const struct typed_record *source = context->record;
    struct attribute_list attributes = create_attributes(config, context, trace, record->header_count);
    size_t header_capacity = (size_t)record->header_count + STANDARD_ATTRIBUTE_COUNT + 1;
    struct header *headers = ARENA_NEW(source->arena, struct header, header_capacity);
    size_t header_count = 0;
    for (size_t i = 0; i < record->header_count; i++) {
        const struct header *header = &record->headers[i];
        /* The CloudEvents SDK for Python fails on any header whose value is null. */
        if (header->value.ptr && !set_attribute_from_header(&attributes, header)) headers[header_count++] = *header;
    }
    if (!validate_required_attributes(&attributes, error)) return false;

    /* A tombstone is always sent in binary mode, because structured mode would give the record a non-null value. */
    struct slice data = record->value;
    bool is_structured = config->mode == CLOUDEVENTS_STRUCTURED && data.ptr;
    bool needs_encoding = is_structured || (data.ptr && !attributes.content_type.ptr);
    enum data_encoding encoding = needs_encoding ? detect_data_encoding(value_converter, source, data) : DATA_BINARY;
    if (!attributes.content_type.ptr)
        attributes.content_type = slice_from_string(get_default_content_type(value_converter, encoding));

    if (is_structured) {
        headers[header_count++] = (struct header){
            .name = CONTENT_TYPE_HEADER, .value = slice_from_string("application/cloudevents+json; charset=UTF-8")};
        record->value = format_structured_event(&attributes, encoding, data, output);
    } else {
        for (size_t i = 0; i < attributes.count; i++)
            if (attributes.entries[i].value.len) headers[header_count++] = attributes.entries[i];
        if (data.ptr)
            headers[header_count++] = (struct header){.name = CONTENT_TYPE_HEADER, .value = attributes.content_type};
    }
    record->headers = headers;
    record->header_count = header_count;
    return true;
}
