#include "walrelay/source/publication_monitor.h"

#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/postgres/column_metadata.h"
#include "walrelay/record/record_config.h"

/* While one of the tasks is pending, the worker owns the fields that follow that task. */
struct publication_monitor {
    struct auxiliary_connection *auxiliary;
    struct table_resolver *resolver;
    const char *slot_name;
    const struct catalog *catalog;
    struct state_tracker *tracker;

    struct task *check_task;
    struct publication_report report;
    struct state_update update;

    struct task *classify_task;
    struct relation *relation; /* retained, because the task may outlive the decoder */
    uint32_t xid;
    enum table_classification classification; /* TABLE_OUTBOX on input skips the catalog's classification */
};

struct publication_monitor *publication_monitor_create(struct auxiliary_connection *auxiliary,
                                                       struct table_resolver *resolver, const char *slot_name,
                                                       const struct catalog *catalog, struct state_tracker *tracker) {
    struct publication_monitor *monitor = memory_allocate(1, sizeof *monitor);
    monitor->auxiliary = auxiliary;
    monitor->resolver = resolver;
    monitor->slot_name = slot_name;
    monitor->catalog = catalog;
    monitor->tracker = tracker;
    return monitor;
}

void publication_monitor_destroy(struct publication_monitor *monitor) {
    if (!monitor) return;
    task_release(monitor->check_task);
    task_release(monitor->classify_task);
    relation_release(monitor->relation);
    state_update_free(&monitor->update);
    free(monitor);
}

static bool check_tables(struct publication_monitor *monitor, struct connection *connection, struct catalog *catalog,
                         struct error *error) {
    uint64_t start_ms = clock_get_monotonic_ms();
    bool is_loaded = table_resolver_refresh_catalog(monitor->resolver, connection, monitor->slot_name, catalog, error);
    monitor->report.duration_ms = clock_get_monotonic_ms() - start_ms;
    if (!is_loaded) return false;
    if (!monitor->tracker) return catalog_check_published(catalog, error);
    return state_tracker_check_catalog(monitor->tracker, connection, monitor->slot_name, catalog, &monitor->update,
                                       error);
}

static bool run_publication_check(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                                  struct error *error) {
    struct publication_monitor *monitor = context;
    struct publication_report *report = &monitor->report;
    struct connection *connection = auxiliary_connection_acquire(monitor->auxiliary, error);
    if (!connection) {
        report->is_disconnected = true;
        return false;
    }
    struct catalog catalog = {};
    bool is_published = check_tables(monitor, connection, &catalog, error);
    report->wal_end_lsn = catalog.wal_end_lsn;
    report->is_disconnected = !auxiliary_connection_is_usable(monitor->auxiliary);
    report->unconfigured_error = catalog.unconfigured_error;
    catalog_free(&catalog);
    return is_published;
}

static enum poll_result check_publication(void *self, struct publication_report *report, struct error *error) {
    struct publication_monitor *monitor = self;
    if (monitor->tracker && !monitor->check_task) state_tracker_begin_update(monitor->tracker, &monitor->update);
    enum poll_result result = worker_poll_operation(auxiliary_connection_get_worker(monitor->auxiliary),
                                                    &monitor->check_task, run_publication_check, monitor, error);
    if (result != POLL_PENDING) *report = monitor->report;
    if (monitor->tracker && result == POLL_DONE) state_tracker_apply_update(monitor->tracker, &monitor->update);
    return result;
}

static bool needs_column_types(const struct publication_monitor *monitor) {
    return record_config_needs_column_types(monitor->resolver->config->record);
}

static bool run_classification(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                               struct error *error) {
    struct publication_monitor *monitor = context;
    struct relation *relation = monitor->relation;
    struct connection *connection = auxiliary_connection_acquire(monitor->auxiliary, error);
    if (!connection) return false;
    if (monitor->classification != TABLE_OUTBOX &&
        !catalog_classify_table(connection, monitor->catalog, relation->oid, relation, monitor->xid,
                                &monitor->classification, error))
        return false;
    if (monitor->classification == TABLE_NOT_YET_VISIBLE)
        return error_set(error, ERROR_TRANSIENT,
                         "a commit to %s.%s is not visible yet; it may be waiting for a synchronous standby",
                         relation->schema, relation->name);
    if (monitor->classification != TABLE_OUTBOX || !needs_column_types(monitor)) return true;
    return column_metadata_load(connection, relation->oid, relation, error);
}

/* Sets whether the term's catalog or the table filters show, without a query, that `relation` is an outbox. */
static bool match_configured_tables(const struct publication_monitor *monitor, const struct relation *relation,
                                    bool *is_outbox, struct error *error) {
    const struct capture_config *capture = monitor->resolver->config->capture;
    *is_outbox = catalog_contains_table(monitor->catalog, relation->oid, relation->schema, relation->name);
    if (*is_outbox || !capture->should_discover_tables) return true;
    if (table_resolver_select_table(capture, relation, is_outbox, error)) return true;
    /* The configuration was valid when the term began, so this is not a usage error. */
    error->kind = ERROR_ACTION_REQUIRED;
    return false;
}

static enum poll_result classify_relation(void *self, struct relation *relation, uint32_t xid, bool *is_outbox,
                                          struct error *error) {
    struct publication_monitor *monitor = self;
    if (!monitor->classify_task) {
        if (!match_configured_tables(monitor, relation, is_outbox, error)) return POLL_FAILED;
        if (*is_outbox && !needs_column_types(monitor)) return POLL_DONE;
        struct relation *previous_relation = monitor->relation;
        monitor->relation = relation_retain(relation);
        relation_release(previous_relation);
        monitor->xid = xid;
        monitor->classification = *is_outbox ? TABLE_OUTBOX : TABLE_IGNORED;
    }
    enum poll_result result = worker_poll_operation(auxiliary_connection_get_worker(monitor->auxiliary),
                                                    &monitor->classify_task, run_classification, monitor, error);
    if (result == POLL_FAILED && !error_requires_action(error)) return POLL_STALLED;
    if (result == POLL_DONE) *is_outbox = monitor->classification == TABLE_OUTBOX;
    return result;
}

struct publication_checker publication_monitor_get_checker(struct publication_monitor *monitor) {
    static const struct publication_checker_ops ops = {
        .check_publication = check_publication,
        .classify_relation = classify_relation,
    };
    return (struct publication_checker){.self = monitor, .ops = &ops};
}
