/* Writes values and schemas byte for byte as Kafka Connect's JsonConverter does. Each function appends to the caller's
 * buffer. No I/O; any thread. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/model/schema.h"

/* Encoders stop early once their output is longer than this, so callers must check the length. A small document can
 * expand enormously, because each array element repeats the names of its null fields. */
constexpr int MAX_ENCODED_BYTES = 128 << 20;

/* Returns the length of the prefix of `text` that certainly needs no escaping in a JSON string. */
[[nodiscard]] size_t json_get_unescaped_length(struct slice text);
/* Appends `text` as a quoted string, escaped as Jackson escapes it. */
void json_append_string(struct buffer *out, struct slice text);
/* Appends `value`, which must conform to `schema`. `has_numeric_decimals` is decimal.format=numeric, not base64. */
void json_append_value(struct buffer *out, const struct schema *schema, const struct value *value,
                       bool has_numeric_decimals);
/* Appends `schema` as JsonConverter's "schema" member. `has_numeric_decimals` applies to default values. */
void json_append_schema(struct buffer *out, const struct schema *schema, bool has_numeric_decimals);
