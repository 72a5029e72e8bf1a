/* Avro's binary encoding of primitives, enums and fixed values. No I/O; any thread.
 *
 * A function that can fail returns nullptr on success, and otherwise a static phrase such as "is out of range", which
 * completes a sentence about the field. That is cheaper than a struct error, and unions fail routinely. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/record/codec/avro_schema.h"

/* Appends `number` as a zigzag varint. */
void avro_append_long(struct buffer *out, int64_t number);
/* Appends the length and the bytes of `text`. Fails unless it is valid UTF-8. */
[[nodiscard]] const char *avro_append_string(struct buffer *out, struct slice text);
/* Appends the JSON `value`, whose type avro_accepts_value_type has accepted. With `is_default`, `value` is a default
 * from the schema, which writes bytes as one character each; a payload writes them as base64, and decimals as digits.
 */
[[nodiscard]] const char *avro_append_scalar(const struct avro_schema *schema, const struct value *value,
                                             bool is_default, struct arena *scratch, struct buffer *out);
/* True when some JSON value of `type` can be encoded with `schema`, which must not be a union. */
[[nodiscard]] bool avro_accepts_value_type(const struct avro_schema *schema, enum value_type type);
