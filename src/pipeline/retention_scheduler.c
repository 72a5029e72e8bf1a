#include "walrelay/pipeline/retention_scheduler.h"

#include <stdlib.h>
#include <time.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/checkpoint/unsent_ranges.h"
#include "walrelay/outbox/retention.h"
#include "walrelay/postgres/server.h"

/* The interval between rounds is the retention age divided by this, within the two limits below. */
constexpr uint64_t ROUNDS_PER_RETENTION_AGE = 100;
constexpr uint64_t MIN_ROUND_INTERVAL_MS = 200;
constexpr uint64_t MAX_ROUND_INTERVAL_MS = 600'000;
/* The interval after a round with slow searches for old rows, as a multiple of their duration. */
constexpr uint64_t SEARCH_INTERVAL_FACTOR = 10;
constexpr uint64_t MAX_DELETE_DELAY_MS = 200;
constexpr unsigned MINUTES_PER_DAY = 24 * 60;

/* A round reads a watermark, and then makes one delete pass over each table. The watermark holds the cutoff time for
 * expired rows and an LSN that the slot must have confirmed before any of those rows is deleted. */
enum round_step { STEP_READ_WATERMARK, STEP_BEGIN_PASS, STEP_DELETE_ROWS };

struct retention_round {
    enum round_step next_step;
    struct delivery_watermark watermark;
    size_t next_table_index;
    struct delete_pass pass;
    uint64_t search_duration_ms;
    uint64_t kept_row_count;
    /* For STEP_BEGIN_PASS: a copy of the term's ranges, and the table for which the step has added an entry, or 0. */
    struct unsent_ranges unsent;
    uint32_t measured_table_oid;
};

struct retention_scheduler {
    struct leader_term *term;
    const struct source_config *config;
    struct auxiliary_connection *auxiliary;

    /* Copied from the term, because a task may still be running when the source begins its next term. */
    bool has_term;
    bool is_ending_term;
    struct server_address address;
    char slot_name[NAME_SIZE];
    uint64_t leader_pid;
    struct string_list table_names;

    uint64_t step_start_ms;
    uint64_t next_step_ms;
    struct error logged_error; /* of the previous round, so that a persistent failure is logged once */
    uint64_t kept_row_count;   /* of the last complete round */
    /* While `task` is pending, the worker owns the fields below it. */
    struct task *task;
    struct string_list reported_table_names; /* whose kept rows were logged in this term */
    struct retention_round round;
};

struct retention_scheduler *retention_scheduler_create(struct worker_group *workers, struct leader_term *term) {
    struct retention_scheduler *scheduler = memory_allocate(1, sizeof *scheduler);
    scheduler->term = term;
    scheduler->config = term->config;
    scheduler->auxiliary = auxiliary_connection_create(workers, term->config->connection, &scheduler->address);
    return scheduler;
}

void retention_scheduler_destroy(struct retention_scheduler *scheduler) {
    if (!scheduler) return;
    auxiliary_connection_destroy(scheduler->auxiliary);
    free(scheduler);
}

/* The table is loaded again, because its row filter and its partitions may have changed since the term began. */
static bool load_table(const struct retention_scheduler *scheduler, struct connection *connection,
                       const char *table_name, struct catalog *catalog, struct error *error) {
    const struct source_config *config = scheduler->config;
    struct string_list table_names = {};
    string_list_add(&table_names, slice_from_string(table_name));
    bool is_loaded = catalog_load(connection, config->capture, &table_names, scheduler->slot_name, catalog, error);
    string_list_free(&table_names);
    if (!is_loaded) return false;
    if (!table_resolver_check_columns(config, connection, catalog, error)) return false;
    if (config->kind == SOURCE_POLL) return true;
    return catalog_check_published(catalog, error);
}

/* Without marks, the checkpoint's ranges are the only evidence that the stream has carried a row. A table that the
 * source could not measure, or that was added while the relay ran, is measured now. */
static bool append_unsent_condition(struct retention_scheduler *scheduler, struct connection *connection,
                                    const struct catalog *catalog, struct buffer *condition, struct error *error) {
    struct retention_round *round = &scheduler->round;
    const struct outbox_table *table = &catalog->tables[0];
    if (scheduler->config->marks->is_enabled) return true;
    if (scheduler->config->is_checkpoint_enabled && !unsent_ranges_has_usable_entry(&round->unsent, catalog, table)) {
        if (!unsent_ranges_update(&round->unsent, connection, catalog, scheduler->slot_name, error)) return false;
        round->measured_table_oid = table->oid;
    }
    unsent_ranges_append_condition(condition, &round->unsent, catalog, table);
    return true;
}

static const char *get_kept_rows_hint(const struct source_config *config, const struct catalog *catalog) {
    if (config->marks->is_enabled)
        return "Send them with `walrelay replay --to-original` if they are missing from Kafka, then mark or delete "
               "them.";
    if (!config->is_checkpoint_enabled)
        return "Add --mark-published or remove --checkpoint none: nothing else proves that a row was sent.";
    if (unsent_ranges_has_custom_filter(catalog, &catalog->tables[0]))
        return "Add --mark-published: under the publication's row filter, nothing else proves that a row was sent.";
    return "Send every row with `walrelay slot recover --resend all`, or delete them.";
}

static bool is_table_reported(const struct retention_scheduler *scheduler, const char *sql_name) {
    for (size_t i = 0; i < scheduler->reported_table_names.count; i++)
        if (strcmp(scheduler->reported_table_names.items[i], sql_name) == 0) return true;
    return false;
}

static void report_kept_rows(struct retention_scheduler *scheduler, const struct catalog *catalog) {
    const struct kept_rows *kept = &scheduler->round.pass.kept;
    const char *sql_name = catalog->tables[0].sql_name;
    scheduler->round.kept_row_count += kept->count;
    if (kept->count == 0 || is_table_reported(scheduler, sql_name)) return;
    string_list_add(&scheduler->reported_table_names, slice_from_string(sql_name));
    log_message(
        LOG_LEVEL_WARNING,
        "clean-up: keeping %" PRIu64 " expired rows of %s, from %s to %s, that may not have been sent. Remedy: %s",
        kept->count, sql_name, kept->first_time, kept->last_time, get_kept_rows_hint(scheduler->config, catalog));
}

static bool begin_pass_on_table(struct retention_scheduler *scheduler, struct connection *connection,
                                const struct catalog *catalog, struct error *error) {
    const struct source_config *config = scheduler->config;
    struct buffer unsent_condition = {};
    if (!append_unsent_condition(scheduler, connection, catalog, &unsent_condition, error)) return false;
    struct dead_letter_table dead_letters = {
        .connection = connection,
        .slot = scheduler->slot_name,
        .publication = config->capture->publication,
    };
    struct delete_pass_target target = {
        .config = config->retention,
        .mark_config = config->marks,
        .catalog = catalog,
        .table = &catalog->tables[0],
        .dead_letters = &dead_letters,
        .watermark = &scheduler->round.watermark,
        .unsent_condition = buffer_get_string(&unsent_condition),
        .should_ignore_row_filter =
            !config->marks->is_enabled && unsent_ranges_has_custom_filter(catalog, &catalog->tables[0]),
    };
    bool has_begun = false;
    if (dead_letter_table_find(&dead_letters, nullptr, error))
        has_begun = delete_pass_begin(&scheduler->round.pass, &target, error);
    if (has_begun) report_kept_rows(scheduler, catalog);
    dead_letter_table_free(&dead_letters);
    buffer_free(&unsent_condition);
    return has_begun;
}

static bool begin_next_pass(struct retention_scheduler *scheduler, struct connection *connection, struct error *error) {
    struct retention_round *round = &scheduler->round;
    const char *table_name = scheduler->table_names.items[round->next_table_index++];
    uint64_t start_ms = clock_get_monotonic_ms();
    server_enable_connection_check(connection);
    struct catalog catalog = {};
    bool has_begun = false;
    if (load_table(scheduler, connection, table_name, &catalog, error))
        has_begun = begin_pass_on_table(scheduler, connection, &catalog, error);
    catalog_free(&catalog);
    round->search_duration_ms += clock_get_monotonic_ms() - start_ms;
    return has_begun;
}

static bool run_step(void *context, [[maybe_unused]] const struct cancel_token *cancel_token, struct error *error) {
    struct retention_scheduler *scheduler = context;
    struct retention_round *round = &scheduler->round;
    const struct source_config *config = scheduler->config;
    struct connection *connection = auxiliary_connection_acquire(scheduler->auxiliary, error);
    if (!connection) return false;
    if (!leader_lock_check_held(connection, scheduler->leader_pid, error)) return false;
    if (round->next_step == STEP_READ_WATERMARK)
        return retention_read_watermark(connection, config->retention, config->kind == SOURCE_POLL, &round->watermark,
                                        error);
    if (round->next_step == STEP_BEGIN_PASS) return begin_next_pass(scheduler, connection, error);
    return delete_pass_continue(&round->pass, connection, error);
}

static void reset_round(struct retention_round *round) {
    buffer_free(&round->pass.statement);
    unsent_ranges_free(&round->unsent);
    *round = (struct retention_round){.next_step = STEP_READ_WATERMARK};
}

static void end_round(struct retention_scheduler *scheduler, uint64_t now_ms) {
    const struct retention_config *config = scheduler->config->retention;
    struct retention_round *round = &scheduler->round;
    if (round->pass.removed_row_count || round->pass.dropped_partition_count)
        log_message(LOG_LEVEL_INFO, "clean-up: %s %" PRIu64 " rows and dropped %" PRIu64 " partitions from before %s",
                    config->archive_table ? "archived" : "deleted", round->pass.removed_row_count,
                    round->pass.dropped_partition_count, round->watermark.cutoff_time);
    uint64_t interval_ms =
        max_u64(MIN_ROUND_INTERVAL_MS, min_u64(config->max_age_ms / ROUNDS_PER_RETENTION_AGE, MAX_ROUND_INTERVAL_MS));
    scheduler->next_step_ms = now_ms + max_u64(interval_ms, SEARCH_INTERVAL_FACTOR * round->search_duration_ms);
    reset_round(round);
}

static void schedule_next_step(struct retention_scheduler *scheduler, uint64_t now_ms) {
    struct retention_round *round = &scheduler->round;
    if (!delete_pass_is_finished(&round->pass)) {
        round->next_step = STEP_DELETE_ROWS;
        /* The next DELETE waits for as long as the last one ran, up to MAX_DELETE_DELAY_MS, to limit the server's load.
         */
        scheduler->next_step_ms = now_ms + min_u64(now_ms - scheduler->step_start_ms, MAX_DELETE_DELAY_MS);
    } else if (round->next_table_index < scheduler->table_names.count) {
        round->next_step = STEP_BEGIN_PASS;
        scheduler->next_step_ms = now_ms;
    } else {
        error_clear(&scheduler->logged_error);
        scheduler->kept_row_count = round->kept_row_count;
        end_round(scheduler, now_ms);
    }
}

/* Passes a new entry to the source, which stores it in the next checkpoint. */
static void store_measured_table(struct retention_scheduler *scheduler) {
    struct retention_round *round = &scheduler->round;
    const struct unsent_table *entry = unsent_ranges_find_table(&round->unsent, round->measured_table_oid);
    if (round->measured_table_oid && entry) unsent_ranges_set_table(&scheduler->term->unsent_ranges, entry);
    round->measured_table_oid = 0;
}

static void collect_step_result(struct retention_scheduler *scheduler, uint64_t now_ms) {
    struct error error;
    enum poll_result result = task_poll(scheduler->task, &error);
    if (result == POLL_PENDING) return;
    task_release(scheduler->task);
    scheduler->task = nullptr;
    if (result == POLL_DONE) {
        store_measured_table(scheduler);
        schedule_next_step(scheduler, now_ms);
        return;
    }
    if (strcmp(error.message, scheduler->logged_error.message) != 0) log_error(LOG_LEVEL_WARNING, "clean-up: ", &error);
    scheduler->logged_error = error;
    end_round(scheduler, now_ms);
}

static bool is_window_open(const struct daily_window *window) {
    unsigned minute = (unsigned)(time(nullptr) / 60 % MINUTES_PER_DAY);
    if (window->start_minute < window->end_minute) return minute >= window->start_minute && minute < window->end_minute;
    return minute >= window->start_minute || minute < window->end_minute;
}

static void begin_term(struct retention_scheduler *scheduler) {
    const struct leader_term *term = scheduler->term;
    scheduler->has_term = true;
    scheduler->address = term->address;
    memcpy(scheduler->slot_name, term->identity.slot, sizeof scheduler->slot_name);
    scheduler->leader_pid = term->state.backend_pid;
    for (size_t i = 0; i < term->catalog.table_count; i++)
        string_list_add(&scheduler->table_names, slice_from_string(term->catalog.tables[i].sql_name));
}

void retention_scheduler_run_if_due(struct retention_scheduler *scheduler, uint64_t confirmed_lsn) {
    if (scheduler->is_ending_term && !retention_scheduler_end_term(scheduler)) return;
    if (!scheduler->has_term) begin_term(scheduler);
    uint64_t now_ms = uv_now(scheduler->term->loop);
    auxiliary_connection_close_if_expired(scheduler->auxiliary);
    if (scheduler->task) collect_step_result(scheduler, now_ms);
    if (scheduler->task || now_ms < scheduler->next_step_ms) return;

    struct retention_round *round = &scheduler->round;
    if (round->next_step != STEP_READ_WATERMARK && confirmed_lsn < round->watermark.lsn) return;
    if (!is_window_open(&scheduler->config->retention->window)) return;
    if (round->next_step == STEP_BEGIN_PASS && scheduler->config->is_checkpoint_enabled)
        unsent_ranges_copy(&round->unsent, &scheduler->term->unsent_ranges);
    scheduler->step_start_ms = now_ms;
    scheduler->task = worker_submit_task(auxiliary_connection_get_worker(scheduler->auxiliary), run_step, scheduler,
                                         nullptr, NO_TIMEOUT);
}

bool retention_scheduler_end_term(struct retention_scheduler *scheduler) {
    if (!scheduler->has_term) return true;
    scheduler->is_ending_term = true;
    if (!auxiliary_connection_reset(scheduler->auxiliary)) return false;
    task_release(scheduler->task);
    scheduler->task = nullptr;
    reset_round(&scheduler->round);
    string_list_free(&scheduler->table_names);
    string_list_free(&scheduler->reported_table_names);
    scheduler->kept_row_count = 0;
    error_clear(&scheduler->logged_error);
    scheduler->next_step_ms = 0;
    scheduler->has_term = false;
    scheduler->is_ending_term = false;
    return true;
}

uint64_t retention_scheduler_get_unsent_row_count(const struct retention_scheduler *scheduler) {
    return scheduler->kept_row_count;
}
