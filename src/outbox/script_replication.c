#include "script_replication.h"

#include "walrelay/base/encoding.h"
#include "walrelay/postgres/publication.h"

/* Stored in users' databases: a column of this name replaces a key that a row filter cannot hash. */
#define KEY_HASH_COLUMN "walrelay_key_hash"

/* Without --shards, there is one publication and one slot. */
static uint64_t get_publication_count(const struct script_builder *builder) {
    return max_u64(builder->config->shard_count, 1);
}

/* Returns "" without --shards. `shard` counts from 1. */
static const char *format_shard_suffix(struct script_builder *builder, uint64_t shard) {
    uint64_t shard_count = builder->config->shard_count;
    return shard_count > 0 ? arena_printf(&builder->arena, SHARD_SUFFIX_FORMAT, shard, shard_count) : "";
}

static const char *format_publication_name(struct script_builder *builder, uint64_t shard) {
    return arena_printf(&builder->arena, "%s%s", builder->config->capture->publication,
                        format_shard_suffix(builder, shard));
}

/* Returns the name of the psql variable that holds the slot's name. */
static const char *format_slot_variable(struct script_builder *builder, uint64_t shard) {
    return builder->config->shard_count > 0 ? arena_printf(&builder->arena, "slot_%" PRIu64, shard) : "slot";
}

/* Sets the psql variable key_<n> to the column that the row filter of an outbox hashes.
 *
 * A row filter may not cast through text, but hash_record accepts any type that has a hash function. A type without one
 * would fail only in the walsender, and permanently, so the script evaluates the hash once. Oids from 16384 are not
 * built in. */
static void write_key_column_lookup(struct script_builder *builder, size_t outbox_index) {
    const char *table = script_quote_table(builder, &builder->outboxes[outbox_index]);
    const char *key_column = builder->definition.key_column;
    buffer_printf(builder->output,
                  "SELECT coalesce(attname, expected_name) AS key,\n"
                  "       (atttypid >= 16384 OR attcollation >= 16384 OR atttypid = 'json'::regtype) IS TRUE"
                  " AS unhashable\n"
                  "  FROM (VALUES (%s)) k (expected_name) LEFT JOIN pg_attribute ON attrelid = %s::regclass\n"
                  "   AND (attname = '" KEY_HASH_COLUMN "' OR " NORMALIZED_ATTNAME_SQL
                  " = " NORMALIZED_EXPECTED_NAME_SQL ")\n"
                  " ORDER BY attname <> '" KEY_HASH_COLUMN "', attname <> expected_name LIMIT 1 \\gset\n",
                  script_quote_literal(builder, key_column), script_quote_literal(builder, table));
    const char *message = arena_printf(
        &builder->arena,
        "A row filter cannot hash the key of %s, which is json or has a type or collation that is not built in. "
        "First add a column, which rewrites the table: ALTER TABLE %s ADD " KEY_HASH_COLUMN
        " integer GENERATED ALWAYS AS (hashtext(%s::text)) STORED; for an enum, use hash_record(ROW(...)).",
        table, table, script_quote_identifier(builder, key_column));
    script_write_guard(builder, ":'unhashable'::boolean", message);
    buffer_printf(
        builder->output,
        "SELECT :'key' AS key_%zu, hash_record(ROW(:\"key\")) AS test_hash FROM (SELECT (NULL::%s).*) empty \\gset\n",
        outbox_index + 1, table);
}

static void write_shard_preparation(struct script_builder *builder) {
    uint64_t shard_count = builder->config->shard_count;
    buffer_append_string(builder->output,
                         "\n-- Shards. A row belongs to the shard given by its key's hash modulo the shard count;"
                         " NULL hashes to 0.\n");
    script_write_guard(builder, "current_setting('server_version_num')::int < 150000",
                       "Shards need the row filters of PostgreSQL 15.");
    if (!builder->config->capture->is_polling) {
        const char *has_too_few_slots = arena_printf(&builder->arena,
                                                     "(SELECT count(*) FROM pg_replication_slots) + %" PRIu64
                                                     " > current_setting('max_replication_slots')::int",
                                                     shard_count);
        script_write_guard(
            builder, has_too_few_slots,
            "Each shard needs a free slot. Raise max_replication_slots and max_wal_senders, and restart PostgreSQL.");
    }
    for (size_t i = 0; i < builder->outbox_count; i++) write_key_column_lookup(builder, i);
    for (uint64_t shard = 1; shard <= shard_count; shard++) {
        const char *suffix = format_shard_suffix(builder, shard);
        buffer_printf(builder->output, "SELECT left(:'slot', %zu) || '%s' AS %s \\gset\n",
                      NAME_SIZE - 1 - strlen(suffix), suffix, format_slot_variable(builder, shard));
    }
}

static void write_publication(struct script_builder *builder, uint64_t shard) {
    uint64_t shard_count = builder->config->shard_count;
    const char *name = script_quote_identifier(builder, format_publication_name(builder, shard));
    buffer_printf(builder->output, "CREATE PUBLICATION %s", name);
    for (size_t i = 0; i < builder->outbox_count; i++) {
        buffer_printf(builder->output, "%s%s", i > 0 ? ", " : " FOR TABLE ",
                      script_quote_table(builder, &builder->outboxes[i]));
        if (shard_count > 0)
            buffer_printf(builder->output,
                          "\n    WHERE ((hash_record(ROW(:\"key_%zu\")) & 2147483647) %% %" PRIu64 " = %" PRIu64 ")",
                          i + 1, shard_count, shard - 1);
    }
    buffer_printf(builder->output,
                  " WITH (publish = 'insert', publish_via_partition_root = true);\n"
                  "\\set comment '" PUBLICATION_COMMENT_PREFIX "' :%s\n"
                  "COMMENT ON PUBLICATION %s IS :'comment';\n",
                  format_slot_variable(builder, shard), name);
}

void script_write_publications(struct script_builder *builder) {
    bool is_sharded = builder->config->shard_count > 0;
    /* Polling needs a publication only to store a shard's row filter. */
    if (builder->config->capture->is_polling && !is_sharded) return;
    if (is_sharded) write_shard_preparation(builder);
    buffer_append_string(builder->output, "\n-- Inserts only, so that it never makes an update or a delete fail.\n");
    for (uint64_t shard = 1; shard <= get_publication_count(builder); shard++) write_publication(builder, shard);
}

static void write_slot_creations(struct script_builder *builder, const char *extra_arguments) {
    for (uint64_t shard = 1; shard <= get_publication_count(builder); shard++)
        buffer_printf(builder->output, "SELECT pg_create_logical_replication_slot(:'%s', 'pgoutput'%s);\n",
                      format_slot_variable(builder, shard), extra_arguments);
}

static void write_shard_command_lines(struct script_builder *builder) {
    buffer_append_string(builder->output,
                         "\n\\echo 'Start a relay for each shard, with these flags after your own:'\n");
    for (uint64_t shard = 1; shard <= builder->config->shard_count; shard++) {
        struct buffer publication = {};
        buffer_append_shell_argument(&publication, format_publication_name(builder, shard));
        buffer_printf(
            builder->output,
            "SELECT 'walrelay run --slot ' || :'%s' || ' --publication ' || %s AS command \\gset\n\\echo :command\n",
            format_slot_variable(builder, shard), script_quote_literal(builder, buffer_get_string(&publication)));
        buffer_free(&publication);
    }
}

void script_write_slots(struct script_builder *builder) {
    if (!builder->config->capture->is_polling) {
        buffer_append_string(
            builder->output,
            "\n-- A slot keeps WAL from now on, so start its relay soon. Rows already in an outbox are not\n"
            "-- sent: to send them, leave the slots out and run `walrelay slot create` for each.\n"
            "\\if :has_failover\n");
        write_slot_creations(builder, ", failover => true");
        buffer_append_string(builder->output, "\\else\n");
        write_slot_creations(builder, "");
        buffer_append_string(builder->output, "\\endif\n");
    }
    if (builder->config->shard_count > 0) write_shard_command_lines(builder);
}
