/* Keeps the entries of struct unsent_ranges consistent with the tables and their partitions. */

#include <stdlib.h>

#include "range_measurement.h"
#include "walrelay/postgres/publication.h"

/* Whether the child of the pg_inherits row `i` has an entry of its own in the publication $2, and so may have joined
 * it later than its parent did. */
#define HAS_OWN_ENTRY_SQL                                                                                              \
    "EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid"                                  \
    " WHERE prrelid = i.inhrelid AND pubname = $2::name)"

/* Whether that child, the pg_class row `c`, was created by CREATE TABLE ... PARTITION OF and never detached. ATTACH and
 * DETACH update the pg_attribute row of every user column and of no system column, so it is enough that one inherited
 * column's row was written by the same command as the row of ctid. */
#define IS_CREATED_AS_PARTITION_SQL                                                                                    \
    "c.relispartition AND EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid)"                     \
    " WHERE attrelid = i.inhrelid AND s.attnum = -1 AND a.attinhcount > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin)"

/* The table $1 and its descendants. `xid` is NULL unless the member is an attachment. `is_measured` says that the array
 * $3 lists every attachment between the member and the table. */
#define MEMBERS_SQL                                                                                                    \
    "WITH RECURSIVE members (oid, xid, is_measured, needs_wait) AS (SELECT $1::oid, NULL::xid, true, false"            \
    " UNION ALL SELECT c.oid, attach_xid,"                                                                             \
    "  is_measured AND (attach_xid IS NULL OR concat(c.oid, ':', attach_xid) IN (SELECT unnest($3::text[]))),"         \
    "  needs_wait OR has_own_entry OR NOT c.relispartition"                                                            \
    "  FROM members JOIN pg_inherits i ON inhparent = members.oid JOIN pg_class c ON c.oid = inhrelid,"                \
    "  LATERAL (SELECT " HAS_OWN_ENTRY_SQL " OFFSET 0) e (has_own_entry),"                                             \
    "  LATERAL (SELECT CASE WHEN has_own_entry OR NOT (" IS_CREATED_AS_PARTITION_SQL ") THEN i.xmin END OFFSET 0)"     \
    "   x (attach_xid))"

/* The result of query_members. */
enum member_column {
    MEMBER_OID,
    MEMBER_ATTACH_XID,
    MEMBER_NEEDS_MEASUREMENT,
    MEMBER_NEEDS_WAIT, /* it joined the publication by a command that, unlike ATTACH, does not wait for writers */
};

/* The state of an operation on one table. */
struct table_update {
    struct range_measurement measurement;
    struct result *members;
    struct buffer member_oids;
};

/* Appends MEMBERS_SQL for the attachments of `entry`. */
static void append_members_sql(struct buffer *sql, const struct unsent_table *entry, const char *publication) {
    struct buffer attachments = {};
    buffer_append_char(&attachments, '{');
    for (size_t i = 0; i < entry->attachment_count; i++)
        buffer_printf(&attachments, "%s%" PRIu32 ":%" PRIu32, i > 0 ? "," : "", entry->attachments[i].child_oid,
                      entry->attachments[i].xid);
    buffer_append_char(&attachments, '}');
    sql_append(sql, SQL(MEMBERS_SQL, sql_integer(entry->oid), sql_text(publication),
                        sql_text_slice(buffer_get_slice(&attachments))));
    buffer_free(&attachments);
}

/* A member that the catalog lacks is left out, since it is not known to be published. */
static struct result *query_members(struct connection *connection, const struct catalog *catalog,
                                    const struct unsent_table *entry, struct error *error) {
    struct buffer members_sql = {};
    append_members_sql(&members_sql, entry, catalog->config->publication);
    struct result *members = connection_query(
        connection, "look for attached partitions",
        SQL("$1 SELECT oid, xid, NOT is_measured AND relkind <> 'p', needs_wait FROM members JOIN pg_class USING (oid)"
            " WHERE oid = ANY ($2::oid[]) ORDER BY oid",
            sql_buffer(&members_sql), sql_text(buffer_get_string(&catalog->captured_table_oids))),
        error);
    buffer_free(&members_sql);
    return members;
}

/* The members are read before any row is, so a partition that is attached in between is found by the next update. */
static bool begin_table_update(struct table_update *update, const struct unsent_table *entry, struct error *error) {
    update->members = query_members(update->measurement.connection, update->measurement.catalog, entry, error);
    if (!update->members) return false;
    buffer_append_char(&update->member_oids, '{');
    for (int row = 0; row < result_get_row_count(update->members); row++)
        buffer_printf(&update->member_oids, "%s%s", row > 0 ? "," : "",
                      result_get_string(update->members, row, MEMBER_OID));
    buffer_append_char(&update->member_oids, '}');
    update->measurement.member_oids = buffer_get_string(&update->member_oids);
    return true;
}

static void end_table_update(struct table_update *update) {
    result_destroy(update->members);
    buffer_free(&update->member_oids);
}

/* Replaces the attachments of `entry` with those of `members`. Returns whether they differ. */
static bool set_attachments(struct unsent_table *entry, const struct result *members) {
    struct partition_attachment *attachments =
        memory_allocate((size_t)result_get_row_count(members), sizeof *attachments);
    size_t count = 0;
    for (int row = 0; row < result_get_row_count(members); row++) {
        if (result_is_null(members, row, MEMBER_ATTACH_XID)) continue;
        attachments[count++] = (struct partition_attachment){
            .child_oid = (uint32_t)result_get_u64(members, row, MEMBER_OID),
            .xid = (uint32_t)result_get_u64(members, row, MEMBER_ATTACH_XID),
        };
    }
    bool has_changed = count != entry->attachment_count ||
                       (count > 0 && memcmp(attachments, entry->attachments, count * sizeof *attachments) != 0);
    free(entry->attachments);
    entry->attachments = attachments;
    entry->attachment_count = count;
    return has_changed;
}

static bool is_member(const struct result *members, uint32_t oid) {
    for (int row = 0; row < result_get_row_count(members); row++)
        if (result_get_u64(members, row, MEMBER_OID) == oid) return true;
    return false;
}

/* A partition that returns is a new attachment, and is measured again. */
static void remove_ranges_of_former_partitions(struct unsent_table *entry, const struct result *members) {
    size_t kept_count = 0;
    for (size_t i = 0; i < entry->range_count; i++) {
        struct unsent_range range = entry->ranges[i];
        if (range.partition_oid == 0 || is_member(members, range.partition_oid)) entry->ranges[kept_count++] = range;
    }
    entry->range_count = kept_count;
}

bool unsent_ranges_has_custom_filter(const struct catalog *catalog, const struct outbox_table *table) {
    return table->row_filter && !publication_is_shard(catalog->config->publication);
}

static bool has_partitions(const struct catalog *catalog) {
    size_t oid_count = 1;
    for (const char *character = buffer_get_string(&catalog->captured_table_oids); *character; character++)
        oid_count += *character == ',';
    return oid_count > catalog->table_count;
}

/* Leaves the table without an entry unless every row is accounted for. */
static bool measure_table(struct unsent_ranges *unsent, struct table_update *update, struct unsent_table *entry,
                          struct error *error) {
    update->measurement.should_wait_for_writers = true;
    enum measurement_result result = range_measurement_run(&update->measurement, entry, error);
    if (result != MEASUREMENT_DONE) unsent_ranges_remove_table(unsent, entry->oid);
    return result != MEASUREMENT_FAILED;
}

/* Creates the table's entry, with the ranges of its rows if `should_measure`. */
static bool create_entry(struct unsent_ranges *unsent, struct range_measurement measurement, bool should_measure,
                         struct error *error) {
    uint32_t oid = measurement.table->oid;
    unsent_ranges_remove_table(unsent, oid);
    if (unsent_ranges_has_custom_filter(measurement.catalog, measurement.table)) return true;
    if (!should_measure && !has_partitions(measurement.catalog)) {
        (void)unsent_ranges_reset_table(unsent, oid);
        return true;
    }
    struct table_update update = {.measurement = measurement};
    if (!begin_table_update(&update, &(struct unsent_table){.oid = oid}, error)) return false;
    struct unsent_table *entry = unsent_ranges_reset_table(unsent, oid);
    set_attachments(entry, update.members);
    bool ok = !should_measure || measure_table(unsent, &update, entry, error);
    end_table_update(&update);
    return ok;
}

bool unsent_ranges_clear_table(struct unsent_ranges *unsent, struct connection *connection,
                               const struct catalog *catalog, const struct outbox_table *table, struct error *error) {
    struct range_measurement measurement = {.connection = connection, .catalog = catalog, .table = table};
    return create_entry(unsent, measurement, false, error);
}

bool unsent_ranges_add_rows(struct unsent_ranges *unsent, struct connection *connection, const struct catalog *catalog,
                            const struct outbox_table *table, const char *condition, struct error *error) {
    struct unsent_table *entry = unsent_ranges_find_table(unsent, table->oid);
    if (!entry) return true;
    struct table_update update = {
        .measurement = {.connection = connection, .catalog = catalog, .table = table, .condition = condition}};
    if (!begin_table_update(&update, entry, error)) {
        unsent_ranges_remove_table(unsent, table->oid);
        return false;
    }
    bool ok = measure_table(unsent, &update, entry, error);
    end_table_update(&update);
    return ok;
}

static enum measurement_result measure_new_members(struct table_update *update, struct unsent_table *entry,
                                                   struct error *error) {
    for (int row = 0; row < result_get_row_count(update->members); row++) {
        if (!result_get_bool(update->members, row, MEMBER_NEEDS_MEASUREMENT)) continue;
        update->measurement.partition_oid = (uint32_t)result_get_u64(update->members, row, MEMBER_OID);
        update->measurement.should_wait_for_writers = result_get_bool(update->members, row, MEMBER_NEEDS_WAIT);
        enum measurement_result result = range_measurement_run(&update->measurement, entry, error);
        if (result != MEASUREMENT_DONE) return result;
    }
    return MEASUREMENT_DONE;
}

/* A deferred attachment stays unlisted, so all of its rows are kept until a later update has measured it. */
static bool update_table_attachments(struct unsent_ranges *unsent, struct range_measurement measurement,
                                     bool *has_changed, struct error *error) {
    struct unsent_table *entry = unsent_ranges_find_table(unsent, measurement.table->oid);
    if (!entry) return true;
    struct table_update update = {.measurement = measurement};
    if (!begin_table_update(&update, entry, error)) return false;
    enum measurement_result result = measure_new_members(&update, entry, error);
    if (result == MEASUREMENT_IMPOSSIBLE) {
        unsent_ranges_remove_table(unsent, entry->oid);
        *has_changed = true;
    } else if (result == MEASUREMENT_DONE && set_attachments(entry, update.members)) {
        remove_ranges_of_former_partitions(entry, update.members);
        *has_changed = true;
    }
    end_table_update(&update);
    return result != MEASUREMENT_FAILED;
}

bool unsent_ranges_update_attachments(struct unsent_ranges *unsent, struct connection *connection,
                                      const struct catalog *catalog, const char *slot, bool *has_changed,
                                      struct error *error) {
    if (!has_partitions(catalog)) return true;
    for (size_t i = 0; i < catalog->table_count; i++) {
        struct range_measurement measurement = {
            .connection = connection, .catalog = catalog, .table = &catalog->tables[i], .slot = slot};
        if (!update_table_attachments(unsent, measurement, has_changed, error)) return false;
    }
    return true;
}

bool unsent_ranges_has_usable_entry(const struct unsent_ranges *unsent, const struct catalog *catalog,
                                    const struct outbox_table *table) {
    const struct unsent_table *entry = unsent_ranges_find_table(unsent, table->oid);
    if (!entry || unsent_ranges_has_custom_filter(catalog, table)) return false;
    return !*entry->time_column || relation_find_column(table->all_columns, entry->time_column) >= 0;
}

static void remove_unusable_entries(struct unsent_ranges *unsent, const struct catalog *catalog) {
    struct unsent_ranges usable = {};
    for (size_t i = 0; i < catalog->table_count; i++)
        if (unsent_ranges_has_usable_entry(unsent, catalog, &catalog->tables[i]))
            unsent_ranges_set_table(&usable, unsent_ranges_find_table(unsent, catalog->tables[i].oid));
    unsent_ranges_free(unsent);
    *unsent = usable;
}

bool unsent_ranges_update(struct unsent_ranges *unsent, struct connection *connection, const struct catalog *catalog,
                          const char *slot, struct error *error) {
    remove_unusable_entries(unsent, catalog);
    bool has_changed = false;
    if (!unsent_ranges_update_attachments(unsent, connection, catalog, slot, &has_changed, error)) return false;
    for (size_t i = 0; i < catalog->table_count; i++) {
        if (unsent_ranges_find_table(unsent, catalog->tables[i].oid)) continue;
        struct range_measurement measurement = {
            .connection = connection, .catalog = catalog, .table = &catalog->tables[i], .slot = slot};
        if (!create_entry(unsent, measurement, true, error)) return false;
    }
    return true;
}

static void append_range_condition(struct buffer *sql, const char *time_column, struct unsent_range range) {
    buffer_append_string(sql, " OR true");
    if (range.partition_oid) buffer_printf(sql, " AND tableoid = %" PRIu32, range.partition_oid);
    struct sql_statement time_ms = SQL(" AND extract(epoch FROM $1::timestamptz) * 1000", sql_identifier(time_column));
    if (range.first_time_ms != INT64_MIN) {
        sql_append(sql, time_ms);
        buffer_printf(sql, " >= %" PRId64, range.first_time_ms);
    }
    if (range.last_time_ms != INT64_MAX) {
        sql_append(sql, time_ms);
        buffer_printf(sql, " <= %" PRId64, range.last_time_ms);
    }
}

void unsent_ranges_append_condition(struct buffer *sql, const struct unsent_ranges *unsent,
                                    const struct catalog *catalog, const struct outbox_table *table) {
    if (!unsent_ranges_has_usable_entry(unsent, catalog, table)) {
        buffer_append_string(sql, "(true)");
        return;
    }
    const struct unsent_table *entry = unsent_ranges_find_table(unsent, table->oid);
    buffer_printf(sql, "(tableoid <> %" PRIu32 " AND tableoid NOT IN (", table->oid);
    append_members_sql(sql, entry, catalog->config->publication);
    buffer_append_string(sql, " SELECT oid FROM members WHERE is_measured)");
    if (*entry->time_column) sql_append(sql, SQL(" OR $1 IS NULL", sql_identifier(entry->time_column)));
    for (size_t i = 0; i < entry->range_count; i++) append_range_condition(sql, entry->time_column, entry->ranges[i]);
    buffer_append_char(sql, ')');
}
