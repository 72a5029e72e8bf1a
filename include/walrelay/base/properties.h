/* A configuration file as flat keys and values, whatever its syntax, and the definitions of known keys. No I/O: the
 * parsers are in config/. Everything belongs to the arena given to properties_create. Not thread-safe. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/base/containers.h"
#include "walrelay/base/error.h"
#include "walrelay/base/strings.h"

struct property {
    const char *key;          /* the key in Kafka Connect's form */
    const char *original_key; /* the key as written in the file */
    const char *value;        /* trimmed; placeholders are not expanded */
    int line;                 /* 0 when unknown */
    bool is_used;             /* the key was read through a property_scope, or marked as used */
    bool has_warning;
    bool is_misplaced;  /* outside the section that Debezium reads; `key` is mangled so that no lookup matches */
    const char *effect; /* overrides the description of its definition in the key report, or nullptr */
    UT_hash_handle hh;  /* `hh.next` iterates in the order of the file */
};

struct properties {
    struct arena *arena;
    const char *path;                  /* for messages; nullptr when no file was given */
    struct property *entries;          /* a uthash table */
    struct string_list requested_keys; /* every key that was read, present or not: the candidates for suggestions */
    bool is_debezium_server;           /* the keys were translated from Debezium Server's */
    /* Translates a Kafka Connect key to this file's dialect. nullptr when they are the same. */
    const char *(*format_key)(struct arena *arena, const char *key);
};

enum property_support {
    PROPERTY_SUPPORTED, /* the key is read */
    PROPERTY_IGNORED,   /* the key has no effect, and no warning is logged */
    PROPERTY_WARNED,    /* the key has no effect, and a warning is logged */
    PROPERTY_REJECTED,  /* ignoring the key would change the records, so the file is rejected */
};

/* One known key. A table of definitions ends with an element whose `key` is nullptr. */
struct property_definition {
    const char *key; /* an fnmatch pattern; in a transform's or converter's table, relative to that class's prefix */
    enum property_support support;
    const char *description;     /* completes the sentence "<key> ...", as in "names the slot" */
    const char *no_op_value;     /* a value that is accepted despite PROPERTY_WARNED or PROPERTY_REJECTED, or nullptr */
    const char *overriding_flag; /* the flag, without "--", that takes precedence over the key, or nullptr */
};

/* Returns an empty set of properties. Borrows `path`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct properties *properties_create(struct arena *arena, const char *path);
/* Copies `key` and the trimmed `value`. A repeated key keeps its position, and gets the new value and line. */
struct property *properties_put(struct properties *properties, struct slice key, struct slice value, int line);
/* Records a `key` outside the section that Debezium reads. It is reported, but no lookup matches it. */
void properties_put_misplaced(struct properties *properties, const char *key, int line);
/* Returns the property with exactly this `key`, or nullptr. Does not mark it as used. */
[[nodiscard]] struct property *properties_find(const struct properties *properties, const char *key);
/* Removes every property. */
void properties_clear(struct properties *properties);
/* Returns the Kafka Connect key `key` as it would have to be written in this file. */
[[nodiscard]] const char *properties_format_key(const struct properties *properties, const char *key);
/* Sets an ERROR_USAGE "<path>, line <line>: <text>", without the line when `line` is 0, and the hint "Correct the
 * file." Returns false. */
PRINTF_LIKE(4, 5)
bool properties_set_error(const struct properties *properties, int line, struct error *error, const char *format, ...);

/* Returns the first of `definitions` that matches `key`, or nullptr. With `is_used` only PROPERTY_SUPPORTED definitions
 * are searched, and without it only the others, because whether a key is read can depend on other keys. */
[[nodiscard]] const struct property_definition *property_find_definition(const struct property_definition *definitions,
                                                                         const char *key, bool is_used);
