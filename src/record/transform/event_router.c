#include "walrelay/record/transform/event_router.h"

#include <assert.h>
#include <stdlib.h>

#include "walrelay/record/envelope/logical_message.h"
#include "walrelay/record/transform/event_router_properties.h"
#include "walrelay/record/transform/outbox_payload.h"
#include "walrelay/record/transform/topic_template.h"
#include "walrelay/record/transform/transform_registry.h"

struct event_router_state {
    struct buffer topic; /* Holds the topic of the current record. */
    struct payload_reader payload_reader;
    struct message_decoder message_decoder;
    /* The columns of the last logical message, which the next one is likely to share; or nullptr. */
    struct outbox_columns *message_columns;
    const struct relation *message_relation; /* A reference to the relation that `message_columns` index. */
};

/* The result of prepare_relation. */
struct router_plan {
    struct slice source_topic;
    /* Both are nullptr for logical messages, whose members vary. */
    const struct outbox_columns *columns;
    const struct column_decoder **decoders; /* Indexed by column; set for each column that is read typed. */
};

struct event_router_state *event_router_state_create() {
    return memory_allocate(1, sizeof(struct event_router_state));
}

void event_router_state_destroy(struct event_router_state *state) {
    if (!state) return;
    buffer_free(&state->topic);
    payload_reader_free(&state->payload_reader);
    message_decoder_free(&state->message_decoder);
    outbox_columns_destroy(state->message_columns);
    relation_release(state->message_relation);
    free(state);
}

const struct event_router_options *event_router_get_options(const struct transform *transform) {
    return transform->class == &event_router_class ? transform->self : nullptr;
}

struct decoder_builder {
    const struct column_decoder **decoders;
    struct arena *arena;
    const struct relation *relation;
    const struct type_modes *modes;
};

static bool add_decoder(const struct decoder_builder *builder, int column, struct error *error) {
    const struct relation *relation = builder->relation;
    if (builder->decoders[column]) return true;
    builder->decoders[column] =
        column_decoder_create(builder->arena, &relation->columns[column], builder->modes, error);
    if (builder->decoders[column]) return true;
    return error_add_context(error, "table %s.%s", relation->schema, relation->name);
}

/* Creates decoders only for the columns that are read typed, so that any other column may have an unsupported type. */
static bool add_required_decoders(const struct decoder_builder *builder, const struct output_traits *output,
                                  const struct outbox_columns *columns, struct error *error) {
    if (output->is_key_typed && !add_decoder(builder, columns->event.key, error)) return false;
    bool is_payload_typed = output->is_value_typed || columns->event.is_enveloped;
    if (is_payload_typed && !add_decoder(builder, columns->event.payload, error)) return false;
    for (size_t i = 0; output->is_header_typed && i < columns->header_count; i++)
        if (!add_decoder(builder, columns->headers[i].column, error)) return false;
    for (size_t i = 0; i < columns->envelope_field_count; i++)
        if (!add_decoder(builder, columns->envelope_fields[i].column, error)) return false;
    return true;
}

static void destroy_columns(void *columns) {
    outbox_columns_destroy(columns);
}

static const void *prepare_relation(const void *self, const struct transform_context *context, struct arena *arena,
                                    const struct relation *relation, struct slice source_topic, struct error *error) {
    struct router_plan *plan = ARENA_NEW(arena, struct router_plan, 1);
    plan->source_topic = source_topic;
    if (relation_is_logical_message(relation)) return plan;

    struct outbox_columns *columns = outbox_columns_create(context, self, relation, error);
    if (!columns) return nullptr;
    arena_defer(arena, destroy_columns, columns);
    plan->columns = columns;
    plan->decoders = ARENA_NEW(arena, const struct column_decoder *, relation->column_count);
    const struct decoder_builder builder = {
        .decoders = plan->decoders,
        .arena = arena,
        .relation = relation,
        .modes = &context->envelope->type_modes,
    };
    return add_required_decoders(&builder, &context->output, columns, error) ? plan : nullptr;
}

void event_router_add_route_context(const struct typed_record *record, struct error *error) {
    /* A change in the WAL is immutable, so correcting the row would have no effect. */
    if (change_is_from_wal(record->change))
        error_set_hint(error, "Change --topic or --route-by so that the event gets a valid topic.");
    else
        error_set_hint(error, "Correct or delete the row.");
    error_add_context(error, "column \"%s\"", record->fields.relation->columns[record->columns->route].name);
}

static bool set_topic(const struct event_router_options *options, struct transform_context *context,
                      struct typed_record *record, struct error *error) {
    struct slice route = record->fields.texts[record->columns->route];
    struct buffer *topic = &context->router_state->topic;
    if (!options->topic_replacement) {
        if (!topic_template_expand(context->outbox->topic_template, route, topic, error)) return false;
        record->topic = buffer_get_slice(topic);
        return true;
    }
    /* The processor validates this name, because a later transform may still replace it. */
    if (!route.ptr) return topic_reject_null_route(error);
    record->topic = regex_apply_replacement(options->topic_replacement, route, topic);
    return true;
}

static bool add_column_headers(const struct outbox_columns *columns, bool is_typed, struct typed_record *record,
                               struct error *error) {
    for (size_t i = 0; i < columns->header_count; i++) {
        const struct named_column *header = &columns->headers[i];
        struct datum datum;
        if (!change_fields_read_datum(&record->fields, header->column, is_typed, record->arena, &datum, error))
            return false;
        typed_record_add_header(record, header->name, datum);
    }
    return true;
}

static bool route_fields(const struct event_router_options *options, const struct router_plan *plan,
                         const struct outbox_columns *columns, struct transform_context *context,
                         struct typed_record *record, struct error *error) {
    const struct change_fields *fields = &record->fields;
    record->columns = &columns->event;
    record->is_change_event = false;
    if (!change_fields_read_datum(fields, columns->event.key, context->output.is_key_typed, record->arena, &record->key,
                                  error))
        return false;
    if (!set_topic(options, context, record, error)) {
        event_router_add_route_context(record, error);
        return false;
    }
    if (!payload_reader_read(&context->router_state->payload_reader, context, options, columns, plan->source_topic,
                             record, error))
        return false;
    if (!add_column_headers(columns, context->output.is_header_typed, record, error)) return false;
    if (!change_fields_read_unsigned(fields, columns->partition, INT32_MAX, &record->partition, error)) return false;
    return change_fields_read_timestamp(fields, columns->timestamp, &record->timestamp_ms, error);
}

/* Returns the columns of `relation`, which describes the members of a logical message, or nullptr on failure. */
static const struct outbox_columns *get_message_columns(const struct event_router_options *options,
                                                        struct transform_context *context,
                                                        const struct relation *relation, struct error *error) {
    struct event_router_state *state = context->router_state;
    if (state->message_columns && state->message_relation == relation) return state->message_columns;
    outbox_columns_destroy(state->message_columns);
    relation_release(state->message_relation);
    state->message_relation = relation_retain(relation);
    state->message_columns = outbox_columns_create(context, options, relation, error);
    return state->message_columns;
}

static enum transform_result route_message(const struct event_router_options *options, const struct router_plan *plan,
                                           struct transform_context *context, struct typed_record *record,
                                           struct error *error) {
    enum message_result result = message_decoder_decode(
        &context->router_state->message_decoder, &context->envelope->messages, record->change,
        output_traits_need_column_types(&context->output), record->arena, &record->fields, error);
    if (result == MESSAGE_IGNORED) return TRANSFORM_DROP;
    if (result == MESSAGE_INVALID) return TRANSFORM_FAILED;
    /* The error for a missing member replaces that of MESSAGE_WITHOUT_SCHEMA. */
    const struct outbox_columns *columns = get_message_columns(options, context, record->fields.relation, error);
    if (!columns || result == MESSAGE_WITHOUT_SCHEMA) return TRANSFORM_FAILED;
    return route_fields(options, plan, columns, context, record, error) ? TRANSFORM_CONTINUE : TRANSFORM_FAILED;
}

static enum transform_result apply_transform(const void *self, const void *prepared, struct transform_context *context,
                                             struct typed_record *record, struct error *error) {
    const struct router_plan *plan = prepared;
    assert(record->is_change_event && record->change);
    if (!plan->columns) return route_message(self, plan, context, record, error);
    record->fields.decoders = plan->decoders;
    return route_fields(self, plan, plan->columns, context, record, error) ? TRANSFORM_CONTINUE : TRANSFORM_FAILED;
}

const struct transform_class event_router_class = {
    .class_name = "io.debezium.transforms.outbox.EventRouter",
    .properties = event_router_properties,
    .create_transform = event_router_parse_properties,
    .prepare_relation = prepare_relation,
    .apply_transform = apply_transform,
};

static const struct event_router_options default_options = {};

const struct transform default_event_router = {.class = &event_router_class, .self = &default_options};
