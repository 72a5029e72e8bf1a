#include "walrelay/command/tail.h"

#include <stdlib.h>

#include "walrelay/base/log.h"
#include "walrelay/command/callback_sink.h"
#include "walrelay/command/skip_store.h"
#include "walrelay/kafka/consumer.h"
#include "walrelay/kafka/partitioner.h"
#include "walrelay/pipeline/processor_context.h"
#include "walrelay/snapshot/snapshot_reader.h"
#include "walrelay/source/database_client.h"
#include "walrelay/source/temporary_slot_source.h"

struct tail {
    const struct pipeline_config *config;
    struct tail_listener listener;
    struct kafka_consumer *consumer;  /* nullptr without brokers, and after a request has failed */
    struct processor inner_processor; /* wrapped by process_change */
    struct skip_counts skipped;
};

static void disable_partition_lookup(struct tail *tail, const struct error *cause) {
    log_error(LOG_LEVEL_WARNING, "partitions are not shown: ", cause);
    kafka_consumer_destroy(tail->consumer);
    tail->consumer = nullptr;
}

struct tail *tail_create(const struct pipeline_config *config, struct tail_listener listener) {
    struct tail *tail = memory_allocate(1, sizeof *tail);
    *tail = (struct tail){.config = config, .listener = listener};
    if (!kafka_config_has_brokers(&config->kafka)) return tail;
    struct error error;
    tail->consumer = kafka_consumer_create(&config->kafka, &error);
    if (!tail->consumer || !kafka_consumer_connect(tail->consumer, &error)) disable_partition_lookup(tail, &error);
    return tail;
}

void tail_destroy(struct tail *tail) {
    kafka_consumer_destroy(tail->consumer);
    free(tail);
}

/* Returns 0 when the count is unknown. Only the first call for a topic waits for a broker. */
static int32_t get_partition_count(struct tail *tail, struct slice topic) {
    if (!tail->consumer) return 0;
    int32_t partition_count;
    struct error error;
    if (kafka_consumer_get_partition_count(tail->consumer, topic, &partition_count, &error)) return partition_count;
    disable_partition_lookup(tail, &error);
    return 0;
}

static void emit_record(void *context, const struct record *record) {
    struct tail *tail = context;
    int32_t partition_count = get_partition_count(tail, record->topic);
    tail->listener.on_record(record, partitioner_get_record_partition(record, partition_count));
}

static void end_batch(void *context) {
    const struct tail *tail = context;
    tail->listener.on_batch_end();
}

/* Logs an undeliverable change and presents it as filtered out, so that the later events of its key are still shown. */
static enum poll_result process_change(void *self, const struct change *change, struct record_list *records,
                                       struct error *error) {
    struct tail *tail = self;
    enum poll_result result = processor_process_change(&tail->inner_processor, change, records, error);
    if (result == POLL_DONE || result == POLL_PENDING) return result;
    error_add_context(error, "event %.*s cannot be delivered", SLICE_FORMAT_ARGS(records->event_id));
    log_error(LOG_LEVEL_WARNING, "", error);
    tail->skipped.undeliverable_count++;
    records->count = 0;
    records->retry_policy = RETRY_NEVER;
    return POLL_DONE;
}

static struct processor wrap_processor(struct tail *tail, struct processor inner_processor) {
    static const struct processor_ops ops = {.process_change = process_change};
    tail->inner_processor = inner_processor;
    return (struct processor){.self = tail, .ops = &ops};
}

static bool emit_rows(struct tail *tail, struct snapshot_reader *reader, struct error *error) {
    struct processor_context processor_context;
    processor_context_init(&processor_context, tail->config, nullptr);
    struct processor processor = wrap_processor(tail, processor_context.processor);
    enum item_kind item;
    while (true) {
        struct change change;
        item = snapshot_reader_read_item(reader, &change, error);
        if (item != ITEM_CHANGE) break;
        struct record_list records;
        [[maybe_unused]] enum poll_result result = processor_process_change(&processor, &change, &records, error);
        assert(result == POLL_DONE); /* Without a worker group, the processor blocks instead of returning early. */
        for (size_t i = 0; i < records.count; i++) emit_record(tail, &records.records[i]);
    }
    processor_context_free(&processor_context);
    return item == ITEM_END;
}

static bool emit_newest_rows(struct tail *tail, struct database_client *database, uint64_t row_count,
                             struct error *error) {
    if (!database_client_resolve_tables(database, error)) return false;
    struct row_filter filter = {.newest_count = row_count};
    struct snapshot_reader *reader =
        snapshot_reader_open_for_command(database->connection, &database->catalog, &filter, error);
    if (!reader) return false;
    bool ok = emit_rows(tail, reader, error);
    snapshot_reader_destroy(reader);
    return ok;
}

bool tail_read_newest_rows(struct tail *tail, uint64_t row_count, uint64_t *undeliverable_count, struct error *error) {
    const struct source_config *source = &tail->config->source;
    struct database_client database;
    bool ok = database_client_connect(&database, source, nullptr, source->give_up_after_ms, error);
    if (ok) ok = emit_newest_rows(tail, &database, row_count, error);
    database_client_close(&database);
    *undeliverable_count = tail->skipped.undeliverable_count;
    return ok;
}

static void configure_dependencies(void *context, struct worker_group *workers,
                                   struct relay_dependencies *dependencies) {
    struct tail *tail = context;
    struct sink_callbacks callbacks = {.context = tail, .on_record = emit_record, .on_batch_end = end_batch};
    dependencies->source = temporary_slot_source_create(workers, &tail->config->source);
    dependencies->processor = wrap_processor(tail, dependencies->processor);
    dependencies->sink = callback_sink_create(workers, callbacks);
    dependencies->dead_letter_store = skip_store_create(&tail->skipped);
}

/* The first error ends `tail`, so it is logged without the `blocked:` prefix, which would imply a retry. */
static bool log_pipeline_error(void *, enum error_cause, struct error *error) {
    log_error(LOG_LEVEL_ERROR, "", error);
    return false;
}

struct pipeline_customizer tail_get_customizer(struct tail *tail) {
    return (struct pipeline_customizer){
        .context = tail,
        .configure_dependencies = configure_dependencies,
        .filter_error = log_pipeline_error,
    };
}
