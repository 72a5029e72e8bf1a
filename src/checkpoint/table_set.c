#include "walrelay/checkpoint/table_set.h"

#include <jansson.h>
#include <stdlib.h>

#include "walrelay/base/utf8.h"

/* Bounds the checkpoint's size where discovered tables are created and dropped routinely. */
constexpr size_t MAX_ABSENT_TABLES = 100;

struct comparison {
    struct connection *connection;
    const struct catalog *catalog;
    uint64_t delivered_xid;
    struct buffer *causes;
};

void table_set_free(struct table_set *set) {
    for (size_t i = 0; i < set->table_count; i++) {
        free(set->tables[i].name);
        free(set->tables[i].entries);
    }
    free(set->tables);
    *set = (struct table_set){};
}

/* The caller frees the result. */
static char *create_entry_name(const struct outbox_table *table) {
    json_t *json = utf8_create_json_string(table->sql_name);
    char *name = memory_copy_string(json_string_value(json));
    json_decref(json);
    return name;
}

struct table_set table_set_from_catalog(const struct catalog *catalog) {
    struct table_set set = {
        .publication = catalog->publication_version,
        .tables = memory_allocate(catalog->table_count, sizeof *set.tables),
        .table_count = catalog->table_count,
    };
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        struct table_entry *stored_table = &set.tables[i];
        *stored_table = (struct table_entry){
            .name = create_entry_name(table),
            .oid = table->oid,
            .entries = memory_allocate(table->entry_count, sizeof *stored_table->entries),
            .entry_count = table->entry_count,
            .has_publication_filter = table->row_filter || table->has_column_list,
        };
        for (size_t j = 0; j < table->entry_count; j++) stored_table->entries[j] = table->entries[j];
    }
    return set;
}

const struct table_entry *table_set_find_table(const struct table_set *set, const struct outbox_table *table) {
    for (size_t i = 0; i < set->table_count; i++)
        if (set->tables[i].oid == table->oid) return &set->tables[i];
    char *name = create_entry_name(table);
    const struct table_entry *stored_table = nullptr;
    for (size_t i = 0; !stored_table && i < set->table_count; i++)
        if (strcmp(set->tables[i].name, name) == 0) stored_table = &set->tables[i];
    free(name);
    return stored_table;
}

static bool contains_entry(const struct table_set *set, const struct table_entry *entry) {
    for (size_t i = 0; i < set->table_count; i++)
        if (set->tables[i].oid == entry->oid || strcmp(set->tables[i].name, entry->name) == 0) return true;
    return false;
}

void table_set_append_absent_tables(struct table_set *set, const struct table_set *previous,
                                    const struct catalog *catalog) {
    if (!catalog->config->should_discover_tables) return;
    for (size_t i = 0; i < previous->table_count; i++) {
        const struct table_entry *entry = &previous->tables[i];
        if (set->table_count >= catalog->table_count + MAX_ABSENT_TABLES) return;
        if (contains_entry(set, entry)) continue;
        set->tables = memory_reallocate(set->tables, (set->table_count + 1) * sizeof *set->tables);
        struct table_entry *copy = &set->tables[set->table_count++];
        *copy = *entry;
        copy->name = memory_copy_string(entry->name);
        copy->entries = memory_allocate(entry->entry_count, sizeof *copy->entries);
        for (size_t j = 0; j < entry->entry_count; j++) copy->entries[j] = entry->entries[j];
    }
}

void table_set_update(struct table_set *set, const struct catalog *catalog) {
    struct table_set updated = table_set_from_catalog(catalog);
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct table_entry *stored_table = table_set_find_table(set, &catalog->tables[i]);
        updated.tables[i].should_send_all = stored_table && stored_table->should_send_all;
    }
    table_set_append_absent_tables(&updated, set, catalog);
    table_set_free(set);
    *set = updated;
}

/* Returns `causes`, ready for the next cause. */
static struct buffer *begin_cause(const struct comparison *comparison) {
    if (comparison->causes->len > 0) buffer_append_string(comparison->causes, "; ");
    return comparison->causes;
}

/* A catalog row that is older than the delivered rows has been in effect for all the others. */
static bool precedes_undelivered_rows(const struct comparison *comparison, uint32_t xid) {
    uint64_t delivered_xid = comparison->delivered_xid;
    uint64_t next_xid = comparison->catalog->next_xid;
    if (delivered_xid == 0 || delivered_xid > next_xid) return false;
    return (uint32_t)(xid - delivered_xid) > next_xid - delivered_xid;
}

/* Disabling inserts and enabling them again takes two updates of the row. */
static bool is_single_alteration(struct publication_version recorded, struct publication_version current) {
    return current.settings_hash != recorded.settings_hash && current.dead_row_count == recorded.dead_row_count + 1;
}

/* Returns what has happened to the publication, or nullptr if it has published inserts all the time. */
static const char *describe_publication_change(const struct comparison *comparison,
                                               struct publication_version recorded) {
    const struct catalog *catalog = comparison->catalog;
    struct publication_version current = catalog->publication_version;
    if (catalog->publication_state == PUBLICATION_ABSENT) return "does not exist";
    if (!catalog->publishes_inserts) return "does not publish inserts";
    if (current.oid == recorded.oid && current.xid == recorded.xid) return nullptr;
    if (precedes_undelivered_rows(comparison, current.xid)) return nullptr;
    if (current.oid != recorded.oid) return "was recreated, or is not the one that was read";
    return is_single_alteration(recorded, current) ? nullptr : "was altered, and may have omitted inserts for a time";
}

static const struct publication_entry *find_publication_entry(const struct table_entry *stored_table,
                                                              uint32_t table_oid) {
    for (size_t i = 0; i < stored_table->entry_count; i++)
        if (stored_table->entries[i].table_oid == table_oid) return &stored_table->entries[i];
    return nullptr;
}

/* A role that may not read the rows cannot exclude that there are some. */
static bool query_has_older_rows(const struct comparison *comparison, const struct outbox_table *table,
                                 struct publication_entry entry, bool *has_rows, struct error *error) {
    *has_rows = true;
    if (connection_query_exists(
            comparison->connection, "look for rows that precede a partition's publication",
            SQL("SELECT FROM $1 WHERE tableoid = $2::oid AND age(xmin) >= age($3::text::xid) LIMIT 1",
                sql_fragment(table->sql_name), sql_integer(entry.table_oid), sql_integer(entry.xid)),
            has_rows, error))
        return true;
    return connection_has_sqlstate(comparison->connection, SQLSTATE_INSUFFICIENT_PRIVILEGE);
}

/* Sets whether `entry` shows that the table, or one of its partitions, had a time outside the publication. */
static bool compare_entry(const struct comparison *comparison, const struct table_entry *stored_table,
                          const struct outbox_table *table, struct publication_entry entry, bool *was_unpublished,
                          struct error *error) {
    const struct publication_entry *recorded = find_publication_entry(stored_table, entry.table_oid);
    *was_unpublished = !(recorded && recorded->xid == entry.xid) && !precedes_undelivered_rows(comparison, entry.xid);
    if (!*was_unpublished || recorded || entry.table_oid == table->oid) return true;
    return query_has_older_rows(comparison, table, entry, was_unpublished, error);
}

static bool compare_membership(const struct comparison *comparison, const struct table_entry *stored_table,
                               const struct outbox_table *table, struct error *error) {
    const char *publication = comparison->catalog->config->publication;
    if (table->is_unpublished) {
        buffer_printf(begin_cause(comparison), "table %s%s is not in publication \"%s\"", table->sql_name,
                      table->entry_count > 0 ? " has a partition or child that" : "", publication);
        return true;
    }
    bool was_unpublished = false;
    for (size_t i = 0; !was_unpublished && i < table->entry_count; i++)
        if (!compare_entry(comparison, stored_table, table, table->entries[i], &was_unpublished, error)) return false;
    if (was_unpublished)
        buffer_printf(begin_cause(comparison), "table %s was out of publication \"%s\" for a time", table->sql_name,
                      publication);
    return true;
}

bool table_set_compare(const struct table_set *set, struct connection *connection, const struct catalog *catalog,
                       struct xid_watermark delivered, struct buffer *causes, struct error *error) {
    if (set->publication.oid == 0) return true;
    /* A server that has restarted may have been restored, and then reuses transaction ids. */
    uint64_t delivered_xid = catalog->server_start_time_us > delivered.time_us ? 0 : delivered.xid;
    struct comparison comparison = {
        .connection = connection, .catalog = catalog, .delivered_xid = delivered_xid, .causes = causes};
    const char *publication_change = describe_publication_change(&comparison, set->publication);
    if (publication_change)
        buffer_printf(begin_cause(&comparison), "publication \"%s\" %s", catalog->config->publication,
                      publication_change);
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        const struct table_entry *stored_table = table_set_find_table(set, table);
        if (!stored_table) continue;
        if (stored_table->oid != table->oid)
            buffer_printf(begin_cause(&comparison), "table %s was recreated, or replaced by another table",
                          table->sql_name);
        else if (!publication_change && !compare_membership(&comparison, stored_table, table, error))
            return false;
    }
    return true;
}
