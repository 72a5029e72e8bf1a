/* Everything that determines which Kafka record a change becomes. It borrows its strings, transforms and converter
 * options from the loader's arena, and is immutable once loaded, so any thread may read it.
 *
 * A config that is zeroed except for outbox.topic_template is valid: it sends the outbox columns unconverted. */
#pragma once

#include "walrelay/record/converter/converter.h"
#include "walrelay/record/envelope/envelope_config.h"
#include "walrelay/record/transform/outbox_config.h"
#include "walrelay/record/transform/transform.h"

/* The values of --key-format, which takes the first three, and --value-format. */
enum record_format {
    RECORD_FORMAT_RAW,
    RECORD_FORMAT_JSON,
    RECORD_FORMAT_JSON_SCHEMA,
    RECORD_FORMAT_AVRO,
    RECORD_FORMAT_PROTOBUF,
};

struct record_config {
    struct envelope_config envelope;
    struct outbox_config outbox;

    /* The connector file's transforms, which include at least one EventRouter. Without a file the list is empty, and
     * the chain is one EventRouter with zeroed options. */
    const struct transform *transforms;
    size_t transform_count;

    /* A converter from the connector or worker file. One without a class is replaced by the converter for `key_format`
     * or `value_format`, or for headers by the raw converter; use the record_config_get_*_converter functions. */
    struct converter key_converter;
    struct converter value_converter;
    struct converter header_converter;
    enum record_format key_format;
    enum record_format value_format;

    struct wire_format_config wire_format;
    struct cloudevents_config cloudevents;

    /* errors.tolerance is all: later events with the key of a dead-lettered event are not blocked. */
    bool is_error_tolerant;
};

/* Each returns the effective converter, which lives as long as `config`. */
[[nodiscard]] const struct converter *record_config_get_key_converter(const struct record_config *config);
[[nodiscard]] const struct converter *record_config_get_value_converter(const struct record_config *config);
[[nodiscard]] const struct converter *record_config_get_header_converter(const struct record_config *config);

/* Returns the format of the registered schemas that values are encoded with; SCHEMA_FORMAT_NONE without a registry. */
[[nodiscard]] enum schema_format record_config_get_schema_format(const struct record_config *config);

/* Returns a context for the transforms of `config`, with an empty scratch buffer and no router state. */
[[nodiscard]] struct transform_context record_config_get_transform_context(const struct record_config *config);

/* Returns whether a converter needs the catalog's metadata of the columns, in addition to their text. */
[[nodiscard]] bool record_config_needs_column_types(const struct record_config *config);

/* Returns whether logical decoding messages can be events. */
[[nodiscard]] bool record_config_reads_messages(const struct record_config *config);

/* Returns the options of the first EventRouter, which are zeroed without a connector file. */
[[nodiscard]] const struct event_router_options *record_config_get_router_options(const struct record_config *config);

/* Returns whether every topic is an expansion of outbox.topic_template, which no transform renames. */
[[nodiscard]] bool record_config_uses_only_topic_template(const struct record_config *config);

/* Fails with ERROR_USAGE unless the value format needs a schema registry exactly if `has_registry_url`, and the
 * templates in `wire_format` are valid. */
[[nodiscard]] bool record_config_validate_registry(const struct record_config *config, bool has_registry_url,
                                                   struct error *error);
