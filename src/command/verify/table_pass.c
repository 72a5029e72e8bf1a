/* Reads the selected table rows, builds their records as a relay would, and stores the records' digests. */
#include <stdlib.h>

#include "context.h"
#include "walrelay/command/selection.h"
#include "walrelay/kafka/admin.h"
#include "walrelay/outbox/mark_plan.h"
#include "walrelay/pipeline/processor_context.h"
#include "walrelay/record/codec/datetime.h"
#include "walrelay/snapshot/snapshot_reader.h"

/* A column that the relay updates with --mark-published. The event was built from the column's default value. */
struct mark_column {
    const char *name;
    struct slice default_value;
    int column_index; /* in the current relation, or negative */
    struct mark_column *next;
};

struct table_pass {
    struct verifier *verifier;
    struct processor processor;
    struct mark_column **mark_columns; /* a list for each table of the catalog */
    bool is_reading_unpublished_rows;  /* the rows that are read now fail the publication's row filter */

    /* The table whose rows are read now. */
    const struct relation *relation;
    uint32_t table_index;
    int time_column_index;
    struct slice *restored_values; /* storage for a row whose mark columns are reset */
};

static bool add_mark_column(struct table_pass *pass, size_t table_index, const char *name, struct error *error) {
    struct verifier *verifier = pass->verifier;
    struct connection *connection = verifier->database.connection;
    struct result *expression =
        connection_query(connection, "look up the default of a mark column",
                         SQL("SELECT coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attribute"
                             " JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)"
                             " WHERE attrelid = $1 AND attname = $2), 'NULL')",
                             sql_integer(verifier->database.catalog.tables[table_index].oid), sql_text(name)),
                         error);
    if (!expression) return false;
    struct result *value = connection_query(connection, "evaluate the default of a mark column",
                                            SQL("SELECT $1", sql_fragment(result_get_string(expression, 0, 0))), error);
    result_destroy(expression);
    if (!value) return false;
    struct mark_column *column = ARENA_NEW(&verifier->arena, struct mark_column, 1);
    *column = (struct mark_column){
        .name = arena_copy_string(&verifier->arena, name),
        .default_value = arena_copy(&verifier->arena, result_get_slice(value, 0, 0)),
        .next = pass->mark_columns[table_index],
    };
    pass->mark_columns[table_index] = column;
    result_destroy(value);
    return true;
}

static bool load_mark_columns(struct table_pass *pass, struct error *error) {
    const struct database_client *database = &pass->verifier->database;
    const struct mark_config *marks = &pass->verifier->config->marks;
    if (!marks->is_enabled) return true;
    for (size_t table_index = 0; table_index < database->catalog.table_count; table_index++) {
        struct mark_plan plan;
        bool ok =
            mark_plan_load(database->connection, marks, database->catalog.tables[table_index].sql_name, &plan, error);
        for (size_t i = 0; ok && i < plan.column_names.count; i++)
            ok = add_mark_column(pass, table_index, plan.column_names.items[i], error);
        mark_plan_free(&plan);
        if (!ok) return false;
    }
    return true;
}

static void begin_table(struct table_pass *pass, const struct relation *relation) {
    const struct catalog *catalog = &pass->verifier->database.catalog;
    const struct outbox_table *table = catalog_find_table_by_name(catalog, relation->schema, relation->name);
    assert(table);
    pass->relation = relation;
    pass->table_index = (uint32_t)(table - catalog->tables);
    pass->time_column_index =
        relation_find_column_normalized(relation, capture_config_get_time_column(catalog->config));
    pass->restored_values = ARENA_NEW(&pass->verifier->arena, struct slice, relation->column_count);
    for (struct mark_column *column = pass->mark_columns[pass->table_index]; column; column = column->next)
        column->column_index = relation_find_column(relation, column->name);
}

/* Gives the mark columns of `change` the values that they had at the insert. */
static void reset_mark_columns(struct table_pass *pass, struct change *change) {
    const struct mark_column *columns = pass->mark_columns[pass->table_index];
    if (!columns) return;
    memcpy(pass->restored_values, change->after.values, change->relation->column_count * sizeof *pass->restored_values);
    for (const struct mark_column *column = columns; column; column = column->next)
        if (column->column_index >= 0) pass->restored_values[column->column_index] = column->default_value;
    change->after.values = pass->restored_values;
}

/* Returns 0 when the row has no usable time. */
static int64_t get_row_time_ms(const struct table_pass *pass, const struct change *change) {
    if (pass->time_column_index < 0) return 0;
    struct slice text = change->after.values[pass->time_column_index];
    struct datetime datetime;
    int64_t time_ms;
    if (!text.ptr || !datetime_parse_postgres(text, &datetime)) return 0;
    if (!datetime_to_epoch_units(&datetime, 1'000, &time_ms)) return 0;
    return time_ms > 0 ? time_ms : 0;
}

static bool set_capacity_error(struct error *error) {
    error_set(error, ERROR_USAGE, "there are too many rows or topics for one run");
    return error_set_hint(error, "Select fewer rows with --since, --until or --where.");
}

static struct verified_topic *find_or_add_topic(struct verifier *verifier, const struct record *record,
                                                struct slice event_id, struct error *error) {
    struct verified_topic *topic;
    HASH_FIND(hh, verifier->topics_by_name, record->topic.ptr, record->topic.len, topic);
    if (topic) return topic;
    if (verifier->topic_count > UINT16_MAX) {
        set_capacity_error(error);
        return nullptr;
    }
    const char *name = arena_copy(&verifier->arena, record->topic).ptr;
    struct topic_description description;
    if (!kafka_admin_describe_topic(verifier->consumer, name, &description, error)) return nullptr;
    struct slice id_header = slice_from_string(record_digest_find_id_header(record, event_id));
    topic = ARENA_NEW(&verifier->arena, struct verified_topic, 1);
    *topic = (struct verified_topic){
        .name = name,
        .index = (uint16_t)verifier->topic_count,
        .id_header = arena_copy(&verifier->arena, id_header).ptr,
        .is_cleanup_policy_known = description.has_configs,
        .is_compacted = description.is_compacted,
        .earliest_row_time_ms = INT64_MAX,
        .scan = {.consumer = verifier->consumer, .topic = name},
    };
    HASH_ADD_KEYPTR(hh, verifier->topics_by_name, name, record->topic.len, topic);
    verifier->topics = (struct verified_topic **)memory_reallocate(
        (void *)verifier->topics, (verifier->topic_count + 1) * sizeof(struct verified_topic *));
    verifier->topics[verifier->topic_count++] = topic;
    return topic;
}

/* Stores the digest and the destination of `record` in `entry`. */
static bool fill_entry(struct verifier *verifier, const struct record *record, struct slice event_id,
                       struct expected_record *entry, struct error *error) {
    struct verified_topic *topic = find_or_add_topic(verifier, record, event_id, error);
    if (!topic) return false;
    struct record_digest digest = record_digest_compute(record, topic->id_header);
    entry->identity_hash = digest.identity_hash;
    entry->value_hash = digest.value_hash;
    entry->headers_hash = digest.headers_hash;
    entry->key_hash = digest.key_hash;
    entry->partition = record->has_partition ? record->partition : ANY_PARTITION;
    entry->topic_index = topic->index;
    entry->flags = digest.has_id_header ? EXPECTED_HAS_ID_HEADER : 0;
    if (entry->row_time_ms < topic->earliest_row_time_ms) topic->earliest_row_time_ms = entry->row_time_ms;
    if (topic->is_compacted) topic_history_track_key(&topic->history, digest.key_hash);
    if (!record->value.ptr) topic_history_add_tombstone(&topic->history, digest.key_hash, entry->row_time_ms);
    return true;
}

static bool add_row(struct table_pass *pass, struct change *change, struct error *error) {
    struct verifier *verifier = pass->verifier;
    if (!pass->relation || change->relation != pass->relation) begin_table(pass, change->relation);
    struct expected_record entry = {.row_time_ms = get_row_time_ms(pass, change), .table_index = pass->table_index};
    reset_mark_columns(pass, change);
    struct record_list records;
    enum poll_result result = processor_process_change(&pass->processor, change, &records, error);
    assert(result != POLL_PENDING);           /* Without a worker group, the processor blocks instead. */
    if (result == POLL_STALLED) return false; /* The schema registry is unavailable. */

    if (pass->is_reading_unpublished_rows || (result == POLL_DONE && records.count == 0)) {
        entry.flags = EXPECTED_FILTERED;
    } else if (result == POLL_FAILED) {
        entry.flags = EXPECTED_UNROUTABLE;
        /* The remaining annotations are reserved for dead letters. */
        if (verifier->annotation_count < MAX_REPORTED_DIFFERENCES)
            verifier_annotate_entry(verifier, verifier->expected.count, error->message, nullptr);
    } else if (!fill_entry(verifier, &records.records[0], records.event_id, &entry, error)) {
        return false;
    }
    if (!expected_records_add(&verifier->expected, entry, records.event_id)) return set_capacity_error(error);
    return true;
}

static bool add_reader_rows(struct table_pass *pass, struct snapshot_reader *reader, struct error *error) {
    struct verifier *verifier = pass->verifier;
    while (true) {
        struct change change;
        enum item_kind item = snapshot_reader_read_item(reader, &change, error);
        if (item == ITEM_END) return true;
        if (item != ITEM_CHANGE) return selection_add_where_hint(verifier->selection, error);
        if (!add_row(pass, &change, error)) return false;
        if (verifier->expected.count % PROGRESS_REPORT_INTERVAL != 0) continue;
        struct backlog backlog = {
            .label = "reading the table",
            .unit = BACKLOG_ROWS,
            .completed = verifier->expected.count,
            .total = snapshot_reader_get_size(reader).remaining_row_count,
        };
        verifier->report_progress(verifier->progress_context, backlog, backlog.completed);
    }
}

static bool add_rows(struct table_pass *pass, const struct row_filter *filter, struct error *error) {
    const struct database_client *database = &pass->verifier->database;
    struct snapshot_reader *reader =
        snapshot_reader_open_for_command(database->connection, &database->catalog, filter, error);
    if (!reader) return selection_add_where_hint(pass->verifier->selection, error);
    pass->relation = nullptr;
    bool ok = add_reader_rows(pass, reader, error);
    snapshot_reader_destroy(reader);
    return ok;
}

/* Selects the rows whose id is `target_id`. An id that is invalid for a table's id column is not in that table. */
static bool build_id_conditions(const struct verifier *verifier, struct string_list *conditions, struct error *error) {
    struct connection *connection = verifier->database.connection;
    const struct catalog *catalog = &verifier->database.catalog;
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        struct buffer condition = {};
        sql_append(&condition, SQL(" AND $1 = $2", sql_identifier(table->id_column), sql_text(verifier->target_id)));
        bool is_valid_id = connection_execute(
            connection, "look for the row",
            SQL("SELECT FROM $1 WHERE false$2", sql_fragment(table->sql_name), sql_buffer(&condition)), error);
        string_list_add(conditions, is_valid_id ? buffer_get_slice(&condition) : slice_from_string(" AND false"));
        buffer_free(&condition);
        if (!is_valid_id && !connection_has_sqlstate(connection, SQLSTATE_CLASS_DATA_EXCEPTION)) return false;
    }
    return true;
}

/* For `find`, when no published row has the id. The publication's row filter may exclude the row, or the row may have
 * been deleted while its event is still pending. */
static bool add_unpublished_or_absent_row(struct table_pass *pass, const struct row_filter *filter,
                                          struct error *error) {
    struct verifier *verifier = pass->verifier;
    struct catalog *catalog = &verifier->database.catalog;
    for (size_t i = 0; i < catalog->table_count; i++) {
        if (catalog->tables[i].row_filter) pass->is_reading_unpublished_rows = true;
        free(catalog->tables[i].row_filter);
        catalog->tables[i].row_filter = nullptr;
    }
    if (pass->is_reading_unpublished_rows && !add_rows(pass, filter, error)) return false;
    if (verifier->expected.count > 0) {
        verifier_annotate_entry(verifier, 0, "the publication's row filter excludes the row", nullptr);
        return true;
    }
    struct expected_record entry = {.flags = EXPECTED_NO_ROW};
    if (!expected_records_add(&verifier->expected, entry, slice_from_string(verifier->target_id)))
        return set_capacity_error(error);
    return true;
}

static bool run_pass(struct table_pass *pass, struct row_filter *filter, struct error *error) {
    struct verifier *verifier = pass->verifier;
    if (verifier->target_id) {
        if (!build_id_conditions(verifier, &filter->conditions, error)) return false;
    } else if (!selection_build_conditions(verifier->selection, &verifier->database, &filter->conditions, error)) {
        return false;
    }
    if (!load_mark_columns(pass, error)) return false;
    if (!add_rows(pass, filter, error)) return false;
    if (verifier->target_id && verifier->expected.count == 0) return add_unpublished_or_absent_row(pass, filter, error);
    return true;
}

bool verifier_read_rows(struct verifier *verifier, struct error *error) {
    struct processor_context processor_context;
    processor_context_init(&processor_context, verifier->config, nullptr);
    struct table_pass pass = {
        .verifier = verifier,
        .processor = processor_context.processor,
        .mark_columns = ARENA_NEW(&verifier->arena, struct mark_column *, verifier->database.catalog.table_count + 1),
    };
    struct row_filter filter = {.is_unordered = true};
    bool ok = run_pass(&pass, &filter, error);
    string_list_free(&filter.conditions);
    processor_context_free(&processor_context);
    if (ok) expected_records_build_indexes(&verifier->expected);
    return ok;
}
