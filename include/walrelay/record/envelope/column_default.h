/* Interprets a column's DEFAULT expression as Debezium does. Any thread. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/model/relation.h"

struct column_default {
    /* The default in PostgreSQL's text format, or null if Debezium recognises none. For a function call it is the
     * placeholder that Debezium puts in the schema. */
    struct slice text;
    bool is_constant; /* The default replaces a NULL value. */
};

/* Returns the default of `column`. Its text borrows from `column` or is allocated in `arena`. */
[[nodiscard]] struct column_default column_default_parse(struct arena *arena, const struct column *column);
