#include "walrelay/outbox/setup_script.h"

#include "script_replication.h"
#include "walrelay/outbox/mark_plan.h"
#include "walrelay/postgres/slot.h"

#define DEFAULT_OUTBOX "public.outbox"
#define DEFAULT_PARTITION_SUFFIX "_default"

constexpr uint64_t MAX_SHARDS = 64;

/* Opens a psql conditional that runs if the table is missing. A relay also finds a table by its name as typed, so the
 * script must not create the folded name beside such a table, which it would hide. */
static void begin_table(struct script_builder *builder, const struct table_name *name) {
    const char *folded = script_quote_table(builder, name);
    const char *typed = script_quote_qualified_name(builder, name->schema.typed, name->table.typed);
    if (*name->schema.folded && strcmp(name->schema.folded, "public") != 0)
        buffer_printf(builder->output, "CREATE SCHEMA IF NOT EXISTS %s;\n",
                      script_quote_identifier(builder, name->schema.folded));
    buffer_printf(builder->output, "SELECT to_regclass(%s) IS NULL", script_quote_literal(builder, folded));
    if (strcmp(folded, typed) != 0)
        buffer_printf(builder->output, " AND to_regclass(%s) IS NULL", script_quote_literal(builder, typed));
    buffer_append_string(builder->output, " AS missing \\gset\n\\if :missing\n");
}

/* Closes the conditional, and grants `privileges` whether or not the table is new. */
static void end_table(struct script_builder *builder, const struct table_name *name, const char *privileges) {
    const char *schema = *name->schema.folded ? script_quote_identifier(builder, name->schema.folded) : ":\"schema\"";
    buffer_append_string(builder->output, "\\endif\n");
    buffer_printf(builder->output, "GRANT USAGE ON SCHEMA %s TO %s;\n", schema, builder->role);
    buffer_printf(builder->output, "GRANT %s ON %s TO %s;\n", privileges, script_quote_table(builder, name),
                  builder->role);
}

static void write_preamble(struct script_builder *builder) {
    const struct capture_config *capture = builder->config->capture;
    buffer_printf(builder->output,
                  "-- Run this once, as an administrator, in the application's database: psql -f FILE\n"
                  "%s\\set ON_ERROR_STOP on\n"
                  "\\encoding UTF8\n"
                  "SELECT current_database() AS database, current_schema() AS schema,\n"
                  "       %s AS slot,\n"
                  "       current_setting('server_version_num')::int >= 170000 AS has_failover,\n"
                  "       to_regrole('rds_replication') IS NOT NULL AS on_rds,\n"
                  "       to_regrole(%s) IS NULL AS new_role \\gset\n",
                  capture->is_polling ? "" : "-- The server needs wal_level = logical.\n",
                  capture->slot ? script_quote_literal(builder, capture->slot) : SLOT_DEFAULT_NAME_SQL,
                  script_quote_literal(builder, builder->role));
}

static void write_role(struct script_builder *builder) {
    buffer_printf(builder->output,
                  "\n-- The relay's role. Give it a password afterwards, with psql's \\password.\n"
                  "\\if :new_role\nCREATE ROLE %1$s LOGIN;\n\\endif\n"
                  "GRANT CONNECT ON DATABASE :\"database\" TO %1$s;\n",
                  builder->role);
    if (builder->config->capture->is_polling) return;
    buffer_printf(builder->output,
                  "\\if :on_rds\nGRANT rds_replication TO %1$s;\n\\else\nALTER ROLE %1$s REPLICATION;\n\\endif\n",
                  builder->role);
}

static void write_default_partition(struct script_builder *builder, const struct table_name *name) {
    struct slice root_name = slice_from_string(name->table.folded);
    size_t prefix_length = slice_get_truncated_length(root_name, NAME_SIZE - sizeof DEFAULT_PARTITION_SUFFIX);
    const char *partition =
        arena_printf(&builder->arena, "%.*s" DEFAULT_PARTITION_SUFFIX, (int)prefix_length, root_name.ptr);
    buffer_printf(builder->output,
                  "-- The default partition receives the rows that match no other. Create the others in advance.\n"
                  "CREATE TABLE %s PARTITION OF %s DEFAULT;\n",
                  script_quote_qualified_name(builder, name->schema.folded, partition),
                  script_quote_table(builder, name));
}

/* Returns the test, to follow the column's name, that is true for a row without the mark. */
static const char *format_unset_test(struct script_builder *builder, const struct mark_definition *mark) {
    if (mark->value)
        return arena_printf(&builder->arena, "IS DISTINCT FROM %s", script_quote_literal(builder, mark->value));
    return strcmp(mark->sql_type, "boolean") == 0 ? "IS NOT TRUE" : "IS NULL";
}

/* Only for a new table: building an index on a table that is in use would block its writers. */
static void write_indexes(struct script_builder *builder, const char *table) {
    const struct table_definition *definition = &builder->definition;
    if (builder->config->retention->max_age_ms > 0)
        buffer_printf(builder->output, "CREATE INDEX ON %s (%s);\n", table,
                      script_quote_identifier(builder, definition->time_column));
    if (!builder->config->capture->is_polling || definition->mark_count == 0) return;
    const struct mark_definition *mark = &definition->marks[0];
    buffer_printf(builder->output, "CREATE INDEX ON %s (%s) WHERE %s %s;\n", table,
                  script_quote_identifier(builder, definition->columns[0].name),
                  script_quote_identifier(builder, mark->name), format_unset_test(builder, mark));
}

/* An existing outbox may spell a mark column differently, and adding a second column would hide its marks. */
static void write_mark_columns(struct script_builder *builder, const char *table_literal) {
    const struct table_definition *definition = &builder->definition;
    buffer_printf(builder->output,
                  "-- The columns for marks, which are all that the relay may update.\n"
                  "SELECT DISTINCT format('ALTER TABLE %%s ADD %%I %%s', %s, expected_name, type) FROM (VALUES ",
                  table_literal);
    for (size_t i = 0; i < definition->mark_count; i++)
        buffer_printf(builder->output, "%s(%s, '%s')", i > 0 ? ", " : "",
                      script_quote_literal(builder, definition->marks[i].name), definition->marks[i].sql_type);
    buffer_printf(builder->output,
                  ") marks (expected_name, type)\n"
                  " WHERE " NORMALIZED_EXPECTED_NAME_SQL " NOT IN (SELECT " NORMALIZED_ATTNAME_SQL
                  " FROM pg_attribute WHERE attrelid = %s::regclass) \\gexec\n",
                  table_literal);
}

/* If no column is configured, the relay uses every default column that the table has. */
static void write_default_mark_names(struct script_builder *builder, const struct string_list *configured_columns,
                                     const char *const *default_columns) {
    if (configured_columns->count > 0) return;
    for (const char *const *name = default_columns; *name; name++) buffer_printf(builder->output, ", '%s'", *name);
}

static void write_mark_grants(struct script_builder *builder, const char *table_literal) {
    const struct table_definition *definition = &builder->definition;
    buffer_printf(builder->output,
                  "SELECT format('GRANT UPDATE (%%I) ON %%s TO %%s', attname, %s, %s) FROM pg_attribute, unnest(ARRAY[",
                  table_literal, script_quote_literal(builder, builder->role));
    for (size_t i = 0; i < definition->mark_count; i++)
        buffer_printf(builder->output, "%s%s", i > 0 ? ", " : "",
                      script_quote_literal(builder, definition->marks[i].name));
    write_default_mark_names(builder, &builder->config->mark->published_columns, DEFAULT_PUBLISHED_COLUMNS);
    write_default_mark_names(builder, &builder->config->mark->failed_columns, DEFAULT_FAILED_COLUMNS);
    buffer_printf(builder->output,
                  "]) expected_name\n"
                  " WHERE attrelid = %s::regclass AND " NORMALIZED_ATTNAME_SQL " = " NORMALIZED_EXPECTED_NAME_SQL
                  " GROUP BY attname \\gexec\n",
                  table_literal);
}

static void write_create_table(struct script_builder *builder, const char *table) {
    const struct table_definition *definition = &builder->definition;
    bool is_partitioned = builder->config->is_partitioned;
    buffer_printf(builder->output, "CREATE TABLE %s (\n", table);
    for (size_t i = 0; i < definition->column_count; i++)
        buffer_printf(builder->output, "    %s %s,\n", script_quote_identifier(builder, definition->columns[i].name),
                      definition->columns[i].sql_definition);
    buffer_printf(builder->output, "    PRIMARY KEY (%s%s)\n)%s;\n",
                  script_quote_identifier(builder, definition->columns[0].name),
                  is_partitioned ? ", \"" INSERT_TIME_COLUMN "\"" : "",
                  is_partitioned ? " PARTITION BY RANGE (\"" INSERT_TIME_COLUMN "\")" : "");
}

static void write_outbox(struct script_builder *builder, const struct table_name *name) {
    const char *table = script_quote_table(builder, name);
    buffer_append_string(builder->output, "\n-- An outbox. Its writers need INSERT.\n");
    begin_table(builder, name);
    write_create_table(builder, table);
    if (builder->config->is_partitioned) write_default_partition(builder, name);
    write_indexes(builder, table);
    end_table(builder, name, builder->config->retention->max_age_ms > 0 ? "SELECT, DELETE" : "SELECT");
    if (builder->definition.mark_count == 0) return;
    const char *table_literal = script_quote_literal(builder, table);
    write_mark_columns(builder, table_literal);
    write_mark_grants(builder, table_literal);
}

static void write_archive_table(struct script_builder *builder) {
    const char *configured_name = builder->config->retention->archive_table;
    if (!configured_name || builder->outbox_count == 0) return;
    struct table_name name;
    if (!table_name_parse(configured_name, &name, builder->error)) return;
    buffer_append_string(builder->output, "\n-- --retain moves old rows here.\n");
    begin_table(builder, &name);
    buffer_printf(builder->output, "CREATE TABLE %s (LIKE %s);\n", script_quote_table(builder, &name),
                  script_quote_table(builder, &builder->outboxes[0]));
    end_table(builder, &name, "INSERT");
}

static void write_dead_letter_table(struct script_builder *builder) {
    const char *configured_name = dead_letter_config_get_automatic_table(builder->config->dead_letter);
    if (!configured_name) return;
    struct table_name name;
    if (!table_name_parse(configured_name, &name, builder->error)) return;
    buffer_append_string(builder->output, "\n-- Events that cannot be delivered are stored here.\n");
    begin_table(builder, &name);
    dead_letter_table_append_definition(builder->output, script_quote_table(builder, &name), true);
    buffer_append_char(builder->output, '\n');
    end_table(builder, &name, DEAD_LETTER_PRIVILEGES);
}

static void write_sections(struct script_builder *builder) {
    write_preamble(builder);
    buffer_append_string(builder->output, "BEGIN;\n");
    write_role(builder);
    for (size_t i = 0; i < builder->outbox_count; i++) write_outbox(builder, &builder->outboxes[i]);
    write_archive_table(builder);
    write_dead_letter_table(builder);
    script_write_publications(builder);
    buffer_append_string(builder->output, "COMMIT;\n");
    script_write_slots(builder);
}

static bool add_outbox(struct script_builder *builder, const char *name) {
    return table_name_parse(name, &builder->outboxes[builder->outbox_count++], builder->error);
}

/* Without --table, the outbox is DEFAULT_OUTBOX if the filters admit it, or none if only messages are captured. */
static bool determine_outboxes(struct script_builder *builder) {
    const struct capture_config *capture = builder->config->capture;
    builder->outboxes = ARENA_NEW(&builder->arena, struct table_name, max_u64(capture->tables.count, 1));
    for (size_t i = 0; i < capture->tables.count; i++)
        if (!add_outbox(builder, capture->tables.items[i])) return false;
    if (builder->outbox_count > 0) return true;
    if (capture->should_read_messages && capture->table_filter.included.count == 0) return true;
    if (name_filter_matches(&capture->schema_filter, slice_from_string("public")) &&
        name_filter_matches(&capture->table_filter, slice_from_string(DEFAULT_OUTBOX)))
        return add_outbox(builder, DEFAULT_OUTBOX);
    error_set(builder->error, ERROR_USAGE, "%s has table filters that do not match " DEFAULT_OUTBOX,
              capture->config_path);
    return error_set_hint(builder->error, "Name each outbox with --table.");
}

static bool validate_shards(const struct setup_script_config *config, struct error *error) {
    if (config->shard_count > MAX_SHARDS) {
        error_set(error, ERROR_USAGE, "--shards is %" PRIu64 ", and the limit is %" PRIu64, config->shard_count,
                  MAX_SHARDS);
        return error_set_hint(error, "Use fewer shards: each shard's walsender decodes all of the database's WAL.");
    }
    if (config->shard_count == 0 || !config->capture->should_read_messages) return true;
    error_set(error, ERROR_USAGE, "row filters do not apply to logical messages, so every shard would send each one");
    return error_set_hint(error, "Relay the messages through a slot of their own, without --shards.");
}

bool setup_script_write(const struct setup_script_config *config, struct buffer *output, struct error *error) {
    error_clear(error);
    struct script_builder builder = {.config = config, .output = output, .error = error};
    builder.role = script_quote_identifier(&builder, config->role);
    builder.definition = table_definition_build(config, &builder.arena);
    if (validate_shards(config, error) && determine_outboxes(&builder)) write_sections(&builder);
    arena_free(&builder.arena);
    return error->kind == ERROR_NONE;
}
