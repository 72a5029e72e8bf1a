#include "walrelay/record/transform/outbox_headers.h"

#include <strings.h>

#include "walrelay/base/utf8.h"
#include "walrelay/record/codec/json_parser.h"

/* The kind of a warning is a trace_field, or this value. */
static constexpr unsigned WARNING_INVALID_NAME = TRACE_FIELD_COUNT;

static void warn_once(struct header_warnings *warnings, unsigned kind, const struct typed_record *source) {
    unsigned kind_bit = 1u << kind;
    if (!warnings->log_warning || (warnings->logged_kinds & kind_bit)) return;
    warnings->logged_kinds |= kind_bit;
    const char *omitted_header = kind == WARNING_INVALID_NAME
                                     ? "a member of --headers-column whose name is empty or reserved"
                                     : arena_printf(source->arena, "its malformed %s", trace_field_names[kind]);
    const struct relation *relation = source->fields.relation;
    struct slice event_id = source->fields.texts[source->columns->id];
    warnings->log_warning(arena_printf(source->arena,
                                       "event %.*s of %s.%s is sent without %s. Further occurrences are not logged.",
                                       SLICE_FORMAT_ARGS(event_id), relation->schema, relation->name, omitted_header));
}

/* Header names are compared ignoring letter case in this file, because some consumers do so. */
static bool has_header(const struct record *record, const char *name) {
    for (size_t i = 0; i < record->header_count; i++)
        if (strcasecmp(record->headers[i].name, name) == 0) return true;
    return false;
}

static bool is_reserved_name(const char *name, const struct record *record, bool is_cloudevent) {
    static const char *const reserved_prefixes[] = {CLOUDEVENTS_PREFIX, "walrelay.", "__debezium."};
    for (size_t i = 0; i < COUNT_OF(reserved_prefixes); i++)
        if (strncasecmp(name, reserved_prefixes[i], strlen(reserved_prefixes[i])) == 0) return true;
    if (is_cloudevent && strcasecmp(name, CONTENT_TYPE_HEADER) == 0) return true;
    return strcasecmp(name, "id") == 0 || has_header(record, name);
}

/* `name` must be followed by a NUL. */
static bool is_valid_name(struct slice name) {
    return name.len > 0 && strlen(name.ptr) == name.len && utf8_is_valid(name);
}

/* Leaves `members` unchanged if there is no --headers-column, or its value is NULL or empty. */
static bool parse_headers_column(const struct typed_record *source, struct member_list *members, struct error *error) {
    int column = source->columns->headers;
    struct slice text = change_fields_get_text(&source->fields, column);
    if (!text.len) return true;
    struct value object;
    enum json_parse_result result = json_parse_document(source->arena, text, &object);
    if (result == JSON_PARSED && (object.type == VALUE_STRUCT || object.type == VALUE_NULL)) {
        *members = object.members;
        return true;
    }
    const char *subject = arena_printf(source->arena, "column \"%s\"", source->fields.relation->columns[column].name);
    json_set_parse_error(result == JSON_PARSED ? JSON_INVALID : result, subject, error);
    return error_set_hint(error, "Write --headers-column's values as {\"name\": \"value\"}, or NULL.");
}

static void read_trace_columns(const struct typed_record *source, struct trace_context *trace) {
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++)
        trace_context_set_if_absent(trace, field,
                                    change_fields_get_text(&source->fields, source->columns->trace[field]));
    trace_context_merge_properties(trace, source->arena,
                                   change_fields_get_text(&source->fields, source->columns->span_context));
}

/* A header that a connector file places under the name of a trace field is sent unvalidated, and replaces that field.
 */
static void remove_placed_trace_fields(const struct record *record, struct trace_context *trace) {
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++)
        if (has_header(record, trace_field_names[field])) trace->fields[field] = (struct slice){};
}

bool outbox_headers_append(const struct transform_context *context, const struct typed_record *source,
                           struct header_warnings *warnings, struct record *record, struct trace_context *trace,
                           struct error *error) {
    struct member_list members = {};
    if (!parse_headers_column(source, &members, error)) return false;
    read_trace_columns(source, trace);

    size_t header_count = record->header_count;
    struct header *headers = ARENA_NEW(source->arena, struct header, header_count + members.count + TRACE_FIELD_COUNT);
    memcpy(headers, record->headers, header_count * sizeof *headers);
    for (uint32_t i = 0; i < members.count; i++) {
        struct slice name = arena_copy(source->arena, members.entries[i].name);
        const struct value *value = members.entries[i].item;
        enum trace_field trace_field = trace_find_field(name);
        if (trace_field < TRACE_FIELD_COUNT)
            trace_context_set_if_absent(trace, trace_field, value->text);
        else if (!is_valid_name(name) || is_reserved_name(name.ptr, record, context->output.is_cloudevent))
            warn_once(warnings, WARNING_INVALID_NAME, source);
        else if (value->text.ptr)
            headers[header_count++] = (struct header){.name = name.ptr, .value = value->text};
    }
    record->has_dynamic_header_names = header_count > record->header_count;

    if (context->outbox->uses_debezium_defaults) remove_placed_trace_fields(record, trace);
    enum trace_field invalid_field = trace_context_remove_invalid(trace);
    if (invalid_field < TRACE_FIELD_COUNT) warn_once(warnings, invalid_field, source);
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++) {
        if (!trace->fields[field].ptr) continue;
        headers[header_count++] = (struct header){.name = trace_field_names[field], .value = trace->fields[field]};
    }
    record->headers = headers;
    record->header_count = header_count;
    return true;
}
