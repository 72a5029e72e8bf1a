#include "walrelay/source/slot_bootstrap.h"

#include <assert.h>

#include "walrelay/base/log.h"
#include "walrelay/postgres/publication.h"
#include "walrelay/postgres/server.h"
#include "walrelay/source/slot_setup.h"

static bool inspect_slots(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    struct setup_state inspected;
    if (!slot_setup_inspect_slots(term->connection, term->identity.slot, &term->slot, &inspected, error)) return false;
    context->setup.slot = inspected.slot;
    context->setup.staging_slot = inspected.staging_slot;
    struct slot_status staging_slot = {};
    if (inspected.staging_slot == SLOT_HEALTHY &&
        !slot_query_status(term->connection, context->staging_name, &staging_slot, error))
        return false;
    context->staging_lsn = staging_slot.confirmed_lsn;
    return true;
}

bool slot_bootstrap_inspect(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    if (!inspect_slots(context, error)) return error_set_default_cause(error, CAUSE_SLOT);
    context->setup.has_streamed = term->resolver.has_streamed;
    if (context->run_mode == RUN_MODE_DROP_SLOT) return true;

    /* `slot recover` publishes the missing tables itself, and must see which they are. */
    bool can_extend_publication = leader_term_is_leader(term) && context->run_mode != RUN_MODE_RECOVER_SLOT;
    if (!table_resolver_resolve_tables(&term->resolver, term->connection, term->identity.slot, can_extend_publication,
                                       &term->catalog, error))
        return error_set_default_cause(error, CAUSE_OUTBOX);
    context->setup.publication = term->catalog.publication_state;
    return true;
}

bool slot_bootstrap_check_publication(const struct slot_context *context, struct error *error) {
    const struct catalog *catalog = &context->term->catalog;
    const struct error *problem =
        catalog->unpublished_error.kind ? &catalog->unpublished_error : &catalog->unconfigured_error;
    if (!problem->kind) return true;
    *error = *problem;
    return error_set_default_cause(error, CAUSE_OUTBOX);
}

/* The bootstrap creates the publication first, and then the slot. Returns false. */
static bool set_step_error_cause(const struct slot_context *context, struct error *error) {
    return error_set_default_cause(error, context->setup.publication == PUBLICATION_ABSENT ? CAUSE_OUTBOX : CAUSE_SLOT);
}

bool slot_bootstrap_check_setup(const struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    if (!slot_bootstrap_check_publication(context, error)) return false;
    if (slot_setup_check_state(term->config, term->connection, term->identity.slot, &context->setup, &term->catalog,
                               error))
        return true;
    return set_step_error_cause(context, error);
}

static bool validate_snapshot(const struct slot_context *context, struct error *error) {
    const struct leader_term *term = context->term;
    uint64_t max_age_ms = context->tracker->state.snapshot.max_age_ms;
    if (snapshot_reader_check_tables(term->connection, &term->catalog, &(struct row_filter){.max_age_ms = max_age_ms},
                                     error))
        return true;
    return error_set_default_cause(error, CAUSE_OUTBOX);
}

static bool create_staging_slot(struct slot_context *context, bool should_validate_snapshot, struct error *error) {
    struct connection *connection = context->term->connection;
    if (!slot_check_available(connection, 2, error)) return false;
    if (should_validate_snapshot && !validate_snapshot(context, error)) return false;
    if (!slot_context_describe_oldest_writer(context, error)) return false;
    atomic_store(&context->is_waiting_for_writers, true);
    bool is_created = slot_create(connection, context->staging_name, error);
    atomic_store(&context->is_waiting_for_writers, false);
    return is_created;
}

static bool run_step(struct slot_context *context, enum bootstrap_step step, bool should_validate_snapshot,
                     struct error *error) {
    struct leader_term *term = context->term;
    switch (step) {
    case BOOTSTRAP_CREATE_PUBLICATION:
        if (!publication_create(term->connection, &term->catalog, term->identity.slot, error)) return false;
        log_message(LOG_LEVEL_INFO, "created publication \"%s\"", term->config->capture->publication);
        return true;
    case BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT:
        return create_staging_slot(context, should_validate_snapshot, error);
    case BOOTSTRAP_DROP_SLOT:
        return slot_drop(term->connection, term->identity.slot, error);
    case BOOTSTRAP_DROP_STAGING_SLOT:
        return slot_drop(term->connection, context->staging_name, error);
    default:
        return error_set(error, ERROR_TRANSIENT, "another session has changed slot \"%s\" while it was being created",
                         term->identity.slot);
    }
}

bool slot_bootstrap_create_staging_slot(struct slot_context *context, bool should_validate_snapshot,
                                        struct xid_watermark *watermark, struct error *error) {
    struct connection *connection = context->term->connection;
    assert(context->setup.slot != SLOT_HEALTHY);
    server_enable_connection_check(connection);
    for (;;) {
        if (!slot_bootstrap_check_setup(context, error)) return false;
        enum bootstrap_step step = bootstrap_select_step(&context->setup);
        if (step == BOOTSTRAP_SNAPSHOT_WITH_EXISTING_STAGING_SLOT) break;
        if (step == BOOTSTRAP_SNAPSHOT_WITH_NEW_STAGING_SLOT) *watermark = context->term->catalog.watermark;
        connection_allow_long_statements(connection, true);
        bool has_succeeded = run_step(context, step, should_validate_snapshot, error);
        connection_allow_long_statements(connection, false);
        if (!has_succeeded) return set_step_error_cause(context, error);
        if (!slot_bootstrap_inspect(context, error)) return false;
    }
    slot_context_start_at(context, context->staging_lsn);
    /* Without a free slot for the copy, the snapshot would be sent in vain. */
    return slot_check_available(connection, 1, error) || error_set_default_cause(error, CAUSE_SLOT);
}

static bool run_final_steps(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    const struct setup_state *setup = &context->setup;
    const char *slot_name = term->identity.slot;
    if (setup->slot != SLOT_HEALTHY && !slot_copy(term->connection, context->staging_name, slot_name, error))
        return false;
    if (!slot_enable_failover(term->connection, slot_name, error)) return false;
    if (setup->publication == PUBLICATION_UNFINISHED &&
        !publication_finish_bootstrap(term->connection, term->config->capture->publication, slot_name, error))
        return false;
    if (setup->staging_slot != SLOT_ABSENT && !slot_drop(term->connection, context->staging_name, error)) return false;
    return inspect_slots(context, error);
}

bool slot_bootstrap_finish(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    if (bootstrap_select_step(&context->setup) == BOOTSTRAP_STREAM) return true;
    connection_allow_long_statements(term->connection, true);
    bool has_succeeded = run_final_steps(context, error);
    connection_allow_long_statements(term->connection, false);
    if (!has_succeeded) return error_set_default_cause(error, CAUSE_SLOT);
    if (context->setup.publication == PUBLICATION_UNFINISHED) context->setup.publication = PUBLICATION_OWNED;
    log_message(LOG_LEVEL_INFO, "created slot \"%s\"", term->identity.slot);
    return true;
}
