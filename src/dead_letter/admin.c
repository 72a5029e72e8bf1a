#include "walrelay/dead_letter/admin.h"

#include "walrelay/base/arena.h"

#define READ_OPERATION "read the dead letters"
#define WRITE_OPERATION "update the dead letters"

/* A longer cell is printed whole, but does not widen its column. */
constexpr size_t MAX_COLUMN_WIDTH = 40;

/* The result of the list query. */
enum list_column { LIST_ID, LIST_KEY, LIST_PARKED_AT, LIST_QUEUED_COUNT, LIST_REASON, LIST_COLUMN_COUNT };

static const char *const LIST_HEADINGS[LIST_COLUMN_COUNT] = {
    [LIST_ID] = "ID",         [LIST_KEY] = "KEY", [LIST_PARKED_AT] = "PARKED", [LIST_QUEUED_COUNT] = "BEHIND",
    [LIST_REASON] = "REASON",
};

struct list_line {
    const char *cells[LIST_COLUMN_COUNT];
};

/* A dead letter or a park request. */
struct table_entry {
    uint64_t number;
    bool has_reason;
    bool is_park_request;
};

/* Like connection_query, and suggests the GRANT if a privilege is missing. */
static struct result *query_table(const struct dead_letter_table *table, const char *operation,
                                  struct sql_statement statement, struct error *error) {
    struct result *result = connection_query(table->connection, operation, statement, error);
    if (!result) dead_letter_table_add_grant_hint(table, error);
    return result;
}

/* Runs a statement that changes the table. `row_count` may be nullptr. */
static bool modify_table(const struct dead_letter_table *table, struct sql_statement statement, uint64_t *row_count,
                         struct error *error) {
    struct result *result = query_table(table, WRITE_OPERATION, statement, error);
    if (!result) return false;
    if (row_count) *row_count = result_get_affected_row_count(result);
    result_destroy(result);
    return true;
}

static bool set_not_found_error(const struct dead_letter_table *table, const char *id, struct error *error) {
    error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" has no dead letter %s", table->slot, id);
    return error_set_hint(error, "See `walrelay dead-letters list`, with the relay's --database and --slot.");
}

/* The first column of `matches` is the dead letter's number. */
static void set_ambiguous_id_error(const struct result *matches, const char *id, struct error *error) {
    struct buffer numbers = {};
    for (int row = 0; row < result_get_row_count(matches); row++)
        buffer_printf(&numbers, "%s#%s", row > 0 ? ", " : "", result_get_string(matches, row, 0));
    error_set(error, ERROR_ACTION_REQUIRED, "%d dead letters have the id %s", result_get_row_count(matches), id);
    error_set_hint(error, "Select one by its number, which a shell needs in quotes: %s.", buffer_get_string(&numbers));
    buffer_free(&numbers);
}

/* Fails unless `id` identifies exactly one entry. */
static bool find_entry(const struct dead_letter_table *table, const char *id, struct table_entry *entry,
                       struct error *error) {
    enum { NUMBER, HAS_REASON, IS_PARK_REQUEST };
    *entry = (struct table_entry){};
    if (!dead_letter_table_exists(table)) return set_not_found_error(table, id, error);
    struct result *matches =
        query_table(table, READ_OPERATION,
                    SQL("SELECT number, reason IS NOT NULL, commit_lsn IS NULL FROM $1"
                        " WHERE slot = $2 AND $3::text IN (event_id, '#' || number) ORDER BY number",
                        sql_buffer(&table->sql_name), sql_text(table->slot), sql_text(id)),
                    error);
    if (!matches) return false;
    int match_count = result_get_row_count(matches);
    if (match_count == 0)
        set_not_found_error(table, id, error);
    else if (match_count > 1)
        set_ambiguous_id_error(matches, id, error);
    else
        *entry = (struct table_entry){
            .number = result_get_u64(matches, 0, NUMBER),
            .has_reason = result_get_bool(matches, 0, HAS_REASON),
            .is_park_request = result_get_bool(matches, 0, IS_PARK_REQUEST),
        };
    result_destroy(matches);
    return match_count == 1;
}

static const char *format_cell(struct arena *arena, const struct result *result, int row, int column) {
    struct buffer key = {};
    struct slice value =
        column == LIST_KEY ? result_get_bytea(result, row, column, &key) : result_get_slice(result, row, column);
    struct buffer text = {};
    buffer_append_printable(&text, value.ptr ? value : slice_from_string("-"));
    buffer_free(&key);
    return arena_move_buffer(arena, &text);
}

static void append_aligned_lines(struct buffer *text, const struct list_line *lines, size_t line_count) {
    size_t widths[LIST_COLUMN_COUNT] = {};
    for (size_t i = 0; i < line_count; i++)
        for (int column = 0; column < LIST_REASON; column++)
            widths[column] = max_u64(widths[column], min_u64(strlen(lines[i].cells[column]), MAX_COLUMN_WIDTH));
    for (size_t i = 0; i < line_count; i++) {
        for (int column = 0; column < LIST_REASON; column++)
            buffer_printf(text, "%-*s  ", (int)widths[column], lines[i].cells[column]);
        buffer_printf(text, "%s\n", lines[i].cells[LIST_REASON]);
    }
}

static void append_list(struct buffer *text, const struct result *result) {
    struct arena arena = {};
    int row_count = result_get_row_count(result);
    size_t line_count = (size_t)row_count + 1;
    struct list_line *lines = ARENA_NEW(&arena, struct list_line, line_count);
    for (int column = 0; column < LIST_COLUMN_COUNT; column++) {
        lines[0].cells[column] = LIST_HEADINGS[column];
        for (int row = 0; row < row_count; row++)
            lines[row + 1].cells[column] = format_cell(&arena, result, row, column);
    }
    append_aligned_lines(text, lines, line_count);
    arena_free(&arena);
}

bool dead_letter_admin_list(const struct dead_letter_table *table, struct buffer *text, struct error *error) {
    if (!dead_letter_table_exists(table)) return true;
    struct result *result = query_table(
        table, READ_OPERATION,
        SQL("SELECT coalesce(event_id, '#' || number), event_key,"
            " to_char(parked_at, 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"'),"
            " CASE WHEN event_key IS NULL THEN 0 ELSE queue_length - queue_index END,"
            " CASE WHEN commit_lsn IS NULL THEN 'to be parked when the relay is blocked on it'"
            "  WHEN reason IS NULL THEN 'due: the relay will send it'"
            "  WHEN retry THEN 'to be retried: ' || reason ELSE reason END"
            " FROM (SELECT number, event_id, event_key, parked_at, commit_lsn, ordinal, reason, retry,"
            "  row_number() OVER (key ORDER BY commit_lsn, ordinal) AS queue_index, count(*) OVER key AS queue_length"
            "  FROM $1 WHERE slot = $2 WINDOW key AS (PARTITION BY event_key)) dead_letters"
            " WHERE reason IS NOT NULL OR queue_index = 1 OR commit_lsn IS NULL ORDER BY commit_lsn, ordinal, number",
            sql_buffer(&table->sql_name), sql_text(table->slot)),
        error);
    if (!result) return false;
    if (result_get_row_count(result) > 0) append_list(text, result);
    result_destroy(result);
    return true;
}

bool dead_letter_admin_show(const struct dead_letter_table *table, const char *id, struct buffer *json,
                            struct error *error) {
    struct table_entry entry;
    if (!find_entry(table, id, &entry, error)) return false;
    struct result *result =
        query_table(table, READ_OPERATION,
                    SQL("SELECT jsonb_pretty(jsonb_build_object('number', number, 'id', event_id,"
                        " 'table', array_to_string(source, '.'), 'commit_lsn', commit_lsn, 'ordinal', ordinal,"
                        " 'parked_at', parked_at, 'retry', retry, 'row', data, 'reason', CASE WHEN commit_lsn IS NULL"
                        " THEN 'not parked yet' ELSE coalesce(reason, 'waits behind an earlier event of its key') END))"
                        " FROM $1 WHERE number = $2",
                        sql_buffer(&table->sql_name), sql_integer(entry.number)),
                    error);
    if (!result) return false;
    if (result_get_row_count(result) > 0) buffer_printf(json, "%s\n", result_get_string(result, 0, 0));
    result_destroy(result);
    return true;
}

bool dead_letter_admin_count(const struct dead_letter_table *table, uint64_t *count, struct error *error) {
    *count = 0;
    if (!dead_letter_table_exists(table)) return true;
    if (connection_query_u64(table->connection, READ_OPERATION,
                             SQL("SELECT count(*) FROM $1 WHERE slot = $2 AND commit_lsn IS NOT NULL",
                                 sql_buffer(&table->sql_name), sql_text(table->slot)),
                             count, error))
        return true;
    return dead_letter_table_add_grant_hint(table, error);
}

static bool check_retryable(const struct table_entry *entry, const char *id, struct error *error) {
    if (entry->is_park_request) {
        error_set(error, ERROR_ACTION_REQUIRED, "event %s is not parked yet", id);
        return error_set_hint(error, "`walrelay dead-letters discard` withdraws the request to park it.");
    }
    if (entry->has_reason) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "event %s only waits behind an earlier event of its key", id);
    return error_set_hint(error,
                          "Retry or discard the earlier event, which `walrelay dead-letters list` shows; event %s is "
                          "then sent after it.",
                          id);
}

bool dead_letter_admin_request_retry(const struct dead_letter_table *table, const char *id, uint64_t *flagged_count,
                                     struct error *error) {
    *flagged_count = 0;
    struct table_entry entry = {}; /* Number 0 selects every dead letter. */
    if (id) {
        if (!find_entry(table, id, &entry, error)) return false;
        if (!check_retryable(&entry, id, error)) return false;
    }
    if (!dead_letter_table_exists(table)) return true;
    return modify_table(table,
                        SQL("UPDATE $1 SET retry = true WHERE slot = $2 AND reason IS NOT NULL AND $3 IN (0, number)",
                            sql_buffer(&table->sql_name), sql_text(table->slot), sql_integer(entry.number)),
                        flagged_count, error);
}

bool dead_letter_admin_discard(const struct dead_letter_table *table, const char *id, struct error *error) {
    struct table_entry entry;
    if (!find_entry(table, id, &entry, error)) return false;
    return modify_table(
        table, SQL("DELETE FROM $1 WHERE number = $2", sql_buffer(&table->sql_name), sql_integer(entry.number)),
        nullptr, error);
}

bool dead_letter_admin_request_park(const struct dead_letter_table *table, const char *id, struct error *error) {
    return modify_table(
        table,
        SQL("INSERT INTO $1 (slot, event_id) SELECT $2::text, $3::text"
            " WHERE NOT EXISTS (SELECT FROM $1 WHERE slot = $2 AND commit_lsn IS NULL AND event_id = $3)",
            sql_buffer(&table->sql_name), sql_text(table->slot), sql_text(id)),
        nullptr, error);
}

bool dead_letter_admin_query_request_open(const struct dead_letter_table *table, const char *id, bool *is_open,
                                          struct error *error) {
    *is_open = false;
    return connection_query_exists(table->connection, READ_OPERATION,
                                   SQL("SELECT FROM $1 WHERE slot = $2 AND commit_lsn IS NULL AND event_id = $3",
                                       sql_buffer(&table->sql_name), sql_text(table->slot), sql_text(id)),
                                   is_open, error);
}

bool dead_letter_admin_withdraw_redundant_request(const struct dead_letter_table *table, const char *id,
                                                  bool *is_withdrawn, struct error *error) {
    uint64_t deleted_count;
    if (!modify_table(table,
                      SQL("DELETE FROM $1 request WHERE slot = $2 AND commit_lsn IS NULL AND event_id = $3"
                          " AND EXISTS (SELECT FROM $1"
                          "  WHERE slot = request.slot AND commit_lsn IS NOT NULL AND event_id = request.event_id)",
                          sql_buffer(&table->sql_name), sql_text(table->slot), sql_text(id)),
                      &deleted_count, error))
        return false;
    *is_withdrawn = deleted_count > 0;
    return true;
}
