/* The connector options that determine how a change becomes typed data, before any transform runs. Plain data that
 * borrows its strings; immutable once loaded, so any thread may read it. */
#pragma once

#include "walrelay/base/name_filter.h"
#include "walrelay/base/strings.h"
#include "walrelay/record/codec/schema_inference.h"

/* decimal.handling.mode */
enum decimal_mode { DECIMAL_MODE_PRECISE, DECIMAL_MODE_STRING, DECIMAL_MODE_DOUBLE };

/* binary.handling.mode */
enum binary_mode { BINARY_MODE_BYTES, BINARY_MODE_BASE64, BINARY_MODE_BASE64_URL, BINARY_MODE_HEX };

/* time.precision.mode */
enum time_mode {
    TIME_MODE_ADAPTIVE,
    TIME_MODE_ADAPTIVE_MICROSECONDS,
    TIME_MODE_CONNECT,
    TIME_MODE_ISO_STRING,
    TIME_MODE_MICROSECONDS,
    TIME_MODE_NANOSECONDS,
};

struct type_modes {
    enum decimal_mode decimal_mode;
    enum binary_mode binary_mode;
    enum time_mode time_mode;
};

/* Which logical decoding messages are events, and how their content is decoded. */
struct logical_message_config {
    struct string_list prefixes;      /* --message-prefix. If not empty, it replaces `prefix_filter`. */
    struct name_filter prefix_filter; /* message.prefix.include.list and message.prefix.exclude.list */
    bool has_decoding_transform;      /* The connector file lists DecodeLogicalDecodingMessageContent. */
    struct json_expansion_config expansion;
};

/* Without a connector file, every field but messages.prefixes is zero. */
struct envelope_config {
    const char *topic_prefix;          /* topic.prefix */
    const char *topic_delimiter;       /* topic.delimiter */
    const char *database_name;         /* database.dbname, if a transform copies the source field; or nullptr. */
    bool should_sanitize_schema_names; /* schema.name.adjustment.mode is avro. */
    struct type_modes type_modes;
    struct name_filter column_filter; /* Matches "<schema>.<table>.<column>". */
    struct logical_message_config messages;
};
