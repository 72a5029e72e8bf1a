/* The state and the quoting that the sections of the set-up script share. No I/O; one thread at a time. */
#pragma once

#include "table_definition.h"
#include "walrelay/postgres/table_name.h"

/* The columns `attname` and `expected_name` in the form in which string_equals_normalized compares names. */
#define NORMALIZED_ATTNAME_SQL "lower(replace(attname, '_', ''))"
#define NORMALIZED_EXPECTED_NAME_SQL "lower(replace(expected_name, '_', ''))"

/* Names from the configuration are never written into SQL comments, where they could not be quoted. */
struct script_builder {
    const struct setup_script_config *config;
    struct buffer *output;
    struct arena arena;
    const char *role; /* quoted */
    struct table_name *outboxes;
    size_t outbox_count;
    struct table_definition definition;
    struct error *error; /* stays set after a failure, and is checked once at the end */
};

/* Each returns quoted SQL that is allocated in the builder's arena. An invalid identifier sets the builder's error. */
const char *script_quote_literal(struct script_builder *builder, const char *text);
const char *script_quote_identifier(struct script_builder *builder, const char *name);
/* `schema` may be empty. */
const char *script_quote_qualified_name(struct script_builder *builder, const char *schema, const char *table);
const char *script_quote_table(struct script_builder *builder, const struct table_name *name);

/* Writes the commands that make psql stop with `message` if the SQL `condition` is true. */
void script_write_guard(struct script_builder *builder, const char *condition, const char *message);
