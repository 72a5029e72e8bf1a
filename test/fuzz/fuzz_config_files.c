/* Fuzzes the loading of Debezium files. The input is a connector file, which is loaded under the extension of each
 * syntax. An optional form feed is followed by the worker's properties, which also serve as the contents of every file
 * that a placeholder names, so no file is opened. */
#include "fuzz.h"
#include "walrelay/config/file_loader.h"
#include "walrelay/config/file_parsers.h"
#include "walrelay/config/options.h"
#include "walrelay/record/transform/event_router.h"
#include "walrelay/record/transform/transform_registry.h"

static const char *worker_text;

/* An absolute path has the contents `worker_text`; a relative one does not exist. */
static char *read_fake_file(struct arena *arena, const char *path, struct error *error) {
    if (*path == '/') return arena_printf(arena, "%s", worker_text);
    error_set(error, ERROR_USAGE, "cannot read %s", path);
    error_set_hint(error, "Check the path.");
    return nullptr;
}

static void check_regex_list(const struct regex_list *list) {
    for (size_t i = 0; i < list->count; i++) assert(list->items[i]);
}

static void check_filter(const struct name_filter *filter) {
    check_regex_list(&filter->included);
    check_regex_list(&filter->excluded);
    (void)name_filter_matches(filter, slice_from_string("public.outbox"));
}

static void check_router(const struct event_router_options *router) {
    struct buffer topic = {};
    assert(router->topic_replacement);
    assert(regex_apply_replacement(router->topic_replacement, slice_from_string("Order.é"), &topic).ptr);
    buffer_free(&topic);
    for (size_t i = 0; i < router->placement_count; i++)
        assert(*router->placements[i].column && *router->placements[i].alias);
}

/* Runs the predicate, and any transform but the router, on a sample record, so that an incomplete instance is caught.
 */
static void check_transform(const struct transform *transform) {
    struct arena arena = {};
    struct typed_record record = {.arena = &arena, .topic = slice_from_string("Order.é")};
    typed_record_add_header(&record, "id", (struct datum){});
    const struct predicate *predicate = &transform->predicate;
    assert(!predicate->class || !predicate->class->create_predicate || predicate->self);
    (void)transform_selects_record(transform, &record);

    const struct event_router_options *router = event_router_get_options(transform);
    if (router) {
        check_router(router);
    } else {
        struct transform_context context = {};
        struct error error;
        assert(transform->class->apply_transform(transform->self, nullptr, &context, &record, &error) !=
               TRANSFORM_FAILED);
        assert(record.topic.ptr);
        for (size_t i = 0; i < record.header_count; i++) assert(record.headers[i].name);
        buffer_free(&context.scratch);
    }
    arena_free(&arena);
}

/* An accepted file sets everything that the record processor and the producer require. */
static void check_config(const struct pipeline_config *config) {
    const struct record_config *record = &config->record;
    assert(*config->database.database && *config->capture.slot && *config->capture.publication);
    assert(*record->envelope.topic_prefix);
    assert(!record_config_get_key_converter(record)->class->is_untyped);
    assert(record_config_get_value_converter(record)->class->class_names);

    bool has_router = false;
    for (size_t i = 0; i < record->transform_count; i++) {
        check_transform(&record->transforms[i]);
        has_router |= record->transforms[i].class == &event_router_class;
    }
    assert(has_router);

    check_filter(&config->capture.schema_filter);
    check_filter(&config->capture.table_filter);
    check_filter(&record->envelope.column_filter);
    check_filter(&record->envelope.messages.prefix_filter);
    for (size_t i = 0; i < config->kafka.topic_creation_rule_count; i++) {
        const struct topic_creation_rule *rule = &config->kafka.topic_creation_rules[i];
        check_filter(&rule->topics);
        for (const char **pair = rule->topic_configs; *pair; pair += 2) assert(pair[1]);
    }
}

static void load_connector(const char *path, const char *text) {
    struct program_config config = {.config_path = path};
    struct option_overrides overrides = {.config = &config, .is_set = ARENA_NEW(&config.arena, bool, option_count)};
    struct properties *connector = properties_create(&config.arena, path);
    struct properties *worker = properties_create(&config.arena, "file.worker");
    struct placeholder_context placeholders = {.arena = &config.arena, .worker = worker, .read_text = read_fake_file};
    struct error error = {};
    /* The text has its own allocation, so that the sanitizer detects a read past its end. */
    char *text_copy = memory_copy_string(text);
    if (file_loader_parse(connector, text_copy, &error) && file_parse_properties(worker, worker_text, &error) &&
        file_loader_apply(&overrides, connector, worker, &placeholders, &error)) {
        check_config(&config.pipeline);
    } else {
        assert_error_has_hint(&error, ERROR_USAGE);
        assert(string_starts_with(error.message, "file"));
    }
    free(text_copy);
    program_config_free(&config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const paths[] = {"file", "file.json", "file.yaml", "file.properties"};
    char *text = memory_copy_substring((const char *)data, size);
    char *form_feed = strchr(text, '\f');
    if (form_feed) *form_feed = '\0';
    worker_text = form_feed ? form_feed + 1 : "";
    for (size_t i = 0; i < COUNT_OF(paths); i++) load_connector(paths[i], text);
    free(text);
    return 0;
}
