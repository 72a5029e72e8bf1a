/* The checks of the replication slot, and of what a failover would do to it. */
#include "checks.h"
#include "walrelay/postgres/publication.h"
#include "walrelay/postgres/server.h"
#include "walrelay/source/slot_setup.h"

/* The first major version of PostgreSQL that has failover slots. */
constexpr int MIN_FAILOVER_VERSION = 17;

/* Loads the publication's state without the tables, so that a missing table does not hide a lost slot. */
static bool load_setup_state(struct check_context *context, struct catalog *catalog, struct buffer *holder,
                             struct error *error) {
    struct connection *connection = context->database.connection;
    const char *slot_name = context->database.slot_name;
    if (!slot_setup_inspect_slots(connection, slot_name, &context->slot, &context->setup, error)) return false;
    if (!publication_load_state(connection, slot_name, catalog, error)) return false;
    context->setup.publication = catalog->publication_state;
    return server_describe_slot_holder(connection, slot_name, context->slot.is_active, holder, error);
}

static bool report_slot_state(struct check_context *context, struct catalog *catalog, struct buffer *holder) {
    const char *slot_name = context->database.slot_name;
    struct error error;
    if (!load_setup_state(context, catalog, holder, &error)) return check_report_problem(context, &error);
    context->bootstrap_step = bootstrap_select_step(&context->setup);
    /* check_publication reports a missing publication, because the hint needs the tables. */
    if (context->bootstrap_step != BOOTSTRAP_REJECT_MISSING_PUBLICATION &&
        !slot_setup_check_state(&context->config->source, context->database.connection, slot_name, &context->setup,
                                catalog, &error))
        check_report_problem(context, &error);
    if (context->slot.state != SLOT_HEALTHY)
        return check_report_ok(context, "the first start will create slot \"%s\"", slot_name);
    const char *retained_size = context->server.retained_wal_size ? context->server.retained_wal_size : "0 bytes";
    if (holder->len == 0)
        return check_report_ok(context, "slot \"%s\" retains %s of WAL, and no relay holds it", slot_name,
                               retained_size);
    return check_report_ok(context, "slot \"%s\" retains %s of WAL, and is held by %s", slot_name, retained_size,
                           buffer_get_string(holder));
}

bool check_slot_state(struct check_context *context) {
    struct catalog catalog = {.config = &context->config->capture};
    struct buffer holder = {};
    bool ok = report_slot_state(context, &catalog, &holder);
    buffer_free(&holder);
    catalog_free(&catalog);
    return ok;
}

bool check_free_slots(struct check_context *context) {
    if (context->setup.slot == SLOT_HEALTHY) return check_report_ok(context, "no new slot is required");
    /* An invalidated slot is dropped before it is created again, so it requires no free slot. */
    uint64_t required_count = 0;
    if (context->setup.slot == SLOT_ABSENT) required_count++;
    if (context->setup.staging_slot == SLOT_ABSENT) required_count++;
    struct error error;
    if (!slot_check_available(context->database.connection, required_count, &error))
        return check_report_problem(context, &error);
    return check_report_ok(context, "max_replication_slots allows the slot and its staging slot");
}

/* The bootstrap enables failover for the slot that it creates. */
static bool will_be_failover_slot(const struct check_context *context) {
    return context->bootstrap_step != BOOTSTRAP_STREAM || context->server.is_failover_slot;
}

/* Fails when a failover would lose the slot. */
static bool validate_failover_setup(const struct check_context *context, struct error *error) {
    const char *slot_name = context->database.slot_name;
    if (!connection_has_version(context->database.connection, MIN_FAILOVER_VERSION)) {
        error_set(
            error, ERROR_ACTION_REQUIRED,
            "before version 17 PostgreSQL does not synchronize slots to standbys, so a failover loses slot \"%s\"",
            slot_name);
        return error_set_hint(error,
                              "Upgrade to 17, or have Patroni or pg_failover_slots copy the slot. Otherwise keep "
                              "recent rows in the outbox, and run with --on-gap recover.");
    }
    if (!will_be_failover_slot(context)) {
        error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" is not a failover slot, so no standby synchronizes it",
                  slot_name);
        return error_set_hint(error,
                              "While no relay is running, in psql with replication=database: "
                              "ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true);",
                              slot_name);
    }
    if (context->server.has_slot_sync_worker) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "no standby synchronizes slots, so a failover loses slot \"%s\"",
              slot_name);
    return error_set_hint(error,
                          "Give each standby a primary_slot_name and a dbname in primary_conninfo, and run on it: "
                          "ALTER SYSTEM SET hot_standby_feedback = on; ALTER SYSTEM SET sync_replication_slots = "
                          "on; SELECT pg_reload_conf();");
}

bool check_failover(struct check_context *context) {
    struct error error;
    if (validate_failover_setup(context, &error))
        return check_report_ok(context, "the slot is a failover slot, and a standby synchronizes failover slots");
    if (context->server.standby_count > 0) return check_report_warning(context, &error);
    return check_report_ok(context, "no standby is connected. If one is added: %s", error.message);
}

static bool report_inactive_standby_slots(struct check_context *context) {
    const struct server_settings *server = &context->server;
    struct error error;
    error_set(&error, ERROR_ACTION_REQUIRED,
              "synchronized_standby_slots names %s, which no standby is reading, so no event is sent",
              server->inactive_standby_slots);
    error_set_hint(&error,
                   "Reconnect that standby, or as a superuser: ALTER SYSTEM SET synchronized_standby_slots = '%s'; "
                   "SELECT pg_reload_conf();",
                   server->active_physical_slots ? server->active_physical_slots : "");
    return check_report_problem(context, &error);
}

bool check_failover_gap(struct check_context *context) {
    const struct server_settings *server = &context->server;
    if (!connection_has_version(context->database.connection, MIN_FAILOVER_VERSION)) return true;
    if (!will_be_failover_slot(context)) return true;
    if (server->standby_count == 0 && !server->synchronized_standby_slots) return true;
    if (server->inactive_standby_slots) return report_inactive_standby_slots(context);
    if (server->synchronized_standby_slots)
        return check_report_ok(context, "events are sent only after they have been replicated to %s",
                               server->synchronized_standby_slots);
    struct error error;
    error_set(&error, ERROR_ACTION_REQUIRED,
              "synchronized_standby_slots is empty, so a failover can lose a commit whose event was sent");
    if (server->active_physical_slots)
        error_set_hint(&error,
                       "If events may wait while a standby is down, as a superuser: ALTER SYSTEM SET "
                       "synchronized_standby_slots = '%s'; SELECT pg_reload_conf();",
                       server->active_physical_slots);
    else
        error_set_hint(&error,
                       "Give each standby a primary_slot_name, and list those slots in synchronized_standby_slots.");
    return check_report_warning(context, &error);
}

bool check_unused_slot(struct check_context *context) {
    const char *slot_name = context->database.slot_name;
    struct error error;
    if (!slot_query_status(context->database.connection, slot_name, &context->slot, &error))
        return check_report_problem(context, &error);
    if (context->slot.state == SLOT_ABSENT) return check_report_ok(context, "no slot remains from streaming");
    error_set(&error, ERROR_ACTION_REQUIRED, "slot \"%s\" is not read while polling, and retains WAL", slot_name);
    error_set_hint(&error, "Stop the relays that stream from the slot, then run `walrelay slot drop --force`.");
    return check_report_warning(context, &error);
}
