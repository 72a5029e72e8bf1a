#include "walrelay/source/temporary_slot_source.h"

#include <stdio.h>
#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/outbox/mark_config.h"
#include "walrelay/postgres/replication.h"
#include "walrelay/postgres/server.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/source/publication_monitor.h"
#include "walrelay/source/stream_transport.h"
#include "walrelay/source/wal_reader.h"

struct temporary_slot_source {
    const struct source_config *config;
    uv_loop_t *loop;
    struct worker *worker;
    struct auxiliary_connection *auxiliary;
    struct error failure; /* the first error; every later acquire_leadership returns it */
    unsigned idle_timeout_count;

    /* While `inspect_task` is pending, the worker owns the four fields below it. */
    struct task *inspect_task;
    struct table_resolver resolver;
    struct server_address address;
    struct source_identity identity; /* names the relay's slot, which the publication's comment refers to */
    struct catalog catalog;

    struct publication_monitor *monitor;
    struct stream_transport *stream;
    struct wal_reader *reader;
    bool is_reading;
};

/* With POLL_FAILED, makes `error` one that requires action and stores it in `failure`. Returns `result`. */
static enum poll_result record_result(struct temporary_slot_source *source, enum poll_result result,
                                      struct error *error) {
    if (result != POLL_FAILED) return result;
    if (!error_requires_action(error)) error->kind = ERROR_ACTION_REQUIRED;
    source->failure = *error;
    source->is_reading = false;
    return POLL_FAILED;
}

static bool check_tables(struct temporary_slot_source *source, struct connection *connection, struct error *error) {
    struct catalog *catalog = &source->catalog;
    connection_get_address(connection, &source->address);
    if (!server_identify(connection, &source->identity, error)) return false;
    slot_resolve_name(source->config->capture->slot, source->identity.database, source->identity.slot);
    if (!table_resolver_load_catalog(&source->resolver, connection, source->identity.slot, catalog, error))
        return false;
    if (!table_resolver_check_columns(source->config, connection, catalog, error)) return false;
    if (catalog_check_published(catalog, error)) return true;
    if (catalog->publication_state == PUBLICATION_ABSENT)
        error_set_hint(error, "Use `walrelay tail --last 10`, which reads the table. The relay's first start creates "
                              "the publication, and so does `walrelay sql`.");
    return false;
}

/* The connection is closed afterwards, because a connection that has queried the tables must not stream. */
static bool run_inspection(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct temporary_slot_source *source = context;
    struct connection *connection =
        connection_open_replication(source->config->connection, nullptr, cancel_token, error);
    if (!connection) return false;
    bool has_succeeded = check_tables(source, connection, error);
    connection_close(connection);
    return has_succeeded;
}

static enum poll_result acquire_leadership(void *self, struct source_identity *identity, struct error *error) {
    struct temporary_slot_source *source = self;
    if (source->failure.kind) {
        *error = source->failure;
        return POLL_FAILED;
    }
    enum poll_result result =
        worker_poll_operation(source->worker, &source->inspect_task, run_inspection, source, error);
    if (result == POLL_DONE) *identity = source->identity;
    return record_result(source, result, error);
}

static bool start_stream(void *context, uint64_t start_lsn, const struct cancel_token *cancel_token,
                         struct connection **connection, struct error *error) {
    const struct temporary_slot_source *source = context;
    *connection = connection_open_replication(source->config->connection, &source->address, cancel_token, error);
    if (!*connection) return false;
    char slot_name[NAME_SIZE];
    snprintf(slot_name, sizeof slot_name, "walrelay_tail_%d", connection_get_backend_pid(*connection));
    server_enable_connection_check(*connection);
    connection_allow_long_statements(*connection, true);
    if (!slot_create_temporary(*connection, slot_name, error)) return false;
    struct pgoutput_options options = pgoutput_options_from_config(source->config->capture);
    return replication_start(*connection, slot_name, &options, start_lsn, error);
}

static void create_wal_reader(struct temporary_slot_source *source) {
    const struct source_config *config = source->config;
    source->monitor = publication_monitor_create(source->auxiliary, &source->resolver, source->identity.slot,
                                                 &source->catalog, nullptr);
    source->stream = stream_transport_create(source->loop, source->worker, start_stream, source);
    source->reader = wal_reader_create(&(struct wal_reader_options){
        .stream = stream_transport_get_interface(source->stream),
        .checker = publication_monitor_get_checker(source->monitor),
        .initial_wal_end_lsn = source->catalog.wal_end_lsn,
        /* Marks are updates, and the WAL does not distinguish them from the application's updates. */
        .update_policy = config->marks->is_enabled ? UPDATES_IGNORED : config->update_policy,
        .config_path = config->config_path,
        .idle_timeout_ms = SERVER_RESPONSE_TIMEOUT_MS,
        .idle_timeout_count = &source->idle_timeout_count,
    });
}

static enum poll_result start_reading(void *self, [[maybe_unused]] const struct checkpoint *checkpoint,
                                      struct start_positions *start, struct error *error) {
    struct temporary_slot_source *source = self;
    if (!source->reader) create_wal_reader(source);
    enum poll_result result = wal_reader_open(source->reader, uv_now(source->loop), error);
    if (result != POLL_DONE) return record_result(source, result, error);
    log_message(LOG_LEVEL_INFO, "following publication \"%s\"", source->config->capture->publication);
    *start = (struct start_positions){};
    source->is_reading = true;
    return POLL_DONE;
}

static enum item_kind read_item(void *self, struct change *change, struct error *error) {
    struct temporary_slot_source *source = self;
    enum item_kind item = wal_reader_read_item(source->reader, uv_now(source->loop), change, error);
    if (item == ITEM_FAILED) record_result(source, POLL_FAILED, error);
    return item;
}

/* A publication check that fails transiently is not reported: it only delays the confirmation of a slot that nothing
 * else will read, and it must not count towards the pipeline's give-up timeout. */
static enum poll_result confirm_position(void *self, struct delivery_progress progress, struct error *error) {
    struct temporary_slot_source *source = self;
    if (!source->is_reading) return POLL_DONE;
    auxiliary_connection_close_if_expired(source->auxiliary);
    enum poll_result result = wal_reader_confirm_lsn(source->reader, progress, uv_now(source->loop), error);
    return result == POLL_FAILED ? record_result(source, result, error) : POLL_DONE;
}

/* The source yields no table rows. */
static enum poll_result reread_row([[maybe_unused]] void *self, [[maybe_unused]] const struct change *original,
                                   [[maybe_unused]] struct slice event_id, [[maybe_unused]] struct change *current) {
    return POLL_FAILED;
}

/* The server drops the slot with the connection, so there is no position to persist. */
static enum poll_result flush_position([[maybe_unused]] void *self, [[maybe_unused]] struct position position,
                                       [[maybe_unused]] struct error *error) {
    return POLL_DONE;
}

static bool release_leadership(void *self) {
    struct temporary_slot_source *source = self;
    source->is_reading = false;
    task_release(source->inspect_task);
    source->inspect_task = nullptr;
    stream_transport_cancel(source->stream);
    if (!auxiliary_connection_reset(source->auxiliary) || !worker_is_idle(source->worker)) return false;
    wal_reader_destroy(source->reader);
    stream_transport_destroy(source->stream);
    publication_monitor_destroy(source->monitor);
    source->reader = nullptr;
    source->stream = nullptr;
    source->monitor = nullptr;
    return true;
}

static void destroy_source(void *self) {
    struct temporary_slot_source *source = self;
    auxiliary_connection_destroy(source->auxiliary);
    worker_close(source->worker, nullptr, nullptr);
    catalog_free(&source->catalog);
    table_resolver_free(&source->resolver);
    free(source);
}

struct source temporary_slot_source_create(struct worker_group *workers, const struct source_config *config) {
    static const struct source_ops ops = {
        .acquire_leadership = acquire_leadership,
        .start_reading = start_reading,
        .read_item = read_item,
        .confirm_position = confirm_position,
        .reread_row = reread_row,
        .flush_position = flush_position,
        .release_leadership = release_leadership,
        .destroy = destroy_source,
    };
    struct temporary_slot_source *source = memory_allocate(1, sizeof *source);
    source->config = config;
    source->loop = worker_group_get_loop(workers);
    source->worker = worker_create(workers);
    source->auxiliary = auxiliary_connection_create(workers, config->connection, &source->address);
    source->resolver.config = config;
    return (struct source){.self = source, .ops = &ops};
}
