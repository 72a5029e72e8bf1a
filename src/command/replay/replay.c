#include "walrelay/command/replay/replay.h"

#include <stdlib.h>
#include <time.h>

#include "walrelay/command/callback_sink.h"
#include "walrelay/command/replay/replay_source.h"
#include "walrelay/command/selection.h"
#include "walrelay/kafka/sink.h"
#include "walrelay/record/transform/topic_template.h"

struct replay {
    const struct pipeline_config *config;
    const struct replay_config *options;
    /* The pipeline's Kafka configuration without --exactly-once: a transactional producer would use the relay's
     * transactional.id, and fence the relay. */
    struct kafka_config kafka_config;
    struct database_client database;
    struct snapshot_reader *reader;   /* nullptr once the source owns it */
    struct processor inner_processor; /* wrapped by process_change */
    struct header *headers;           /* of the record that process_change returned last */
    size_t header_capacity;
    struct replay_report report;
};

static bool has_row_selection(const struct row_selection_config *selection) {
    return selection->since || selection->until || selection->ids.count > 0 || selection->keys.count > 0 ||
           selection->where;
}

bool replay_validate_options(const struct command_config *command, struct error *error) {
    const char *to_topic = command->replay.to_topic;
    if (command->replay.uses_original_topics == (to_topic != nullptr)) {
        error_set(error, ERROR_USAGE, "replay requires either --to-topic or --to-original");
        return error_set_hint(error,
                              "--to-topic NAME sends the copies to that topic; --to-original sends them to their "
                              "original topics, where every consumer receives them again.");
    }
    if (to_topic && !topic_validate_name(slice_from_string(to_topic), error)) {
        error_set(error, ERROR_USAGE, "--to-topic \"%s\" is not a valid topic name", to_topic);
        return error_set_hint(error, "Use 1 to 249 of the characters a-z A-Z 0-9 . _ -");
    }
    if (!to_topic && !has_row_selection(&command->selection)) {
        error_set(error, ERROR_USAGE, "--to-original requires a row selection");
        return error_set_hint(error, "Pass --since, --until, --id, --key or --where; --where true selects every row.");
    }
    return selection_validate(&command->selection, error);
}

static void add_replay_header(struct replay *replay, struct record *record) {
    size_t header_count = record->header_count;
    if (header_count >= replay->header_capacity) {
        replay->header_capacity = header_count + 1;
        replay->headers = memory_reallocate(replay->headers, replay->header_capacity * sizeof *replay->headers);
    }
    for (size_t i = 0; i < header_count; i++) replay->headers[i] = record->headers[i];
    replay->headers[header_count] =
        (struct header){.name = REPLAY_HEADER, .value = slice_from_string(replay->report.start_time)};
    record->headers = replay->headers;
    record->header_count++;
}

static enum poll_result process_change(void *self, const struct change *change, struct record_list *records,
                                       struct error *error) {
    struct replay *replay = self;
    enum poll_result result = processor_process_change(&replay->inner_processor, change, records, error);
    if (result != POLL_DONE || records->count == 0) return result;
    assert(records->count == 1); /* A table row yields at most one record. */
    struct record *record = &records->records[0];
    add_replay_header(replay, record);
    if (replay->options->to_topic) {
        record->topic = slice_from_string(replay->options->to_topic);
        record->has_partition = false; /* The row's partition refers to the original topic. */
    }
    return POLL_DONE;
}

static void count_topic_record(json_t *counts_by_topic, struct slice topic) {
    json_t *count = json_object_getn(counts_by_topic, topic.ptr, topic.len);
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_setn_new(counts_by_topic, topic.ptr, topic.len, json_integer(1));
}

static void on_event_completed(void *self, const struct completed_event *completed) {
    struct replay_report *report = self;
    const struct event *event = completed->event;
    if (event_is_filtered(event)) report->filtered_count++;
    if (completed->is_skipped) return;
    report->sent_count++;
    buffer_reset(&report->last_event_id);
    buffer_append(&report->last_event_id, event->id);
    count_topic_record(report->record_counts_by_topic, event->records[0].topic);
}

static struct sink create_sink(struct replay *replay, struct worker_group *workers) {
    if (replay->options->is_dry_run) return callback_sink_create(workers, (struct sink_callbacks){});
    return kafka_sink_create(workers, &replay->kafka_config, &replay->config->retry, (struct checkpoint_store){});
}

static void configure_dependencies(void *context, struct worker_group *workers,
                                   struct relay_dependencies *dependencies) {
    static const struct processor_ops processor_ops = {.process_change = process_change};
    struct replay *replay = context;
    assert(replay->reader);
    uint64_t max_rows_per_second = replay->options->is_dry_run ? 0 : replay->options->max_rate_per_second;
    dependencies->source =
        replay_source_create(workers, replay->database.connection, replay->reader, max_rows_per_second);
    replay->reader = nullptr;
    replay->inner_processor = dependencies->processor;
    dependencies->processor = (struct processor){.self = replay, .ops = &processor_ops};
    dependencies->sink = create_sink(replay, workers);
    dependencies->dead_letter_store = skip_store_create(&replay->report.skipped);
    dependencies->listener = (struct delivery_listener){
        .self = &replay->report, .on_event_completed = on_event_completed, .is_ordered = true};
}

static bool adjust_error_hint(void *context, enum error_cause, struct error *error) {
    const struct replay *replay = context;
    if (replay->options->to_topic && error->code == ERROR_CODE_TOPIC_MISSING)
        error_set_hint(error, "Create the topic, or correct --to-topic.");
    return true;
}

static struct backlog get_backlog(void *context, const struct relay_status *status) {
    const struct replay *replay = context;
    if (!status->is_leader || status->active_error) return (struct backlog){};
    return (struct backlog){
        .label = "replay",
        .unit = BACKLOG_ROWS,
        .completed = status->completed_position.row_sequence,
        .total = replay->report.plan.row_count,
    };
}

struct pipeline_customizer replay_get_customizer(struct replay *replay) {
    return (struct pipeline_customizer){
        .context = replay,
        .configure_dependencies = configure_dependencies,
        .filter_error = adjust_error_hint,
        .get_backlog = get_backlog,
    };
}

static bool capture_rows(struct replay *replay, const struct command_config *command, struct error *error) {
    const struct source_config *source = &replay->config->source;
    if (!database_client_connect(&replay->database, source, nullptr, source->give_up_after_ms, error)) return false;
    if (!database_client_resolve_tables(&replay->database, error)) return false;
    replay->reader = replay_plan_capture_rows(&replay->database, command, &replay->report.plan, error);
    return replay->reader != nullptr;
}

struct replay *replay_create(const struct program_config *config, struct error *error) {
    struct replay *replay = memory_allocate(1, sizeof *replay);
    replay->config = &config->pipeline;
    replay->options = &config->command.replay;
    replay->kafka_config = config->pipeline.kafka;
    replay->kafka_config.is_exactly_once = false;
    replay->report.record_counts_by_topic = json_object();
    time_t now = time(nullptr);
    struct tm now_fields;
    strftime(replay->report.start_time, sizeof replay->report.start_time, "%FT%TZ", gmtime_r(&now, &now_fields));
    if (capture_rows(replay, &config->command, error)) return replay;
    replay_destroy(replay);
    return nullptr;
}

const struct replay_report *replay_get_report(const struct replay *replay) {
    return &replay->report;
}

void replay_destroy(struct replay *replay) {
    snapshot_reader_destroy(replay->reader);
    database_client_close(&replay->database);
    json_decref(replay->report.record_counts_by_topic);
    buffer_free(&replay->report.last_event_id);
    free(replay->headers);
    free(replay);
}
