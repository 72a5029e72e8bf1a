/* The interfaces of Connect's single message transforms and of their predicates. Each class is defined in its own file,
 * and listed in transform_registry.c.
 *
 * An instance is created when the configuration is loaded, belongs to the loader's arena, and is immutable, so any
 * thread may apply it. Mutable state is in the transform_context of the calling processor. */
#pragma once

#include "walrelay/base/property_scope.h"
#include "walrelay/record/envelope/envelope_config.h"
#include "walrelay/record/envelope/typed_record.h"
#include "walrelay/record/transform/outbox_config.h"

/* The package of the transforms that are part of Kafka Connect. */
#define CONNECT_TRANSFORMS_PACKAGE "org.apache.kafka.connect.transforms."

/* The inputs of create_transform other than the transform's own keys. */
struct transform_load_context {
    struct logical_message_config *messages; /* An output, for the transform that decodes logical messages. */
    /* If --topic is set, the effect to report for the keys that it overrides; otherwise nullptr. */
    const char *topic_override_effect;
};

/* The properties of the converters that determine how a transform must read columns. */
struct output_traits {
    /* The converter needs Connect types, not only the text of the columns. */
    bool is_key_typed;
    bool is_value_typed;
    bool is_header_typed;
    bool includes_value_schema; /* The value's schema is written into each record. */
    bool uses_schema_registry;
    bool is_cloudevent; /* --cloudevents is not off. */
};

/* Returns whether any converter needs Connect types. */
[[nodiscard]] static inline bool output_traits_need_column_types(const struct output_traits *output) {
    return output->is_key_typed || output->is_value_typed || output->is_header_typed;
}

struct transform_context {
    const struct envelope_config *envelope;
    const struct outbox_config *outbox;
    struct output_traits output;
    struct buffer scratch;                   /* Its contents are valid only during one call of an operation. */
    struct event_router_state *router_state; /* nullptr while a relation's plan is being created. */
};

enum transform_result {
    TRANSFORM_CONTINUE, /* The record goes to the next transform. */
    TRANSFORM_DROP,     /* The change yields no record. */
    TRANSFORM_FAILED,
};

struct transform_class {
    const char *class_name;                       /* The fully qualified name of the Java class. */
    const struct property_definition *properties; /* Its keys, relative to "transforms.<alias>.". */
    bool must_precede_router;                     /* The transform is implemented only for change events. */
    bool can_rename_topic;

    /* Reads the keys in `scope`, and returns the instance, which is the `self` of the other operations and may be
     * nullptr. A failure is reported through `scope`. */
    const void *(*create_transform)(struct property_scope scope, const struct transform_load_context *context);

    /* Optional; called only for the EventRouter and the transforms after it. Computes, in `arena`, what is the same for
     * every change of `relation`, and returns it as the `prepared` of apply_transform. Returns nullptr on failure. */
    const void *(*prepare_relation)(const void *self, const struct transform_context *context, struct arena *arena,
                                    const struct relation *relation, struct slice source_topic, struct error *error);

    /* Modifies `record`. Before the EventRouter, it is called once for each relation instead of for each change. A
     * class without this operation only changes the configuration, and is not added to the chain. */
    enum transform_result (*apply_transform)(const void *self, const void *prepared, struct transform_context *context,
                                             struct typed_record *record, struct error *error);
};

struct predicate_class {
    const char *class_name;                       /* The fully qualified name of the Java class. */
    const struct property_definition *properties; /* Its keys, relative to "predicates.<alias>.". */
    /* Like create_transform. nullptr if the class has no keys. */
    const void *(*create_predicate)(struct property_scope scope);
    bool (*test_record)(const void *self, const struct typed_record *record);
};

struct predicate {
    const struct predicate_class *class; /* nullptr if the transform applies to every record. */
    const void *self;
    bool is_negated;
};

/* One element of the chain. */
struct transform {
    const struct transform_class *class;
    const void *self;
    struct predicate predicate;
};

/* Returns whether the predicate of `transform` selects `record`. */
[[nodiscard]] static inline bool transform_selects_record(const struct transform *transform,
                                                          const struct typed_record *record) {
    const struct predicate *predicate = &transform->predicate;
    return !predicate->class || predicate->class->test_record(predicate->self, record) != predicate->is_negated;
}
