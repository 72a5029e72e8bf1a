/* Infers the schema that Debezium gives to an expanded JSON payload. A member that Debezium omits is omitted from the
 * schema, and therefore from the output. No I/O; any thread. */
#pragma once

#include "walrelay/model/schema.h"

/* How the members of a JSON document become fields. */
struct json_expansion_config {
    bool should_keep_nulls;        /* a null becomes an optional bytes field instead of being omitted */
    bool should_keep_empty_arrays; /* an empty array becomes an array of strings instead of being omitted */
    bool should_sanitize_names;    /* the argument for json_parse_object */
};

/* Returns the schema of `object`, in `arena`, or nullptr when no schema fits all of it, as with an array of mixed
 * types. `name` may be nullptr. Where Debezium would use the schema of one array element and lose the other elements'
 * members, this function merges the schemas. */
[[nodiscard]] const struct schema *schema_infer_from_json(struct arena *arena, const struct value *object,
                                                          const struct schema_name *name,
                                                          const struct json_expansion_config *config);
