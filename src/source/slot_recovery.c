#include "walrelay/source/slot_recovery.h"

#include "walrelay/base/log.h"
#include "walrelay/postgres/publication.h"
#include "walrelay/postgres/server.h"
#include "walrelay/postgres/slot_probe.h"
#include "walrelay/source/slot_bootstrap.h"
#include "walrelay/source/slot_snapshot.h"

static bool is_automatic_recovery(const struct slot_context *context) {
    return context->run_mode == RUN_MODE_RELAY;
}

static enum resend_scope get_resend_scope(const struct slot_context *context) {
    return is_automatic_recovery(context) ? RESEND_GAP : context->term->config->resend;
}

/* Publishing such a table again without its filter would send rows or columns that were excluded on purpose. */
static bool check_no_publication_filter(const struct slot_context *context, const struct outbox_table *table,
                                        struct error *error) {
    const struct table_entry *entry = table_set_find_table(&context->tracker->state.tables, table);
    if (!entry || !entry->has_publication_filter) return true;
    error_set(error, ERROR_ACTION_REQUIRED,
              "cannot add table %s to publication \"%s\" again: it had a row filter or a column list there",
              table->sql_name, context->term->config->capture->publication);
    return error_set_hint(error, "Publish the table as it was, then run `walrelay slot recover`.");
}

static bool create_publication(struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    const char *name = term->config->capture->publication;
    /* The configured publication name may be wrong, so an automatic recovery does not create it. */
    if (is_automatic_recovery(context) && context->checkpoint.has_different_publication_config)
        return slot_bootstrap_check_setup(context, error);
    for (size_t i = 0; i < term->catalog.table_count; i++)
        if (!check_no_publication_filter(context, &term->catalog.tables[i], error)) return false;
    if (!publication_create(term->connection, &term->catalog, term->identity.slot, error)) return false;
    log_message(LOG_LEVEL_INFO, "created publication \"%s\"", name);
    return publication_finish_bootstrap(term->connection, name, term->identity.slot, error);
}

static bool publish_table(struct slot_context *context, const struct outbox_table *table, struct error *error) {
    const struct leader_term *term = context->term;
    const struct catalog *catalog = &term->catalog;
    const char *name = term->config->capture->publication;
    const struct table_entry *entry = table_set_find_table(&context->tracker->state.tables, table);
    /* After a swap by rename, the old table would block the relay as a published table that is not configured. */
    if (entry && entry->oid != table->oid && catalog->unconfigured_error.kind &&
        !publication_remove_table(term->connection, name, entry->oid, error))
        return false;
    if (!table->is_unpublished || !publication_can_add_table(catalog, table)) return true;
    if (!entry && is_automatic_recovery(context)) return true;
    if (!check_no_publication_filter(context, table, error)) return false;
    if (!publication_add_table(term->connection, name, table, error))
        return error_set_hint(error,
                              "As the owner of the table and the publication: %s Then run `walrelay slot recover`.",
                              buffer_get_string(&catalog->publish_hint));
    log_message(LOG_LEVEL_INFO, "added %s to publication \"%s\"", table->sql_name, name);
    return true;
}

static bool repair_publication(struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    const struct catalog *catalog = &term->catalog;
    if (catalog->publication_state == PUBLICATION_ABSENT) return create_publication(context, error);
    if (!catalog->publishes_inserts &&
        !publication_enable_inserts(term->connection, term->config->capture->publication, error))
        return error_set_hint(error, "As the publication's owner: %s Then run `walrelay slot recover`.",
                              buffer_get_string(&catalog->publish_hint));
    for (size_t i = 0; i < catalog->table_count; i++)
        if (!publish_table(context, &catalog->tables[i], error)) return false;
    return true;
}

static bool wait_for_writers(struct slot_context *context, const struct cancel_token *cancel_token,
                             struct error *error) {
    struct connection *connection = context->term->connection;
    if (!slot_context_describe_oldest_writer(context, error)) return false;
    atomic_store(&context->is_waiting_for_writers, true);
    bool has_succeeded = server_wait_for_writers(connection, cancel_token, error);
    atomic_store(&context->is_waiting_for_writers, false);
    return has_succeeded;
}

/* A transaction that inserted a row while its table was unpublished may still be open. The stream will omit that row,
 * so the snapshot must begin after its commit. The second wait makes every commit before `recovered_lsn` visible. */
static bool republish_tables(struct slot_context *context, const struct cancel_token *cancel_token,
                             struct error *error) {
    if (!repair_publication(context, error)) return error_set_default_cause(error, CAUSE_OUTBOX);
    if (!slot_bootstrap_inspect(context, error)) return false;
    if (!slot_bootstrap_check_publication(context, error)) return false;
    if (!wait_for_writers(context, cancel_token, error)) return false;
    if (!server_query_flush_lsn(context->term->connection, &context->tracker->state.recovered_lsn, error)) return false;
    return wait_for_writers(context, cancel_token, error);
}

/* Returns the tables of the catalog, with `should_send_all` set if the stream omits their existing rows: a table that
 * has replaced another, or one that only this recovery publishes. */
static struct table_set build_recovery_table_set(const struct slot_context *context) {
    const struct catalog *catalog = &context->term->catalog;
    struct table_set selection = table_set_from_catalog(catalog);
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        const struct table_entry *entry = table_set_find_table(&context->tracker->state.tables, table);
        selection.tables[i].should_send_all =
            entry ? entry->should_send_all || entry->oid != table->oid : table->is_unpublished;
    }
    table_set_append_absent_tables(&selection, &context->tracker->state.tables, catalog);
    return selection;
}

/* The plan includes the rows of a snapshot that is still unfinished. */
static void plan_snapshot(struct slot_context *context, const struct gap_report *report) {
    struct snapshot_plan *plan = &context->tracker->state.snapshot;
    struct xid_watermark delivered = xid_history_get_newest(&report->delivered);
    uint64_t min_xid = get_resend_scope(context) == RESEND_ALL ? 0 : delivered.xid;
    int64_t min_time_us = report->may_have_reused_xids ? delivered.time_us : 0;
    if (plan->kind != SNAPSHOT_NONE) min_xid = min_u64(min_xid, plan->min_xid);
    if (plan->min_time_us != 0 && (min_time_us == 0 || plan->min_time_us < min_time_us))
        min_time_us = plan->min_time_us;
    json_decref(plan->token);
    *plan = (struct snapshot_plan){.kind = SNAPSHOT_RECOVERY, .min_xid = min_xid, .min_time_us = min_time_us};
}

static void log_recovery_limitations(const struct slot_context *context) {
    if (get_resend_scope(context) == RESEND_NONE) {
        log_message(LOG_LEVEL_WARNING, "recovery: --resend none accepts the gap, so its rows stay unsent");
        return;
    }
    if (get_resend_scope(context) == RESEND_GAP && context->tracker->state.snapshot.min_xid == 0)
        log_message(LOG_LEVEL_INFO, "recovery: no checkpoint shows which rows were delivered, so it covers every row");
    log_message(LOG_LEVEL_INFO, "recovery: rows that were deleted meanwhile%s cannot be recovered",
                context->term->config->capture->should_read_messages ? ", and logical messages," : "");
}

static void log_dry_run_changes(const struct slot_context *context) {
    const struct leader_term *term = context->term;
    const char *publication = term->config->capture->publication;
    if (term->catalog.publication_state == PUBLICATION_ABSENT)
        log_message(LOG_LEVEL_INFO, "dry run: would create publication \"%s\"", publication);
    if (term->catalog.unpublished_error.kind)
        log_message(LOG_LEVEL_INFO, "dry run: would change the publication, because %s",
                    term->catalog.unpublished_error.message);
    log_message(LOG_LEVEL_INFO, "dry run: would %s slot \"%s\"",
                context->setup.slot == SLOT_HEALTHY ? "keep" : "create", term->identity.slot);
}

static bool repair_setup(struct slot_context *context, const struct gap_report *report,
                         const struct cancel_token *cancel_token, struct error *error) {
    const struct catalog *catalog = &context->term->catalog;
    struct snapshot_plan *plan = &context->tracker->state.snapshot;
    bool should_send = get_resend_scope(context) != RESEND_NONE;
    bool should_republish =
        report->has_table_gap || catalog->publication_state == PUBLICATION_ABSENT || catalog->unpublished_error.kind;
    if (should_republish && !republish_tables(context, cancel_token, error)) return false;
    if (!slot_bootstrap_check_publication(context, error)) return false;
    /* With RESEND_NONE, `plan->watermark` is kept, because an existing slot still holds undelivered rows. */
    if (should_send) plan->watermark = catalog->watermark;
    if (context->setup.slot == SLOT_HEALTHY) return true;
    context->setup.is_creation_requested = true;
    return slot_bootstrap_create_staging_slot(context, should_send, &plan->watermark, error);
}

bool slot_recovery_begin(struct slot_context *context, const struct gap_report *report,
                         const struct cancel_token *cancel_token, struct error *error) {
    struct state_tracker *tracker = context->tracker;
    bool is_dry_run = context->term->config->is_dry_run;
    context->start = report->start;
    plan_snapshot(context, report);
    log_recovery_limitations(context);
    if (is_dry_run) log_dry_run_changes(context);
    struct table_set selection = build_recovery_table_set(context);
    bool ok = is_dry_run || repair_setup(context, report, cancel_token, error);
    table_set_free(&tracker->state.tables);
    tracker->state.tables = selection;
    if (!ok) return false;

    table_set_update(&tracker->state.tables, &context->term->catalog);
    if (is_dry_run) return true;
    context->start.should_store_checkpoint_first = true;
    atomic_fetch_add(&tracker->recovery_count, 1);
    return get_resend_scope(context) != RESEND_NONE || slot_snapshot_skip(context, error);
}

bool slot_recovery_skip_undecodable_changes(const struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    uint64_t recovered_lsn = context->tracker->state.recovered_lsn;
    if (context->tracker->is_persistent || term->slot.confirmed_lsn >= recovered_lsn) return true;
    struct pgoutput_options options = pgoutput_options_from_config(term->config->capture);
    bool is_undecodable;
    if (!slot_probe_find_undecodable_change(term->connection, term->identity.slot, &options, &is_undecodable, error))
        return false;
    if (!is_undecodable) return true;
    log_message(LOG_LEVEL_WARNING,
                "recovery: advancing slot \"%s\" to " LSN_FORMAT ", past the changes that it cannot decode",
                term->identity.slot, LSN_FORMAT_ARGS(recovered_lsn));
    connection_allow_long_statements(term->connection, true);
    bool is_advanced = slot_advance(term->connection, term->identity.slot, recovered_lsn, NO_TIMEOUT, error);
    connection_allow_long_statements(term->connection, false);
    return is_advanced;
}
