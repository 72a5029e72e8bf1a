/* Java's regular expressions, implemented on PCRE2. Compiled objects belong to the arena that they were compiled in,
 * and are immutable, so any thread may use them. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"

struct regex;
struct regex_replacement;

struct regex_list {
    const struct regex **items; /* `count` elements */
    size_t count;
};

/* Returns nullptr with ERROR_USAGE when `pattern` is invalid, or when PCRE2 would interpret it differently from Java.
 */
[[nodiscard]] const struct regex *regex_compile(struct arena *arena, const char *pattern, bool ignore_case,
                                                struct error *error);
/* True when `regex` matches the whole of `text`, like Java's Matcher.matches. */
[[nodiscard]] bool regex_matches(const struct regex *regex, struct slice text);
/* True when any element of `list` matches the whole of `text`. */
[[nodiscard]] bool regex_list_matches(const struct regex_list *list, struct slice text);

/* Compiles `replacement` in the syntax of Java's Matcher: $1, ${name} and backslash escapes. Returns nullptr with
 * ERROR_USAGE when it refers to a group that `regex` does not have. */
[[nodiscard]] const struct regex_replacement *regex_compile_replacement(struct arena *arena, const struct regex *regex,
                                                                        const char *replacement, struct error *error);
/* Behaves like Kafka Connect's RegexRouter. When the regex matches the whole of `text`, overwrites `out` with `text`
 * with its first match replaced, and returns the contents of `out`. Otherwise returns `text`. */
struct slice regex_apply_replacement(const struct regex_replacement *replacement, struct slice text,
                                     struct buffer *out);
