#include "walrelay/record/transform/outbox_columns.h"

#include <stdlib.h>

#include "walrelay/model/record.h"

/* The headers that are added without an option: id and eventType. */
static constexpr size_t DEFAULT_HEADER_COUNT = 2;

struct column_resolver {
    const struct transform_context *context;
    const struct event_router_options *options;
    const struct relation *relation;
    struct outbox_columns *columns; /* The output. */
    struct error *error;
};

/* Returns whether column.include.list or column.exclude.list hides `column`. They do not apply to logical messages. */
static bool is_column_excluded(const struct column_resolver *resolver, int column) {
    const struct name_filter *filter = &resolver->context->envelope->column_filter;
    const struct relation *relation = resolver->relation;
    if (relation_is_logical_message(relation) || (!filter->included.count && !filter->excluded.count)) return false;
    struct buffer name = {};
    buffer_printf(&name, "%s.%s.%s", relation->schema, relation->name, relation->columns[column].name);
    bool is_included = name_filter_matches(filter, buffer_get_slice(&name));
    buffer_free(&name);
    return !is_included;
}

/* Returns an index, NO_COLUMN or AMBIGUOUS_COLUMN. `selector` must have a name. */
static int find_column(const struct column_resolver *resolver, struct column_selector selector) {
    int column = selector.exact_name ? relation_find_column(resolver->relation, selector.exact_name)
                                     : relation_find_column_normalized(resolver->relation, selector.default_name);
    return column >= 0 && is_column_excluded(resolver, column) ? NO_COLUMN : column;
}

static bool reject_unresolved_column(const struct column_resolver *resolver, const char *name, const char *option_name,
                                     bool is_ambiguous) {
    const struct relation *relation = resolver->relation;
    if (relation_is_logical_message(relation)) {
        error_set(resolver->error, ERROR_UNDELIVERABLE, "member \"%s\" of the message content is missing or null",
                  name);
        return error_set_hint(resolver->error, "Specify the member with %s.", option_name);
    }
    error_set(resolver->error, ERROR_ACTION_REQUIRED, "table %s.%s has %s \"%s\"", relation->schema, relation->name,
              is_ambiguous ? "several columns that match" : "no published column", name);
    struct buffer column_names = {};
    for (size_t i = 0; i < relation->column_count; i++) {
        if (is_column_excluded(resolver, (int)i)) continue;
        buffer_printf(&column_names, "%s%s", column_names.len ? ", " : "", relation->columns[i].name);
    }
    error_set_hint(resolver->error, "Specify the column with %s. The table's columns are: %s.", option_name,
                   buffer_get_string(&column_names));
    buffer_free(&column_names);
    return false;
}

/* Fails if the column that `selector` names does not exist. A selector without a name yields NO_COLUMN. */
static bool resolve_column(const struct column_resolver *resolver, struct column_selector selector, int *column) {
    const char *name = selector.exact_name ? selector.exact_name : selector.default_name;
    if (!name) {
        *column = NO_COLUMN;
        return true;
    }
    *column = find_column(resolver, selector);
    if (*column >= 0) return true;
    return reject_unresolved_column(resolver, name, selector.option_name, *column == AMBIGUOUS_COLUMN);
}

/* Resolves the column `name`, which may be nullptr, as configured by `option_name`. */
static bool resolve_named_column(const struct column_resolver *resolver, const char *option_name, const char *name,
                                 int *column) {
    return resolve_column(resolver, (struct column_selector){.option_name = option_name, .exact_name = name}, column);
}

/* Like resolve_named_column, but a logical message may omit the member. A table must still have the column. */
static bool resolve_optional_member(const struct column_resolver *resolver, const char *option_name, const char *name,
                                    int *column) {
    if (!name || !relation_is_logical_message(resolver->relation))
        return resolve_named_column(resolver, option_name, name, column);
    *column = find_column(resolver, (struct column_selector){.exact_name = name});
    return true;
}

static bool resolve_required_columns(const struct column_resolver *resolver) {
    struct event_columns *event = &resolver->columns->event;
    int *const indexes[REQUIRED_COLUMN_COUNT] = {
        [REQUIRED_COLUMN_ID] = &event->id,
        [REQUIRED_COLUMN_ROUTE] = &event->route,
        [REQUIRED_COLUMN_KEY] = &event->key,
        [REQUIRED_COLUMN_PAYLOAD] = &event->payload,
    };
    for (enum required_column column = 0; column < REQUIRED_COLUMN_COUNT; column++) {
        struct column_selector selector =
            outbox_config_get_column_selector(resolver->context->outbox, resolver->options, column);
        if (!resolve_column(resolver, selector, indexes[column])) return false;
    }
    return true;
}

/* Returns the header name of a --header value, which is COLUMN[:NAME]. */
static const char *get_header_name(const char *header_option) {
    const char *colon = strchr(header_option, ':');
    return colon ? colon + 1 : header_option;
}

static void append_header(struct outbox_columns *columns, const char *name, int column) {
    columns->headers[columns->header_count++] = (struct named_column){.name = name, .column = column};
}

/* Adds the header, unless `column` is negative or --header defines a header of the same name. */
static void append_overridable_header(const struct column_resolver *resolver, const char *name, int column) {
    const struct string_list *header_options = &resolver->context->outbox->headers;
    for (size_t i = 0; i < header_options->count; i++)
        if (strcmp(get_header_name(header_options->items[i]), name) == 0) return;
    if (column >= 0) append_header(resolver->columns, name, column);
}

static void add_default_headers(const struct column_resolver *resolver) {
    struct event_columns *event = &resolver->columns->event;
    event->type = relation_find_column_normalized(resolver->relation, "event_type");
    if (event->type < 0) event->type = relation_find_column_normalized(resolver->relation, "type");
    append_overridable_header(resolver, "id", event->id);
    if (!resolver->context->outbox->uses_debezium_defaults)
        append_overridable_header(resolver, "eventType", event->type);
}

static bool resolve_placement(const struct column_resolver *resolver, const struct field_placement *placement) {
    struct outbox_columns *columns = resolver->columns;
    struct column_selector selector = {.option_name = "table.fields.additional.placement",
                                       .exact_name = placement->column};
    if (placement->target == PLACEMENT_ENVELOPE) columns->event.is_enveloped = true;
    if (resolver->options->should_skip_missing_placements && find_column(resolver, selector) < 0) return true;
    int column;
    if (!resolve_column(resolver, selector, &column)) return false;
    switch (placement->target) {
    case PLACEMENT_HEADER:
        append_overridable_header(resolver, placement->alias, column);
        break;
    case PLACEMENT_ENVELOPE:
        columns->envelope_fields[columns->envelope_field_count++] =
            (struct named_column){.name = placement->alias, .column = column};
        break;
    case PLACEMENT_PARTITION:
        columns->partition = column;
        break;
    }
    return true;
}

/* A header that has the name of a trace field selects the column of that field, whose values are then validated. */
static bool resolve_header_option(const struct column_resolver *resolver, const char *header_option) {
    const char *header_name = get_header_name(header_option);
    char *column_name = memory_copy_substring(header_option, strcspn(header_option, ":"));
    enum trace_field trace_field = trace_find_field(slice_from_string(header_name));
    bool is_resolved;
    if (trace_field < TRACE_FIELD_COUNT) {
        is_resolved =
            resolve_optional_member(resolver, "--header", column_name, &resolver->columns->event.trace[trace_field]);
    } else {
        int column;
        is_resolved = resolve_named_column(resolver, "--header", column_name, &column);
        if (is_resolved) append_header(resolver->columns, header_name, column);
    }
    free(column_name);
    return is_resolved;
}

/* Debezium ignores columns that are called traceparent, tracestate or baggage, so its defaults leave them out. */
static void find_default_trace_columns(const struct column_resolver *resolver) {
    struct event_columns *event = &resolver->columns->event;
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++) {
        struct column_selector selector = {.default_name = trace_field_names[field]};
        event->trace[field] =
            resolver->context->outbox->uses_debezium_defaults ? NO_COLUMN : find_column(resolver, selector);
    }
    struct column_selector span_context = {.exact_name = resolver->options->span_context_column,
                                           .default_name = "tracingspancontext"};
    event->span_context = find_column(resolver, span_context);
}

static bool resolve_headers(const struct column_resolver *resolver) {
    const struct outbox_config *config = resolver->context->outbox;
    struct event_columns *event = &resolver->columns->event;
    find_default_trace_columns(resolver);
    add_default_headers(resolver);
    for (size_t i = 0; i < resolver->options->placement_count; i++)
        if (!resolve_placement(resolver, &resolver->options->placements[i])) return false;
    for (size_t i = 0; i < config->headers.count; i++)
        if (!resolve_header_option(resolver, config->headers.items[i])) return false;
    if (!resolve_optional_member(resolver, "--headers-column", config->headers_column, &event->headers)) return false;

    event->has_dynamic_headers = event->headers >= 0 || event->span_context >= 0;
    for (enum trace_field field = TRACE_PARENT; field < TRACE_FIELD_COUNT; field++)
        if (event->trace[field] >= 0) event->has_dynamic_headers = true;
    return true;
}

static bool is_settable_cloudevent_attribute(const char *name) {
    if (string_is_one_of(name, STRING_ARRAY("", "specversion", "time", "data", "datacontenttype"))) return false;
    return name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789")] == '\0';
}

static bool validate_cloudevent_headers(const struct column_resolver *resolver) {
    const struct outbox_columns *columns = resolver->columns;
    for (size_t i = 0; i < columns->header_count; i++) {
        const char *name = columns->headers[i].name;
        if (!string_starts_with(name, CLOUDEVENTS_PREFIX)) continue;
        if (is_settable_cloudevent_attribute(name + strlen(CLOUDEVENTS_PREFIX))) continue;
        error_set(resolver->error, ERROR_USAGE,
                  "the header \"%s\" is not a CloudEvents attribute that a column can set", name);
        return error_set_hint(resolver->error,
                              "Use only lowercase letters and digits after ce_. The time comes from --time-column, and "
                              "the content type from a header called content-type.");
    }
    return true;
}

/* A missing time column is an error only if --time-column names it and --cloudevents is enabled. */
static bool resolve_time_column(const struct column_resolver *resolver) {
    const struct outbox_config *config = resolver->context->outbox;
    int *column = &resolver->columns->event.time;
    *column = find_column(resolver, (struct column_selector){.default_name = outbox_config_get_time_column(config)});
    if (*column >= 0 || !resolver->context->output.is_cloudevent) return true;
    return resolve_optional_member(resolver, "--time-column", config->time_column, column);
}

static bool resolve_version_column(const struct column_resolver *resolver) {
    const struct outbox_config *config = resolver->context->outbox;
    struct event_columns *event = &resolver->columns->event;
    if (!event->is_enveloped)
        return resolve_named_column(resolver, "--version-column", config->version_column, &event->version);
    if (resolver->context->output.uses_schema_registry) {
        error_set(resolver->error, ERROR_USAGE,
                  "%s puts columns in an envelope, which cannot be encoded with a registered schema",
                  config->config_path);
        return error_set_hint(resolver->error, "Place the columns in headers, or omit --value-format.");
    }
    return resolve_named_column(resolver, "table.field.event.schema.version", resolver->options->version_column,
                                &event->version);
}

static bool resolve_all_columns(const struct column_resolver *resolver) {
    if (!resolve_required_columns(resolver)) return false;
    if (!resolve_named_column(resolver, "table.field.event.timestamp", resolver->options->timestamp_column,
                              &resolver->columns->timestamp))
        return false;
    if (!resolve_headers(resolver)) return false;
    if (resolver->context->output.is_cloudevent && !validate_cloudevent_headers(resolver)) return false;
    if (!resolve_time_column(resolver)) return false;
    return resolve_version_column(resolver);
}

struct outbox_columns *outbox_columns_create(const struct transform_context *context,
                                             const struct event_router_options *options,
                                             const struct relation *relation, struct error *error) {
    /* The envelope fields follow the headers in the same allocation. */
    size_t header_capacity = DEFAULT_HEADER_COUNT + context->outbox->headers.count + options->placement_count;
    size_t entry_count = header_capacity + options->placement_count;
    struct outbox_columns *columns = memory_allocate(1, sizeof *columns + entry_count * sizeof *columns->headers);
    columns->envelope_fields = columns->headers + header_capacity;
    columns->partition = NO_COLUMN;
    const struct column_resolver resolver = {
        .context = context, .options = options, .relation = relation, .columns = columns, .error = error};
    if (resolve_all_columns(&resolver)) return columns;
    outbox_columns_destroy(columns);
    return nullptr;
}

void outbox_columns_destroy(struct outbox_columns *columns) {
    free(columns);
}

int outbox_columns_find_required(const struct transform_context *context, const struct event_router_options *options,
                                 const struct relation *relation, enum required_column column) {
    const struct column_resolver resolver = {.context = context, .options = options, .relation = relation};
    return find_column(&resolver, outbox_config_get_column_selector(context->outbox, options, column));
}
