/* Formats and prints a command's results. Main thread only. */
#pragma once

#include <jansson.h>

#include "walrelay/base/buffer.h"

/* Returns a new JSON string; null for a null slice; or {"hex": "00ff"} when `bytes` is not valid UTF-8. */
[[nodiscard]] json_t *output_bytes_to_json(struct slice bytes);
/* Sets the member `name` of `object` to the integer `count`. */
void output_set_json_count(json_t *object, const char *name, uint64_t count);
/* Prints `document` on one line of stdout, and releases the caller's reference. */
void output_print_json(json_t *document);
/* Appends `bytes` without a line break: text with its control characters escaped, "NULL" for a null slice, or \x and
 * hexadecimal digits when `bytes` is not valid UTF-8. */
void output_append_bytes(struct buffer *text, struct slice bytes);
/* Appends a size in the largest unit that fits, such as "1.5 MB". */
void output_append_size(struct buffer *text, uint64_t size_bytes);
/* Appends a duration in the largest unit that fits, such as "2.5 min". */
void output_append_duration(struct buffer *text, uint64_t duration_ms);
