/* Schemas of Kafka Connect's data model, and values paired with their schema. A schema is static or allocated in an
 * arena, and is immutable once built. Any thread. */
#pragma once

#include "walrelay/model/value.h"

/* The package of Connect's own logical types. */
#define CONNECT_DATA_PACKAGE "org.apache.kafka.connect.data."

/* The logical types that converters encode differently from their underlying value_type. */
enum logical_type {
    LOGICAL_NONE,
    LOGICAL_DECIMAL,
    LOGICAL_VARIABLE_SCALE_DECIMAL,
    LOGICAL_DATE,
    LOGICAL_TIME,
    LOGICAL_TIMESTAMP,
};

/* A dotted name, as a list from its last segment to its first, so that nested schemas share their common prefix. */
struct schema_name {
    const struct schema_name *parent; /* nullptr for the first segment. */
    struct slice segment;
};

struct schema {
    enum value_type type;
    bool is_optional;
    enum logical_type logical_type;
    int scale;                         /* Of a LOGICAL_DECIMAL: the number of digits after the decimal point. */
    const struct schema_name *name;    /* nullptr if unnamed. */
    struct slice version;              /* Decimal digits, or null. */
    const char *metadata_json;         /* The "doc" and "parameters" members as JSON text without braces, or nullptr. */
    const struct value *default_value; /* nullptr if there is no default. */
    struct schema *items;              /* The element schema of an array. */
    struct member_list fields;         /* The field schemas of a struct. */
};

/* Connect's SchemaAndValue. A zeroed datum has no schema, and is encoded as null; as a record value it is a tombstone.
 */
struct datum {
    const struct schema *schema;
    struct value value;
};

/* Returns whether `schema` describes bytes that have no logical type. */
[[nodiscard]] static inline bool schema_is_plain_bytes(const struct schema *schema) {
    return schema->type == VALUE_BYTES && schema->logical_type == LOGICAL_NONE;
}

/* Allocates an unnamed schema in `arena`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct schema *schema_create(struct arena *arena, enum value_type type,
                                                                    bool is_optional);

/* Allocates the name "<parent>.<segment>" in `arena`. Borrows both arguments; `parent` may be nullptr. */
[[nodiscard]] [[gnu::returns_nonnull]] const struct schema_name *
schema_name_create(struct arena *arena, const struct schema_name *parent, struct slice segment);

/* Returns a copy of `name` in `arena` that is a valid Avro name: each invalid character becomes an underscore, and a
 * leading digit gets an underscore before it. Dots are kept if `should_keep_dots`. */
[[nodiscard]] struct slice schema_sanitize_avro_name(struct arena *arena, struct slice name, bool should_keep_dots);

/* Returns `text`, borrowed, as an optional string. A null `text` gives a null value. */
[[nodiscard]] struct datum datum_from_text(struct slice text);
