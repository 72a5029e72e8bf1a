/* Encodes JSON as Avro's binary encoding, and validates bytes that are already encoded. No I/O; any thread.
 *
 * A failure is ERROR_UNDELIVERABLE. Its message names the field but never quotes the value, which may be private. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/record/codec/avro_schema.h"
#include "walrelay/record/codec/json_parser.h"

/* Unions and defaults add levels that the JSON document does not have. */
constexpr int AVRO_MAX_DEPTH = 3 * JSON_MAX_DEPTH;

/* Appends the encoding of `json` to `out`. `json` is plain JSON, not Avro's JSON encoding: union values have no type
 * tag. Temporary memory comes from `scratch`. On failure `out` may have a partial encoding. */
[[nodiscard]] bool avro_encode_json(const struct avro_schema *schema, struct slice json, struct arena *scratch,
                                    struct buffer *out, struct error *error);
/* Succeeds when `bytes` are the encoding of exactly one value of `schema`. */
[[nodiscard]] bool avro_validate_bytes(const struct avro_schema *schema, struct slice bytes, struct error *error);
