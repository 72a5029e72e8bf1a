/* UTF-8 encoding, validation and repair. Any thread. */
#pragma once

#include "walrelay/base/slice.h"

struct json_t; /* jansson's json_t */

constexpr int MAX_UTF8_SEQUENCE_BYTES = 4;

/* Writes `code_point` to `out`, whose size is at least MAX_UTF8_SEQUENCE_BYTES, and returns the number of bytes
 * written. */
size_t utf8_encode(uint32_t code_point, char *out);
/* False when `text` has a truncated or overlong sequence, a surrogate or a code point above U+10FFFF. */
[[nodiscard]] bool utf8_is_valid(struct slice text);
/* Parses \uXXXX at `*position`, or two of them that form a surrogate pair, and advances `*position`. An unpaired
 * surrogate is returned as it is. Returns false, without advancing, when no escape starts there. */
[[nodiscard]] bool utf8_parse_unicode_escape(const char **position, const char *end, uint32_t *code_point);
/* Returns a new reference to a JSON string of `text`, in which each invalid byte is written as \xNN. JSON and
 * Prometheus accept only UTF-8, but a name from a SQL_ASCII database or the command line may contain any bytes. */
[[nodiscard]] struct json_t *utf8_create_json_string(const char *text);
