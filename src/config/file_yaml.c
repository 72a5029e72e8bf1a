/* Parses a Strimzi KafkaConnector. Each YAML document is flattened to dotted paths, and the connector's keys are then
 * extracted from those. */
#include <strings.h>
#include <yaml.h>

#include "walrelay/config/file_parsers.h"

constexpr size_t MAX_KEY_PATH_BYTES = 1024;
constexpr char CONFIG_PATH_PREFIX[] = "spec.config.";

struct document_reader {
    yaml_parser_t parser;
    const char *text;
    struct properties *document; /* the scalars of the current document, keyed by their dotted path */
    struct buffer key_path;      /* the dotted path of the current node */
    int connector_count;
    struct error *error;
};

static int get_event_line(const yaml_event_t *event) {
    return (int)event->start_mark.line + 1;
}

static struct slice get_scalar(const yaml_event_t *event) {
    return (struct slice){.ptr = (const char *)event->data.scalar.value, .len = event->data.scalar.length};
}

static void set_syntax_error(const struct document_reader *reader) {
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_READER_ERROR) {
        /* For an encoding error, libyaml reports a byte offset instead of a line. */
        int line = 1;
        for (size_t i = 0; i < parser->problem_offset && reader->text[i]; i++)
            if (reader->text[i] == '\n') line++;
        properties_set_error(reader->document, line, reader->error, "not valid YAML: %s", parser->problem);
        error_set_hint(reader->error, "Save the file as UTF-8.");
        return;
    }
    properties_set_error(reader->document, (int)parser->problem_mark.line + 1, reader->error, "not valid YAML: %s",
                         parser->problem);
    if (strstr(reader->text, "\n\t"))
        error_set_hint(reader->error, "Indent with spaces, not tabs.");
    else
        file_syntax_add_paste_hint(reader->text, reader->error);
}

/* On success the caller must pass `event` to yaml_event_delete. */
static bool read_event(struct document_reader *reader, yaml_event_t *event) {
    if (yaml_parser_parse(&reader->parser, event)) return true;
    set_syntax_error(reader);
    return false;
}

static bool is_null_scalar(const yaml_event_t *event) {
    if (event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE) return false;
    struct slice value = get_scalar(event);
    return value.len == 0 || slice_equals(value, slice_from_string("null")) ||
           slice_equals(value, slice_from_string("~"));
}

static bool flatten_node(struct document_reader *reader, const yaml_event_t *node, int depth);

static bool flatten_next_node(struct document_reader *reader, int depth) {
    yaml_event_t node;
    if (!read_event(reader, &node)) return false;
    bool ok = flatten_node(reader, &node, depth);
    yaml_event_delete(&node);
    return ok;
}

static bool flatten_mapping_entry(struct document_reader *reader, const yaml_event_t *key, int depth) {
    size_t parent_length = reader->key_path.len;
    if (key->type != YAML_SCALAR_EVENT || parent_length + key->data.scalar.length > MAX_KEY_PATH_BYTES)
        return properties_set_error(reader->document, get_event_line(key), reader->error,
                                    "a key is not a scalar, or its path is longer than %zu bytes", MAX_KEY_PATH_BYTES);
    if (parent_length > 0) buffer_append_char(&reader->key_path, '.');
    buffer_append(&reader->key_path, get_scalar(key));
    bool ok = flatten_next_node(reader, depth);
    buffer_truncate(&reader->key_path, parent_length);
    return ok;
}

/* Reads the children of a mapping or sequence, through its end event. */
static bool flatten_children(struct document_reader *reader, bool is_mapping, int depth) {
    for (;;) {
        yaml_event_t child;
        if (!read_event(reader, &child)) return false;
        if (child.type == YAML_MAPPING_END_EVENT || child.type == YAML_SEQUENCE_END_EVENT) {
            yaml_event_delete(&child);
            return true;
        }
        bool ok = is_mapping ? flatten_mapping_entry(reader, &child, depth) : flatten_node(reader, &child, depth);
        yaml_event_delete(&child);
        if (!ok) return false;
    }
}

static bool flatten_node(struct document_reader *reader, const yaml_event_t *node, int depth) {
    int line = get_event_line(node);
    if (node->type == YAML_SCALAR_EVENT) {
        if (!is_null_scalar(node))
            properties_put(reader->document, buffer_get_slice(&reader->key_path), get_scalar(node), line);
        return true;
    }
    const char *key_path = buffer_get_string(&reader->key_path);
    bool is_sequence = node->type == YAML_SEQUENCE_START_EVENT;
    bool is_mapping = node->type == YAML_MAPPING_START_EVENT;
    if (string_starts_with(key_path, "spec.config") && (is_sequence || node->type == YAML_ALIAS_EVENT))
        return properties_set_error(reader->document, line, reader->error,
                                    "%s is a list or an alias, but must be a scalar", key_path);
    if (!is_mapping && !is_sequence) return true;
    if (depth == MAX_FILE_NESTING_DEPTH)
        return properties_set_error(reader->document, line, reader->error, "the nesting depth exceeds %d",
                                    MAX_FILE_NESTING_DEPTH);
    return flatten_children(reader, is_mapping, depth + 1);
}

/* True for the fields that Kubernetes and Strimzi read themselves. */
static bool is_resource_field(const char *key_path) {
    return string_starts_with_any(key_path, STRING_ARRAY("apiVersion", "kind", "metadata.", "status.", "spec.tasksMax",
                                                         "spec.autoRestart.", "spec.pause", "spec.state",
                                                         "spec.version", "spec.listOffsets.", "spec.alterOffsets."));
}

/* Returns the connector key for `key_path`, or nullptr when the field is not part of the connector's configuration. */
static const char *get_connector_key(const char *key_path) {
    if (strcmp(key_path, "metadata.name") == 0) return "name";
    if (strcmp(key_path, "spec.class") == 0) return "connector.class";
    return string_starts_with(key_path, CONFIG_PATH_PREFIX) ? key_path + strlen(CONFIG_PATH_PREFIX) : nullptr;
}

static void extract_connector(struct properties *properties, const struct properties *document) {
    for (const struct property *field = document->entries; field; field = field->hh.next) {
        const char *key = get_connector_key(field->key);
        if (key)
            properties_put(properties, slice_from_string(key), slice_from_string(field->value), field->line);
        else if (!is_resource_field(field->key))
            properties_put_misplaced(properties, field->key, field->line);
    }
}

static bool read_document(struct document_reader *reader, struct properties *properties) {
    reader->document = properties_create(properties->arena, properties->path);
    if (!flatten_next_node(reader, 0)) return false;
    const struct property *kind = properties_find(reader->document, "kind");
    if (!kind || strcasecmp(kind->value, "KafkaConnector") != 0) return true;
    if (reader->connector_count++ > 0)
        return properties_set_error(properties, kind->line, reader->error,
                                    "the file has a second KafkaConnector, but a relay runs only one");
    extract_connector(properties, reader->document);
    return true;
}

static bool read_stream(struct document_reader *reader, struct properties *properties) {
    for (;;) {
        yaml_event_t event;
        if (!read_event(reader, &event)) return false;
        yaml_event_type_t type = event.type;
        yaml_event_delete(&event);
        if (type == YAML_STREAM_END_EVENT) return true;
        if (type == YAML_DOCUMENT_START_EVENT && !read_document(reader, properties)) return false;
    }
}

bool file_parse_yaml(struct properties *properties, const char *text, struct error *error) {
    struct document_reader reader = {.text = text, .document = properties, .error = error};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
    bool ok = read_stream(&reader, properties);
    yaml_parser_delete(&reader.parser);
    buffer_free(&reader.key_path);
    if (!ok || reader.connector_count > 0) return ok;

    const struct property *kind = properties_find(reader.document, "kind");
    if (!kind) return properties_set_error(properties, 0, error, "no document has \"kind: KafkaConnector\"");
    return properties_set_error(properties, kind->line, error, "kind is \"%s\", and no document is a KafkaConnector",
                                kind->value);
}
