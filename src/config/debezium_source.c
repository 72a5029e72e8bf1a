/* Reads the connector's keys for the connection, the slot, the publication, the snapshot and the filters. */
#include <strings.h>

#include "walrelay/base/encoding.h"
#include "walrelay/config/debezium.h"

static const struct connection_key {
    const char *key; /* relative to "database." */
    const char *libpq_keyword;
} connection_keys[] = {
    {.key = "hostname", .libpq_keyword = "host"},
    {.key = "port", .libpq_keyword = "port"},
    {.key = "user", .libpq_keyword = "user"},
    {.key = "password", .libpq_keyword = "password"},
    {.key = "dbname", .libpq_keyword = "dbname"},
    {.key = "sslmode", .libpq_keyword = "sslmode"},
    {.key = "sslrootcert", .libpq_keyword = "sslrootcert"},
    {.key = "sslcert", .libpq_keyword = "sslcert"},
    {.key = "sslkey", .libpq_keyword = "sslkey"},
    {.key = "sslpassword", .libpq_keyword = "sslpassword"},
    {.key = "options", .libpq_keyword = "options"},
};

/* Marks `key` as overridden without expanding its value, so that its placeholders do not need to be resolvable. */
static void mark_overridden(const struct debezium_reader *reader, struct property_scope scope, const char *key,
                            const char *option_name) {
    property_scope_mark_used(property_scope_get_child(scope, "%s", key),
                             option_overrides_format_effect(reader->overrides, option_name));
}

static void read_database(struct debezium_reader *reader) {
    struct property_scope scope = property_scope_get_child(reader->connector, "database.");
    struct arena *arena = scope.reader->arena;
    if (option_overrides_is_set(reader->overrides, "database")) {
        for (size_t i = 0; i < COUNT_OF(connection_keys); i++)
            mark_overridden(reader, scope, connection_keys[i].key, "database");
        return;
    }
    property_get_required_string(scope, "hostname");
    int port = property_get_integer(scope, "port", 1, 0);

    struct buffer connection_string = {};
    for (size_t i = 0; i < COUNT_OF(connection_keys); i++) {
        const char *key = connection_keys[i].key;
        const char *value = property_get_string(scope, key);
        if (!value) continue;
        /* The file may quote the port, or write the mode in any case; libpq accepts neither. */
        if (strcmp(key, "port") == 0) value = arena_printf(arena, "%d", port);
        if (strcmp(key, "sslmode") == 0) value = string_to_lowercase(arena_printf(arena, "%s", value));
        buffer_printf(&connection_string, "%s=", connection_keys[i].libpq_keyword);
        buffer_append_quoted(&connection_string, slice_from_string(value), '\'');
        buffer_append_char(&connection_string, ' ');
    }
    option_overrides_set_from_file(reader->overrides, scope, "database", connection_string.data);
    buffer_free(&connection_string);
}

/* Returns the name in `key`, or nullptr when it is absent or `option_name` overrides it. An empty name is rejected
 * instead of defaulted, because the default name may belong to another connector. */
static const char *read_object_name(struct debezium_reader *reader, const char *key, const char *option_name) {
    if (option_overrides_is_set(reader->overrides, option_name)) {
        mark_overridden(reader, reader->connector, key, option_name);
        return nullptr;
    }
    const char *name = property_get_string_or_empty(reader->connector, key);
    if (name && !*name) property_reject(reader->connector, key, "Set a value, or omit it.", "is empty");
    return name;
}

static void read_slot(struct debezium_reader *reader) {
    const char *slot_name = read_object_name(reader, "slot.name", "slot");
    if (!slot_name) {
        /* Even when --slot overrides it, the file's name is kept, unexpanded, to detect Debezium's own slot. */
        const struct property *property = properties_find(reader->connector.properties, "slot.name");
        slot_name = property && *property->value ? property->value : "debezium";
    }
    reader->config->source.connector_slot_name = slot_name;
    option_overrides_set_from_file(reader->overrides, reader->connector, "slot", slot_name);
}

static void read_publication(struct debezium_reader *reader) {
    static const enum publication_mode modes[] = {PUBLICATION_MODE_ALL_TABLES, PUBLICATION_MODE_FILTERED,
                                                  PUBLICATION_MODE_DISABLED, PUBLICATION_MODE_CONFIGURED_TABLES};
    struct property_scope connector = reader->connector;
    const char *name = read_object_name(reader, "publication.name", "publication");
    /* Debezium does not quote the name in SQL, so PostgreSQL folds it to lowercase. */
    char *folded_name =
        string_to_lowercase(arena_printf(connector.reader->arena, "%s", name ? name : "dbz_publication"));
    option_overrides_set_from_file(reader->overrides, connector, "publication", folded_name);
    int mode_index = property_get_choice(connector, "publication.autocreate.mode",
                                         STRING_ARRAY("all_tables", "filtered", "disabled", "no_tables"));
    reader->config->capture.publication_mode = modes[mode_index];
}

/* Returns whether snapshot.mode sends the table's existing rows at the first start. */
static bool read_snapshot_mode(struct property_scope connector) {
    const char *const *modes = STRING_ARRAY("initial", "when_needed", "exported", "always", "configuration_based",
                                            "no_data", "never", "schema_only");
    const char *mode = modes[property_get_choice(connector, "snapshot.mode", modes)];
    if (strcmp(mode, "always") == 0)
        property_add_warning(connector, "snapshot.mode",
                             "is treated as \"initial\": the table's rows are sent at the first start only.");
    if (strcmp(mode, "configuration_based") != 0)
        return !string_is_one_of(mode, STRING_ARRAY("no_data", "never", "schema_only"));

    bool sends_rows = property_get_boolean(connector, "snapshot.mode.configuration.based.snapshot.data", false);
    if (!property_get_boolean(connector, "snapshot.mode.configuration.based.start.stream", false))
        property_reject(connector, "snapshot.mode", "Set snapshot.mode.configuration.based.start.stream=true.",
                        "disables streaming");
    return sends_rows;
}

static void read_snapshot(struct debezium_reader *reader) {
    static const char *const unsupported_keys[] = {"snapshot.select.statement.overrides",
                                                   "snapshot.include.collection.list"};
    bool sends_rows = read_snapshot_mode(reader->connector);
    option_overrides_set_from_file(reader->overrides, reader->connector, "backfill", sends_rows ? "all" : "none");
    /* These keys are an error only if a snapshot runs, which the source determines later. */
    for (size_t i = 0; i < COUNT_OF(unsupported_keys); i++)
        if (property_get_string(reader->connector, unsupported_keys[i]))
            reader->config->source.unsupported_snapshot_key = unsupported_keys[i];
}

static void read_skipped_operations(struct debezium_reader *reader) {
    enum update_policy *update_policy = &reader->config->source.update_policy;
    for (const char **operation = property_get_list(reader->connector, "skipped.operations"); *operation; operation++) {
        if (strcasecmp(*operation, "c") == 0)
            property_reject(reader->connector, "skipped.operations", "Remove \"c\" from the list.",
                            "skips inserts, which are the outbox's events");
        if (strcasecmp(*operation, "u") == 0) *update_policy = UPDATES_IGNORED;
    }
    if (reader->config->dead_letter.is_tolerant && *update_policy == UPDATES_BLOCK) *update_policy = UPDATES_WARN;
}

/* In UTF-8, the combining accents, which start at U+0300, have one of these two leading bytes. */
static bool has_combining_accent(const char *text) {
    return text && strpbrk(text, "\xcc\xcd");
}

/* Reads <object_type>.include.list and <object_type>.exclude.list. */
static struct name_filter read_filter(struct property_scope connector, const char *object_type) {
    struct property_scope scope = property_scope_get_child(connector, "%s.", object_type);
    const char *include_key = property_select_key(scope, "include.list", "whitelist");
    const char *exclude_key = property_select_key(scope, "exclude.list", "blacklist");
    struct name_filter filter = {};
    filter.included = property_get_regex_list(scope, include_key, true);
    filter.excluded = property_get_regex_list(scope, exclude_key, true);
    filter.has_combining_accent = has_combining_accent(property_get_string(scope, include_key));
    if (filter.included.count > 0 && filter.excluded.count > 0)
        property_reject(scope, exclude_key, "Remove one of the two keys.", "cannot be combined with %s.%s", object_type,
                        include_key);
    return filter;
}

static void read_filters(struct debezium_reader *reader) {
    struct property_scope connector = reader->connector;
    struct capture_config *capture = &reader->config->capture;
    struct envelope_config *envelope = &reader->config->record.envelope;
    capture->schema_filter = read_filter(connector, "schema");
    capture->table_filter = read_filter(connector, "table");
    envelope->column_filter = read_filter(connector, "column");
    envelope->messages.prefix_filter = read_filter(connector, "message.prefix");
    capture->signal_table = property_get_string(connector, "signal.data.collection");
    if (envelope->messages.prefix_filter.included.count > 0 && !envelope->messages.has_decoding_transform)
        property_reject(connector, "message.prefix.include.list",
                        "Add DecodeLogicalDecodingMessageContent before the router, or remove the key.",
                        "selects logical messages that bypass the outbox router, but walrelay relays only outboxes");
    /* The filters select the tables, so --table has no default. */
    option_overrides_set_from_file(reader->overrides, connector, "table", nullptr);
}

static void read_naming(struct property_scope connector, struct envelope_config *envelope) {
    const char *connector_name = property_get_string(connector, "name");
    const char *prefix_key = property_select_key(connector, "topic.prefix", "database.server.name");
    const char *prefix = property_get_string(connector, prefix_key);
    if (!prefix) prefix = connector_name;
    envelope->topic_prefix = prefix ? prefix : "walrelay";
    const char *delimiter = property_get_string(connector, "topic.delimiter");
    envelope->topic_delimiter = delimiter ? delimiter : ".";

    /* The first choice is the default, which Debezium 2.0 changed. */
    const char *const *modes =
        connector.reader->accepts_legacy_keys ? STRING_ARRAY("avro", "none") : STRING_ARRAY("none", "avro");
    const char *mode = modes[property_get_choice(connector, "schema.name.adjustment.mode", modes)];
    envelope->should_sanitize_schema_names = strcmp(mode, "avro") == 0;
}

void debezium_read_source(struct debezium_reader *reader) {
    read_naming(reader->connector, &reader->config->record.envelope);
    read_database(reader);
    read_slot(reader);
    read_publication(reader);
    read_snapshot(reader);
    read_skipped_operations(reader);
    read_filters(reader);
}
