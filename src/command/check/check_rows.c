/* The check that builds records from the newest rows. It also collects the topics that the Kafka checks examine. */
#include <inttypes.h>

#include "checks.h"
#include "walrelay/model/event.h"
#include "walrelay/pipeline/processor_context.h"
#include "walrelay/postgres/server.h"
#include "walrelay/snapshot/snapshot_reader.h"

constexpr uint64_t SAMPLE_ROWS_PER_TABLE = 100;
/* Without an index, finding the newest rows scans the whole table. */
constexpr uint64_t SAMPLE_TIMEOUT_MS = 5'000;

struct row_sample {
    uint64_t row_count;
    uint64_t unroutable_count;
    struct error first_row_error; /* of the first unroutable row */
    struct error registry_error;  /* set when the schema registry is unavailable */
};

static void add_topic_requirements(struct check_context *context, const struct record *record) {
    struct checked_topic *topic = check_find_or_add_topic(context, record->topic);
    if (!topic) return;
    topic->is_required = true;
    if (!record->key.ptr) topic->has_null_key = true;
    topic->max_record_bytes = max_u64(topic->max_record_bytes, kafka_estimate_batch_bytes(record));
    if (record->has_partition && record->partition > topic->max_partition) topic->max_partition = record->partition;
}

static void process_row(struct check_context *context, const struct processor *processor, const struct change *change,
                        struct row_sample *sample) {
    struct record_list records;
    struct error error;
    enum poll_result result = processor_process_change(processor, change, &records, &error);
    assert(result != POLL_PENDING); /* Without a worker group, the processor blocks instead. */
    sample->row_count++;
    if (result == POLL_DONE) {
        for (size_t i = 0; i < records.count; i++) add_topic_requirements(context, &records.records[i]);
        return;
    }
    if (result == POLL_STALLED) {
        sample->registry_error = error;
        return;
    }
    sample->unroutable_count++;
    if (sample->unroutable_count > 1) return;
    event_add_error_context(&error, records.event_id, change->relation);
    event_add_parking_hint(&error, records.event_id);
    sample->first_row_error = error;
}

static bool process_newest_rows(struct check_context *context, struct row_sample *sample, struct error *error) {
    struct row_filter filter = {.newest_count = SAMPLE_ROWS_PER_TABLE};
    struct snapshot_reader *reader =
        snapshot_reader_open_for_command(context->database.connection, &context->database.catalog, &filter, error);
    if (!reader) return false;
    struct processor_context processor_context;
    processor_context_init(&processor_context, context->config, nullptr);
    enum item_kind item;
    while (true) {
        struct change change;
        item = snapshot_reader_read_item(reader, &change, error);
        if (item != ITEM_CHANGE) break;
        process_row(context, &processor_context.processor, &change, sample);
    }
    snapshot_reader_destroy(reader);
    processor_context_free(&processor_context);
    return item == ITEM_END;
}

/* Closes the connection afterwards, which also makes the server abandon a query that timed out. */
static bool sample_rows_with_timeout(struct check_context *context, struct row_sample *sample, struct error *error) {
    struct cancel_token *cancel_token = cancel_token_create();
    cancel_token_reset(cancel_token, SAMPLE_TIMEOUT_MS);
    connection_set_cancel_token(context->database.connection, cancel_token);
    server_enable_connection_check(context->database.connection);
    bool ok = process_newest_rows(context, sample, error);
    bool has_timed_out = cancel_token_is_cancelled(cancel_token);
    database_client_close(&context->database);
    cancel_token_destroy(cancel_token);
    if (ok || !has_timed_out) return ok;
    error_set(error, ERROR_TRANSIENT, "the newest rows could not be read in %" PRIu64 " s, so the sample is incomplete",
              SAMPLE_TIMEOUT_MS / 1'000);
    return error_set_hint(
        error, "Delete old rows, or index the columns of --order-by (by default the integer key or created_at).");
}

bool check_sample_rows(struct check_context *context) {
    struct row_sample sample = {};
    struct error error;
    if (!sample_rows_with_timeout(context, &sample, &error)) check_report_warning(context, &error);
    if (sample.registry_error.kind != ERROR_NONE) check_report_problem(context, &sample.registry_error);
    if (sample.row_count == 0) return check_report_ok(context, "there are no rows to sample");
    if (sample.unroutable_count == 0)
        return check_report_ok(context, "the newest %" PRIu64 " rows can be routed", sample.row_count);

    struct error *row_error = &sample.first_row_error;
    error_add_context(row_error, "%" PRIu64 " of the newest %" PRIu64 " rows cannot be routed", sample.unroutable_count,
                      sample.row_count);
    error_set_hint(row_error, "Fix the code that writes such rows, and update or delete the existing ones. %s",
                   row_error->hint);
    bool will_dead_letter = dead_letter_config_get_automatic_table(&context->config->dead_letter) != nullptr;
    return check_report_finding(context, will_dead_letter ? SEVERITY_WARNING : SEVERITY_PROBLEM, row_error);
}
