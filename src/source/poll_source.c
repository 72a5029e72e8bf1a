#include "walrelay/source/poll_source.h"

#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/outbox/pending_rows.h"
#include "walrelay/postgres/server.h"
#include "walrelay/snapshot/snapshot_source.h"
#include "walrelay/source/leader_term.h"
#include "walrelay/source/row_rereader.h"

static const char OPERATION[] = "poll the outbox";

/* The interval after a slow poll that found nothing, as a multiple of its duration. */
constexpr uint64_t POLL_INTERVAL_FACTOR = 10;
/* The maximum age of the cached table definitions. */
constexpr uint64_t CATALOG_TTL_MS = 1'000;

struct poll_source {
    struct leader_term term;
    struct row_rereader rereader;

    bool is_polling;
    struct snapshot_source *snapshot; /* of the latest poll that found rows, until they are all complete */
    uint64_t last_row_sequence;       /* continues to increase across polls */
    uint64_t snapshot_time_us;        /* `poll_time_us` of `snapshot` */
    struct position completed;        /* from the latest confirm_position */

    /* While `poll_task` is pending, the worker owns the fields below it. */
    struct task *poll_task;
    /* The current tables. The term's catalog is not refreshed, because other threads read it. */
    struct catalog catalog;
    uint64_t catalog_loaded_ms;
    struct snapshot_reader *captured_reader; /* nullptr when the poll found no row */
    uint64_t poll_time_us;                   /* since 2000, on the server's clock */
};

static bool open_lock_connection(struct leader_term *term, const struct cancel_token *cancel_token,
                                 struct error *error) {
    term->connection = connection_open(term->config->connection, nullptr, cancel_token, error);
    if (!term->connection) return false;
    connection_get_address(term->connection, &term->address);
    slot_resolve_name(term->config->capture->slot, connection_get_database(term->connection), term->identity.slot);
    return true;
}

static bool check_tables(struct leader_term *term, struct error *error) {
    const struct source_config *config = term->config;
    if (!table_resolver_load_catalog(&term->resolver, term->connection, term->identity.slot, &term->catalog, error))
        return false;
    if (!table_resolver_check_routing(config, &term->catalog, error)) return false;
    return outbox_check_maintenance(term->connection, &term->catalog, config->marks, config->retention, error);
}

static bool run_acquire(void *context, const struct cancel_token *cancel_token, struct error *error) {
    struct leader_term *term = context;
    if (!term->connection && !open_lock_connection(term, cancel_token, error)) return false;
    if (!leader_term_try_lock(term, error)) return false;
    if (!leader_term_is_leader(term)) return leader_term_set_standby_error(term, RUN_MODE_RELAY, error);
    if (term->slot.state != SLOT_ABSENT)
        log_message(LOG_LEVEL_WARNING,
                    "slot \"%s\" is not read while polling, and retains WAL. Remedy: Run `walrelay slot drop --force`.",
                    term->identity.slot);
    if (!check_tables(term, error)) return error_set_default_cause(error, CAUSE_OUTBOX);
    return true;
}

static enum poll_result acquire_leadership(void *self, struct source_identity *identity, struct error *error) {
    struct poll_source *source = self;
    return leader_term_poll_acquire(&source->term, run_acquire, &source->term, identity, error);
}

static bool refresh_catalog(struct poll_source *source, struct error *error) {
    struct leader_term *term = &source->term;
    uint64_t now_ms = clock_get_monotonic_ms();
    if (source->catalog_loaded_ms && now_ms - source->catalog_loaded_ms < CATALOG_TTL_MS) return true;
    source->catalog_loaded_ms = now_ms;
    return table_resolver_refresh_catalog(&term->resolver, term->connection, term->identity.slot, &source->catalog,
                                          error);
}

/* Also sets `poll_time_us`. While no row is pending, a poll opens no reader. */
static bool query_pending_rows_exist(struct poll_source *source, const struct row_filter *filter, bool *has_rows,
                                     struct error *error) {
    const struct catalog *catalog = &source->catalog;
    struct buffer conditions = {};
    for (size_t i = 0; i < catalog->table_count; i++)
        buffer_printf(&conditions, " OR EXISTS (SELECT FROM %s WHERE (%s)%s)", catalog->tables[i].sql_name,
                      outbox_table_get_row_filter(&catalog->tables[i]), filter->conditions.items[i]);
    struct result *result = connection_query(source->term.connection, OPERATION,
                                             SQL("SET LOCAL statement_timeout = 0; SELECT false $1,"
                                                 " (extract(epoch FROM now() - '2000-01-01Z') * 1e6)::int8",
                                                 sql_buffer(&conditions)),
                                             error);
    buffer_free(&conditions);
    if (!result) return false;
    *has_rows = result_get_bool(result, 0, 0);
    source->poll_time_us = result_get_u64(result, 0, 1);
    result_destroy(result);
    return true;
}

static bool capture_matching_rows(struct poll_source *source, const struct row_filter *filter, struct error *error) {
    bool has_rows = false;
    if (!query_pending_rows_exist(source, filter, &has_rows, error)) return false;
    if (!has_rows) return true;
    source->captured_reader = snapshot_reader_open(source->term.connection, &source->catalog, filter, nullptr, error);
    return source->captured_reader != nullptr;
}

/* The conditions are built for each poll, because the previous one may have created the dead-letter table. */
static bool capture_pending_rows(struct poll_source *source, struct error *error) {
    const struct leader_term *term = &source->term;
    /* A row that commits during the poll could otherwise overtake an earlier row of its key that the poll has passed.
     */
    struct row_filter filter = {.is_point_in_time = true};
    bool has_succeeded = outbox_build_pending_conditions(term->connection, &source->catalog, term->config->marks,
                                                         term->identity.slot, &filter.conditions, error);
    if (has_succeeded) {
        connection_allow_long_statements(term->connection, true);
        has_succeeded = capture_matching_rows(source, &filter, error);
        connection_allow_long_statements(term->connection, false);
    }
    string_list_free(&filter.conditions);
    return has_succeeded;
}

/* Sets `captured_reader` if any row is pending. */
static bool poll_tables(struct poll_source *source, struct error *error) {
    if (refresh_catalog(source, error) && capture_pending_rows(source, error)) return true;
    return error_set_default_cause(error, error_requires_action(error) ? CAUSE_OUTBOX : CAUSE_POSTGRES);
}

/* Returns after `interval_ms`, or earlier at a NOTIFY. The loop cannot ping while this task occupies the worker. */
static bool wait_for_next_poll(struct leader_term *term, uint64_t interval_ms, struct error *error) {
    uint64_t now_ms = clock_get_monotonic_ms();
    uint64_t deadline_ms = now_ms + interval_ms;
    while (now_ms < deadline_ms) {
        uint64_t timeout_ms = min_u64(deadline_ms - now_ms, LEADER_PING_INTERVAL_MS);
        bool is_notified = false;
        if (!connection_wait_for_notification(term->connection, OPERATION, timeout_ms, &is_notified, error))
            return false;
        if (is_notified) return true;
        if (timeout_ms == LEADER_PING_INTERVAL_MS && !leader_term_ping_server(term, error)) return false;
        now_ms = clock_get_monotonic_ms();
    }
    return true;
}

static bool run_first_poll(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                           struct error *error) {
    struct poll_source *source = context;
    struct leader_term *term = &source->term;
    server_enable_connection_check(term->connection);
    if (!connection_execute(term->connection, OPERATION, SQL("LISTEN walrelay"), error)) return false;
    if (!poll_tables(source, error)) return false;
    log_message(LOG_LEVEL_INFO, "polling as \"%s\"", term->identity.slot);
    term->resolver.has_streamed = true;
    return true;
}

static bool run_polls_until_rows_found(void *context, [[maybe_unused]] const struct cancel_token *cancel_token,
                                       struct error *error) {
    struct poll_source *source = context;
    struct leader_term *term = &source->term;
    for (;;) {
        uint64_t start_ms = clock_get_monotonic_ms();
        connection_drain_notifications(term->connection);
        if (!poll_tables(source, error)) return false;
        if (source->captured_reader) return true;
        uint64_t duration_ms = clock_get_monotonic_ms() - start_ms;
        uint64_t interval_ms = max_u64(term->config->poll_interval_ms, POLL_INTERVAL_FACTOR * duration_ms);
        if (!wait_for_next_poll(term, interval_ms, error)) return false;
    }
}

/* Polls the task `run`, and takes over the rows that it has found. */
static enum poll_result poll_for_rows(struct poll_source *source, task_function *run, struct error *error) {
    enum poll_result result = worker_poll_operation(source->term.worker, &source->poll_task, run, source, error);
    if (result != POLL_DONE || !source->captured_reader) return result;
    source->snapshot =
        snapshot_source_create(source->term.worker, source->captured_reader, ORIGIN_POLL, source->last_row_sequence);
    source->captured_reader = nullptr;
    source->snapshot_time_us = source->poll_time_us;
    return POLL_DONE;
}

static enum poll_result start_reading(void *self, [[maybe_unused]] const struct checkpoint *checkpoint,
                                      struct start_positions *start, struct error *error) {
    struct poll_source *source = self;
    enum poll_result result = poll_for_rows(source, run_first_poll, error);
    if (result != POLL_DONE) return result;
    *start = (struct start_positions){};
    source->completed = start->read;
    source->is_polling = true;
    return POLL_DONE;
}

static enum item_kind read_item(void *self, struct change *change, struct error *error) {
    struct poll_source *source = self;
    if (source->snapshot) {
        enum item_kind item = snapshot_source_read_item(source->snapshot, change, error);
        if (item != ITEM_END) return item;
        source->last_row_sequence = snapshot_source_get_last_sequence(source->snapshot);
        /* A row that is not yet marked or dead-lettered would be found again by the next poll. */
        if (source->completed.row_sequence < source->last_row_sequence) return ITEM_NONE;
        snapshot_source_destroy(source->snapshot);
        source->snapshot = nullptr;
    }
    if (source->term.config->should_stop_when_caught_up) return ITEM_END;
    enum poll_result result = poll_for_rows(source, run_polls_until_rows_found, error);
    if (result != POLL_DONE) return result == POLL_FAILED ? ITEM_FAILED : ITEM_NONE;
    /* The boundary ends a run of rows, and does not advance the position. */
    change->position = (struct position){};
    return ITEM_BOUNDARY;
}

/* The marks record the progress, so there is no position to confirm. */
static enum poll_result confirm_position(void *self, struct delivery_progress progress, struct error *error) {
    struct poll_source *source = self;
    source->completed = progress.completed;
    snapshot_source_record_completed(source->snapshot, progress.completed);
    return leader_term_keep_alive(&source->term, error) ? POLL_DONE : POLL_FAILED;
}

static enum poll_result reread_row(void *self, const struct change *original, struct slice event_id,
                                   struct change *current) {
    struct poll_source *source = self;
    return row_rereader_poll_row(&source->rereader, original, event_id, current);
}

static enum poll_result flush_position([[maybe_unused]] void *self, [[maybe_unused]] struct position position,
                                       [[maybe_unused]] struct error *error) {
    return POLL_DONE;
}

static bool release_leadership(void *self) {
    struct poll_source *source = self;
    source->is_polling = false;
    task_release(source->poll_task);
    source->poll_task = nullptr;
    snapshot_source_cancel(source->snapshot);
    if (!leader_term_end(&source->term)) return false;

    row_rereader_reset(&source->rereader);
    snapshot_source_destroy(source->snapshot);
    snapshot_reader_destroy(source->captured_reader);
    catalog_free(&source->catalog);
    source->snapshot = nullptr;
    source->captured_reader = nullptr;
    source->catalog_loaded_ms = 0;
    source->last_row_sequence = 0;
    return true;
}

static void destroy_source(void *self) {
    struct poll_source *source = self;
    leader_term_free(&source->term);
    free(source);
}

static struct backlog get_backlog(void *self, struct position completed) {
    const struct poll_source *source = self;
    return snapshot_source_get_backlog(source->snapshot, "catching up", completed);
}

static uint64_t get_commit_time_us(const void *self) {
    const struct poll_source *source = self;
    return source->snapshot_time_us;
}

static struct source_stats get_stats(const void *self) {
    const struct poll_source *source = self;
    return (struct source_stats){.is_bootstrapped = source->is_polling};
}

struct database_source poll_source_create(struct worker_group *workers, const struct source_config *config) {
    static const struct source_ops source_ops = {
        .acquire_leadership = acquire_leadership,
        .start_reading = start_reading,
        .read_item = read_item,
        .confirm_position = confirm_position,
        .reread_row = reread_row,
        .flush_position = flush_position,
        .release_leadership = release_leadership,
        .destroy = destroy_source,
    };
    static const struct database_source_ops database_ops = {
        .get_backlog = get_backlog,
        .get_commit_time_us = get_commit_time_us,
        .get_stats = get_stats,
    };
    struct poll_source *source = memory_allocate(1, sizeof *source);
    leader_term_init(&source->term, workers, config);
    source->rereader = (struct row_rereader){.auxiliary = source->term.auxiliary, .record_config = config->record};
    return (struct database_source){
        .source = {.self = source, .ops = &source_ops},
        .ops = &database_ops,
        .term = &source->term,
    };
}
