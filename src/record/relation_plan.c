#include "walrelay/record/relation_plan.h"

#include <stdlib.h>
#include <strings.h>

#include "walrelay/record/transform/event_router.h"
#include "walrelay/record/transform/outbox_columns.h"
#include "walrelay/record/transform/topic_template.h"

/* The EventRouter that applies to a relation, which is the first transform that runs for each change. */
struct router_match {
    const struct transform *router; /* nullptr if a transform before any router drops the changes. */
    size_t next_index;              /* The index in record_config.transforms of the transform after `router`. */
};

/* Returns the topic that Debezium gives the change events of `relation`. */
static struct slice format_source_topic(struct arena *arena, const struct envelope_config *config,
                                        const struct relation *relation) {
    const char *delimiter = config->topic_delimiter;
    if (relation_is_logical_message(relation))
        return slice_from_string(arena_printf(arena, "%s%smessage", config->topic_prefix, delimiter));
    char *topic =
        arena_printf(arena, "%s%s%s%s%s", config->topic_prefix, delimiter, relation->schema, delimiter, relation->name);
    /* Each invalid character, even one of several bytes, becomes one underscore. */
    size_t length = 0;
    for (const char *byte = topic; *byte; byte++)
        if (!utf8_is_continuation_byte(*byte)) topic[length++] = (char)(topic_is_valid_character(*byte) ? *byte : '_');
    return (struct slice){.ptr = topic, .len = length};
}

/* Applies the transforms before the router to plan->initial_record. */
static bool run_transforms_until_router(const struct record_config *config, struct transform_context *context,
                                        const struct relation *relation, struct relation_plan *plan,
                                        struct router_match *match, struct error *error) {
    struct typed_record *record = &plan->initial_record;
    for (size_t i = 0; i < config->transform_count; i++) {
        const struct transform *transform = &config->transforms[i];
        if (!transform_selects_record(transform, record)) continue;
        if (event_router_get_options(transform)) {
            /* An EventRouter does not modify a record that is no longer a change event. */
            if (!record->is_change_event) continue;
            *match = (struct router_match){.router = transform, .next_index = i + 1};
            return true;
        }
        enum transform_result result =
            transform->class->apply_transform(transform->self, nullptr, context, record, error);
        if (result != TRANSFORM_CONTINUE) return result == TRANSFORM_DROP;
    }
    error_set(error, ERROR_USAGE,
              "%s lets the rows of %s.%s bypass the outbox router, as change events, and walrelay relays only outboxes",
              config->outbox.config_path, relation->schema, relation->name);
    return error_set_hint(
        error, "Capture that table with a separate Debezium connector, and remove it from this file's table filter.");
}

/* Fills `match`, plan->initial_record and plan->source_topic. Fails if the changes would bypass every router. */
static bool find_router(const struct record_config *config, const struct relation *relation, struct relation_plan *plan,
                        struct router_match *match, struct error *error) {
    *match = (struct router_match){};
    /* A change event is never a tombstone, so the value gets a non-null type for the RecordIsTombstone predicate. */
    plan->initial_record = (struct typed_record){
        .arena = &plan->arena,
        .value = {.value = {.type = VALUE_STRUCT}},
        .partition = -1,
        .is_change_event = true,
    };
    if (!config->transform_count) {
        match->router = &default_event_router;
        return true;
    }
    plan->source_topic = format_source_topic(&plan->arena, &config->envelope, relation);
    plan->initial_record.topic = plan->source_topic;
    struct transform_context context = record_config_get_transform_context(config);
    bool is_successful = run_transforms_until_router(config, &context, relation, plan, match, error);
    buffer_free(&context.scratch);
    return is_successful;
}

static bool add_step(struct relation_plan *plan, const struct transform *transform,
                     const struct transform_context *context, const struct relation *relation, struct error *error) {
    struct plan_step *step = &plan->steps[plan->step_count++];
    step->transform = transform;
    if (!transform->class->prepare_relation) return true;
    step->prepared =
        transform->class->prepare_relation(transform->self, context, &plan->arena, relation, plan->source_topic, error);
    return step->prepared != nullptr;
}

static bool build_plan(const struct record_config *config, const struct relation *relation, struct relation_plan *plan,
                       struct error *error) {
    struct router_match match;
    if (!find_router(config, relation, plan, &match, error)) return false;
    if (!match.router) return true;

    const struct transform_context context = record_config_get_transform_context(config);
    plan->steps = ARENA_NEW(&plan->arena, struct plan_step, 1 + config->transform_count - match.next_index);
    if (!add_step(plan, match.router, &context, relation, error)) return false;
    for (size_t i = match.next_index; i < config->transform_count; i++) {
        const struct transform *transform = &config->transforms[i];
        /* A later EventRouter does not modify a record that is already routed. */
        if (event_router_get_options(transform)) continue;
        if (!add_step(plan, transform, &context, relation, error)) return false;
    }
    return true;
}

struct relation_plan *relation_plan_create(const struct record_config *config, const struct relation *relation,
                                           struct error *error) {
    struct relation_plan *plan = memory_allocate(1, sizeof *plan);
    if (build_plan(config, relation, plan, error)) return plan;
    relation_plan_destroy(plan);
    return nullptr;
}

void relation_plan_destroy(struct relation_plan *plan) {
    if (!plan) return;
    arena_free(&plan->arena);
    free(plan);
}

bool relation_plan_validate(const struct record_config *config, const struct relation *relation, struct error *error) {
    struct relation_plan *plan = relation_plan_create(config, relation, error);
    bool is_valid = plan != nullptr;
    relation_plan_destroy(plan);
    return is_valid;
}

/* Like find_router, but keeps no plan. Sets `*options` to those of the router, or to nullptr if there is none. */
static bool find_router_options(const struct record_config *config, const struct relation *relation,
                                const struct event_router_options **options, struct error *error) {
    struct relation_plan plan = {};
    struct router_match match;
    bool is_successful = find_router(config, relation, &plan, &match, error);
    arena_free(&plan.arena);
    *options = match.router ? event_router_get_options(match.router) : nullptr;
    return is_successful;
}

struct identity_columns relation_plan_find_identity_columns(const struct record_config *config,
                                                            const struct relation *relation) {
    const struct event_router_options *options;
    struct error ignored_error;
    if (!find_router_options(config, relation, &options, &ignored_error) || !options)
        return (struct identity_columns){.id = NO_COLUMN, .key = NO_COLUMN};
    const struct transform_context context = record_config_get_transform_context(config);
    return (struct identity_columns){
        .id = outbox_columns_find_required(&context, options, relation, REQUIRED_COLUMN_ID),
        .key = outbox_columns_find_required(&context, options, relation, REQUIRED_COLUMN_KEY),
    };
}

static void set_column_used(bool *is_used, int column) {
    if (column >= 0) is_used[column] = true;
}

void relation_plan_find_record_columns(const struct record_config *config, const struct relation *relation,
                                       bool *is_used) {
    const struct event_router_options *options;
    struct error ignored_error;
    const struct transform_context context = record_config_get_transform_context(config);
    struct outbox_columns *columns = nullptr;
    if (find_router_options(config, relation, &options, &ignored_error) && options)
        columns = outbox_columns_create(&context, options, relation, &ignored_error);
    for (size_t i = 0; i < relation->column_count; i++) is_used[i] = !columns;
    if (!columns) return;

    const struct event_columns *event = &columns->event;
    const int indexes[] = {event->id,      event->route,       event->key,          event->payload,
                           event->type,    event->time,        event->span_context, event->headers,
                           event->version, columns->timestamp, columns->partition};
    for (size_t i = 0; i < COUNT_OF(indexes); i++) set_column_used(is_used, indexes[i]);
    for (size_t i = 0; i < TRACE_FIELD_COUNT; i++) set_column_used(is_used, event->trace[i]);
    for (size_t i = 0; i < columns->header_count; i++) set_column_used(is_used, columns->headers[i].column);
    for (size_t i = 0; i < columns->envelope_field_count; i++)
        set_column_used(is_used, columns->envelope_fields[i].column);
    outbox_columns_destroy(columns);
}

static bool is_dead_letter_table(const struct relation *relation) {
    return relation_find_column(relation, "commit_lsn") >= 0 && relation_find_column(relation, "parked_at") >= 0;
}

static bool is_table_captured(const struct table_filter *filter, const struct relation *relation) {
    if (is_dead_letter_table(relation)) return false;
    if (!name_filter_matches(&filter->schemas, slice_from_string(relation->schema))) return false;
    struct buffer name = {};
    buffer_printf(&name, "%s.%s", relation->schema, relation->name);
    bool is_signal_table = filter->signal_table && strcasecmp(buffer_get_string(&name), filter->signal_table) == 0;
    bool is_captured = !is_signal_table && name_filter_matches(&filter->tables, buffer_get_slice(&name));
    buffer_free(&name);
    return is_captured;
}

/* An ambiguous column counts as present. */
static bool has_required_columns(const struct record_config *config, const struct event_router_options *options,
                                 const struct relation *relation) {
    const struct transform_context context = record_config_get_transform_context(config);
    for (enum required_column column = 0; column < REQUIRED_COLUMN_COUNT; column++)
        if (outbox_columns_find_required(&context, options, relation, column) == NO_COLUMN) return false;
    return true;
}

bool relation_plan_classify_table(const struct record_config *config, const struct table_filter *filter,
                                  const struct relation *relation, bool *is_outbox, struct error *error) {
    *is_outbox = false;
    if (!is_table_captured(filter, relation)) return true;
    const struct event_router_options *options;
    if (!find_router_options(config, relation, &options, error)) return false;
    if (!options) return true;
    /* A table in table.include.list is an outbox even if it lacks a column, so it blocks instead of being skipped. */
    *is_outbox = filter->tables.included.count > 0 || has_required_columns(config, options, relation);
    return true;
}
