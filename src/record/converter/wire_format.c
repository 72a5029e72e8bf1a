#include "walrelay/record/converter/wire_format.h"

#include <endian.h>
#include <inttypes.h>

#include "walrelay/base/template.h"

static constexpr char MAGIC_BYTE = 0;
static constexpr size_t MAX_NAME_BYTES = 500;

/* The values of the template variables. */
struct name_variables {
    struct slice topic;
    struct slice route;
    struct slice event_type; /* Null if the event has none. */
};

static bool expand_name(const char *template, const char *flag, struct name_variables values, struct buffer *name,
                        struct error *error) {
    const struct template_variable variables[] = {
        {.name = "topic", .value = values.topic},
        {.name = ROUTE_VARIABLE, .value = values.route},
        {.name = "eventType", .value = values.event_type},
    };
    struct slice placeholder;
    buffer_reset(name);
    enum template_result result = template_expand(template, variables, COUNT_OF(variables), name, &placeholder);
    if (result == TEMPLATE_UNKNOWN_VARIABLE) {
        /* The placeholder points into `template`, so the message shows the rest of the template too. */
        error_set(error, ERROR_USAGE, "%s has an unknown placeholder at \"%s\"", flag, placeholder.ptr);
        return error_set_hint(error, "Use ${topic}, ${routedByValue} and ${eventType}, in single quotes in a shell.");
    }
    if (result == TEMPLATE_NULL_VARIABLE) {
        error_set(error, ERROR_UNDELIVERABLE, "%s needs %.*s, which is missing or NULL in the event", flag,
                  SLICE_FORMAT_ARGS(placeholder));
        return error_set_hint(error, "The event type is read from a column called event_type or type.");
    }
    if (name->len > 0 && name->len <= MAX_NAME_BYTES) return true;
    return error_set(error, ERROR_UNDELIVERABLE, "%s expands to a name of %zu bytes, and the limit is 1 to %zu", flag,
                     name->len, MAX_NAME_BYTES);
}

bool wire_format_expand_name(const char *template, const char *flag, const struct typed_record *record,
                             struct buffer *name, struct error *error) {
    struct name_variables values = {
        .topic = record->topic,
        .route = record->fields.texts[record->columns->route],
        .event_type = change_fields_get_text(&record->fields, record->columns->type),
    };
    return expand_name(template, flag, values, name, error);
}

static bool validate_template(const char *template, const char *flag, struct error *error) {
    struct slice sample = slice_from_string("x");
    struct buffer name = {};
    bool is_valid = expand_name(
        template, flag, (struct name_variables){.topic = sample, .route = sample, .event_type = sample}, &name, error);
    buffer_free(&name);
    if (!is_valid) error->kind = ERROR_USAGE;
    return is_valid;
}

bool wire_format_validate_config(const struct wire_format_config *config, struct error *error) {
    if (!validate_template(config->subject_template, "--subject", error)) return false;
    if (!config->protobuf_message_template) return true;
    return validate_template(config->protobuf_message_template, "--protobuf-message", error);
}

static bool read_schema_version(const struct typed_record *record, uint32_t *version, struct error *error) {
    struct slice text = change_fields_get_text(&record->fields, record->columns->version);
    if (!text.ptr) {
        *version = SCHEMA_VERSION_LATEST;
        return true;
    }
    uint64_t number;
    if (!slice_parse_u64(slice_trim(text), &number) || number < 1 || number > INT32_MAX)
        return error_set(error, ERROR_UNDELIVERABLE, "the schema version \"%.*s\" is not a positive integer",
                         SLICE_FORMAT_ARGS(text));
    *version = (uint32_t)number;
    return true;
}

static void write_prefix(uint32_t schema_id, struct buffer *output) {
    uint32_t big_endian_id = htobe32(schema_id);
    buffer_reset(output);
    char *prefix = buffer_extend(output, 1 + sizeof big_endian_id);
    prefix[0] = MAGIC_BYTE;
    memcpy(prefix + 1, &big_endian_id, sizeof big_endian_id);
}

enum poll_result wire_format_encode(const struct converter *converter, struct converter_context *context,
                                    payload_serializer *serialize_payload, const struct datum *datum,
                                    struct buffer *output, struct slice *bytes, struct error *error) {
    struct slice payload = datum->value.text;
    *bytes = (struct slice){};
    if (!payload.ptr) return POLL_DONE;
    const struct typed_record *record = context->record;
    if (!wire_format_expand_name(context->wire_format->subject_template, "--subject", record, &context->subject, error))
        return POLL_FAILED;
    struct schema_request request = {.subject = buffer_get_string(&context->subject),
                                     .position = record->change->position};
    if (!read_schema_version(record, &request.version, error)) return POLL_FAILED;

    /* An operator can fix each of the following failures in the schema registry. */
    context->retry_policy = RETRY_AFTER_OPERATOR_FIX;
    const struct schema_provider *provider = &context->schema_provider;
    while (true) {
        const struct registered_schema *schema;
        enum poll_result result = provider->find_schema(provider->self, &request, &schema, error);
        if (result != POLL_DONE) return result;
        write_prefix(schema->id, output);
        if (serialize_payload(converter, context, schema, payload, output, error)) {
            *bytes = buffer_get_slice(output);
            return POLL_DONE;
        }
        if (request.version != SCHEMA_VERSION_LATEST || request.requires_refresh) {
            if (!*error->hint) error_set_hint(error, "Register a schema version that accepts the payload.");
            error_add_context(error, "subject \"%s\", version %" PRIu32, request.subject, schema->version);
            return POLL_FAILED;
        }
        request.requires_refresh = true;
    }
}
