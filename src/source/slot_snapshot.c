#include "walrelay/source/slot_snapshot.h"

#include "walrelay/base/log.h"
#include "walrelay/outbox/pending_rows.h"

const char *slot_snapshot_get_label(enum snapshot_kind kind) {
    /* The progress meter compares labels by address. */
    static const char backfill[] = "backfill";
    static const char recovery[] = "recovery";
    return kind == SNAPSHOT_RECOVERY ? recovery : backfill;
}

/* Returns the time column of `table` if it is a timestamp, and otherwise nullptr. */
static const struct column *find_timestamp_column(const struct catalog *catalog, const struct outbox_table *table) {
    int index = relation_find_column_normalized(table->all_columns, capture_config_get_time_column(catalog->config));
    if (index < 0) return nullptr;
    const struct column *column = &table->all_columns->columns[index];
    return column->type_oid == TYPE_TIMESTAMPTZ || column->type_oid == TYPE_TIMESTAMP ? column : nullptr;
}

/* Whether the plan selects the rows of table `index` regardless of their transaction. */
static bool selects_every_transaction(const struct slot_context *context, size_t index) {
    const struct source_state *state = &context->tracker->state;
    const struct catalog *catalog = &context->term->catalog;
    if (state->snapshot.min_xid == 0 || state->tables.tables[index].should_send_all) return true;
    return state->snapshot.min_time_us != 0 && !find_timestamp_column(catalog, &catalog->tables[index]);
}

/* Appends the condition for the rows of table `index` that may have been missed. */
static void append_gap_condition(struct buffer *sql, const struct slot_context *context, size_t index) {
    const struct snapshot_plan *plan = &context->tracker->state.snapshot;
    const struct catalog *catalog = &context->term->catalog;
    if (selects_every_transaction(context, index)) {
        buffer_append_string(sql, "true");
        return;
    }
    /* xmin holds the low 32 bits of a transaction id, and keeps them when the row is frozen. After 2^32 transactions
     * every row matches. */
    sql_append(sql, SQL("((xmin::text::int8 - $1) & 4294967295)"
                        " < (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8 - $1)",
                        sql_integer(plan->min_xid)));
    if (plan->min_time_us == 0) return;
    /* A timestamp without a time zone may be in any zone. */
    const struct column *column = find_timestamp_column(catalog, &catalog->tables[index]);
    sql_append(sql, SQL(" OR ($1 < to_timestamp($2 / 1000000.0)$3) IS NOT TRUE", sql_identifier(column->name),
                        sql_integer((uint64_t)plan->min_time_us),
                        sql_fragment(column->type_oid == TYPE_TIMESTAMP ? " - interval '26 hours'" : "")));
}

static bool build_conditions(const struct slot_context *context, struct string_list *conditions, struct error *error) {
    const struct leader_term *term = context->term;
    struct string_list pending_conditions = {};
    bool ok = outbox_build_pending_conditions(term->connection, &term->catalog, term->config->marks,
                                              term->identity.slot, &pending_conditions, error);
    for (size_t i = 0; ok && i < term->catalog.table_count; i++) {
        struct buffer sql = {};
        if (pending_conditions.count > 0) buffer_append_string(&sql, pending_conditions.items[i]);
        if (!selects_every_transaction(context, i)) {
            buffer_append_string(&sql, " AND (");
            append_gap_condition(&sql, context, i);
            buffer_append_char(&sql, ')');
        }
        string_list_add(conditions, buffer_get_slice(&sql));
        buffer_free(&sql);
    }
    string_list_free(&pending_conditions);
    return ok;
}

/* A recovery does not omit the rows that the slot holds too. Each key's missed events then precede its later ones. */
static struct snapshot_reader *open_reader(const struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    const struct snapshot_plan *plan = &context->tracker->state.snapshot;
    struct row_filter filter = {
        .max_age_ms = plan->max_age_ms,
        .slot = plan->kind == SNAPSHOT_BACKFILL ? slot_context_get_retaining_slot(context) : nullptr,
    };
    struct snapshot_reader *reader = nullptr;
    if (build_conditions(context, &filter.conditions, error))
        reader = snapshot_reader_open(term->connection, &term->catalog, &filter, plan->token, error);
    string_list_free(&filter.conditions);
    if (!reader) error_set_default_cause(error, CAUSE_OUTBOX);
    return reader;
}

static bool clear_unsent_ranges(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    for (size_t i = 0; i < term->catalog.table_count; i++)
        if (selects_every_transaction(context, i) &&
            !unsent_ranges_clear_table(&term->unsent_ranges, term->connection, &term->catalog, &term->catalog.tables[i],
                                       error))
            return false;
    return true;
}

static bool record_old_rows(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    const char *min_time = snapshot_reader_get_min_time(context->snapshot_reader);
    bool ok = true;
    for (size_t i = 0; ok && min_time && i < term->catalog.table_count; i++) {
        const struct outbox_table *table = &term->catalog.tables[i];
        const char *time_column = catalog_find_time_column(&term->catalog, table, error);
        if (!time_column) return false;
        struct buffer sql = {};
        sql_append(&sql, SQL("$1 < $2::timestamptz", sql_identifier(time_column), sql_text(min_time)));
        ok = unsent_ranges_add_rows(&term->unsent_ranges, term->connection, &term->catalog, table,
                                    buffer_get_string(&sql), error);
        buffer_free(&sql);
    }
    return ok;
}

static void log_snapshot_start(const struct slot_context *context) {
    enum snapshot_kind kind = context->tracker->state.snapshot.kind;
    struct snapshot_size size = snapshot_reader_get_size(context->snapshot_reader);
    if (size.resumed_row_count > 0)
        log_message(LOG_LEVEL_INFO, "%s: resuming after %" PRIu64 " rows; %s%" PRIu64 " remain",
                    slot_snapshot_get_label(kind), size.resumed_row_count, size.is_estimate ? "about " : "",
                    size.remaining_row_count);
    else
        log_message(LOG_LEVEL_INFO, "%s: sending %s %" PRIu64 " rows that %s", slot_snapshot_get_label(kind),
                    size.is_estimate ? "about" : "the", size.remaining_row_count,
                    kind == SNAPSHOT_RECOVERY ? "may have been missed" : "the outbox holds");
}

bool slot_snapshot_open(struct slot_context *context, struct error *error) {
    bool should_update_ranges = context->tracker->is_persistent && !context->tracker->state.snapshot.token;
    if (should_update_ranges && !clear_unsent_ranges(context, error)) return false;
    context->snapshot_reader = open_reader(context, error);
    if (!context->snapshot_reader) return false;
    if (should_update_ranges && !record_old_rows(context, error)) return false;
    log_snapshot_start(context);
    return true;
}

bool slot_snapshot_log_dry_run(const struct slot_context *context, struct error *error) {
    struct snapshot_size size = {};
    if (context->tracker->state.snapshot.kind != SNAPSHOT_NONE && context->term->config->resend != RESEND_NONE) {
        struct snapshot_reader *reader = open_reader(context, error);
        if (!reader) return false;
        size = snapshot_reader_get_size(reader);
        snapshot_reader_destroy(reader);
    }
    log_message(LOG_LEVEL_INFO, "dry run: would send %s%" PRIu64 " rows; nothing was changed",
                size.is_estimate ? "about " : "", size.remaining_row_count);
    return true;
}

bool slot_snapshot_skip(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    bool ok = true;
    for (size_t i = 0; ok && i < term->catalog.table_count; i++) {
        struct buffer sql = {};
        append_gap_condition(&sql, context, i);
        ok = unsent_ranges_add_rows(&term->unsent_ranges, term->connection, &term->catalog, &term->catalog.tables[i],
                                    buffer_get_string(&sql), error);
        buffer_free(&sql);
    }
    if (ok) state_tracker_complete_snapshot(context->tracker);
    return ok;
}
