/* The definition of a table at one point in time. A relation is reference counted and is used by one thread at a
 * time. Its creator fills in the columns; the definition is immutable once a change refers to it. */
#pragma once

#include "walrelay/base/buffer.h"

/* The OIDs of the built-in PostgreSQL types that need specific handling. */
enum type_oid : uint32_t {
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_OID = 26,
    TYPE_JSON = 114,
    TYPE_XML = 142,
    TYPE_FLOAT4 = 700,
    TYPE_FLOAT8 = 701,
    TYPE_BPCHAR = 1042,
    TYPE_VARCHAR = 1043,
    TYPE_DATE = 1082,
    TYPE_TIME = 1083,
    TYPE_TIMESTAMP = 1114,
    TYPE_TIMESTAMPTZ = 1184,
    TYPE_NUMERIC = 1700,
    TYPE_UUID = 2950,
    TYPE_JSONB = 3802,
};

/* The results of a column lookup that are not indexes. */
constexpr int NO_COLUMN = -1;
constexpr int AMBIGUOUS_COLUMN = -2;

/* A logical decoding message is represented as a row of this pseudo-table, with its content as bytea text. */
#define MESSAGE_SCHEMA "pg_catalog"
#define MESSAGE_TABLE "pg_logical_emit_message"
#define MESSAGE_PREFIX_COLUMN "prefix"
#define MESSAGE_CONTENT_COLUMN "content"

/* The relation owns the strings of its columns, and frees them with free(). */
struct column {
    char *name;
    uint32_t type_oid;
    int32_t type_modifier; /* pg_attribute.atttypmod: a precision or a length, or -1. */
    bool is_key;           /* The column is part of the replica identity. Set only for relations decoded from WAL. */

    /* The remaining fields come from the catalog, and are set only when a typed format needs them. */
    bool is_unsupported;       /* The type has no mapping to a Kafka Connect type. */
    bool is_required;          /* The column is NOT NULL. */
    uint32_t element_type_oid; /* 0 unless the type is an array. */
    char *enum_labels;         /* The comma-separated labels of an enum type, or nullptr. */
    char *default_expression;  /* The SQL text of the column's default, or nullptr. */
};

/* The values of pg_class.relreplident. */
enum replica_identity : char {
    REPLICA_IDENTITY_UNKNOWN = '\0', /* The relation was not decoded from WAL. */
    REPLICA_IDENTITY_DEFAULT = 'd',
    REPLICA_IDENTITY_NOTHING = 'n',
    REPLICA_IDENTITY_FULL = 'f',
    REPLICA_IDENTITY_INDEX = 'i',
};

struct relation {
    uint32_t oid; /* 0 if unknown, as for a logical message or a dead letter. */
    enum replica_identity replica_identity;
    char *schema;
    char *name;
    size_t column_count;
    struct column *columns;

    /* These fields are not part of the definition, so they also change through a const pointer. */
    size_t reference_count;
    void *plan; /* What the processor has cached for this relation, or nullptr. See relation_set_plan. */
    void (*destroy_plan)(void *plan);
};

/* Returns a relation with no columns and one reference. Copies `schema` and `name`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct relation *relation_create(const char *schema, const char *name);

/* Appends a column with type modifier -1. Copies `name`. The result is valid until the next column is added. */
struct column *relation_add_column(struct relation *relation, const char *name, uint32_t type_oid);

/* Adds a reference to `relation` and returns `relation`. */
struct relation *relation_retain(const struct relation *relation);

/* Removes a reference, and destroys `relation` and its plan with the last one. Accepts nullptr. */
void relation_release(const struct relation *relation);

/* Caches `plan` on `relation`, which must have none. `destroy_plan` is called with the relation's last release. A
 * `plan` of nullptr leaves the cache empty. */
void relation_set_plan(const struct relation *relation, void *plan, void (*destroy_plan)(void *plan));

/* Returns whether `relation` is the pseudo-table of logical decoding messages. */
bool relation_is_logical_message(const struct relation *relation);

/* Returns the index of the column called `name`, or NO_COLUMN. */
int relation_find_column(const struct relation *relation, const char *name);

/* Like relation_find_column, but falls back to a column whose name differs from `name` only in case and underscores.
 * Returns AMBIGUOUS_COLUMN if there are several of those. */
int relation_find_column_normalized(const struct relation *relation, const char *name);

/* Replaces the contents of `text` with the type of `column` as the dead-letter table stores it: "<type OID>", followed,
 * if the column has a modifier or catalog metadata, by " <modifier> <element type OID> <is_unsupported> <is_required>
 * <length of the labels, or -1> <labels><default expression>". */
void column_serialize_type(const struct column *column, struct buffer *text);

/* Sets the type of `column`, which must be newly added, from the output of column_serialize_type. */
void column_deserialize_type(struct column *column, const char *text);

/* Decodes `text`, a bytea value in hex format, into `bytes` and returns the contents. A null slice stays null. */
struct slice bytea_decode(struct slice text, struct buffer *bytes);

/* Encodes `bytes` into `text` in bytea's hex format and returns the contents. */
struct slice bytea_encode(struct slice bytes, struct buffer *text);
