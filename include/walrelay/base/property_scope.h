/* Reads typed values from properties, under a key prefix. No I/O. Not thread-safe.
 *
 * The reader keeps the first failure, and after it every key reads as absent, so callers check `has_failed` once at the
 * end. Each getter marks its key as used and expands placeholders. Results belong to the reader's arena. */
#pragma once

#include "walrelay/base/properties.h"
#include "walrelay/base/regex.h"
#include "walrelay/base/strings.h"

/* The limit on the length of a list of transforms, predicates or topic groups. */
constexpr int MAX_PROPERTY_ALIASES = 64;

/* The effect of a key that is accepted and ignored. */
#define PROPERTY_NO_EFFECT "has no effect"

/* The state that all scopes of one configuration share. The caller owns and initialises it. */
struct property_reader {
    struct arena *arena;
    struct error *error;          /* receives the first failure */
    struct string_list *warnings; /* receives each warning as a complete message */
    bool has_failed;
    bool accepts_legacy_keys; /* the file is for Debezium 1.x, so the keys removed in 2.0 are read */
    /* Returns the value of `property` with its placeholders expanded, or nullptr after setting `error`. When the
     * function pointer is nullptr, values are used as written. */
    const char *(*expand_placeholders)(void *context, const struct properties *properties,
                                       const struct property *property, struct error *error);
    void *context; /* the first argument of `expand_placeholders` */
};

/* The keys of `properties` that start with `prefix`. Passed by value; each `key` parameter is relative to `prefix`. */
struct property_scope {
    struct property_reader *reader;
    struct properties *properties;
    const char *prefix; /* "" for the whole file */
};

/* Returns the scope whose prefix is that of `parent` followed by the formatted text. */
PRINTF_LIKE(2, 3) struct property_scope property_scope_get_child(struct property_scope parent, const char *format, ...);
/* True when `key` is present and not empty. Does not mark it as used. */
[[nodiscard]] bool property_has_value(struct property_scope scope, const char *key);
/* Returns `legacy_key` when the reader accepts legacy keys and only that key has a value; otherwise `key`. */
[[nodiscard]] const char *property_select_key(struct property_scope scope, const char *key, const char *legacy_key);

/* Returns the value, or nullptr when it is absent or empty. */
const char *property_get_string(struct property_scope scope, const char *key);
/* Returns the value, which may be empty, or nullptr when it is absent. */
const char *property_get_string_or_empty(struct property_scope scope, const char *key);
/* Like property_get_string, but an absent or empty value is a failure. */
const char *property_get_required_string(struct property_scope scope, const char *key);
/* Returns the value of "true" or "false", or `default_value` when it is absent or invalid. */
bool property_get_boolean(struct property_scope scope, const char *key, bool default_value);
/* Returns an integer from `min_value` to INT32_MAX, or `default_value` when it is absent or invalid. */
int property_get_integer(struct property_scope scope, const char *key, int min_value, int default_value);
/* Returns the index of the value in the nullptr-terminated `choices`, ignoring case; 0 when it is absent or invalid. */
int property_get_choice(struct property_scope scope, const char *key, const char *const *choices);
/* Returns the trimmed, non-empty items of a comma-separated list as a nullptr-terminated array. Never nullptr. */
const char **property_get_list(struct property_scope scope, const char *key);
/* Like property_get_list, for at most MAX_PROPERTY_ALIASES names that each have keys of their own. */
const char **property_get_aliases(struct property_scope scope, const char *key);
/* Compiles each item of a comma-separated list. Elements are nullptr after a failure. */
struct regex_list property_get_regex_list(struct property_scope scope, const char *key, bool ignore_case);
/* Compiles `pattern`, and reports a failure against `key`. Returns nullptr on failure, or when `pattern` is nullptr. */
const struct regex *property_compile_regex(struct property_scope scope, const char *key, const char *pattern,
                                           bool ignore_case);

/* Marks each key in `scope` that was not read as used, with `effect` (such as PROPERTY_NO_EFFECT) as its effect. */
void property_scope_mark_used(struct property_scope scope, const char *effect);
/* Fails the reader with "<path>, line <n>: <key> <formatted text>" and `hint`, unless it has already failed. */
PRINTF_LIKE(4, 5)
void property_reject(struct property_scope scope, const char *key, const char *hint, const char *format, ...);
/* Fails the reader with "<path>, line <n>: <key>: <message of cause>" and the hint of `cause`. */
void property_reject_with_cause(struct property_scope scope, const char *key, const struct error *cause);
/* Adds a warning in the format of property_reject, and makes the formatted text the key's effect. */
PRINTF_LIKE(3, 4) void property_add_warning(struct property_scope scope, const char *key, const char *format, ...);
