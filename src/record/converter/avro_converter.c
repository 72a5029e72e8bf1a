/* Confluent's AvroConverter, for values, which is also the converter of --value-format avro. It never registers a
 * schema: it encodes the payload column with one that is already registered. */
#include "walrelay/base/encoding.h"
#include "walrelay/record/codec/avro.h"
#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/converter_registry.h"
#include "walrelay/record/converter/wire_format.h"

static const struct property_definition properties[] = {
    {.key = "auto.register.schemas", .description = "must be false for an expanded payload"},
    {.key = "use.latest.version", .description = "must be true for an expanded payload"},
    {.key = "value.subject.name.strategy", .description = "must be TopicNameStrategy", .overriding_flag = "subject"},
    {.key = "use.schema.id", .description = "must be -1"},
    /* converter_load_context.load_registry_client reads the remaining keys. */
    {.key = "schema.registry.url", .description = "names the schema registry", .overriding_flag = "schema-registry"},
    {.key = "basic.auth.credentials.source", .description = "selects the registry credentials: URL or USER_INFO"},
    {.key = "basic.auth.user.info", .description = "holds the registry credentials"},
    {.key = "schema.registry.basic.auth.user.info", .description = "holds the registry credentials"},
    {.key = "bearer.auth.credentials.source", .description = "must be STATIC_TOKEN"},
    {.key = "bearer.auth.token", .description = "must be replaced by --registry-token-file"},
    {.key = "schema.registry.ssl.truststore.location", .description = "must be replaced by --registry-ca"},
    {.key = "schema.registry.ssl.keystore.location",
     .description = "must be replaced by --registry-certificate and --registry-key"},
    {},
};

/* A converter without options has the defaults, which are zero. */
struct avro_converter_options {
    bool is_payload_opaque; /* The payload is one Avro string or bytes value, instead of JSON or encoded Avro. */
};

static void validate_schema_selection(struct property_scope scope, const struct converter_load_context *context) {
    const char *strategy = property_get_string(scope, "value.subject.name.strategy");
    bool is_default_strategy = !strategy || strcmp(string_get_suffix_after(strategy, '.'), "TopicNameStrategy") == 0;
    if (!is_default_strategy && !context->is_subject_overridden)
        property_reject(scope, "value.subject.name.strategy", "Specify the subjects with --subject.",
                        "is %s, which needs the record name of Connect's schema", strategy);
    if (property_get_integer(scope, "use.schema.id", -1, -1) >= 0)
        property_reject(scope, "use.schema.id", "Remove the key: the subject's latest version is used.",
                        "is not supported");
}

/* Debezium generates and registers a schema for an envelope, for a logical message, and for each structure of an
 * expanded payload, unless use.latest.version is set and auto.register.schemas is not. */
static void validate_payload_structure(const struct converter_declaration *declaration,
                                       enum payload_structure structure) {
    bool registers_schemas = property_get_boolean(declaration->properties, "auto.register.schemas", true);
    bool uses_latest_version = property_get_boolean(declaration->properties, "use.latest.version", false);
    if (structure == PAYLOAD_UNEXPANDED) return;
    if (structure == PAYLOAD_EXPANDED && uses_latest_version && !registers_schemas) return;
    property_reject(
        declaration->key_scope, declaration->key,
        "Register the payload's schema, and pass --value-format avro with --schema-registry.",
        "would register schemas that Debezium generates, for an envelope, a message or an expanded payload");
}

static struct converter create_converter(const struct converter_declaration *declaration,
                                         const struct converter_load_context *context) {
    if (declaration->role != CONVERTER_ROLE_VALUE) {
        property_reject(declaration->key_scope, declaration->key,
                        "Use StringConverter, or --key-format. A key whose bytes change moves to another partition.",
                        "is %s, which walrelay supports only for values", declaration->class_name);
        return (struct converter){};
    }
    if (!string_starts_with(declaration->class_name, "io.confluent.")) {
        property_reject(declaration->key_scope, declaration->key,
                        "If the consumers read Confluent's wire format, pass --value-format avro and --schema-registry "
                        "URL/apis/ccompat/v7.",
                        "is %s, whose schema ids and wire format depend on its version and settings",
                        declaration->class_name);
        return (struct converter){};
    }
    context->load_registry_client(context->loader, declaration->properties);
    validate_schema_selection(declaration->properties, context);
    validate_payload_structure(declaration, context->payload_structure);
    struct avro_converter_options *options =
        ARENA_NEW(declaration->properties.reader->arena, struct avro_converter_options, 1);
    options->is_payload_opaque = context->payload_structure == PAYLOAD_UNEXPANDED;
    return (struct converter){.class = &avro_converter_class, .options = options};
}

/* Returns `payload` as a JSON string, which the encoder accepts for an Avro string or, in base64, for Avro bytes. */
static struct slice quote_payload(struct slice payload, bool is_bytea, struct buffer *json) {
    buffer_reset(json);
    if (is_bytea) {
        buffer_append_char(json, '"');
        buffer_append_base64(json, payload);
        buffer_append_char(json, '"');
    } else {
        json_append_string(json, payload);
    }
    return buffer_get_slice(json);
}

static bool serialize_payload(const struct converter *converter, struct converter_context *context,
                              const struct registered_schema *schema, struct slice payload, struct buffer *output,
                              struct error *error) {
    const struct avro_converter_options *options = converter->options;
    bool is_opaque = options && options->is_payload_opaque;
    bool is_bytea = typed_record_get_payload_type(context->record) == TYPE_BYTEA;
    if (is_bytea && !is_opaque) {
        /* The application has already encoded the payload. */
        buffer_append(output, payload);
        return avro_validate_bytes(schema->avro, payload, error);
    }
    struct slice json = is_opaque ? quote_payload(payload, is_bytea, &context->scratch) : payload;
    arena_reset(&context->scratch_arena);
    return avro_encode_json(schema->avro, json, &context->scratch_arena, output, error);
}

static enum poll_result encode_datum(const struct converter *converter, struct converter_context *context,
                                     const struct datum *datum, struct buffer *output, struct slice *bytes,
                                     struct error *error) {
    return wire_format_encode(converter, context, serialize_payload, datum, output, bytes, error);
}

const struct converter_class avro_converter_class = {
    .class_names = STRING_ARRAY("AvroConverter"),
    .properties = properties,
    .is_untyped = true,
    .schema_format = SCHEMA_FORMAT_AVRO,
    .content_type = "application/avro",
    .create_converter = create_converter,
    .encode_datum = encode_datum,
};
