#include "walrelay/source/slot_setup.h"

#include "walrelay/postgres/publication.h"

bool slot_setup_inspect_slots(struct connection *connection, const char *slot_name, struct slot_status *slot,
                              struct setup_state *setup, struct error *error) {
    char staging_name[NAME_SIZE];
    slot_get_staging_name(slot_name, staging_name);
    struct slot_status staging_slot;
    if (!slot_query_status(connection, slot_name, slot, error)) return false;
    if (!slot_query_status(connection, staging_name, &staging_slot, error)) return false;
    *setup = (struct setup_state){
        .publication = PUBLICATION_ABSENT,
        .slot = slot->state,
        .staging_slot = staging_slot.state,
    };
    return true;
}

static bool reject_missing_slot(const char *slot_name, const char *publication, struct error *error) {
    error_set(error, ERROR_ACTION_REQUIRED,
              "slot \"%s\" does not exist. Either an administrator created publication \"%s\" and no slot yet, or the "
              "slot was lost (dropped, or missing after a failover or restore) and events with it",
              slot_name, publication);
    return error_set_hint(
        error,
        "If the slot was lost, run `walrelay slot recover`. Otherwise run `walrelay slot create` once: --backfill all "
        "sends every row that is in the table, --backfill 24h the recent ones, and --backfill none no row.");
}

static bool reject_invalidated_slot(const char *slot_name, const struct setup_state *setup, struct error *error) {
    char staging_name[NAME_SIZE];
    slot_get_staging_name(slot_name, staging_name);
    error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" was invalidated by PostgreSQL, so events may have been lost",
              setup->slot == SLOT_INVALIDATED ? slot_name : staging_name);
    return error_set_hint(error, "Check max_slot_wal_keep_size, then run `walrelay slot recover`.");
}

static bool reject_missing_publication(const struct connection *connection, const char *slot_name,
                                       const char *publication, const struct catalog *catalog, struct error *error) {
    struct buffer definition = {};
    publication_append_definition(&definition, connection, catalog);
    error_set(error, ERROR_ACTION_REQUIRED, "publication \"%s\" does not exist, although slot \"%s\" does", publication,
              slot_name);
    error_set_hint(error,
                   "Name the slot's publication with --publication. If it was dropped, run `walrelay slot recover`, "
                   "which runs: %s",
                   buffer_get_string(&definition));
    buffer_free(&definition);
    return false;
}

bool slot_setup_check_state(const struct source_config *config, struct connection *connection, const char *slot_name,
                            const struct setup_state *setup, const struct catalog *catalog, struct error *error) {
    const char *publication = config->capture->publication;
    switch (bootstrap_select_step(setup)) {
    case BOOTSTRAP_REJECT_MISSING_SLOT:
        return reject_missing_slot(slot_name, publication, error);
    case BOOTSTRAP_REJECT_INVALIDATED_SLOT:
        return reject_invalidated_slot(slot_name, setup, error);
    case BOOTSTRAP_REJECT_MISSING_PUBLICATION:
        return reject_missing_publication(connection, slot_name, publication, catalog, error);
    default:
        return true;
    }
}

bool slot_setup_check_backfill(const struct source_config *config, struct error *error) {
    if (!config->unsupported_snapshot_key || config->backfill_max_age_ms == BACKFILL_NONE) return true;
    error_set(error, ERROR_USAGE, "%s: %s would change the backfill in a way that walrelay does not support",
              config->config_path, config->unsupported_snapshot_key);
    return error_set_hint(error, "Remove the key, or create the slot with `walrelay slot create --backfill none`.");
}
