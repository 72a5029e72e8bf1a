#include "queries.h"

#include <stdlib.h>

#define READ_OPERATION "read the dead letters"

/* A dead letter must be on disk before the slot advances past its event, whatever the role's own setting is. */
#define SYNCHRONOUS_COMMIT_SQL "SET LOCAL synchronous_commit = on;"

/* Beyond the ordinal of any change in a transaction. */
constexpr uint64_t MIN_TABLE_ROW_ORDINAL = UINT64_C(1) << 40;
constexpr uint64_t MAX_FETCHED_DEAD_LETTERS = 1'000;
constexpr uint64_t MAX_FETCHED_BYTES = 4 << 20;

/* Appends the event's values and its column types, each as an array of [column name, text] pairs. */
static void append_column_arrays(struct buffer *sql, const struct change *change) {
    const struct relation *relation = change->relation;
    buffer_append_string(sql, "ARRAY[");
    for (size_t i = 0; i < relation->column_count; i++) {
        if (i > 0) buffer_append_char(sql, ',');
        sql_append(sql, SQL("[$1, $2]", sql_text(relation->columns[i].name), sql_text_slice(change->after.values[i])));
    }
    buffer_append_string(sql, "]::text[], ARRAY[");
    struct buffer type = {};
    for (size_t i = 0; i < relation->column_count; i++) {
        column_serialize_type(&relation->columns[i], &type);
        if (i > 0) buffer_append_char(sql, ',');
        sql_append(sql, SQL("[$1, $2]", sql_text(relation->columns[i].name), sql_text(buffer_get_string(&type))));
    }
    buffer_free(&type);
    buffer_append_string(sql, "]::text[]");
}

/* Appends the VALUES row of the event whose number in its batch, from 1, is `batch_index`. */
static void append_event_row(struct buffer *sql, size_t batch_index, const struct event *event) {
    const struct relation *relation = event->change.relation;
    struct stored_position position = position_to_stored(event->change.position);
    sql_append(sql, SQL("($1, $2, $3, $4, $5, ARRAY[$6, $7], $8, $9, ", sql_integer(batch_index),
                        sql_lsn(position.commit_lsn), sql_integer(position.ordinal), sql_text_slice(event->id),
                        sql_bytea(event->order_key), sql_text(relation->schema), sql_text(relation->name),
                        sql_integer(event->size_bytes), sql_text(event->error ? event->error->message : nullptr)));
    append_column_arrays(sql, &event->change);
    buffer_append_char(sql, ')');
}

bool dead_letters_insert(const struct dead_letter_table *table, const struct event *const *events, size_t event_count,
                         uint64_t *new_reason_count, struct error *error) {
    struct buffer rows = {};
    for (size_t i = 0; i < event_count; i++) {
        if (i > 0) buffer_append_char(&rows, ',');
        append_event_row(&rows, i + 1, events[i]);
    }
    /* A row that was read from a table has LSN 0/0 and no stable position. It is stored after the whole transaction of
     * the newest dead letter, since the slot may still hold later events of that transaction, whose positions must stay
     * free. A copy from an earlier attempt is recognised by its contents. */
    bool ok = connection_query_u64(
        table->connection, "park an event",
        SQL(SYNCHRONOUS_COMMIT_SQL
            "WITH new (batch_index, lsn, n, id, key, source, bytes, reason, data, types) AS (VALUES $1),"
            " newest AS (SELECT commit_lsn, ordinal FROM $2 WHERE slot = $3 AND commit_lsn IS NOT NULL"
            "  ORDER BY commit_lsn DESC, ordinal DESC LIMIT 1),"
            " fulfilled_requests AS (DELETE FROM $2 WHERE slot = $3 AND commit_lsn IS NULL"
            "  AND event_id IN (SELECT coalesce(id, 'NULL') FROM new)),"
            " parked AS (INSERT INTO $2"
            "  (slot, commit_lsn, ordinal, event_id, event_key, source, bytes, reason, data, types)"
            "  SELECT $3, coalesce(nullif(lsn, '0/0'), commit_lsn, '0/0'),"
            "   CASE WHEN lsn <> '0/0' THEN n WHEN commit_lsn > '0/0' THEN greatest(ordinal, $4) + batch_index"
            "    ELSE coalesce(ordinal, 0) + batch_index END,"
            "   id, key, source, bytes, reason, jsonb_object(data), jsonb_object(types)"
            "  FROM new LEFT JOIN newest ON true"
            "  WHERE lsn <> '0/0' OR NOT EXISTS (SELECT FROM $2 old WHERE old.slot = $3 AND old.event_id = new.id"
            "   AND old.source = new.source AND old.data = jsonb_object(new.data))"
            "  ORDER BY batch_index ON CONFLICT (slot, commit_lsn, ordinal) DO NOTHING RETURNING reason)"
            " SELECT count(reason) FROM parked",
            sql_buffer(&rows), sql_buffer(&table->sql_name), sql_text(table->slot), sql_integer(MIN_TABLE_ROW_ORDINAL)),
        new_reason_count, error);
    buffer_free(&rows);
    if (!ok) return dead_letter_table_add_grant_hint(table, error);
    return true;
}

bool dead_letters_apply_results(const struct dead_letter_table *table, const struct redelivery_result *results,
                                size_t result_count, struct error *error) {
    struct buffer rows = {};
    for (size_t i = 0; i < result_count; i++) {
        if (i > 0) buffer_append_char(&rows, ',');
        sql_append(&rows, SQL("($1, $2, $3)", sql_integer(results[i].number), sql_bool(results[i].is_delivered),
                              sql_text(results[i].error ? results[i].error->message : nullptr)));
    }
    bool ok = connection_execute(table->connection, "update the dead letters",
                                 SQL(SYNCHRONOUS_COMMIT_SQL
                                     "WITH outcome (n, delivered, new_reason) AS (VALUES $1),"
                                     " sent AS (DELETE FROM $2 USING outcome WHERE number = n AND delivered)"
                                     " UPDATE $2 SET reason = new_reason, retry = false FROM outcome"
                                     " WHERE number = n AND NOT delivered AND new_reason IS NOT NULL",
                                     sql_buffer(&rows), sql_buffer(&table->sql_name)),
                                 error);
    buffer_free(&rows);
    if (!ok) return dead_letter_table_add_grant_hint(table, error);
    return true;
}

bool dead_letters_query_summary(const struct dead_letter_table *table, struct slice blocked_id,
                                struct position blocked_position, struct dead_letter_summary *summary,
                                struct error *error) {
    enum { REASON_COUNT, HAS_DUE_RETRY, IS_PARKING_REQUESTED };
    struct stored_position position = position_to_stored(blocked_position);
    bool is_blocked = position.commit_lsn != 0 || position.ordinal != 0;
    /* A dead letter that is flagged for a retry is not due while an earlier one of its key is not flagged: reporting it
     * would interrupt the stream at every poll and send nothing. An event that was parked on request, and is read again
     * after a crash, needs no second request. */
    struct result *result = connection_query(
        table->connection, READ_OPERATION,
        SQL("WITH reasons AS NOT MATERIALIZED (SELECT * FROM $1 WHERE slot = $2 AND reason IS NOT NULL)"
            " SELECT count(*), bool_or(retry) AND EXISTS (SELECT FROM (SELECT retry, event_key,"
            "  row_number() OVER (PARTITION BY event_key ORDER BY commit_lsn, ordinal) AS queue_index FROM reasons)"
            "  queues WHERE retry AND (queue_index = 1 OR event_key IS NULL)),"
            " $3 AND EXISTS (SELECT FROM $1 WHERE slot = $2 AND (commit_lsn IS NULL AND"
            "  event_id = coalesce($4::text, 'NULL') OR (commit_lsn, ordinal) = (nullif($5, '0/0'), $6)))"
            " FROM reasons",
            sql_buffer(&table->sql_name), sql_text(table->slot), sql_bool(is_blocked), sql_text_slice(blocked_id),
            sql_lsn(position.commit_lsn), sql_integer(position.ordinal)),
        error);
    if (!result) return dead_letter_table_add_grant_hint(table, error);
    *summary = (struct dead_letter_summary){
        .reason_count = result_get_u64(result, 0, REASON_COUNT),
        .has_due_retry = result_get_bool(result, 0, HAS_DUE_RETRY),
        .is_parking_requested = result_get_bool(result, 0, IS_PARKING_REQUESTED),
    };
    result_destroy(result);
    return true;
}

/* The result of dead_letters_fetch_due, which has a row for each column of each dead letter. */
enum due_column {
    DUE_NUMBER,
    DUE_COMMIT_LSN,
    DUE_ORDINAL,
    DUE_HAS_REASON,
    DUE_SCHEMA,
    DUE_TABLE,
    DUE_COLUMN_NAME,
    DUE_COLUMN_TYPE,
    DUE_COLUMN_VALUE,
};

bool dead_letters_fetch_due(const struct dead_letter_table *table, struct dead_letter_cursor *cursor,
                            struct error *error) {
    cursor->result = connection_query(
        table->connection, READ_OPERATION,
        SQL("WITH blocking AS MATERIALIZED (SELECT event_key, commit_lsn, ordinal FROM $1"
            " WHERE slot = $2 AND reason IS NOT NULL AND NOT retry),"
            " due AS (SELECT *, sum(bytes) OVER (ORDER BY commit_lsn, ordinal) - bytes AS preceding_bytes"
            "  FROM (SELECT * FROM $1 l WHERE slot = $2 AND commit_lsn IS NOT NULL AND (reason IS NULL OR retry)"
            "   AND NOT EXISTS (SELECT FROM blocking WHERE blocking.event_key = l.event_key"
            "    AND (blocking.commit_lsn, blocking.ordinal) < (l.commit_lsn, l.ordinal))"
            "  ORDER BY commit_lsn, ordinal LIMIT $3) oldest)"
            " SELECT number, commit_lsn, ordinal, reason IS NOT NULL, source[1], source[2], key, types ->> key, value"
            " FROM due, jsonb_each_text(data) WHERE preceding_bytes < $4 ORDER BY commit_lsn, ordinal",
            sql_buffer(&table->sql_name), sql_text(table->slot), sql_integer(MAX_FETCHED_DEAD_LETTERS),
            sql_integer(MAX_FETCHED_BYTES)),
        error);
    if (!cursor->result) return dead_letter_table_add_grant_hint(table, error);
    return true;
}

bool dead_letter_cursor_next_due(struct dead_letter_cursor *cursor, struct dead_letter *dead_letter) {
    const struct result *result = cursor->result;
    int row_count = result_get_row_count(result);
    int first_row = cursor->next_row;
    if (first_row >= row_count) return false;
    uint64_t number = result_get_u64(result, first_row, DUE_NUMBER);
    int end_row = first_row + 1;
    while (end_row < row_count && result_get_u64(result, end_row, DUE_NUMBER) == number) end_row++;
    cursor->next_row = end_row;

    relation_release(cursor->relation);
    cursor->relation = relation_create(result_get_string(result, first_row, DUE_SCHEMA),
                                       result_get_string(result, first_row, DUE_TABLE));
    cursor->values = memory_reallocate(cursor->values, (size_t)(end_row - first_row) * sizeof *cursor->values);
    for (int row = first_row; row < end_row; row++) {
        struct column *column =
            relation_add_column(cursor->relation, result_get_string(result, row, DUE_COLUMN_NAME), TYPE_TEXT);
        column_deserialize_type(column, result_get_string(result, row, DUE_COLUMN_TYPE));
        cursor->values[row - first_row] = result_get_slice(result, row, DUE_COLUMN_VALUE);
    }
    struct stored_position position = {
        .commit_lsn = result_get_lsn(result, first_row, DUE_COMMIT_LSN),
        .ordinal = result_get_u64(result, first_row, DUE_ORDINAL),
    };
    *dead_letter = (struct dead_letter){
        .number = number,
        .change = change_from_dead_letter(cursor->relation, cursor->values, position),
        .has_reason = result_get_bool(result, first_row, DUE_HAS_REASON),
    };
    return true;
}

/* The result of dead_letters_fetch_keys. */
enum key_query_column { KEY_BYTES, KEY_COMMIT_LSN, KEY_ORDINAL };

bool dead_letters_fetch_keys(const struct dead_letter_table *table, struct dead_letter_cursor *cursor,
                             struct error *error) {
    cursor->result = connection_query(table->connection, READ_OPERATION,
                                      SQL("SELECT DISTINCT ON (event_key) event_key, commit_lsn, ordinal FROM $1"
                                          " WHERE slot = $2 AND commit_lsn IS NOT NULL ORDER BY 1, 2, 3",
                                          sql_buffer(&table->sql_name), sql_text(table->slot)),
                                      error);
    if (!cursor->result) return dead_letter_table_add_grant_hint(table, error);
    return true;
}

bool dead_letter_cursor_next_key(struct dead_letter_cursor *cursor, struct slice *key,
                                 struct position *oldest_position) {
    if (cursor->next_row >= result_get_row_count(cursor->result)) return false;
    int row = cursor->next_row++;
    *key = result_get_bytea(cursor->result, row, KEY_BYTES, &cursor->key);
    *oldest_position = position_from_stored((struct stored_position){
        .commit_lsn = result_get_lsn(cursor->result, row, KEY_COMMIT_LSN),
        .ordinal = result_get_u64(cursor->result, row, KEY_ORDINAL),
    });
    return true;
}

void dead_letter_cursor_free(struct dead_letter_cursor *cursor) {
    result_destroy(cursor->result);
    relation_release(cursor->relation);
    free(cursor->values);
    buffer_free(&cursor->key);
    *cursor = (struct dead_letter_cursor){};
}
