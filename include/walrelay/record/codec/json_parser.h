/* Parses and validates JSON payloads. Unlike jansson, it keeps every digit of a number and the order of members. It
 * does not validate UTF-8. No I/O; any thread.
 *
 * Parsed values are allocated in `arena` and borrow from `text`. A repeated member name keeps the position of its first
 * occurrence and the value of its last. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/model/value.h"

constexpr int JSON_MAX_DEPTH = 1000;

enum json_parse_result { JSON_PARSED, JSON_INVALID, JSON_TOO_DEEP };

/* Parses the object that starts at the first byte of `text` and, as Debezium does, ignores what follows it. Numbers are
 * reformatted as Java prints them. With `should_sanitize_names`, member names are made valid Avro names. */
[[nodiscard]] enum json_parse_result json_parse_object(struct arena *arena, struct slice text,
                                                       bool should_sanitize_names, struct value *object);
/* Parses one value of any type, which must be all of `text`. Numbers keep their original text. */
[[nodiscard]] enum json_parse_result json_parse_document(struct arena *arena, struct slice text, struct value *value);
/* True when `text` is one value, nested at most JSON_MAX_DEPTH deep. Builds no values, because that would cost more
 * than all other processing of an event. */
[[nodiscard]] bool json_is_document(struct slice text);
/* Sets an ERROR_UNDELIVERABLE for a `result` other than JSON_PARSED, whose sentence starts with `subject`. Returns
 * false. */
bool json_set_parse_error(enum json_parse_result result, const char *subject, struct error *error);
