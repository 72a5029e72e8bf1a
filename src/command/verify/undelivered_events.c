#include "undelivered_events.h"

#include <stdlib.h>

#include "walrelay/outbox/mark_plan.h"
#include "walrelay/pgoutput/parser.h"
#include "walrelay/postgres/slot_peek.h"
#include "walrelay/record/relation_plan.h"

#define LIST_OPERATION "list the undelivered events"

/* A table that a pgoutput Relation message has described. */
struct decoded_relation {
    struct relation *relation;
    int id_column_index; /* negative when the table has no id column */
    struct decoded_relation *next;
};

struct slot_reader {
    const struct database_client *database;
    struct undelivered_visitor visitor;
    struct decoded_relation *relations; /* the latest description first */
    struct pgoutput_tuple_storage tuples;
};

static int find_id_column(const struct database_client *database, const struct relation *relation) {
    int column_index = relation_plan_find_identity_columns(database->config->record, relation).id;
    /* The predicates of a connector file may match a partitioned table only by the name of its root. */
    for (size_t i = 0; column_index < 0 && i < database->catalog.table_count; i++) {
        const struct outbox_table *table = &database->catalog.tables[i];
        if (table->is_published_by_partition) column_index = relation_find_column(relation, table->id_column);
    }
    return column_index;
}

/* Takes ownership of the caller's reference to `relation`. */
static void add_relation(struct slot_reader *reader, struct relation *relation) {
    struct decoded_relation *decoded = memory_allocate(1, sizeof *decoded);
    *decoded = (struct decoded_relation){
        .relation = relation,
        .id_column_index = find_id_column(reader->database, relation),
        .next = reader->relations,
    };
    reader->relations = decoded;
}

static void visit_insert(const struct slot_reader *reader, const struct pgoutput_message *message) {
    const struct decoded_relation *decoded = reader->relations;
    while (decoded && decoded->relation->oid != message->row.relation_oid) decoded = decoded->next;
    if (!decoded || decoded->id_column_index < 0) return;
    if ((size_t)decoded->id_column_index >= message->row.column_count) return;
    struct undelivered_event event = {
        .schema = decoded->relation->schema,
        .table = decoded->relation->name,
        .id = message->row.after.values[decoded->id_column_index],
    };
    reader->visitor.visit_event(reader->visitor.self, &event);
}

static bool handle_message(void *context, struct slice data, struct error *error) {
    struct slot_reader *reader = context;
    struct pgoutput_message message;
    if (!pgoutput_parse_message(data, &reader->tuples, &message, error)) return false;
    if (message.kind == PGOUTPUT_RELATION) add_relation(reader, message.relation);
    if (message.kind == PGOUTPUT_INSERT) visit_insert(reader, &message);
    return true;
}

bool undelivered_events_visit_unconfirmed(const struct database_client *database, uint64_t end_lsn,
                                          struct undelivered_visitor visitor, struct error *error) {
    struct slot_reader reader = {.database = database, .visitor = visitor};
    bool ok = slot_peek_read_inserts(database->connection, database->slot_name, database->config->capture->publication,
                                     end_lsn, handle_message, &reader, error);
    while (reader.relations) {
        struct decoded_relation *decoded = reader.relations;
        reader.relations = decoded->next;
        relation_release(decoded->relation);
        free(decoded);
    }
    return ok;
}

static bool handle_event_row(void *context, const struct result *row, struct error *) {
    enum { COLUMN_SCHEMA, COLUMN_TABLE, COLUMN_ID, COLUMN_REASON, COLUMN_BLOCKING_ID };
    const struct undelivered_visitor *visitor = context;
    struct undelivered_event event = {
        .schema = result_get_string(row, 0, COLUMN_SCHEMA),
        .table = result_get_string(row, 0, COLUMN_TABLE),
        .id = result_get_slice(row, 0, COLUMN_ID),
        .reason = result_get_slice(row, 0, COLUMN_REASON).ptr,
        .blocking_event_id = result_get_slice(row, 0, COLUMN_BLOCKING_ID).ptr,
    };
    visitor->visit_event(visitor->self, &event);
    return true;
}

/* `query` must return the columns that handle_event_row reads. */
static bool visit_query_rows(struct connection *connection, struct sql_statement query,
                             struct undelivered_visitor visitor, struct error *error) {
    struct row_handler handler = {.handle_row = handle_event_row, .context = &visitor};
    return connection_stream_rows(connection, LIST_OPERATION, query, &handler, error);
}

static bool visit_unmarked_rows(const struct database_client *database, const struct outbox_table *table,
                                struct undelivered_visitor visitor, struct error *error) {
    struct mark_plan plan;
    bool ok = mark_plan_load(database->connection, database->config->marks, table->sql_name, &plan, error);
    if (ok && plan.table) {
        struct buffer condition = {};
        row_condition_append(&condition, &(struct row_condition){.plan = &plan, .state = ROW_UNMARKED});
        ok = visit_query_rows(database->connection,
                              SQL("SELECT $1::text, $2::text, $3, NULL, NULL FROM $4 WHERE true$5",
                                  sql_text(table->all_columns->schema), sql_text(table->all_columns->name),
                                  sql_identifier(table->id_column), sql_fragment(table->sql_name),
                                  sql_buffer(&condition)),
                              visitor, error);
        buffer_free(&condition);
    }
    mark_plan_free(&plan);
    return ok;
}

bool undelivered_events_visit_unmarked(const struct database_client *database, struct undelivered_visitor visitor,
                                       struct error *error) {
    for (size_t i = 0; i < database->catalog.table_count; i++)
        if (!visit_unmarked_rows(database, &database->catalog.tables[i], visitor, error)) return false;
    return true;
}

static bool visit_dead_letter_rows(const struct dead_letter_table *table, const char *event_id,
                                   struct undelivered_visitor visitor, struct error *error) {
    struct sql_statement query =
        SQL("SELECT source[1], source[2], event_id, coalesce(reason, CASE WHEN is_queued THEN first_reason END),"
            " CASE WHEN is_queued AND reason IS NULL THEN first_id END FROM (SELECT source, event_id, reason,"
            "  event_key IS NOT NULL AND row_number() OVER same_key > 1 AS is_queued,"
            "  first_value(coalesce(event_id, '#' || number)) OVER same_key AS first_id,"
            "  first_value(reason) OVER same_key AS first_reason FROM $1 WHERE slot = $2 AND commit_lsn IS NOT NULL"
            "  WINDOW same_key AS (PARTITION BY event_key ORDER BY commit_lsn, ordinal)) dead_letters"
            " WHERE $3::text IS NULL OR event_id = $3",
            sql_buffer(&table->sql_name), sql_text(table->slot), sql_text(event_id));
    if (visit_query_rows(table->connection, query, visitor, error)) return true;
    return dead_letter_table_add_grant_hint(table, error);
}

bool undelivered_events_visit_dead_letters(const struct database_client *database, const char *event_id,
                                           struct undelivered_visitor visitor, struct error *error) {
    struct dead_letter_table table = {
        .connection = database->connection,
        .slot = database->slot_name,
        .publication = database->config->capture->publication,
    };
    bool ok = dead_letter_table_find(&table, nullptr, error);
    if (ok && dead_letter_table_exists(&table)) ok = visit_dead_letter_rows(&table, event_id, visitor, error);
    dead_letter_table_free(&table);
    return ok;
}
