#include "walrelay/source/row_rereader.h"

#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/record/relation_plan.h"
#include "walrelay/snapshot/row_query.h"

/* Reads up to two rows, which is enough to tell whether `id` identifies one. */
static struct result *query_rows(struct connection *connection, const struct relation *relation, const char *id_column,
                                 const char *id, struct error *error) {
    struct buffer columns = {};
    row_query_append_columns(&columns, relation);
    struct result *result = connection_query(
        connection, "read the table",
        SQL("SELECT $1 FROM $2.$3 WHERE $4 $5 $6 LIMIT 2", sql_buffer(&columns), sql_identifier(relation->schema),
            sql_identifier(relation->name), sql_identifier(id_column), sql_fragment(id ? "=" : "IS"), sql_text(id)),
        error);
    buffer_free(&columns);
    return result;
}

static void store_rows(const struct result *result, const struct relation *relation, struct row_batch *rows) {
    row_batch_reset(rows, relation);
    struct slice *values = memory_allocate(relation->column_count, sizeof *values);
    for (int row = 0; row < result_get_row_count(result); row++) {
        for (size_t i = 0; i < relation->column_count; i++) values[i] = result_get_slice(result, row, (int)i + 1);
        row_batch_append_row(rows, (struct slice){}, (uint32_t)result_get_u64(result, row, 0), values);
    }
    free(values);
}

static bool read_rows(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct row_rereader *rereader = context;
    const struct relation *relation = rereader->relation;
    int id_index = relation_plan_find_identity_columns(rereader->record_config, relation).id;
    if (id_index < 0)
        return error_set(error, ERROR_ACTION_REQUIRED, "table %s.%s has no id column", relation->schema,
                         relation->name);
    struct connection *connection = auxiliary_connection_acquire(rereader->auxiliary, error);
    if (!connection) return false;
    struct result *result = query_rows(connection, relation, relation->columns[id_index].name, rereader->id, error);
    if (!result) return false;
    store_rows(result, relation, &rereader->rows);
    result_destroy(result);
    return true;
}

enum poll_result row_rereader_poll_row(struct row_rereader *rereader, const struct change *original,
                                       struct slice event_id, struct change *current) {
    if (!rereader->task) {
        row_rereader_reset(rereader);
        rereader->relation = relation_retain(original->relation);
        rereader->position = original->position;
        if (event_id.ptr) rereader->id = memory_copy_substring(event_id.ptr, event_id.len);
    }
    struct error ignored_error;
    enum poll_result result = worker_poll_operation(auxiliary_connection_get_worker(rereader->auxiliary),
                                                    &rereader->task, read_rows, rereader, &ignored_error);
    if (result != POLL_DONE) return result;
    /* The core may be requesting a different row than when the task was submitted. */
    if (!position_equals(rereader->position, original->position)) return POLL_FAILED;
    /* An id that is NULL, or that several rows share, does not identify the row. */
    if (rereader->rows.row_count > (event_id.ptr ? 1 : 0)) return POLL_FAILED;

    if (rereader->rows.row_count == 0) {
        log_message(LOG_LEVEL_WARNING, "event %.*s is no longer in %s.%s, and is not sent", SLICE_FORMAT_ARGS(event_id),
                    original->relation->schema, original->relation->name);
        *current = (struct change){.origin = original->origin};
    } else {
        *current = row_batch_take_change(&rereader->rows, original->origin, original->position.row_sequence);
    }
    current->position = original->position;
    return POLL_DONE;
}

void row_rereader_reset(struct row_rereader *rereader) {
    task_release(rereader->task);
    relation_release(rereader->relation);
    free(rereader->id);
    row_batch_free(&rereader->rows);
    *rereader = (struct row_rereader){.auxiliary = rereader->auxiliary, .record_config = rereader->record_config};
}
