/* The options of the outbox EventRouter. Plain data that borrows its strings; immutable once loaded, so any thread may
 * read it. */
#pragma once

#include "walrelay/base/regex.h"
#include "walrelay/base/strings.h"
#include "walrelay/record/codec/schema_inference.h"

/* The options that flags set. They apply to every EventRouter, and override its event_router_options.
 *
 * A column name here or in event_router_options is matched exactly. nullptr selects the default column, whose name is
 * matched ignoring letter case and underscores, or no column if there is no default. */
struct outbox_config {
    const char *topic_template; /* --topic */
    const char *route_column;   /* --route-by */
    const char *key_column;     /* --key-column */
    const char *id_column;      /* --id-column */
    const char *payload_column; /* --payload-column */
    const char *time_column;    /* --time-column */
    const char *version_column; /* --version-column */
    const char *headers_column; /* --headers-column */
    struct string_list headers; /* --header, each COLUMN[:NAME] */

    /* Set with a connector file. The default columns are then called aggregatetype and aggregateid, and neither the
     * eventType header nor the traceparent, tracestate and baggage columns are sent unless an option names them. */
    bool uses_debezium_defaults;
    const char *config_path; /* The connector file, for messages; nullptr without one. */
};

enum placement_target { PLACEMENT_HEADER, PLACEMENT_ENVELOPE, PLACEMENT_PARTITION };

/* One entry of table.fields.additional.placement. */
struct field_placement {
    const char *column;
    enum placement_target target;
    const char *alias; /* The name of the header or envelope field. */
};

/* The options of one EventRouter in a connector file. Without a file, the router has zeroed options. */
struct event_router_options {
    const char *route_column;
    const char *key_column;
    const char *id_column;
    const char *payload_column;
    const char *timestamp_column;
    const char *version_column;      /* The version of the envelope's schema. */
    const char *span_context_column; /* Holds the trace context in the format of Debezium's tracing. */
    const struct field_placement *placements;
    size_t placement_count;
    bool should_skip_missing_placements;
    const struct regex_replacement *topic_replacement; /* nullptr selects outbox_config.topic_template. */
    bool should_tombstone_empty_payload;
    bool should_expand_json_payload;
    struct json_expansion_config expansion; /* For an expanded payload. */
    bool is_update_fatal;                   /* table.op.invalid.behavior is fatal. */
};

/* The columns that every outbox table must have. */
enum required_column {
    REQUIRED_COLUMN_ID,
    REQUIRED_COLUMN_ROUTE,
    REQUIRED_COLUMN_KEY,
    REQUIRED_COLUMN_PAYLOAD,
    REQUIRED_COLUMN_COUNT,
};

/* Describes how to find a column in a relation. If both names are nullptr, no column is requested. */
struct column_selector {
    const char *option_name;  /* The option through which the user names the column, for messages. */
    const char *exact_name;   /* The configured name, or nullptr. */
    const char *default_name; /* Used without `exact_name`; matched ignoring letter case and underscores. */
};

/* Returns the selector for `column`: a flag overrides the router's option, which overrides the default. */
[[nodiscard]] struct column_selector outbox_config_get_column_selector(const struct outbox_config *config,
                                                                       const struct event_router_options *options,
                                                                       enum required_column column);

/* Returns the configured or default name of `column`. */
[[nodiscard]] const char *outbox_config_get_column_name(const struct outbox_config *config,
                                                        const struct event_router_options *options,
                                                        enum required_column column);

/* Returns --time-column, or its default. */
[[nodiscard]] const char *outbox_config_get_time_column(const struct outbox_config *config);
