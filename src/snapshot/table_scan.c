#include "walrelay/snapshot/table_scan.h"

#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/snapshot/sort_key.h"

#define SQLSTATE_CONFIGURATION_LIMIT_EXCEEDED "53400"

/* This many keys are sorted and stored within the default work_mem. */
constexpr uint64_t SMALL_LIST_SIZE = 20'000;
/* This many fit in the work_mem that key_list sets for KEY_LIMIT_FIRST. */
constexpr uint64_t IN_MEMORY_LIST_SIZE = 500'000;

/* Bound `changed_row_keys`. A changed row that is not in that set is read twice. */
constexpr size_t MAX_CHANGED_KEY_COUNT = 50'000;
constexpr size_t MAX_CHANGED_KEY_BYTES = 200;

static struct key_range get_unread_range(const struct table_scan *scan) {
    struct key_range range = scan->range;
    range.after = buffer_get_slice(&scan->chunks.after);
    return range;
}

static void copy_buffer(struct buffer *destination, const struct buffer *source) {
    buffer_reset(destination);
    buffer_append(destination, buffer_get_slice(source));
}

/* Looking up a ctid visits every partition, whereas a primary key selects one. */
static enum row_locator get_default_locator(const struct table_order *order) {
    return order->has_children && order->primary_key.count > 0 ? LOCATOR_PRIMARY_KEY : LOCATOR_CTID;
}

/* Replaces `filenodes` with a text that changes when the table or one of its children is rewritten. */
static bool query_filenodes(const struct table_scan *scan, struct buffer *filenodes, struct error *error) {
    struct result *result = connection_query(
        scan->session.connection, SNAPSHOT_OPERATION,
        SQL("WITH RECURSIVE tree (oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree"
            " ON inhparent = oid) SELECT array_agg(relfilenode ORDER BY oid) FROM pg_class JOIN tree USING (oid)",
            sql_integer(scan->session.query.table->oid)),
        error);
    if (!result) return false;
    buffer_reset(filenodes);
    buffer_append(filenodes, result_get_slice(result, 0, 0));
    result_destroy(result);
    return true;
}

static bool open_list(struct table_scan *scan, const struct key_selection *selection, struct error *error) {
    scan->skips_stale_keys = false;
    bool may_skip_stale_keys = scan->origin && scan->session.query.order.primary_key.count == 0;
    if (may_skip_stale_keys && !query_filenodes(scan, &scan->filenodes, error)) return false;
    if (!key_list_open(&scan->list, &scan->session, selection, error)) return false;
    copy_buffer(&scan->list_start, &scan->chunks.after);
    scan->locator = get_default_locator(&scan->session.query.order);
    scan->state = SCAN_READING_LIST;
    return true;
}

/* Returns whether open_list failed because of temp_file_limit, and can be retried with a limit on the list's size. */
static bool limit_list_size(struct table_scan *scan) {
    if (scan->max_list_size || scan->is_sample) return false;
    if (!connection_has_sqlstate(scan->session.connection, SQLSTATE_CONFIGURATION_LIMIT_EXCEEDED)) return false;
    scan->max_list_size = IN_MEMORY_LIST_SIZE;
    return true;
}

/* Stores a copy of the first order column in the row that `clauses` selects among those of `range`, whatever the
 * filter, or nullptr if there is no such row. */
static bool query_first_column(struct table_scan *scan, const struct key_range *range, const char *clauses,
                               char **value, struct error *error) {
    struct row_query unfiltered = scan->session.query;
    unfiltered.condition = (struct buffer){};
    buffer_append_string(&unfiltered.condition, "true");
    struct buffer sql = {};
    sql_append(&sql, SQL("SET LOCAL enable_sort = $1; SELECT $2", sql_bool(!unfiltered.order.is_indexed),
                         sql_identifier(unfiltered.order.columns.items[0])));
    row_query_append_source(&sql, &unfiltered, range);
    buffer_append_string(&sql, clauses);
    struct result *result = table_session_query(&scan->session, &sql, error);
    buffer_free(&sql);
    buffer_free(&unfiltered.condition);
    if (!result) return false;
    *value = result_get_row_count(result) > 0 ? memory_copy_string(result_get_string(result, 0, 0)) : nullptr;
    result_destroy(result);
    return true;
}

static bool needs_upper_bound(const struct table_scan *scan) {
    return scan->session.query.order.columns.count > 0 && !scan->start.max;
}

/* For a table whose keys are not all listed at the start. */
static bool start_incremental_scan(struct table_scan *scan, struct error *error) {
    const struct table_order *order = &scan->session.query.order;
    if (needs_upper_bound(scan) && !query_first_column(scan, &(struct key_range){.nulls = NULLS_EXCLUDED},
                                                       " ORDER BY 1 DESC LIMIT 1", &scan->start.max, error))
        return false;
    scan->range.max = scan->start.max;
    if (order->is_mutable) scan->needs_second_pass = true;
    if (!order->is_indexed)
        scan->state = SCAN_LISTING_KEYS;
    else
        scan->state = order->is_unique && order->columns.count == 1 ? SCAN_KEYSET : SCAN_SELECTING_RANGE;
    return true;
}

static struct key_selection get_initial_selection(const struct table_scan *scan, const struct row_filter *filter) {
    const struct table_order *order = &scan->session.query.order;
    struct key_selection selection = {.range = get_unread_range(scan)};
    if (filter->newest_count) {
        selection.limit = KEY_LIMIT_LAST;
        selection.row_count = filter->newest_count;
    } else if (order->is_indexed && !filter->is_point_in_time) {
        selection.limit = KEY_LIMIT_ANY;
        selection.row_count = SMALL_LIST_SIZE + 1;
    } else {
        /* Without a primary key, the order is needed to continue after a row has moved. */
        selection.is_unordered = filter->is_unordered && order->primary_key.count > 0;
    }
    return selection;
}

bool table_scan_start(struct table_scan *scan, const struct row_filter *filter, struct error *error) {
    const struct row_query *query = &scan->session.query;
    scan->has_row_count = scan->start.is_done;
    if (scan->start.is_done) return true;
    /* An earlier scan of a table without a primary key may have skipped stale keys. */
    scan->needs_second_pass = scan->is_resumed && (query->order.is_mutable || query->order.primary_key.count == 0);
    if (scan->start.is_scanned) {
        scan->needs_second_pass = true;
        return true;
    }
    copy_buffer(&scan->chunks.after, &scan->start.after);
    scan->range.max = scan->start.max;
    scan->is_sample = filter->newest_count > 0;
    /* Looking for a few remaining rows could scan all those that were read before. */
    if (scan->start.after.len > 0 && query->order.is_indexed && !query->is_filtered)
        return start_incremental_scan(scan, error);

    struct key_selection selection = get_initial_selection(scan, filter);
    if (!open_list(scan, &selection, error)) {
        if (!limit_list_size(scan)) return false;
        if (!query->order.is_indexed)
            log_message(LOG_LEVEL_WARNING,
                        "sorting the keys of table %s exceeds temp_file_limit, so the table is scanned once for every "
                        "%" PRIu64 " rows. Remedy: Raise temp_file_limit, or index the first column of the order.",
                        query->table->sql_name, IN_MEMORY_LIST_SIZE);
        return start_incremental_scan(scan, error);
    }
    if (selection.limit == KEY_LIMIT_ANY && scan->list.key_count > SMALL_LIST_SIZE)
        return key_list_close(&scan->list, &scan->session, error) && start_incremental_scan(scan, error);

    scan->has_row_count = true;
    scan->row_count = scan->list.key_count;
    scan->start.is_done = scan->row_count == 0 && !scan->needs_second_pass;
    const char *max = sort_key_get_first_field(buffer_get_slice(&scan->list.last_key));
    if (needs_upper_bound(scan) && max && !selection.is_unordered)
        scan->range.max = scan->start.max = memory_copy_string(max);
    return true;
}

/* Scales the density that the last ANALYZE or VACUUM found to the current size, as the planner does. Stores 0 if a
 * table that has rows has no statistics. */
static bool estimate_row_count(struct table_scan *scan, uint64_t *row_count, struct error *error) {
    return connection_query_u64(
        scan->session.connection, SNAPSHOT_OPERATION,
        SQL("SELECT CASE WHEN bool_and(pages = 0 OR reltuples > 0 AND relpages > 0)"
            " THEN sum(reltuples::float8 / greatest(relpages, 1) * pages)::int8 END"
            " FROM pg_class, LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::int AS pages) size"
            " WHERE oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid)) || $1::oid)",
            sql_integer(scan->session.query.table->oid)),
        row_count, error);
}

bool table_scan_count_rows(struct table_scan *scan, bool *is_exact, uint64_t *row_count, struct error *error) {
    if (!*is_exact && !scan->session.query.is_filtered) {
        if (!estimate_row_count(scan, row_count, error)) return false;
        if (*row_count > SMALL_LIST_SIZE) return true;
    }
    struct key_range range = get_unread_range(scan);
    struct buffer sql = {};
    buffer_append_string(&sql, "SELECT count(*)");
    row_query_append_source(&sql, &scan->session.query, &range);
    struct result *result = table_session_query(&scan->session, &sql, error);
    buffer_free(&sql);
    if (!result) return false;
    *row_count = result_get_u64(result, 0, 0);
    *is_exact = true;
    result_destroy(result);
    return true;
}

/* A range ends with all the rows that tie in the first column, so no update can move a row into an earlier range. */
static bool select_range(struct table_scan *scan, struct error *error) {
    struct slice after = buffer_get_slice(&scan->chunks.after);
    const char *min = sort_key_get_first_field(after);
    scan->state = SCAN_LISTING_KEYS;
    if (after.len > 0 && !min) {
        scan->range = (struct key_range){.nulls = NULLS_ONLY};
        return true;
    }
    struct buffer first_field = {};
    if (min) sort_key_append_field(&first_field, slice_from_string(min));
    struct buffer clauses = {};
    buffer_printf(&clauses, " ORDER BY 1 OFFSET %" PRIu64 " LIMIT 1", SMALL_LIST_SIZE / 2);
    scan->range = (struct key_range){.max = scan->start.max, .nulls = NULLS_EXCLUDED};
    struct key_range remaining = scan->range;
    remaining.after = buffer_get_slice(&first_field);
    bool ok = query_first_column(scan, &remaining, buffer_get_string(&clauses), &scan->range_end, error);
    if (scan->range_end) scan->range.max = scan->range_end;
    buffer_free(&clauses);
    buffer_free(&first_field);
    return ok;
}

static void finish_range(struct table_scan *scan) {
    if (scan->range_end) {
        buffer_reset(&scan->chunks.after);
        sort_key_append_field(&scan->chunks.after, slice_from_string(scan->range_end));
        free(scan->range_end);
        scan->range_end = nullptr;
        scan->range.max = nullptr;
        scan->state = SCAN_SELECTING_RANGE;
    } else if (scan->range.nulls == NULLS_EXCLUDED && scan->session.query.order.is_nullable) {
        scan->range = (struct key_range){.nulls = NULLS_ONLY};
        scan->state = SCAN_LISTING_KEYS;
    } else {
        scan->state = SCAN_DONE;
    }
}

static bool list_keys(struct table_scan *scan, struct error *error) {
    struct key_selection selection = {
        .range = get_unread_range(scan),
        .limit = scan->max_list_size ? KEY_LIMIT_FIRST : KEY_LIMIT_NONE,
        .row_count = scan->max_list_size,
    };
    return open_list(scan, &selection, error) || limit_list_size(scan);
}

/* Whether the list ended among the recently updated rows that tie with its start, which every list includes again. */
static bool has_list_moved_backwards(const struct table_scan *scan) {
    const struct table_order *order = &scan->session.query.order;
    struct slice start = buffer_get_slice(&scan->list_start);
    struct slice end = buffer_get_slice(&scan->list.last_key);
    for (size_t i = 0; i < order->columns.count && start.len > 0; i++)
        if (!slice_equals(slice_from_string(sort_key_take_field(&start)), slice_from_string(sort_key_take_field(&end))))
            return false;
    for (size_t i = 0; i < TIE_BREAKER_TABLE_OID && start.len > 0; i++) {
        uint64_t start_number = strtoull(sort_key_take_field(&start), nullptr, 10);
        uint64_t end_number = strtoull(sort_key_take_field(&end), nullptr, 10);
        if (end_number != start_number) return end_number < start_number;
    }
    return false;
}

static bool finish_list(struct table_scan *scan, struct error *error) {
    if (scan->max_list_size && scan->list.key_count == scan->max_list_size) {
        if (has_list_moved_backwards(scan)) scan->max_list_size *= 2;
        scan->state = SCAN_LISTING_KEYS;
    } else {
        finish_range(scan);
    }
    return key_list_close(&scan->list, &scan->session, error);
}

static bool bypass_list(struct table_scan *scan, struct error *error) {
    if (scan->session.query.order.is_mutable) scan->needs_second_pass = true;
    scan->state = SCAN_BYPASSING_LIST;
    return key_list_close(&scan->list, &scan->session, error);
}

static bool handle_stale_key(struct table_scan *scan, struct error *error) {
    if (scan->session.query.order.primary_key.count > 0) {
        scan->locator = LOCATOR_PRIMARY_KEY;
    } else if (scan->is_sample) {
        scan->list.next_index++;
    } else if (scan->origin && !scan->is_second_pass && scan->list.key_count > SMALL_LIST_SIZE) {
        /* Sorting a long list again for each update would take quadratic time. */
        scan->skips_stale_keys = true;
        scan->needs_second_pass = true;
    } else {
        return bypass_list(scan, error);
    }
    return true;
}

/* VACUUM FULL moves rows without changing their xmin, so the second pass would not find those that were skipped. The
 * batch is then discarded, and the scan continues from `previous_key` without the list. */
static bool check_for_rewrite(struct table_scan *scan, const struct buffer *previous_key, struct row_batch *batch,
                              struct error *error) {
    struct buffer filenodes = {};
    bool ok = query_filenodes(scan, &filenodes, error);
    bool is_rewritten = !slice_equals(buffer_get_slice(&filenodes), buffer_get_slice(&scan->filenodes));
    buffer_free(&filenodes);
    if (!ok || !is_rewritten) return ok;
    row_batch_reset(batch, nullptr);
    copy_buffer(&scan->chunks.after, previous_key);
    return bypass_list(scan, error);
}

static bool read_list(struct table_scan *scan, struct row_batch *batch, struct error *error) {
    struct buffer previous_key = {};
    copy_buffer(&previous_key, &scan->chunks.after);
    enum lookup_outcome outcome;
    bool ok =
        chunk_reader_read_listed(&scan->chunks, &scan->session, &scan->list, scan->locator,
                                 scan->locator == LOCATOR_CTID && !scan->skips_stale_keys, batch, &outcome, error);
    if (ok && outcome == LOOKUP_READ && scan->skips_stale_keys)
        ok = check_for_rewrite(scan, &previous_key, batch, error);
    buffer_free(&previous_key);
    scan->locator = get_default_locator(&scan->session.query.order);
    if (!ok || outcome == LOOKUP_READ) return ok;
    return outcome == LOOKUP_END ? finish_list(scan, error) : handle_stale_key(scan, error);
}

static bool read_range(struct table_scan *scan, struct row_batch *batch, struct error *error) {
    struct key_range range = get_unread_range(scan);
    bool is_keyset = scan->state == SCAN_KEYSET;
    bool is_exhausted;
    if (!chunk_reader_read_range(&scan->chunks, &scan->session, &range, is_keyset, batch, &is_exhausted, error))
        return false;
    if (is_exhausted)
        finish_range(scan);
    else if (!is_keyset)
        scan->state = SCAN_LISTING_KEYS;
    return true;
}

static bool run_step(struct table_scan *scan, struct row_batch *batch, struct error *error) {
    switch (scan->state) {
    case SCAN_SELECTING_RANGE:
        return select_range(scan, error);
    case SCAN_LISTING_KEYS:
        return list_keys(scan, error);
    case SCAN_READING_LIST:
        return read_list(scan, batch, error);
    default:
        return read_range(scan, batch, error);
    }
}

static void begin_second_pass(struct table_scan *scan) {
    row_query_select_changed_rows(&scan->session.query, scan->origin);
    buffer_reset(&scan->chunks.after);
    scan->range = (struct key_range){};
    scan->is_second_pass = true;
    scan->state = SCAN_LISTING_KEYS;
}

/* The tie breakers in `key` identify one version of one row. */
static bool is_version_read(void *context, const struct change *row, struct slice key) {
    struct table_scan *scan = context;
    if (scan->is_second_pass) return json_object_getn(scan->changed_row_keys, key.ptr, key.len) != nullptr;
    uint64_t min_xid = scan->origin->running_xids ? scan->origin->xmin : scan->origin->xmax;
    if ((int32_t)(row->row_xmin - (uint32_t)min_xid) < 0 || key.len > MAX_CHANGED_KEY_BYTES) return false;
    if (!scan->changed_row_keys) scan->changed_row_keys = json_object();
    if (json_object_size(scan->changed_row_keys) < MAX_CHANGED_KEY_COUNT)
        json_object_setn_new_nocheck(scan->changed_row_keys, key.ptr, key.len, json_null());
    return false;
}

bool table_scan_read_batch(struct table_scan *scan, struct row_batch *batch, struct error *error) {
    row_batch_reset(batch, nullptr);
    while (batch->row_count == 0) {
        if (scan->state == SCAN_DONE) {
            if (!scan->origin || !scan->needs_second_pass || scan->is_second_pass) return true;
            begin_second_pass(scan);
        }
        if (!run_step(scan, batch, error)) return false;
        if (scan->origin && !scan->session.query.order.is_unique) row_batch_remove_rows(batch, is_version_read, scan);
    }
    batch->is_second_pass = scan->is_second_pass;
    if (scan->is_second_pass) row_batch_clear_keys(batch);
    return true;
}

void table_scan_close(struct table_scan *scan) {
    table_session_close(&scan->session);
    table_progress_free(&scan->start);
    key_list_free(&scan->list);
    buffer_free(&scan->chunks.after);
    buffer_free(&scan->list_start);
    buffer_free(&scan->filenodes);
    json_decref(scan->changed_row_keys);
    free(scan->range_end);
    *scan = (struct table_scan){};
}
