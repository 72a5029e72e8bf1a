/* String comparison and parsing, for ASCII text. Results borrow from the arguments. Any thread. */
#pragma once

#include "walrelay/base/slice.h"

/* A growable list that owns its strings. A zero-initialised list is empty. */
struct string_list {
    char **items;
    size_t count;
};

/* A nullptr-terminated array of strings, valid until the end of the enclosing block. */
#define STRING_ARRAY(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* Appends a copy of `text`. */
void string_list_add(struct string_list *list, struct slice text);
/* Frees the strings and leaves `list` empty and usable. */
void string_list_free(struct string_list *list);

/* Returns `text` without leading and trailing whitespace. */
struct slice slice_trim(struct slice text);
/* Converts ASCII letters in place, and returns `text`. */
char *string_to_lowercase(char *text);
/* True when `text` starts with `prefix`. */
bool string_starts_with(const char *text, const char *prefix);
/* True when `text` starts with an element of the nullptr-terminated array `prefixes`. */
bool string_starts_with_any(const char *text, const char *const *prefixes);
/* True when `text` equals an element of the nullptr-terminated array `choices`. */
bool string_is_one_of(const char *text, const char *const *choices);
/* True when `a` and `b` are equal apart from letter case and underscores. */
bool string_equals_normalized(const char *a, const char *b);
/* Returns what follows the last `separator` in `text`, or all of `text` when it has none. */
const char *string_get_suffix_after(const char *text, char separator);

/* Returns the trimmed NAME of "NAME[=VALUE]". */
struct slice assignment_get_name(const char *assignment);
/* Returns the VALUE of "NAME[=VALUE]" without leading spaces, or nullptr when there is no "=". */
const char *assignment_get_value(const char *assignment);
/* Returns the value of the variable `name`, or nullptr when it is not set. `environment` has the layout of `environ`;
 * nullptr is an empty environment. */
const char *environment_find_variable(char *const *environment, const char *name);

/* Parses decimal digits. Fails on empty `text`, on any other character and on overflow. */
[[nodiscard]] bool slice_parse_u64(struct slice text, uint64_t *value);
/* Parses an integer followed by a unit: ms, s, m, h or d. Fails on a duration longer than 100 years. */
[[nodiscard]] bool string_parse_duration_ms(const char *text, uint64_t *milliseconds);

/* Returns the value of `digit`, which must be a hexadecimal digit of either case. */
static inline unsigned hex_decode_digit(char digit) {
    return (digit & 0xf) + (digit > '9' ? 9 : 0);
}
