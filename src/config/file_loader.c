#include "walrelay/config/file_loader.h"

#include <strings.h>

#include "walrelay/base/file.h"
#include "walrelay/config/debezium.h"
#include "walrelay/config/file_parsers.h"
#include "walrelay/config/key_review.h"

static void validate_connector_class(struct property_scope connector) {
    const char *class_name = property_get_required_string(connector, "connector.class");
    if (!class_name) return;
    const char *simple_name = string_get_suffix_after(class_name, '.');
    if (strcasecmp(simple_name, "PostgresConnector") == 0 || strcasecmp(simple_name, "Postgres") == 0) return;
    property_reject(connector, "connector.class", "Keep that connector in Kafka Connect.",
                    "is %s, but walrelay replaces only Debezium's PostgreSQL connector", class_name);
}

/* Debezium delivers exactly once whenever its worker enables that, regardless of the connector's key. */
static void read_exactly_once(struct debezium_reader *reader) {
    enum { CONNECTOR_REQUESTS, CONNECTOR_REQUIRES };
    enum { WORKER_DISABLED, WORKER_PREPARING, WORKER_ENABLED };
    bool is_required = property_get_choice(reader->connector, "exactly.once.support",
                                           STRING_ARRAY("requested", "required")) == CONNECTOR_REQUIRES;
    bool is_enabled = property_get_choice(reader->worker, "exactly.once.source.support",
                                          STRING_ARRAY("disabled", "preparing", "enabled")) == WORKER_ENABLED;
    bool has_worker_file = reader->overrides->config->worker_config_path != nullptr;
    if (is_enabled || (is_required && !has_worker_file))
        option_overrides_set_from_file(reader->overrides, reader->connector, "exactly-once", "true");
    if (is_required && !option_overrides_is_set(reader->overrides, "exactly-once"))
        property_add_warning(reader->connector, "exactly.once.support",
                             "has no effect, because the worker does not enable exactly.once.source.support. "
                             "Pass --exactly-once to enable it.");
}

static void read_connector(struct debezium_reader *reader) {
    struct property_scope connector = reader->connector;
    /* Debezium 2.0 renamed database.server.name to topic.prefix, so the old key alone identifies a 1.x file. */
    connector.reader->accepts_legacy_keys =
        property_has_value(connector, "database.server.name") && !property_has_value(connector, "topic.prefix");
    validate_connector_class(connector);
    read_exactly_once(reader);
    reader->config->dead_letter.is_tolerant =
        property_get_choice(connector, "errors.tolerance", STRING_ARRAY("none", "all")) != 0;
    debezium_read_transforms(reader);
    debezium_read_source(reader);
    debezium_read_converters(reader);
    debezium_read_topic_creation(reader);
}

bool file_loader_apply(struct option_overrides *overrides, struct properties *connector, struct properties *worker,
                       struct placeholder_context *placeholders, struct error *error) {
    struct program_config *config = overrides->config;
    struct property_reader property_reader = {
        .arena = &config->arena,
        .error = error,
        .warnings = &config->warnings,
        .expand_placeholders = placeholders_expand,
        .context = placeholders,
    };
    struct debezium_reader reader = {
        .config = &config->pipeline,
        .overrides = overrides,
        .connector = {.reader = &property_reader, .properties = connector, .prefix = ""},
        .worker = {.reader = &property_reader, .properties = worker, .prefix = ""},
    };
    if (connector->path) read_connector(&reader);
    debezium_read_producer(&reader);
    if (!property_reader.has_failed) key_review_run(&reader);
    return !property_reader.has_failed;
}

bool file_loader_parse(struct properties *properties, char *text, struct error *error) {
    if (!text[strspn(text, " \t\r\n")]) return properties_set_error(properties, 0, error, "the file is empty");
    switch (file_syntax_detect(properties->path, text)) {
    case FILE_SYNTAX_JSON:
        return file_parse_json(properties, text, error);
    case FILE_SYNTAX_YAML:
        return file_parse_yaml(properties, text, error);
    case FILE_SYNTAX_PROPERTIES:
        if (!file_parse_properties(properties, text, error)) return false;
        return file_translate_debezium_server(properties, error);
    }
    unreachable();
}

static bool read_file(struct properties *properties, struct error *error) {
    if (!properties->path) return true;
    char *text = file_read_text(properties->arena, properties->path, error);
    if (!text) return false;
    return file_loader_parse(properties, text, error);
}

bool file_loader_load(struct option_overrides *overrides, char *const *environment, struct error *error) {
    struct program_config *config = overrides->config;
    if (!config->config_path && !config->worker_config_path) return true;
    struct properties *connector = properties_create(&config->arena, config->config_path);
    struct properties *worker = properties_create(&config->arena, config->worker_config_path);
    if (!read_file(connector, error) || !read_file(worker, error)) return false;
    struct placeholder_context placeholders = {
        .arena = &config->arena,
        .environment = environment,
        .worker = worker,
        .read_text = file_read_text,
    };
    return file_loader_apply(overrides, connector, worker, &placeholders, error);
}
