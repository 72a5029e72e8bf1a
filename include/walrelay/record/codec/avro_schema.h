/* Parses Avro schemas. A parsed schema belongs to an arena and is immutable, so any thread may use it. No I/O. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/base/strings.h"
#include "walrelay/model/value.h"

/* The primitive types come first, and the numeric ones are adjacent. */
enum avro_type {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_FIXED,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

enum avro_logical_type {
    AVRO_LOGICAL_NONE,
    AVRO_LOGICAL_DECIMAL,
    AVRO_LOGICAL_UUID,
    AVRO_LOGICAL_DATE,
    AVRO_LOGICAL_TIME,
    AVRO_LOGICAL_TIMESTAMP,
    AVRO_LOGICAL_LOCAL_TIMESTAMP,
};

constexpr size_t AVRO_UUID_BYTES = 16;

struct avro_field {
    const struct avro_schema *schema;
    const struct value *default_value; /* nullptr when the field has no default */
    struct member_list aliases;        /* each item is a `struct value` */
};

struct avro_schema {
    enum avro_type type;
    enum avro_logical_type logical_type;
    const char *type_name;           /* for messages: the name of the logical type, if any, or else of the type */
    struct member_list members;      /* a record's `struct avro_field`s, an enum's symbols, or a union's schemas */
    const struct avro_schema *items; /* the element schema of an array, or the value schema of a map */
    uint32_t fixed_size;             /* in bytes */
    uint32_t precision;              /* of a decimal */
    uint32_t scale;                  /* the fractional digits of a decimal, a time or a timestamp */
};

/* Parses the last of `texts`. The earlier texts define the named types that it refers to, each after its own
 * references. The result does not borrow from `texts`. Returns nullptr with ERROR_ACTION_REQUIRED when a text is
 * invalid. */
[[nodiscard]] const struct avro_schema *avro_schema_parse(struct arena *arena, const struct string_list *texts,
                                                          struct error *error);
