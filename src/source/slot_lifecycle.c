#include "walrelay/source/slot_lifecycle.h"

#include "walrelay/base/log.h"
#include "walrelay/outbox/pending_rows.h"
#include "walrelay/postgres/server.h"
#include "walrelay/source/peek_transport.h"
#include "walrelay/source/slot_bootstrap.h"
#include "walrelay/source/slot_planner.h"
#include "walrelay/source/slot_recovery.h"
#include "walrelay/source/slot_removal.h"
#include "walrelay/source/slot_snapshot.h"

static bool open_lock_connection(struct slot_context *context, const struct cancel_token *cancel_token,
                                 struct error *error) {
    struct leader_term *term = context->term;
    const struct source_config *config = term->config;
    term->connection = connection_open_replication(config->connection, nullptr, cancel_token, error);
    if (!term->connection) return false;
    connection_get_address(term->connection, &term->address);
    if (!server_identify(term->connection, &term->identity, error)) return false;
    slot_resolve_name(config->capture->slot, term->identity.database, term->identity.slot);
    slot_get_staging_name(term->identity.slot, context->staging_name);
    return true;
}

static void set_identity_sink_fields(struct slot_context *context) {
    struct leader_term *term = context->term;
    enum run_mode run_mode = context->run_mode;
    bool needs_sink = run_mode_requires_kafka(run_mode, term->config) ||
                      (run_mode == RUN_MODE_CREATE_SLOT && context->tracker->is_persistent);
    term->identity.min_generation = (uint64_t)term->catalog.watermark.time_us;
    term->identity.can_discard_checkpoint = run_mode != RUN_MODE_RELAY;
    term->identity.has_nothing_to_send = context->has_existing_slot || !needs_sink;
}

/* Reports a problem with a Debezium file now, and not only when Debezium releases the slot. */
static bool validate_in_standby(struct slot_context *context, struct error *error) {
    if (slot_bootstrap_inspect(context, error) && slot_bootstrap_check_publication(context, error)) return true;
    if (error->kind != ERROR_ACTION_REQUIRED) return false;
    log_error(LOG_LEVEL_ERROR, "this will block once the slot is free: ", error);
    return true;
}

/* Always returns false. */
static bool enter_standby(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    bool is_first_attempt = term->standby_attempt_count == 0;
    if (is_first_attempt && term->config->should_validate_in_standby && !validate_in_standby(context, error))
        return false;
    if (!term->state.backend_pid) context->history.may_have_other_leader = true;
    return leader_term_set_standby_error(term, context->run_mode, error);
}

/* A missing slot or an unpublished table is left to slot_lifecycle_start, where the checkpoint shows whether it is a
 * gap. `slot create` does not depend on that. */
static bool validate_tables(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    if (!slot_bootstrap_inspect(context, error)) return false;
    if (context->run_mode == RUN_MODE_DROP_SLOT) return true;
    if (!outbox_check_maintenance(term->connection, &term->catalog, term->config->marks, term->config->retention,
                                  error))
        return error_set_default_cause(error, CAUSE_OUTBOX);
    return context->run_mode != RUN_MODE_CREATE_SLOT || slot_bootstrap_check_setup(context, error);
}

bool slot_lifecycle_acquire(void *argument, const struct cancel_token *cancel_token, struct error *error) {
    struct slot_context *context = argument;
    struct leader_term *term = context->term;
    if (!term->connection && !open_lock_connection(context, cancel_token, error)) return false;
    if (!leader_term_try_lock(term, error)) return false;
    context->setup.is_creation_requested = context->run_mode == RUN_MODE_CREATE_SLOT;
    context->has_existing_slot = context->run_mode == RUN_MODE_CREATE_SLOT && term->slot.state == SLOT_HEALTHY;
    if (leader_term_is_leader(term)) {
        if (!validate_tables(context, error)) return false;
    } else if (!context->has_existing_slot) {
        return enter_standby(context, error);
    }
    set_identity_sink_fields(context);
    return true;
}

/* Deployments run `slot create` before every start, so it must not hide a gap of an existing slot. */
static bool keep_existing_slot(struct slot_context *context, struct error *error) {
    bool is_leader = leader_term_is_leader(context->term);
    if (is_leader && bootstrap_select_step(&context->setup) == BOOTSTRAP_FINISH)
        return slot_bootstrap_finish(context, error);
    log_message(LOG_LEVEL_INFO, "slot \"%s\" already exists, so there is no backfill", context->term->identity.slot);
    return true;
}

/* The stop position is read again on a new timeline, because a failover may have erased that part of the WAL. It
 * follows the catalog's watermark, so that a run that catches up also delivers that watermark. */
static bool select_stop_position(struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    struct slot_history *history = &context->history;
    if (!term->config->should_stop_when_caught_up || history->stop_timeline == term->identity.timeline) return true;
    if (!server_query_last_commit_lsn(term->connection, &history->stop_lsn, error)) return false;
    history->stop_timeline = term->identity.timeline;
    return true;
}

static bool prepare_stream(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    if (!slot_bootstrap_finish(context, error)) return false;
    if (context->run_mode == RUN_MODE_RECOVER_SLOT) return slot_recovery_skip_undecodable_changes(context, error);
    if (context->run_mode != RUN_MODE_RELAY) return true;
    /* Nothing protects the slot during a snapshot. The next term's gap check reports what happened to it. */
    uint64_t start_lsn = context->start.read.commit_lsn;
    if (term->slot.state != SLOT_HEALTHY || term->slot.confirmed_lsn > start_lsn) {
        error_set(error, ERROR_TRANSIENT, "slot \"%s\" was moved or lost while this relay was not streaming from it",
                  term->identity.slot);
        return error_set_default_cause(error, CAUSE_SLOT);
    }
    if (!select_stop_position(context, error)) return false;
    uint64_t backlog_bytes = max_u64(term->catalog.wal_end_lsn, start_lsn) - start_lsn;
    context->can_peek = peek_transport_is_suitable(term->connection, backlog_bytes);
    context->should_read_wal = true;
    return true;
}

static bool update_unsent_ranges(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    if (!context->tracker->is_persistent) return true;
    if (unsent_ranges_update(&term->unsent_ranges, term->connection, &term->catalog,
                             slot_context_get_retaining_slot(context), error))
        return true;
    return error_set_default_cause(error, CAUSE_OUTBOX);
}

bool slot_lifecycle_start(void *argument, const struct cancel_token *cancel_token, struct error *error) {
    struct slot_context *context = argument;
    const struct leader_term *term = context->term;
    struct state_tracker *tracker = context->tracker;
    if (context->run_mode == RUN_MODE_DROP_SLOT) return slot_removal_run(context, error);
    if (context->has_existing_slot) return keep_existing_slot(context, error);
    /* Opening the sink may have taken long, so the slots and the tables are read again. */
    if (!slot_bootstrap_inspect(context, error)) return false;
    if (!slot_planner_plan_term(context, cancel_token, error)) return false;
    if (term->config->is_dry_run) return slot_snapshot_log_dry_run(context, error);

    state_tracker_clear_gap(tracker);
    state_tracker_add_watermark(tracker, term->catalog.watermark);
    bool has_snapshot = tracker->state.snapshot.kind != SNAPSHOT_NONE;
    if (has_snapshot && !slot_snapshot_open(context, error)) return false;
    if (!has_snapshot && !prepare_stream(context, error)) return false;
    if (!update_unsent_ranges(context, error)) return false;
    context->has_state = !term->identity.has_nothing_to_send;
    if (term->config->is_checkpoint_enabled && !context->has_state)
        log_message(LOG_LEVEL_INFO, "the checkpoint in Kafka was not touched, because no brokers are configured");
    return true;
}

bool slot_lifecycle_complete_snapshot(void *argument, [[maybe_unused]] const struct cancel_token *cancel_token,
                                      struct error *error) {
    struct slot_context *context = argument;
    struct leader_term *term = context->term;
    if (!server_query_flush_lsn(term->connection, &term->catalog.wal_end_lsn, error)) return false;
    return prepare_stream(context, error);
}

void slot_lifecycle_set_checkpoint(struct slot_context *context, const struct checkpoint *checkpoint) {
    buffer_reset(&context->stored_state);
    buffer_append(&context->stored_state, checkpoint->source_state);
    context->checkpoint = *checkpoint;
    context->checkpoint.source_state = buffer_get_slice(&context->stored_state);
}

void slot_lifecycle_on_stream_started(struct slot_context *context) {
    context->term->resolver.has_streamed = true;
    context->history.may_have_other_leader = false;
    context->history.has_failed_verification = false;
    context->history.undecodable_lsn = 0;
}

void slot_lifecycle_end_term(struct slot_context *context) {
    snapshot_reader_destroy(context->snapshot_reader);
    buffer_free(&context->oldest_writer);
    buffer_free(&context->stored_state);
    state_tracker_end_term(context->tracker);
    *context = (struct slot_context){
        .term = context->term,
        .tracker = context->tracker,
        .kafka = context->kafka,
        .run_mode = context->run_mode,
        .history = context->history,
    };
}
