/* The checks of the outbox tables, their publication and the dead-letter table. */
#include <inttypes.h>

#include "checks.h"
#include "walrelay/dead_letter/admin.h"
#include "walrelay/postgres/publication.h"
#include "walrelay/snapshot/snapshot_reader.h"
#include "walrelay/source/slot_setup.h"

bool check_tables(struct check_context *context) {
    struct error error;
    if (!database_client_load_catalog(&context->database, &error)) return check_report_problem(context, &error);
    const struct catalog *catalog = &context->database.catalog;
    struct buffer sources = {};
    for (size_t i = 0; i < catalog->table_count; i++)
        buffer_printf(&sources, "%s%s", i > 0 ? ", " : "", catalog->tables[i].sql_name);
    if (context->config->capture.should_read_messages)
        buffer_printf(&sources, "%slogical messages", sources.len > 0 ? " and " : "");
    check_report_ok(context, "events come from %s", buffer_get_string(&sources));
    buffer_free(&sources);
    return true;
}

bool check_columns(struct check_context *context) {
    struct database_client *database = &context->database;
    if (database->catalog.table_count == 0) return false;
    struct error error;
    if (!table_resolver_check_columns(database->config, database->connection, &database->catalog, &error))
        return check_report_problem(context, &error);
    return check_report_ok(context, "the tables have every column that the records require");
}

bool check_converters(struct check_context *context) {
    struct database_client *database = &context->database;
    if (!context->program->config_path) return true;
    database->resolver.has_logged_converters = true; /* The finding replaces the log line. */
    struct error error;
    if (!table_resolver_check_converters(&database->resolver, database->connection, database->slot_name,
                                         &database->catalog, &error))
        return check_report_problem(context, &error);
    if (database->config->has_assumed_converters)
        return check_report_ok(context, "the file leaves a converter to the worker, so a default worker's converter is "
                                        "used: JSON with schemas");
    return check_report_ok(context, "the key and value converters are configured");
}

/* True when the relay will add all unpublished tables to the publication at its next start. */
static bool will_extend_publication(const struct database_client *database) {
    const struct catalog *catalog = &database->catalog;
    if (catalog->config->publication_mode != PUBLICATION_MODE_FILTERED) return false;
    bool has_unpublished_table = false;
    for (size_t i = 0; i < catalog->table_count; i++) {
        if (!catalog->tables[i].is_unpublished) continue;
        if (!publication_can_add_table(catalog, &catalog->tables[i])) return false;
        has_unpublished_table = true;
    }
    if (!has_unpublished_table) return false;
    bool has_privileges = false;
    struct error ignored_error;
    if (!publication_query_privileges(database->connection, catalog, &has_privileges, &ignored_error)) return false;
    return has_privileges;
}

bool check_publication(struct check_context *context) {
    const struct database_client *database = &context->database;
    const struct catalog *catalog = &database->catalog;
    const char *publication = context->config->capture.publication;
    struct error error;
    if (context->bootstrap_step == BOOTSTRAP_REJECT_MISSING_PUBLICATION &&
        !slot_setup_check_state(database->config, database->connection, database->slot_name, &context->setup, catalog,
                                &error))
        return check_report_problem(context, &error);
    if (catalog->publication_state == PUBLICATION_ABSENT) {
        if (!publication_check_creatable(database->connection, catalog, &error))
            return check_report_problem(context, &error);
        return check_report_ok(context, "the first start will create publication \"%s\"", publication);
    }
    if (!catalog_check_published(catalog, &error))
        check_report_finding(context, will_extend_publication(database) ? SEVERITY_WARNING : SEVERITY_PROBLEM, &error);
    if (catalog->unconfigured_error.kind != ERROR_NONE) check_report_problem(context, &catalog->unconfigured_error);
    return check_report_ok(context, "publication \"%s\" publishes every insert into the outbox tables", publication);
}

bool check_replica_identity(struct check_context *context) {
    const struct catalog *catalog = &context->database.catalog;
    if (!catalog->publishes_updates_or_deletes) return true;
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        if (!table->lacks_replica_identity || table->is_unpublished) continue;
        struct error error;
        error_set(
            &error, ERROR_ACTION_REQUIRED,
            "publication \"%s\" publishes updates or deletes, and %s has no replica identity, so those statements "
            "fail on that table",
            context->config->capture.publication, table->sql_name);
        error_set_hint(&error, "Add a primary key, or, for each partition too: ALTER TABLE %s REPLICA IDENTITY FULL;",
                       table->sql_name);
        check_report_warning(context, &error);
    }
    return check_report_ok(context, "the publication lets the application update and delete outbox rows");
}

bool check_backfill(struct check_context *context) {
    const struct database_client *database = &context->database;
    bool is_polling = context->prerequisites & IS_POLLING;
    bool is_backfill_pending =
        !is_polling && context->slot.state != SLOT_HEALTHY && database->config->backfill_max_age_ms != BACKFILL_NONE;
    struct error error;
    if (is_backfill_pending && !slot_setup_check_backfill(database->config, &error))
        check_report_problem(context, &error);
    if (snapshot_reader_check_tables(database->connection, &database->catalog, &(struct row_filter){}, &error))
        return check_report_ok(context, "the role can read the outbox tables");
    if (is_polling || is_backfill_pending) return check_report_problem(context, &error);
    error_add_context(&error, "streaming works, but a backfill or a recovery would fail, and no rows are sampled");
    return check_report_warning(context, &error);
}

static bool report_dead_letters(struct check_context *context, struct dead_letter_table *table) {
    const char *configured_name = dead_letter_config_get_automatic_table(&context->config->dead_letter);
    struct error error;
    if (!dead_letter_table_check_privileges(table, configured_name, &error))
        return check_report_problem(context, &error);
    if (!dead_letter_table_exists(table)) {
        if (configured_name) check_report_ok(context, "the relay will create table %s", configured_name);
        return true;
    }
    const char *table_name = buffer_get_string(&table->sql_name);
    uint64_t dead_letter_count;
    if (!dead_letter_admin_count(table, &dead_letter_count, &error)) return check_report_problem(context, &error);
    if (dead_letter_count == 0) return check_report_ok(context, "no event is parked in %s", table_name);
    error_set(&error, ERROR_UNDELIVERABLE, "%" PRIu64 " %s parked in %s", dead_letter_count,
              dead_letter_count == 1 ? "event is" : "events are", table_name);
    error_set_hint(&error, "See the reasons with `walrelay dead-letters list`, then `retry` or `discard` each event.");
    return check_report_warning(context, &error);
}

bool check_dead_letters(struct check_context *context) {
    struct dead_letter_table table = {
        .connection = context->database.connection,
        .slot = context->database.slot_name,
        .publication = context->config->capture.publication,
    };
    bool ok = report_dead_letters(context, &table);
    dead_letter_table_free(&table);
    return ok;
}
