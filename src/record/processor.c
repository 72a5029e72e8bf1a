#include "walrelay/record/processor.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/record/codec/json_writer.h"
#include "walrelay/record/converter/cloudevents.h"
#include "walrelay/record/relation_plan.h"
#include "walrelay/record/transform/event_router.h"
#include "walrelay/record/transform/outbox_headers.h"
#include "walrelay/record/transform/topic_template.h"

struct record_processor {
    const struct record_config *config;
    const struct converter *key_converter;
    const struct converter *value_converter;
    const struct converter *header_converter;
    struct transform_context transform_context;
    struct converter_context converter_context;
    struct header_warnings header_warnings;

    /* These hold the record of the current change. */
    struct arena arena;
    struct buffer key;
    struct buffer value;
    struct buffer wrapped_value; /* The CloudEvent that contains `value`. */
    struct buffer header_value;  /* One header at a time, before it is copied to `arena`. */
};

static void destroy_plan(void *plan) {
    relation_plan_destroy(plan);
}

/* Creates the plan of `relation` on first use. A failure is not cached, so every change of that relation reports it. */
static const struct relation_plan *get_plan(const struct record_processor *processor, const struct relation *relation,
                                            struct error *error) {
    if (!relation->plan)
        relation_set_plan(relation, relation_plan_create(processor->config, relation, error), destroy_plan);
    return relation->plan;
}

static void copy_initial_record(struct record_processor *processor, const struct relation_plan *plan,
                                const struct change *change, struct typed_record *record) {
    const struct typed_record *initial = &plan->initial_record;
    *record = *initial;
    record->arena = &processor->arena;
    record->change = change;
    record->fields = (struct change_fields){.relation = change->relation, .texts = change->after.values};
    /* Later transforms modify the header array, so the plan's cannot be shared. */
    record->headers = nullptr;
    record->header_count = 0;
    record->header_capacity = 0;
    for (size_t i = 0; i < initial->header_count; i++)
        typed_record_add_header(record, initial->headers[i].name, initial->headers[i].datum);
}

static enum transform_result run_transforms(struct record_processor *processor, const struct relation_plan *plan,
                                            struct typed_record *record, struct error *error) {
    for (size_t i = 0; i < plan->step_count; i++) {
        const struct plan_step *step = &plan->steps[i];
        const struct transform *transform = step->transform;
        /* The first step is the router, whose predicate was evaluated for the plan. */
        if (i > 0 && !transform_selects_record(transform, record)) continue;
        enum transform_result result = transform->class->apply_transform(transform->self, step->prepared,
                                                                         &processor->transform_context, record, error);
        if (result != TRANSFORM_CONTINUE) return result;
    }
    return TRANSFORM_CONTINUE;
}

static void set_identity(const struct record_processor *processor, const struct slice *texts,
                         struct identity_columns columns, struct record_list *records) {
    if (columns.id >= 0) records->event_id = texts[columns.id];
    if (columns.key >= 0 && !processor->config->is_error_tolerant) records->order_key = texts[columns.key];
}

/* An event whose columns cannot all be resolved still needs an id for the dead-letter table, and its order key. */
static void set_unrouted_identity(const struct record_processor *processor, const struct relation *relation,
                                  const struct slice *texts, struct record_list *records) {
    set_identity(processor, texts, relation_plan_find_identity_columns(processor->config, relation), records);
}

/* Encodes a key or a header, for which every converter returns POLL_DONE. */
static struct slice encode_key_or_header(struct record_processor *processor, const struct converter *converter,
                                         const struct datum *datum, struct buffer *output, struct error *error) {
    struct slice bytes;
    [[maybe_unused]] enum poll_result result =
        converter_encode(converter, &processor->converter_context, datum, output, &bytes, error);
    assert(result == POLL_DONE);
    return bytes;
}

static struct header *encode_headers(struct record_processor *processor, const struct typed_record *source,
                                     struct error *error) {
    struct header *headers = ARENA_NEW(&processor->arena, struct header, source->header_count);
    for (size_t i = 0; i < source->header_count; i++) {
        const struct typed_header *header = &source->headers[i];
        struct slice bytes = encode_key_or_header(processor, processor->header_converter, &header->datum,
                                                  &processor->header_value, error);
        if (bytes.ptr == processor->header_value.data) bytes = arena_copy(&processor->arena, bytes);
        headers[i] = (struct header){.name = header->name, .value = bytes};
    }
    return headers;
}

/* Runs the steps that operate on the encoded `record`. `headers` is record->headers, writable. */
static bool finish_record(struct record_processor *processor, const struct typed_record *source, struct record *record,
                          struct header *headers, struct error *error) {
    const struct converter *value_converter = processor->value_converter;
    struct converter_context *context = &processor->converter_context;
    if (value_converter->class->finish_record &&
        !value_converter->class->finish_record(value_converter, context, record, headers, &processor->wrapped_value,
                                               error))
        return false;
    struct trace_context trace = {};
    if (source->columns->has_dynamic_headers &&
        !outbox_headers_append(&processor->transform_context, source, &processor->header_warnings, record, &trace,
                               error))
        return false;
    const struct cloudevents_config *cloudevents = &processor->config->cloudevents;
    if (cloudevents->mode == CLOUDEVENTS_OFF) return true;
    /* The configuration cannot have both --cloudevents and CloudEventsConverter, so they share `wrapped_value`. */
    assert(record->value.ptr != processor->wrapped_value.data || !record->value.ptr);
    return cloudevents_wrap_record(cloudevents, value_converter, context, &trace, &processor->wrapped_value, record,
                                   error);
}

static enum poll_result encode_record(struct record_processor *processor, const struct typed_record *source,
                                      struct record_list *records, struct error *error) {
    struct converter_context *context = &processor->converter_context;
    context->retry_policy = RETRY_NEVER;
    struct slice value;
    enum poll_result result =
        converter_encode(processor->value_converter, context, &source->value, &processor->value, &value, error);
    if (result == POLL_FAILED) records->retry_policy = context->retry_policy;
    if (result != POLL_DONE) return result;
    if (value.len > MAX_ENCODED_BYTES) {
        error_set(error, ERROR_UNDELIVERABLE, "the encoded value would be larger than %d MB", MAX_ENCODED_BYTES >> 20);
        return POLL_FAILED;
    }

    struct header *headers = encode_headers(processor, source, error);
    struct record *record = record_list_append(records);
    record->topic = source->topic;
    record->key = encode_key_or_header(processor, processor->key_converter, &source->key, &processor->key, error);
    record->value = value;
    record->headers = headers;
    record->header_count = source->header_count;
    record->timestamp_ms = source->timestamp_ms;
    record->has_partition = source->partition >= 0;
    record->partition = (int32_t)source->partition;
    if (finish_record(processor, source, record, headers, error)) return POLL_DONE;
    records->count = 0;
    return POLL_FAILED;
}

static enum poll_result convert_change(struct record_processor *processor, const struct change *change,
                                       struct record_list *records, struct error *error) {
    const struct relation_plan *plan = get_plan(processor, change->relation, error);
    if (!plan) {
        set_unrouted_identity(processor, change->relation, change->after.values, records);
        return POLL_FAILED;
    }
    if (!plan->step_count) return POLL_DONE;

    arena_reset(&processor->arena);
    struct typed_record record;
    copy_initial_record(processor, plan, change, &record);
    enum transform_result result = run_transforms(processor, plan, &record, error);
    if (record.columns)
        set_identity(processor, record.fields.texts,
                     (struct identity_columns){.id = record.columns->id, .key = record.columns->key}, records);
    else if (result == TRANSFORM_FAILED)
        set_unrouted_identity(processor, record.fields.relation, record.fields.texts, records);
    if (result == TRANSFORM_FAILED) return POLL_FAILED;
    if (result == TRANSFORM_DROP) return POLL_DONE;

    /* The default chain has validated its topic while expanding the template. */
    assert(record.columns);
    if (processor->config->transform_count && !topic_validate_name(record.topic, error)) {
        event_router_add_route_context(&record, error);
        return POLL_FAILED;
    }
    processor->converter_context.record = &record;
    enum poll_result encoding_result = encode_record(processor, &record, records, error);
    processor->converter_context.record = nullptr;
    return encoding_result;
}

static enum poll_result process_change(void *self, const struct change *change, struct record_list *records,
                                       struct error *error) {
    struct record_processor *processor = self;
    /* The sources yield only new rows and messages, which are the events of an outbox. */
    assert(change->after.values);
    enum poll_result result = convert_change(processor, change, records, error);
    /* ERROR_USAGE would end the relay. It is reserved for a configuration that is invalid at startup, whereas this
     * table was created or altered since. */
    if (result == POLL_FAILED && error->kind == ERROR_USAGE) error->kind = ERROR_ACTION_REQUIRED;
    return result;
}

struct record_processor *record_processor_create(const struct record_config *config,
                                                 struct record_processor_dependencies dependencies) {
    struct record_processor *processor = memory_allocate(1, sizeof *processor);
    *processor = (struct record_processor){
        .config = config,
        .key_converter = record_config_get_key_converter(config),
        .value_converter = record_config_get_value_converter(config),
        .header_converter = record_config_get_header_converter(config),
        .transform_context = record_config_get_transform_context(config),
        .converter_context = {.wire_format = &config->wire_format, .schema_provider = dependencies.schema_provider},
        .header_warnings = {.log_warning = dependencies.log_warning},
    };
    processor->transform_context.router_state = event_router_state_create();
    return processor;
}

struct processor record_processor_get_interface(struct record_processor *processor) {
    static const struct processor_ops ops = {.process_change = process_change};
    return (struct processor){.self = processor, .ops = &ops};
}

void record_processor_destroy(struct record_processor *processor) {
    if (!processor) return;
    event_router_state_destroy(processor->transform_context.router_state);
    buffer_free(&processor->transform_context.scratch);
    converter_context_free(&processor->converter_context);
    arena_free(&processor->arena);
    buffer_free(&processor->key);
    buffer_free(&processor->value);
    buffer_free(&processor->wrapped_value);
    buffer_free(&processor->header_value);
    free(processor);
}
