#include "walrelay/snapshot/key_list.h"

#include "walrelay/snapshot/sort_key.h"

constexpr uint64_t FETCH_KEY_COUNT = 8192;

static struct sql_argument get_cursor_number(const struct table_session *session) {
    return sql_integer(session->query.table->oid);
}

static void copy_key(const struct result *keys, const struct row_query *query, int index, struct buffer *key) {
    buffer_reset(key);
    int field_count = (int)row_query_get_key_field_count(query);
    for (int field = 0; field < field_count; field++) sort_key_append_field(key, result_get_slice(keys, index, field));
}

/* The server fills the cursor when the statement's transaction commits. */
static bool declare_cursor(struct table_session *session, const struct key_selection *selection, struct error *error) {
    struct buffer sql = {};
    /* A sort with a limit needs no temporary file if that many keys fit in work_mem. */
    if (selection->limit == KEY_LIMIT_FIRST) buffer_append_string(&sql, "SET LOCAL work_mem = '128MB'; ");
    sql_append(&sql, SQL("SET LOCAL cursor_tuple_fraction = 1; DECLARE snapshot_keys_$1 SCROLL CURSOR WITH HOLD FOR ",
                         get_cursor_number(session)));
    row_query_append_keys(&sql, &session->query, selection);
    struct result *result = table_session_query(session, &sql, error);
    buffer_free(&sql);
    bool ok = result != nullptr;
    result_destroy(result);
    return ok;
}

bool key_list_open(struct key_list *list, struct table_session *session, const struct key_selection *selection,
                   struct error *error) {
    if (!declare_cursor(session, selection, error)) return false;
    struct sql_argument number = get_cursor_number(session);
    struct result *result =
        connection_query(session->connection, SNAPSHOT_OPERATION,
                         SQL("SET LOCAL statement_timeout = 0; MOVE FORWARD ALL IN snapshot_keys_$1", number), error);
    if (!result) return false;
    list->key_count = result_get_affected_row_count(result);
    result_destroy(result);
    if (list->key_count == 0) return true;

    result = connection_query(session->connection, SNAPSHOT_OPERATION, SQL("FETCH PRIOR FROM snapshot_keys_$1", number),
                              error);
    if (!result) return false;
    if (result_get_row_count(result) > 0) copy_key(result, &session->query, 0, &list->last_key);
    result_destroy(result);
    return true;
}

static bool fetch_keys(struct key_list *list, struct table_session *session, struct error *error) {
    result_destroy(list->fetched_keys);
    list->next_index = 0;
    struct sql_argument number = get_cursor_number(session);
    struct sql_argument count = sql_integer(FETCH_KEY_COUNT);
    list->fetched_keys =
        connection_query(session->connection, SNAPSHOT_OPERATION,
                         list->fetched_count == 0
                             ? SQL("MOVE ABSOLUTE 0 IN snapshot_keys_$1; FETCH $2 FROM snapshot_keys_$1", number, count)
                             : SQL("FETCH $2 FROM snapshot_keys_$1", number, count),
                         error);
    if (!list->fetched_keys) return false;
    int fetched_count = result_get_row_count(list->fetched_keys);
    if (fetched_count == 0)
        return error_set(error, ERROR_TRANSIENT, "cannot " SNAPSHOT_OPERATION ": its cursor ended early");
    list->fetched_count += (uint64_t)fetched_count;
    return true;
}

bool key_list_peek_keys(struct key_list *list, struct table_session *session, uint64_t max_count, struct key_span *span,
                        struct error *error) {
    bool is_consumed = list->next_index == result_get_row_count(list->fetched_keys);
    if (is_consumed && list->fetched_count < list->key_count && !fetch_keys(list, session, error)) return false;
    uint64_t available_count = (uint64_t)(result_get_row_count(list->fetched_keys) - list->next_index);
    *span = (struct key_span){
        .keys = list->fetched_keys,
        .start = list->next_index,
        .end = list->next_index + (int)min_u64(available_count, max_count),
    };
    return true;
}

void key_list_copy_key(const struct key_list *list, const struct row_query *query, int index, struct buffer *key) {
    copy_key(list->fetched_keys, query, index, key);
}

bool key_list_close(struct key_list *list, struct table_session *session, struct error *error) {
    key_list_free(list);
    return connection_execute(session->connection, SNAPSHOT_OPERATION,
                              SQL("CLOSE snapshot_keys_$1", get_cursor_number(session)), error);
}

void key_list_free(struct key_list *list) {
    result_destroy(list->fetched_keys);
    buffer_free(&list->last_key);
    *list = (struct key_list){};
}
