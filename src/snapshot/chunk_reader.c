#include "walrelay/snapshot/chunk_reader.h"

#include "walrelay/snapshot/sort_key.h"

/* Row sizes are not known in advance, and a COPY that paused would keep its transaction open. So the rows beyond
 * MAX_BATCH_BYTES are discarded and read again, and a chunk aims below that limit. */
constexpr size_t MAX_BATCH_BYTES = 2 << 20;
constexpr size_t TARGET_BATCH_BYTES = MAX_BATCH_BYTES * 3 / 4;
constexpr uint64_t INITIAL_CHUNK_ROW_COUNT = 32;
constexpr uint64_t MAX_CHUNK_ROW_COUNT = 8192;
constexpr uint64_t MAX_CHUNK_GROWTH_FACTOR = 4;

struct chunk {
    struct chunk_reader *reader;
    const struct row_query *query;
    struct row_batch *batch;
    bool is_truncated; /* rows were discarded because the batch is full */

    /* Only for a lookup. */
    struct key_list *list;
    struct key_span span;
    bool stops_at_stale_key;
};

static uint64_t get_row_count(const struct chunk_reader *reader) {
    return reader->row_count ? reader->row_count : INITIAL_CHUNK_ROW_COUNT;
}

static uint64_t parse_number(struct slice text) {
    uint64_t number;
    return slice_parse_u64(text, &number) ? number : 0;
}

static bool has_capacity(struct chunk *chunk) {
    chunk->is_truncated = chunk->batch->data.len + chunk->batch->keys.len >= MAX_BATCH_BYTES;
    return !chunk->is_truncated;
}

/* `values` has the row's xmin and then its columns, and `reader->after` is its sort key. */
static void append_row(struct chunk *chunk, const struct slice *values) {
    row_batch_append_row(chunk->batch, buffer_get_slice(&chunk->reader->after), (uint32_t)parse_number(values[0]),
                         values + 1);
}

static bool copy_chunk(struct chunk *chunk, struct table_session *session, const struct buffer *select,
                       bool should_force_index, const struct copy_handler *handler, struct error *error) {
    struct row_batch *batch = chunk->batch;
    row_batch_reset(batch, table_session_get_relation(session));
    if (!table_session_copy_rows(session, select, should_force_index, handler, error)) return false;
    batch->relation = table_session_get_relation(session);
    if (batch->row_count == 0) return true;
    uint64_t target_row_count = batch->row_count * TARGET_BATCH_BYTES / (batch->data.len + batch->keys.len);
    uint64_t max_row_count = min_u64(MAX_CHUNK_GROWTH_FACTOR * get_row_count(chunk->reader), MAX_CHUNK_ROW_COUNT);
    chunk->reader->row_count = max_u64(1, min_u64(target_row_count, max_row_count));
    return true;
}

static void handle_range_row(void *context, const struct slice *values) {
    struct chunk *chunk = context;
    if (!has_capacity(chunk)) return;
    size_t field_count = row_query_get_key_field_count(chunk->query);
    buffer_reset(&chunk->reader->after);
    for (size_t i = 0; i < field_count; i++) sort_key_append_field(&chunk->reader->after, values[i]);
    append_row(chunk, values + field_count);
}

bool chunk_reader_read_range(struct chunk_reader *reader, struct table_session *session, const struct key_range *range,
                             bool should_force_index, struct row_batch *batch, bool *is_exhausted,
                             struct error *error) {
    const struct row_query *query = &session->query;
    uint64_t row_count = get_row_count(reader);
    struct buffer select = {};
    row_query_append_rows(&select, query, range, row_count);
    struct chunk chunk = {.reader = reader, .query = query, .batch = batch};
    struct copy_handler handler = {
        .column_count = row_query_get_key_field_count(query) + 1 + query->table->published_columns->column_count,
        .handle_row = handle_range_row,
        .context = &chunk,
        .expected_row_count = row_count,
    };
    bool ok = copy_chunk(&chunk, session, &select, should_force_index, &handler, error);
    buffer_free(&select);
    *is_exhausted = !chunk.is_truncated && batch->row_count < row_count;
    return ok;
}

/* Consumes the keys up to and including the one at `index`. */
static void advance_list(struct chunk *chunk, int index) {
    key_list_copy_key(chunk->list, chunk->query, index, &chunk->reader->after);
    chunk->list->next_index = index + 1;
}

static void handle_listed_row(void *context, const struct slice *values) {
    struct chunk *chunk = context;
    int64_t index = chunk->span.start + (int64_t)(uint32_t)parse_number(values[0]) - 1;
    if (index < chunk->list->next_index || index >= chunk->span.end) return;
    if (chunk->stops_at_stale_key && index > chunk->list->next_index) return;
    if (!has_capacity(chunk)) return;
    advance_list(chunk, (int)index);
    append_row(chunk, values + 1);
}

bool chunk_reader_read_listed(struct chunk_reader *reader, struct table_session *session, struct key_list *list,
                              enum row_locator locator, bool should_stop_at_stale_key, struct row_batch *batch,
                              enum lookup_outcome *outcome, struct error *error) {
    const struct row_query *query = &session->query;
    struct chunk chunk = {
        .reader = reader,
        .query = query,
        .batch = batch,
        .list = list,
        .stops_at_stale_key = should_stop_at_stale_key,
    };
    if (!key_list_peek_keys(list, session, get_row_count(reader), &chunk.span, error)) return false;
    *outcome = chunk.span.start == chunk.span.end ? LOOKUP_END : LOOKUP_READ;
    if (*outcome == LOOKUP_END) return true;

    struct buffer select = {};
    row_query_append_lookup(&select, query, chunk.span, locator);
    struct copy_handler handler = {
        .column_count = 2 + query->table->published_columns->column_count,
        .handle_row = handle_listed_row,
        .context = &chunk,
        .expected_row_count = (uint64_t)(chunk.span.end - chunk.span.start),
    };
    bool ok = copy_chunk(&chunk, session, &select, false, &handler, error);
    buffer_free(&select);
    if (!ok || chunk.is_truncated || list->next_index == chunk.span.end) return ok;
    if (chunk.stops_at_stale_key)
        *outcome = LOOKUP_STALE_KEY;
    else
        advance_list(&chunk, chunk.span.end - 1);
    return true;
}
