#include "walrelay/postgres/slot.h"

#include <stdio.h>

#include "walrelay/base/strings.h"

#define SLOT_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"
#define SQLSTATE_CONFIGURATION_LIMIT_EXCEEDED "53400"

constexpr uint32_t FNV32_OFFSET_BASIS = 2'166'136'261;
constexpr uint32_t FNV32_PRIME = 16'777'619;

bool slot_validate_name(const char *name, struct error *error) {
    size_t length = strlen(name);
    if (length > 0 && length < NAME_SIZE && strspn(name, SLOT_NAME_CHARACTERS) == length) return true;
    error_set(error, ERROR_USAGE, "--slot \"%s\" is not a name that PostgreSQL allows", name);
    return error_set_hint(error, "Use 1 to 63 lower-case letters, digits and underscores.");
}

void slot_resolve_name(const char *configured_name, const char *database, char name[NAME_SIZE]) {
    if (configured_name) {
        snprintf(name, NAME_SIZE, "%s", configured_name);
        return;
    }
    snprintf(name, NAME_SIZE, "walrelay_%.54s", database);
    for (char *character = string_to_lowercase(name); *character; character++)
        if (!strchr(SLOT_NAME_CHARACTERS, *character)) *character = '_';
}

void slot_get_staging_name(const char *slot, char name[NAME_SIZE]) {
    /* The FNV-1a hash avoids a collision with a slot that a user named, and between names that are truncated to the
     * same prefix. Later releases must compute the same name. */
    uint32_t hash = FNV32_OFFSET_BASIS;
    for (const char *character = slot; *character; character++) hash = (hash ^ (unsigned char)*character) * FNV32_PRIME;
    snprintf(name, NAME_SIZE, "%.46s_%08" PRIx32 "_staging", slot, hash);
}

enum status_column {
    STATUS_PLUGIN,
    STATUS_DATABASE,
    STATUS_IS_CURRENT_DATABASE,
    STATUS_IS_ACTIVE,
    STATUS_IS_INVALIDATED,
    STATUS_CONFIRMED_LSN,
};

static bool check_slot_type(const struct result *result, const char *name, struct error *error) {
    const char *plugin = result_get_string(result, 0, STATUS_PLUGIN);
    if (result_is_null(result, 0, STATUS_PLUGIN))
        error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" is a physical slot", name);
    else if (!result_get_bool(result, 0, STATUS_IS_CURRENT_DATABASE))
        error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" belongs to database \"%s\"", name,
                  result_get_string(result, 0, STATUS_DATABASE));
    else if (strcmp(plugin, "pgoutput") != 0)
        error_set(error, ERROR_ACTION_REQUIRED, "slot \"%s\" uses the plugin \"%s\", not pgoutput", name, plugin);
    else
        return true;
    return error_set_hint(error,
                          "Choose another name with --slot, or, if nothing uses that slot: "
                          "SELECT pg_drop_replication_slot('%s');",
                          name);
}

static bool read_status(const struct result *result, const char *name, struct slot_status *status,
                        struct error *error) {
    if (result_get_row_count(result) == 0) return true;
    if (!check_slot_type(result, name, error)) return false;
    *status = (struct slot_status){
        .state = result_get_bool(result, 0, STATUS_IS_INVALIDATED) ? SLOT_INVALIDATED : SLOT_HEALTHY,
        .is_active = result_get_bool(result, 0, STATUS_IS_ACTIVE),
        .confirmed_lsn = result_get_lsn(result, 0, STATUS_CONFIRMED_LSN),
    };
    return true;
}

bool slot_query_status(struct connection *connection, const char *name, struct slot_status *status,
                       struct error *error) {
    *status = (struct slot_status){.state = SLOT_ABSENT};
    const char *has_reason = connection_has_version(connection, 17) ? "invalidation_reason IS NOT NULL" : "false";
    struct result *result = connection_query(connection, "look up the slot",
                                             SQL("SELECT plugin, database, database = current_database(), active,"
                                                 " wal_status = 'lost' OR $1, confirmed_flush_lsn"
                                                 " FROM pg_replication_slots WHERE slot_name = $2",
                                                 sql_fragment(has_reason), sql_text(name)),
                                             error);
    if (!result) return false;
    bool ok = read_status(result, name, status, error);
    result_destroy(result);
    return ok;
}

static bool add_free_slots_hint(struct error *error) {
    return error_set_hint(error, "Creating a slot temporarily needs two free slots: drop an unused slot, or raise "
                                 "max_replication_slots and restart PostgreSQL.");
}

bool slot_check_available(struct connection *connection, uint64_t required_count, struct error *error) {
    uint64_t free_count;
    if (!connection_query_u64(
            connection, "count the slots",
            SQL("SELECT current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots"),
            &free_count, error))
        return false;
    if (free_count >= required_count) return true;
    error_set(error, ERROR_ACTION_REQUIRED,
              "cannot create the slot: max_replication_slots leaves %" PRIu64 " free, and %" PRIu64 " %s required",
              free_count, required_count, required_count == 1 ? "is" : "are");
    return add_free_slots_hint(error);
}

static bool execute_creation(struct connection *connection, struct sql_statement statement, struct error *error) {
    if (connection_execute(connection, "create the slot", statement, error)) return true;
    if (!connection_has_sqlstate(connection, SQLSTATE_CONFIGURATION_LIMIT_EXCEEDED)) return false;
    error->kind = ERROR_ACTION_REQUIRED;
    return add_free_slots_hint(error);
}

bool slot_create(struct connection *connection, const char *name, struct error *error) {
    return execute_creation(
        connection, SQL("CREATE_REPLICATION_SLOT $1 LOGICAL pgoutput NOEXPORT_SNAPSHOT", sql_identifier(name)), error);
}

bool slot_create_temporary(struct connection *connection, const char *name, struct error *error) {
    return connection_execute(
        connection, "create a temporary slot",
        SQL("CREATE_REPLICATION_SLOT $1 TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT", sql_identifier(name)), error);
}

bool slot_copy(struct connection *connection, const char *source_name, const char *target_name, struct error *error) {
    return execute_creation(
        connection,
        SQL("SELECT pg_copy_logical_replication_slot($1, $2, false)", sql_text(source_name), sql_text(target_name)),
        error);
}

bool slot_enable_failover(struct connection *connection, const char *name, struct error *error) {
    if (!connection_has_version(connection, 17)) return true;
    return connection_execute(connection, "enable the slot's failover",
                              SQL("ALTER_REPLICATION_SLOT $1 (FAILOVER true)", sql_identifier(name)), error);
}

bool slot_advance(struct connection *connection, const char *name, uint64_t lsn, uint64_t timeout_ms,
                  struct error *error) {
    return connection_execute(connection, "save the slot's position",
                              SQL("SET LOCAL statement_timeout = $1;"
                                  "SELECT pg_replication_slot_advance(slot_name, greatest(confirmed_flush_lsn, $2))"
                                  " FROM pg_replication_slots WHERE slot_name = $3",
                                  sql_integer(timeout_ms), sql_lsn(lsn), sql_text(name)),
                              error);
}

bool slot_drop(struct connection *connection, const char *name, struct error *error) {
    return connection_execute(connection, "drop the slot", SQL("SELECT pg_drop_replication_slot($1)", sql_text(name)),
                              error);
}
