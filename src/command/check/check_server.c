/* The checks of the connection to PostgreSQL and of the server's settings. */
#include <inttypes.h>

#include "checks.h"
#include "walrelay/postgres/server.h"

#define RELOAD_SQL " SELECT pg_reload_conf();"

/* A leader has one replication connection for its lock and one for the stream. A standby has only the lock connection.
 */
constexpr uint64_t LEADER_WAL_SENDER_COUNT = 2;
constexpr uint64_t STANDBY_WAL_SENDER_COUNT = 1;
constexpr uint64_t SUGGESTED_EXTRA_WAL_SENDERS = 4;

bool check_postgres_connection(struct check_context *context) {
    struct database_client *database = &context->database;
    struct error error;
    if (!database_client_connect(database, &context->config->source, nullptr, 0, &error))
        return check_report_problem(context, &error);
    struct connection *connection = database->connection;
    if (!server_settings_load(connection, database->slot_name, &context->arena, &context->server, &error))
        return check_report_problem(context, &error);
    return check_report_ok(context, "PostgreSQL %s at %s:%s, database \"%s\", role \"%s\"",
                           connection_get_version_string(connection), connection_get_host(connection),
                           connection_get_port(connection), connection_get_database(connection),
                           connection_get_user(connection));
}

bool check_wal_level(struct check_context *context) {
    struct error error;
    if (!server_check_wal_level(context->database.connection, &error)) return check_report_problem(context, &error);
    return check_report_ok(context, "wal_level is logical");
}

bool check_wal_senders(struct check_context *context) {
    const struct server_settings *server = &context->server;
    uint64_t required_count = server->is_slot_in_use ? STANDBY_WAL_SENDER_COUNT : LEADER_WAL_SENDER_COUNT;
    if (server->free_wal_sender_count >= required_count)
        return check_report_ok(context, "%" PRIu64 " of %" PRIu64 " WAL senders are free",
                               server->free_wal_sender_count, server->max_wal_senders);
    struct error error;
    error_set(&error, ERROR_ACTION_REQUIRED,
              "max_wal_senders is %" PRIu64 ", with %" PRIu64 " free and %" PRIu64 " required, so %s relay can connect",
              server->max_wal_senders, server->free_wal_sender_count, required_count,
              server->is_slot_in_use ? "no further" : "no");
    error_set_hint(&error, "As a superuser: ALTER SYSTEM SET max_wal_senders = %" PRIu64 "; then restart PostgreSQL.",
                   server->max_wal_senders + SUGGESTED_EXTRA_WAL_SENDERS);
    return check_report_finding(context, server->is_slot_in_use ? SEVERITY_WARNING : SEVERITY_PROBLEM, &error);
}

bool check_replication_connection(struct check_context *context) {
    if (context->server.free_wal_sender_count == 0) return false; /* check_wal_senders has reported the cause. */
    struct error error;
    struct connection *connection = connection_open_replication(&context->config->database, nullptr, nullptr, &error);
    if (!connection) return check_report_problem(context, &error);
    bool ok = server_read_identity(connection, &context->identity, &error);
    connection_close(connection);
    if (!ok) return check_report_problem(context, &error);
    memcpy(context->identity.slot, context->database.slot_name, sizeof context->identity.slot);
    return check_report_ok(context, "the role can open a replication connection");
}

bool check_synchronous_standbys(struct check_context *context) {
    const struct server_settings *server = &context->server;
    if (!server->corrected_standby_names)
        return check_report_ok(context, "synchronous_standby_names does not match the relay");
    struct error error;
    error_set(&error, ERROR_ACTION_REQUIRED,
              "synchronous_standby_names is '%s', which matches the relay: commits may wait for Kafka, and count as "
              "replicated when no standby has them",
              server->synchronous_standby_names);
    error_set_hint(
        &error,
        "List only physical standbys. As a superuser: ALTER SYSTEM SET synchronous_standby_names = %s;" RELOAD_SQL,
        server->corrected_standby_names);
    return check_report_problem(context, &error);
}

bool check_wal_retention(struct check_context *context) {
    const struct server_settings *server = &context->server;
    const char *limit = server->max_slot_wal_keep_size;
    if (limit && !server->is_slot_past_wal_limit)
        return check_report_ok(context, "max_slot_wal_keep_size lets a slot retain %s of WAL", limit);
    struct error error;
    if (limit)
        error_set(
            &error, ERROR_ACTION_REQUIRED,
            "slot \"%s\" retains %s of WAL and max_slot_wal_keep_size is %s, so the next checkpoint invalidates it",
            context->database.slot_name, server->retained_wal_size, limit);
    else
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "max_slot_wal_keep_size is unlimited, so WAL can fill the disk while no relay is delivering");
    error_set_hint(&error,
                   "Choose a limit that fits on the disk; a slot that exceeds it is invalidated. As a superuser, "
                   "for example: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB';" RELOAD_SQL);
    return check_report_finding(context, limit ? SEVERITY_PROBLEM : SEVERITY_WARNING, &error);
}
