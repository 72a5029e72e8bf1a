#include "walrelay/command/status.h"

#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/outbox/pending_rows.h"
#include "walrelay/postgres/slot_peek.h"
#include "walrelay/source/gap_inspection.h"

constexpr uint64_t WAL_RATE_INTERVAL_MS = 1'000;

static void measure_slot_lag(struct database_client *database, struct status_report *report) {
    if (report->database.slot.state != SLOT_HEALTHY) return;
    struct error error;
    report->has_lag = database_client_resolve_tables(database, &error);
    if (report->has_lag)
        report->has_lag = slot_peek_measure_lag(database->connection, database->slot_name, &database->catalog,
                                                &report->lag_ms, &error);
    if (!report->has_lag)
        log_error(LOG_LEVEL_WARNING, "the age of the oldest unconfirmed event is not shown: ", &error);
}

static bool add_unmarked_rows(const struct database_client *database, const struct outbox_table *table,
                              const char *pending_condition, struct status_report *report, struct error *error) {
    enum { COLUMN_ROW_COUNT, COLUMN_AGE_MS, COLUMN_TIME_COUNT };
    struct error ignored_error;
    const char *time_column = catalog_find_time_column(&database->catalog, table, &ignored_error);
    struct result *result = connection_query(
        database->connection, "count the unmarked rows",
        SQL("SELECT count(*), (extract(epoch FROM now() - least(now(), min($1)::timestamptz)) * 1000)::int8, count($1)"
            " FROM (SELECT *, NULL::timestamptz AS walrelay_no_time FROM $2 WHERE ($3)$4) unmarked",
            sql_identifier(time_column ? time_column : "walrelay_no_time"), sql_fragment(table->sql_name),
            sql_fragment(outbox_table_get_row_filter(table)), sql_fragment(pending_condition)),
        error);
    if (!result) return false;
    uint64_t row_count = result_get_u64(result, 0, COLUMN_ROW_COUNT);
    report->unmarked_row_count += row_count;
    report->lag_ms = max_u64(report->lag_ms, result_get_u64(result, 0, COLUMN_AGE_MS));
    if (row_count > 0 && result_get_u64(result, 0, COLUMN_TIME_COUNT) == 0) report->has_lag = false;
    result_destroy(result);
    return true;
}

static bool count_unmarked_rows(struct database_client *database, struct status_report *report, struct error *error) {
    if (!database_client_resolve_tables(database, error)) return false;
    struct string_list conditions = {};
    bool ok = outbox_build_pending_conditions(database->connection, &database->catalog, database->config->marks,
                                              database->slot_name, &conditions, error);
    for (size_t i = 0; ok && i < conditions.count; i++)
        ok = add_unmarked_rows(database, &database->catalog.tables[i], conditions.items[i], report, error);
    string_list_free(&conditions);
    return ok;
}

static bool measure_polling(struct database_client *database, struct status_report *report, struct error *error) {
    if (!stats_read_database(database, &report->database, error)) return false;
    report->has_lag = true; /* until a table has unmarked rows without a time */
    struct error count_error;
    report->has_unmarked_row_count = count_unmarked_rows(database, report, &count_error);
    if (!report->has_unmarked_row_count) {
        report->has_lag = false;
        log_error(LOG_LEVEL_WARNING, "the unmarked rows are not shown: ", &count_error);
    }
    return true;
}

static bool measure_streaming(struct database_client *database, struct status_report *report, struct error *error) {
    struct database_stats first_sample;
    if (!stats_read_database(database, &first_sample, error)) return false;
    uint64_t start_ms = clock_get_monotonic_ms();
    cancel_token_sleep(nullptr, WAL_RATE_INTERVAL_MS);
    if (!stats_read_database(database, &report->database, error)) return false;
    uint64_t written_bytes = report->database.slot.wal_end_lsn - first_sample.slot.wal_end_lsn;
    report->wal_bytes_per_second = written_bytes * 1'000 / (clock_get_monotonic_ms() - start_ms);
    measure_slot_lag(database, report);
    return true;
}

static void inspect_gap(struct database_client *database, const struct kafka_config *kafka,
                        struct status_report *report) {
    if (report->is_polling || !database->config->is_checkpoint_enabled || !kafka_config_has_brokers(kafka)) return;
    bool has_checkpoint = false;
    if (database_client_load_catalog(database, &report->gap) &&
        gap_inspection_run(database, kafka, &has_checkpoint, &report->gap)) {
        if (has_checkpoint) report->gap_state = GAP_STATE_ABSENT;
    } else if (report->gap.code == ERROR_CODE_GAP) {
        report->gap_state = GAP_STATE_FOUND;
    } else {
        log_error(LOG_LEVEL_WARNING, "a gap would not be shown: ", &report->gap);
    }
}

static bool measure_database(const struct pipeline_config *pipeline, struct status_report *report,
                             struct error *error) {
    const struct source_config *config = &pipeline->source;
    struct database_client database;
    bool ok = database_client_connect(&database, config, nullptr, config->give_up_after_ms, error);
    if (ok) {
        memcpy(report->slot_name, database.slot_name, sizeof report->slot_name);
        ok = report->is_polling ? measure_polling(&database, report, error)
                                : measure_streaming(&database, report, error);
    }
    if (ok) inspect_gap(&database, &pipeline->kafka, report);
    database_client_close(&database);
    return ok;
}

bool status_report_load(const struct pipeline_config *config, struct status_report *report, struct error *error) {
    const struct string_list *groups = &config->metrics.consumer_groups;
    *report = (struct status_report){
        .is_polling = config->source.kind == SOURCE_POLL,
        .groups = groups,
        .group_lags = memory_allocate(groups->count, sizeof *report->group_lags),
    };
    if (!measure_database(config, report, error)) return false;
    struct error kafka_error;
    if (!stats_read_group_lags(&config->kafka, groups, report->group_lags, nullptr, &kafka_error))
        log_error(LOG_LEVEL_WARNING, "", &kafka_error);
    return true;
}

void status_report_free(struct status_report *report) {
    free(report->group_lags);
    report->group_lags = nullptr;
}
