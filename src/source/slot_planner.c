#include "walrelay/source/slot_planner.h"

#include "walrelay/base/log.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/postgres/slot_probe.h"
#include "walrelay/source/slot_bootstrap.h"
#include "walrelay/source/slot_recovery.h"
#include "walrelay/source/slot_setup.h"

/* `slot create` and `slot recover` treat a state that cannot be decoded as absent. */
static bool load_state(struct slot_context *context, struct error *error) {
    struct checkpoint *checkpoint = &context->checkpoint;
    if (checkpoint->is_memory_only && context->history.may_have_other_leader && context->setup.slot == SLOT_HEALTHY)
        *checkpoint = (struct checkpoint){};
    if (source_state_decode(checkpoint->source_state, &context->tracker->state, context->tracker->unsent, error))
        return true;
    return context->run_mode != RUN_MODE_RELAY;
}

static bool has_state(const struct slot_context *context) {
    return context->tracker->state.tables.publication.oid != 0;
}

static uint64_t get_backfill_max_age_ms(const struct source_config *config) {
    return config->backfill_max_age_ms == BACKFILL_ALL ? 0 : config->backfill_max_age_ms;
}

/* Whether the checkpoint belongs to the staging slot, whose snapshot was interrupted or has just been delivered. */
static bool is_staged(const struct slot_context *context) {
    return context->setup.slot == SLOT_ABSENT && has_state(context) &&
           context->checkpoint.position.commit_lsn == context->staging_lsn;
}

static bool should_begin_backfill(const struct slot_context *context) {
    const struct source_config *config = context->term->config;
    const struct snapshot_plan *plan = &context->tracker->state.snapshot;
    if (context->setup.slot == SLOT_HEALTHY || context->run_mode == RUN_MODE_RECOVER_SLOT) return false;
    if (context->run_mode == RUN_MODE_CREATE_SLOT) {
        bool is_same_backfill = plan->kind == SNAPSHOT_BACKFILL && config->backfill_max_age_ms != BACKFILL_NONE &&
                                plan->max_age_ms == get_backfill_max_age_ms(config);
        return !is_staged(context) || !is_same_backfill;
    }
    if (is_staged(context)) return false;
    /* A checkpoint proves that this is not the first start, although the slot and the publication are both gone. */
    if (context->setup.publication == PUBLICATION_ABSENT && has_state(context)) return false;
    enum bootstrap_step step = bootstrap_select_step(&context->setup);
    return step != BOOTSTRAP_REJECT_MISSING_SLOT && step != BOOTSTRAP_REJECT_INVALIDATED_SLOT;
}

static bool begin_backfill(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    struct source_state *state = &context->tracker->state;
    if (!slot_setup_check_backfill(term->config, error)) return false;
    bool should_send = term->config->backfill_max_age_ms != BACKFILL_NONE;
    if (should_send && context->setup.staging_slot == SLOT_HEALTHY)
        log_message(LOG_LEVEL_WARNING, "the backfill was interrupted and starts again, so some events may repeat");
    else if (has_state(context) && term->config->backfill_max_age_ms != BACKFILL_ALL)
        log_message(LOG_LEVEL_WARNING,
                    "slot \"%s\" was lost after " LSN_FORMAT ", and --backfill does not select every row, so events "
                    "may be skipped. Remedy: To send them, run `walrelay slot recover --resend all`.",
                    term->identity.slot, LSN_FORMAT_ARGS(context->checkpoint.position.commit_lsn));
    source_state_free(state);
    unsent_ranges_free(&term->unsent_ranges);
    state->snapshot =
        (struct snapshot_plan){.kind = SNAPSHOT_BACKFILL, .max_age_ms = get_backfill_max_age_ms(term->config)};
    if (!slot_bootstrap_create_staging_slot(context, should_send, &state->snapshot.watermark, error)) return false;
    table_set_update(&state->tables, &term->catalog);
    context->start.should_store_checkpoint_first = true;
    if (!should_send) state_tracker_complete_snapshot(context->tracker);
    return true;
}

/* Only the stream can verify the last commit without decoding the WAL twice. That is too late if rows are sent or
 * marked before the stream reaches the commit, or if the stream will start after it. */
static enum commit_verification select_verification(const struct slot_context *context, bool should_reread_for_marks) {
    const struct slot_history *history = &context->history;
    if (context->run_mode != RUN_MODE_RELAY || should_reread_for_marks) return VERIFY_ALWAYS;
    if (context->tracker->state.snapshot.kind != SNAPSHOT_NONE) return VERIFY_ALWAYS;
    if (history->has_failed_verification || history->undecodable_lsn) return VERIFY_ALWAYS;
    return context->term->config->on_gap == ON_GAP_RECOVER ? VERIFY_AFTER_TABLE_GAP : VERIFY_NEVER;
}

static bool run_gap_check(const struct slot_context *context, struct gap_report *report, struct error *error) {
    const struct leader_term *term = context->term;
    struct gap_check_input input = {
        .identity = &term->identity,
        .checkpoint = &context->checkpoint,
        .state = &context->tracker->state,
        .catalog = &term->catalog,
        .slot_state = context->setup.slot,
        .slot_name = slot_context_get_retaining_slot(context),
        .slot_lsn = term->slot.confirmed_lsn,
        /* Kafka commits a checkpoint before its rows are marked, and only the slot's position waits for the marks. */
        .should_reread_for_marks = term->config->is_exactly_once && term->config->marks->is_enabled,
    };
    input.verification = select_verification(context, input.should_reread_for_marks);
    if (is_staged(context)) {
        input.slot_state = SLOT_HEALTHY;
        input.slot_lsn = context->staging_lsn;
    } else if (input.slot_state == SLOT_ABSENT && context->setup.staging_slot == SLOT_INVALIDATED) {
        input.slot_state = SLOT_INVALIDATED;
    }
    return gap_check_run(term->connection, &input, report, error) || error_set_default_cause(error, CAUSE_SLOT);
}

/* Passes the undecodable changes that the last term met if a recovery has covered them, and otherwise adds them to
 * `report`. `slot recover` has no last term, so it looks for such changes. */
static bool check_undecodable_changes(const struct slot_context *context, struct gap_report *report,
                                      struct error *error) {
    const struct leader_term *term = context->term;
    if (gap_exists(&report->gap) || context->setup.slot != SLOT_HEALTHY) return true;
    uint64_t recovered_lsn = context->tracker->state.recovered_lsn;
    uint64_t undecodable_lsn = context->history.undecodable_lsn;
    bool is_found = undecodable_lsn != 0 && report->start.read.commit_lsn <= undecodable_lsn;
    if (is_found && undecodable_lsn < recovered_lsn) {
        log_message(LOG_LEVEL_INFO,
                    "the recovery has sent the rows up to " LSN_FORMAT ", so the stream continues there",
                    LSN_FORMAT_ARGS(recovered_lsn));
        report->start.read = (struct position){.commit_lsn = recovered_lsn};
        report->start.committed = report->start.read;
        return true;
    }
    struct pgoutput_options options = pgoutput_options_from_config(term->config->capture);
    if (context->run_mode == RUN_MODE_RECOVER_SLOT && term->slot.confirmed_lsn >= recovered_lsn &&
        !slot_probe_find_undecodable_change(term->connection, term->identity.slot, &options, &is_found, error))
        return false;
    if (!is_found) return true;
    gap_set_range(&report->gap, xid_history_get_newest(&report->delivered), &term->catalog);
    buffer_append_string(&report->gap.causes, "the slot holds changes from a time when the publication did not exist");
    report->has_table_gap = true;
    return true;
}

static bool find_gap(struct slot_context *context, struct gap_report *report, struct error *error) {
    struct source_state *state = &context->tracker->state;
    if (checkpoint_exists(&context->checkpoint)) {
        if (!run_gap_check(context, report, error)) return false;
        state->delivered = report->delivered;
        if (state->recovered_lsn > report->timeline_end_lsn) state->recovered_lsn = 0;
    } else {
        slot_context_start_at(context, context->term->slot.confirmed_lsn);
        report->start = context->start;
    }
    return check_undecodable_changes(context, report, error);
}

static bool should_recover(const struct slot_context *context, const struct gap_report *report) {
    const struct leader_term *term = context->term;
    bool is_slot_lost = context->setup.slot != SLOT_HEALTHY && !is_staged(context);
    bool has_gap = gap_exists(&report->gap) || is_slot_lost;
    if (context->run_mode == RUN_MODE_RELAY) return has_gap && term->config->on_gap == ON_GAP_RECOVER;
    /* Without a state, nothing proves that there is no gap. A relay may have found one with a checkpoint in its memory.
     */
    if (has_gap || !has_state(context) || term->catalog.unpublished_error.kind) return true;
    bool has_snapshot = context->tracker->state.snapshot.kind != SNAPSHOT_NONE;
    return term->config->resend == RESEND_ALL || (term->config->resend == RESEND_NONE && has_snapshot);
}

static bool report_gap(struct slot_context *context, const struct gap_report *report, struct error *error) {
    const struct leader_term *term = context->term;
    state_tracker_report_gap(context->tracker, &report->gap, term->identity.slot, &term->catalog, error);
    if (term->config->is_checkpoint_enabled) return false;
    /* The slot that an operator now creates cannot be told from any other, so it is adopted. */
    if (context->setup.slot != SLOT_HEALTHY) context->history.may_have_other_leader = true;
    return error_set_hint(error, "%s With --checkpoint none, restart this relay afterwards.", error->hint);
}

static void log_resumption(const struct slot_context *context) {
    const struct leader_term *term = context->term;
    uint64_t start_lsn = context->start.committed.commit_lsn;
    if (!checkpoint_exists(&context->checkpoint)) {
        if (!term->config->is_checkpoint_enabled) return;
        log_message(LOG_LEVEL_INFO,
                    "slot \"%s\" has no checkpoint, so it is adopted at " LSN_FORMAT
                    "; an earlier gap cannot be detected",
                    term->identity.slot, LSN_FORMAT_ARGS(start_lsn));
    } else if (context->checkpoint.timeline != term->identity.timeline) {
        log_message(LOG_LEVEL_INFO, "after a failover to timeline %" PRIu32 ", resuming from " LSN_FORMAT,
                    term->identity.timeline, LSN_FORMAT_ARGS(start_lsn));
    }
}

static bool resume_from_checkpoint(struct slot_context *context, const struct gap_report *report, struct error *error) {
    const struct leader_term *term = context->term;
    if (is_staged(context)) context->setup.is_creation_requested = true;
    if (!slot_bootstrap_check_setup(context, error)) return false;
    context->start = report->start;
    table_set_update(&context->tracker->state.tables, &term->catalog);
    log_resumption(context);
    if (context->run_mode == RUN_MODE_RECOVER_SLOT && context->tracker->state.snapshot.kind == SNAPSHOT_NONE)
        log_message(LOG_LEVEL_INFO, "no gap was found in slot \"%s\"; --resend all sends every row regardless",
                    term->identity.slot);
    return true;
}

static bool handle_report(struct slot_context *context, const struct gap_report *report,
                          const struct cancel_token *cancel_token, struct error *error) {
    bool has_gap = gap_exists(&report->gap);
    if (context->run_mode == RUN_MODE_CREATE_SLOT)
        return has_gap ? begin_backfill(context, error) : resume_from_checkpoint(context, report, error);
    if (has_gap) report_gap(context, report, error);
    if (!should_recover(context, report)) return !has_gap && resume_from_checkpoint(context, report, error);
    if (has_gap) log_message(LOG_LEVEL_WARNING, "recovery: %s", error->message);
    return slot_recovery_begin(context, report, cancel_token, error);
}

bool slot_planner_plan_term(struct slot_context *context, const struct cancel_token *cancel_token,
                            struct error *error) {
    if (!load_state(context, error)) return false;
    if (should_begin_backfill(context)) return begin_backfill(context, error);
    struct gap_report report = {};
    bool ok = find_gap(context, &report, error) && handle_report(context, &report, cancel_token, error);
    buffer_free(&report.gap.causes);
    /* The snapshot's rows follow the changes that the sink has committed, so those are not read again. */
    if (context->tracker->state.snapshot.kind != SNAPSHOT_NONE) context->start.read = context->start.committed;
    return ok;
}
