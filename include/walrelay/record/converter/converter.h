/* The interface of Connect's converters, which encode a typed key, value or header as bytes. Each class is defined in
 * its own file, and those that a connector file can name are listed in converter_registry.c.
 *
 * A converter is created when the configuration is loaded and is immutable, so any thread may use it. Mutable state is
 * in the converter_context of the calling processor. */
#pragma once

#include "walrelay/base/property_scope.h"
#include "walrelay/model/record.h"
#include "walrelay/record/converter/schema_provider.h"
#include "walrelay/record/envelope/typed_record.h"

#define JSON_CONTENT_TYPE "application/json"

/* Ends the hint for a configuration of CloudEventsConverter that is not supported. */
#define CLOUDEVENTS_FLAG_HINT "Or use another converter, and pass --cloudevents structured."

/* The options of the converters that use a schema registry. Each template may use the variables topic, routedByValue
 * and eventType. */
struct wire_format_config {
    const char *subject_template;          /* --subject */
    const char *protobuf_message_template; /* --protobuf-message, or nullptr. */
};

enum cloudevents_mode { CLOUDEVENTS_OFF, CLOUDEVENTS_BINARY, CLOUDEVENTS_STRUCTURED };

/* The options of --cloudevents, which wraps the output of any converter. */
struct cloudevents_config {
    enum cloudevents_mode mode;
    const char *source_template; /* Contains ROUTE_PLACEHOLDER at most once. */
    const char *content_type;    /* nullptr selects the type by the payload. */
};

struct converter {
    const struct converter_class *class;
    const void *options;    /* Specific to the class; may be nullptr. */
    bool should_pass_bytes; /* A bytes datum bypasses the class, and is sent unchanged. */
    bool includes_schema;   /* The datum's schema is written with its value. */
};

/* The state that the converters of one processor share. The caller sets the first two fields and zeroes the others. */
struct converter_context {
    const struct wire_format_config *wire_format;
    struct schema_provider schema_provider;
    const struct typed_record *record; /* The routed record that is being encoded. */
    enum retry_policy retry_policy;    /* A converter sets it if retrying after its POLL_FAILED can succeed. */
    struct buffer subject;             /* The registry subject of the current value. */
    struct buffer scratch;             /* Its contents are valid only during one call of an operation. */
    struct arena scratch_arena;        /* Has the same lifetime as `scratch`. */
};

/* The data that a converter is configured to encode. */
enum converter_role { CONVERTER_ROLE_KEY, CONVERTER_ROLE_VALUE, CONVERTER_ROLE_HEADER, CONVERTER_ROLE_DELEGATE };

/* The structure of the payload after the transform chain. */
enum payload_structure {
    PAYLOAD_UNEXPANDED, /* Every EventRouter leaves the payload a string or bytes. */
    PAYLOAD_EXPANDED,   /* Every EventRouter expands the JSON payload. */
    PAYLOAD_OTHER,      /* An envelope, logical messages, or routers that differ. */
};

/* The inputs of create_converter other than the converter's own keys. */
struct converter_load_context {
    const struct envelope_config *envelope;
    enum payload_structure payload_structure;
    bool is_subject_overridden; /* --subject is set. */
    /* Reads the keys of the schema registry client, which are among those of the converter in `scope`. */
    void (*load_registry_client)(void *loader, struct property_scope scope);
    void *loader;
    /* Creates the converter that `key` of `scope` names. */
    struct converter (*load_converter)(const struct converter_load_context *context, struct property_scope scope,
                                       const char *key, enum converter_role role);
};

/* One converter's entry in a connector or worker file. */
struct converter_declaration {
    enum converter_role role;
    const char *class_name;           /* As written in the file. */
    struct property_scope key_scope;  /* The scope of `key`. */
    const char *key;                  /* The key that names the class, such as "value.converter". */
    struct property_scope properties; /* The converter's own keys, which start with "<key>.". */
};

struct converter_class {
    /* The simple names of the Java classes, ending with nullptr; nullptr if only a flag selects this class. */
    const char *const *class_names;
    const struct property_definition *properties; /* Its keys, relative to "<role>.converter.". */
    bool is_untyped;                              /* Encodes the text of a column, and needs no Connect type. */
    enum schema_format schema_format;             /* Other than SCHEMA_FORMAT_NONE if it uses a schema registry. */
    const char *content_type; /* The media type of its output; nullptr if that depends on the datum. */

    /* Reads the keys of `declaration`, and reports a failure through its scopes. The result may have another class. */
    struct converter (*create_converter)(const struct converter_declaration *declaration,
                                         const struct converter_load_context *context);

    /* Sets `*bytes` to the encoding of `datum`, which has a schema. The result borrows from `datum` if no byte changes,
     * and otherwise replaces the contents of `output`. Only a converter of values may return anything but POLL_DONE;
     * the results are those of process_change in model/record.h. */
    enum poll_result (*encode_datum)(const struct converter *converter, struct converter_context *context,
                                     const struct datum *datum, struct buffer *output, struct slice *bytes,
                                     struct error *error);

    /* Optional, for a converter of values. Modifies `record` after its value and headers have been encoded. `headers`
     * is record->headers, writable. A new value replaces the contents of `output`. */
    bool (*finish_record)(const struct converter *converter, struct converter_context *context, struct record *record,
                          struct header *headers, struct buffer *output, struct error *error);
};

/* Encodes `datum` as encode_datum does. A datum without a schema is encoded as null. */
[[nodiscard]] static inline enum poll_result converter_encode(const struct converter *converter,
                                                              struct converter_context *context,
                                                              const struct datum *datum, struct buffer *output,
                                                              struct slice *bytes, struct error *error) {
    if (!datum->schema) {
        *bytes = (struct slice){};
        return POLL_DONE;
    }
    if (converter->should_pass_bytes && schema_is_plain_bytes(datum->schema)) {
        *bytes = datum->value.text;
        return POLL_DONE;
    }
    return converter->class->encode_datum(converter, context, datum, output, bytes, error);
}

/* Releases the contents of `context`. */
static inline void converter_context_free(struct converter_context *context) {
    buffer_free(&context->subject);
    buffer_free(&context->scratch);
    arena_free(&context->scratch_arena);
}
