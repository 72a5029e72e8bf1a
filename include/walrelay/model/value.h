/* Typed values of Kafka Connect's data model; schema.h describes their types. A value owns no memory: its text and
 * members borrow from a change or are allocated in an arena. Any thread. */
#pragma once

#include "walrelay/base/arena.h"

/* Connect's Schema.Type, plus two types that only values have. */
enum value_type {
    VALUE_NULL,
    VALUE_STRING,
    VALUE_BYTES,
    VALUE_BOOLEAN,
    VALUE_INT8,
    VALUE_INT16,
    VALUE_INT32,
    VALUE_INT64,
    VALUE_FLOAT,
    VALUE_DOUBLE,
    VALUE_ARRAY,
    VALUE_STRUCT,
    VALUE_BIG_INTEGER, /* A JSON integer outside the range of int64_t, which no schema can describe. */
};

struct member {
    struct slice name; /* Null for an array element. */
    void *item;        /* A `struct value` in a value, a `struct schema` in a schema. */
};

/* An insertion-ordered map from names to items, or a list of unnamed items. A zeroed list is empty. */
struct member_list {
    struct member *entries;
    uint32_t count;
    uint32_t capacity;
    uint32_t *hash_slots; /* An open-addressing table of entry index + 1; nullptr while linear search is faster. */
};

/* Appends an unnamed `item`. A list uses either this function or member_list_put, not both. */
void member_list_append(struct member_list *members, struct arena *arena, void *item);

/* Maps `name`, which is borrowed, to `item`. An existing member of that name keeps its index and gets the new item. */
void member_list_put(struct member_list *members, struct arena *arena, struct slice name, void *item);

/* Returns the member called `name`, or nullptr. `expected_index` is checked first, and may be out of range. */
[[nodiscard]] struct member *member_list_find(const struct member_list *members, struct slice name,
                                              size_t expected_index);

/* A zeroed value is null. */
struct value {
    enum value_type type;
    /* The content of a string or bytes; a number or boolean as Java prints it; a decimal without an exponent; or the
     * source text of an array or struct that was parsed from JSON. */
    struct slice text;
    struct member_list members; /* The elements of an array, or the fields of a struct. */
};

/* Returns the field `name` of `object`, or a null value if `object` has no such field. `expected_index` is as for
 * member_list_find. */
[[nodiscard]] [[gnu::returns_nonnull]] const struct value *value_get_member(const struct value *object,
                                                                            struct slice name, size_t expected_index);
