/* Finds the messages of a .proto file, to write the message indexes of Confluent's wire format. A parsed file belongs
 * to an arena and is immutable, so any thread may use it. No I/O. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"

struct protobuf_schema;

/* The result does not borrow from `text`. Returns nullptr with ERROR_ACTION_REQUIRED when `text` is malformed or
 * declares no message. */
[[nodiscard]] const struct protobuf_schema *protobuf_parse_schema(struct arena *arena, const char *text,
                                                                  struct error *error);
/* Returns the number of top-level messages. */
[[nodiscard]] size_t protobuf_get_message_count(const struct protobuf_schema *schema);
/* Appends the message indexes of `message_name`, which may include the package; a null slice selects the first message.
 * Fails with ERROR_UNDELIVERABLE when there is no such message, when its index is ambiguous, or when `payload` is not
 * well-formed Protobuf. Does not append `payload`. */
[[nodiscard]] bool protobuf_append_message_indexes(const struct protobuf_schema *schema, struct slice message_name,
                                                   struct slice payload, struct buffer *out, struct error *error);
