/* The input is used as a row of COPY's text format, as a value that is escaped into such a row, and as a resume token.
 */
#include "fuzz.h"
#include "walrelay/postgres/copy.h"
#include "walrelay/snapshot/snapshot_token.h"

constexpr size_t MAX_COLUMN_COUNT = 3;

static void fuzz_copy_row(struct slice input) {
    char *row = memory_allocate(input.len, 1);
    for (size_t column_count = 1; column_count <= MAX_COLUMN_COUNT; column_count++) {
        memcpy(row, input.ptr, input.len);
        struct slice values[MAX_COLUMN_COUNT];
        if (!copy_parse_row(row, input.len, values, column_count)) continue;
        for (size_t i = 0; i < column_count; i++)
            assert(!values[i].ptr || (values[i].ptr >= row && values[i].ptr + values[i].len < row + input.len));
    }
    free(row);
}

static void fuzz_copy_round_trip(struct slice value) {
    static const char ESCAPED[] = "\b\f\n\r\t\v\\";
    static const char LETTERS[] = "bfnrtv\\";
    struct buffer row = {};
    for (size_t i = 0; i < value.len; i++) {
        const char *match = value.ptr[i] ? strchr(ESCAPED, value.ptr[i]) : nullptr;
        if (match) buffer_append_char(&row, '\\');
        buffer_append_char(&row, *(match ? &LETTERS[match - ESCAPED] : &value.ptr[i]));
    }
    buffer_append_string(&row, "\t\\N\n");
    struct slice values[2];
    assert(copy_parse_row(row.data, row.len, values, COUNT_OF(values)));
    assert(slice_equals(values[0], value) && !values[1].ptr);
    buffer_free(&row);
}

/* Whatever was read must yield SQL, and must be read the same from a new token. */
static void fuzz_token_table(const json_t *token, const struct row_query *query) {
    struct snapshot_totals totals;
    if (!snapshot_token_read_totals(token, &totals)) assert(!totals.origin.min_time);
    struct table_progress progress = snapshot_token_read_table(token, query);
    struct buffer sql = {};
    row_query_append_source(&sql, query,
                            &(struct key_range){.after = buffer_get_slice(&progress.after), .max = progress.max});

    json_t *new_token = snapshot_token_create(&totals);
    snapshot_token_add_table(new_token, query, &progress, buffer_get_slice(&progress.after));
    struct table_progress new_progress = snapshot_token_read_table(new_token, query);
    assert(new_progress.is_done == progress.is_done);
    assert(new_progress.after.len == 0 ||
           slice_equals(buffer_get_slice(&new_progress.after), buffer_get_slice(&progress.after)));
    table_progress_free(&new_progress);
    json_decref(new_token);
    buffer_free(&sql);
    table_progress_free(&progress);
    snapshot_origin_free(&totals.origin);
}

static void fuzz_token(struct slice input) {
    json_t *token = json_loadb(input.ptr, input.len, 0, nullptr);
    if (!token) return;
    char sql_name[] = "outbox";
    struct row_query query = {.table = &(struct outbox_table){.oid = 7, .sql_name = sql_name}};
    string_list_add(&query.order.columns, slice_from_string("id"));
    fuzz_token_table(token, &query);
    query.order.is_unique = true;
    fuzz_token_table(token, &query);
    row_query_free(&query);
    json_decref(token);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice input = {.ptr = (const char *)data, .len = size};
    fuzz_copy_row(input);
    fuzz_copy_round_trip(input);
    fuzz_token(input);
    return 0;
}
