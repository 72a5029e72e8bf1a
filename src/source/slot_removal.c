#include "walrelay/source/slot_removal.h"

#include "walrelay/base/log.h"
#include "walrelay/checkpoint/kafka_store.h"
#include "walrelay/postgres/slot_peek.h"

static bool query_undelivered_events(struct leader_term *term, bool *has_events, struct error *error) {
    if (!table_resolver_load_catalog(&term->resolver, term->connection, term->identity.slot, &term->catalog, error))
        return false;
    if (!catalog_check_published(&term->catalog, error)) return false;
    return slot_peek_query_has_events(term->connection, term->identity.slot, &term->catalog, has_events, error);
}

static bool check_all_delivered(struct slot_context *context, struct error *error) {
    const char *slot_name = context->term->identity.slot;
    const struct setup_state *setup = &context->setup;
    if (setup->slot == SLOT_ABSENT && setup->staging_slot == SLOT_HEALTHY) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "the backfill or recovery of slot \"%s\" is unfinished, so events are undelivered", slot_name);
        return error_set_hint(
            error, "Finish it with `walrelay slot create` or `walrelay slot recover`, or discard it with --force.");
    }
    if (setup->slot != SLOT_HEALTHY) return true;

    bool has_events = false;
    if (!query_undelivered_events(context->term, &has_events, error)) {
        error_add_context(error, "cannot determine whether slot \"%s\" holds undelivered events", slot_name);
        return error_set_hint(error,
                              "Pass the --table and --publication that the relay uses, or drop the slot with --force.");
    }
    if (!has_events) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" holds undelivered events", slot_name);
    return error_set_hint(error, "Deliver them with `walrelay run --until-caught-up`, or discard them with --force.");
}

static bool drop_slots(struct slot_context *context, struct error *error) {
    struct leader_term *term = context->term;
    const char *slot_name = term->identity.slot;
    connection_allow_long_statements(term->connection, true);
    if (!term->config->should_force_drop && !check_all_delivered(context, error)) return false;
    if (context->setup.staging_slot != SLOT_ABSENT && !slot_drop(term->connection, context->staging_name, error))
        return false;
    if (context->setup.slot == SLOT_ABSENT) {
        log_message(LOG_LEVEL_INFO, "slot \"%s\" does not exist", slot_name);
        return true;
    }
    if (!slot_drop(term->connection, slot_name, error)) return false;
    log_message(LOG_LEVEL_INFO, "dropped slot \"%s\"; the publication is kept", slot_name);
    return true;
}

static void remove_checkpoint(const struct slot_context *context) {
    const struct source_config *config = context->term->config;
    if (!config->is_checkpoint_enabled) return;
    if (!config->has_brokers) {
        log_message(LOG_LEVEL_INFO, "the checkpoint in Kafka was not touched, because no brokers are configured");
        return;
    }
    struct error error;
    if (kafka_store_remove(context->kafka, &context->term->identity, &error)) return;
    error_set_hint(&error,
                   "Run `walrelay slot drop` again later. `walrelay slot create` also replaces the checkpoint.");
    log_error(LOG_LEVEL_WARNING, "the checkpoint was not removed: ", &error);
}

bool slot_removal_run(struct slot_context *context, struct error *error) {
    if (!drop_slots(context, error)) return false;
    remove_checkpoint(context);
    return true;
}
