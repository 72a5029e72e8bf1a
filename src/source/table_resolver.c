#include "walrelay/source/table_resolver.h"

#include "walrelay/base/log.h"
#include "walrelay/postgres/column_metadata.h"
#include "walrelay/postgres/publication.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/record/relation_plan.h"

void table_resolver_free(struct table_resolver *resolver) {
    table_discovery_free(&resolver->discovery);
}

bool table_resolver_select_table(const struct capture_config *config, const struct relation *relation, bool *is_outbox,
                                 struct error *error) {
    struct table_filter filter = {
        .schemas = config->schema_filter,
        .tables = config->table_filter,
        .signal_table = config->signal_table,
    };
    return relation_plan_classify_table(config->record, &filter, relation, is_outbox, error);
}

static bool discover_tables(struct table_resolver *resolver, struct connection *connection, bool only_if_changed,
                            struct error *error) {
    const struct capture_config *capture = resolver->config->capture;
    if (!table_discovery_refresh(&resolver->discovery, connection, capture, table_resolver_select_table,
                                 only_if_changed, error))
        return false;
    if (resolver->discovery.tables.count > 0 || capture->should_read_messages) return true;

    error_set(error, ERROR_ACTION_REQUIRED, "database \"%s\" has no table that %s", connection_get_database(connection),
              capture->table_filter.included.count ? "the file's table filter matches"
                                                   : "is published and has the router's columns");
    if (capture->table_filter.has_combining_accent || capture->schema_filter.has_combining_accent)
        return error_set_hint(error,
                              "The filter in %s has a letter and its accent as two characters (Unicode NFD), which do "
                              "not match the precomposed character. Type the name again, or copy it from PostgreSQL.",
                              capture->config_path);
    return error_set_hint(error, "Create the outbox, correct %s, or name the table with --table.",
                          capture->config_path);
}

static bool reload_catalog(struct table_resolver *resolver, struct connection *connection, const char *slot_name,
                           bool only_if_changed, struct catalog *catalog, struct error *error) {
    const struct capture_config *capture = resolver->config->capture;
    catalog_free(catalog);
    if (!capture->should_discover_tables)
        return catalog_load(connection, capture, &capture->tables, slot_name, catalog, error);
    if (!discover_tables(resolver, connection, only_if_changed, error)) return false;
    return catalog_load(connection, capture, &resolver->discovery.tables, slot_name, catalog, error);
}

/* A configuration that has already worked is not invalid: the database has changed, so the relay blocks instead of
 * exiting. Returns false. */
static bool reclassify_usage_error(const struct table_resolver *resolver, struct error *error) {
    if (resolver->has_streamed && error->kind == ERROR_USAGE) error->kind = ERROR_ACTION_REQUIRED;
    return false;
}

bool table_resolver_load_catalog(struct table_resolver *resolver, struct connection *connection, const char *slot_name,
                                 struct catalog *catalog, struct error *error) {
    if (reload_catalog(resolver, connection, slot_name, false, catalog, error)) return true;
    return reclassify_usage_error(resolver, error);
}

bool table_resolver_refresh_catalog(struct table_resolver *resolver, struct connection *connection,
                                    const char *slot_name, struct catalog *catalog, struct error *error) {
    if (!reload_catalog(resolver, connection, slot_name, true, catalog, error))
        return reclassify_usage_error(resolver, error);
    return table_resolver_check_routing(resolver->config, catalog, error);
}

bool table_resolver_check_routing(const struct source_config *config, struct catalog *catalog, struct error *error) {
    for (size_t i = 0; i < catalog->table_count; i++) {
        struct outbox_table *table = &catalog->tables[i];
        const struct relation *relation = table->published_columns;
        if (!relation_plan_validate(config->record, relation, error)) return false;
        if (relation->column_count == 0) continue;
        /* A table whose changes a transform drops needs no id column, but its rows still need an order. */
        int id_index = relation_plan_find_identity_columns(config->record, relation).id;
        table->id_column = relation->columns[id_index < 0 ? 0 : id_index].name;
    }
    return true;
}

bool table_resolver_check_columns(const struct source_config *config, struct connection *connection,
                                  struct catalog *catalog, struct error *error) {
    if (record_config_needs_column_types(config->record)) {
        for (size_t i = 0; i < catalog->table_count; i++) {
            const struct outbox_table *table = &catalog->tables[i];
            if (!column_metadata_load(connection, table->oid, table->published_columns, error)) return false;
        }
    }
    return table_resolver_check_routing(config, catalog, error);
}

/* Sets whether the slot that the Debezium file names exists, when --slot selects another. A slot that this relay could
 * not use, such as one of another plugin, counts too. */
static bool query_connector_slot_exists(const struct source_config *config, struct connection *connection,
                                        const char *slot_name, bool *has_slot, struct error *error) {
    *has_slot = false;
    if (strcmp(config->connector_slot_name, slot_name) == 0) return true;
    struct slot_status status = {};
    if (!slot_query_status(connection, config->connector_slot_name, &status, error)) {
        *has_slot = error_requires_action(error);
        return *has_slot;
    }
    *has_slot = status.state != SLOT_ABSENT;
    return true;
}

/* The bytes of a key determine its partition, so a wrong converter could move the keys of an existing pipeline. */
bool table_resolver_check_converters(struct table_resolver *resolver, struct connection *connection,
                                     const char *slot_name, const struct catalog *catalog, struct error *error) {
    const struct source_config *config = resolver->config;
    if (!config->has_assumed_converters || resolver->has_streamed) return true;
    bool has_connector_slot;
    if (!query_connector_slot_exists(config, connection, slot_name, &has_connector_slot, error)) return false;
    if (has_connector_slot || catalog->publication_state == PUBLICATION_ADOPTED) {
        error_set(error, ERROR_USAGE,
                  "%s leaves the key's or the value's converter to the worker, and walrelay did not start slot \"%s\", "
                  "so a guess could change the records and move keys",
                  config->config_path, has_connector_slot ? config->connector_slot_name : slot_name);
        return error_set_hint(error, "Pass the worker's properties with --worker-config, or --key-format and "
                                     "--value-format (a worker's defaults are json-schema).");
    }
    if (!resolver->has_logged_converters)
        log_message(LOG_LEVEL_INFO,
                    "%s leaves converters to the worker, so a worker's defaults are used: JSON with schemas. "
                    "--worker-config, --key-format and --value-format choose others.",
                    config->config_path);
    resolver->has_logged_converters = true;
    return true;
}

/* A table that cannot be added stays unpublished. It is reported afterwards, with the statement that adds it. */
static void add_unpublished_tables(struct connection *connection, const struct catalog *catalog) {
    const char *publication = catalog->config->publication;
    for (size_t i = 0; i < catalog->table_count; i++) {
        const struct outbox_table *table = &catalog->tables[i];
        if (!table->is_unpublished || !publication_can_add_table(catalog, table)) continue;
        struct error ignored_error;
        if (publication_add_table(connection, publication, table, &ignored_error))
            log_message(LOG_LEVEL_WARNING, "added %s to publication \"%s\"; its earlier rows are not in the stream",
                        table->sql_name, publication);
    }
}

static bool should_extend_publication(const struct table_resolver *resolver, const struct catalog *catalog) {
    return resolver->config->capture->publication_mode == PUBLICATION_MODE_FILTERED &&
           catalog->unpublished_error.kind && !resolver->has_streamed;
}

bool table_resolver_resolve_tables(struct table_resolver *resolver, struct connection *connection,
                                   const char *slot_name, bool can_extend_publication, struct catalog *catalog,
                                   struct error *error) {
    if (!table_resolver_load_catalog(resolver, connection, slot_name, catalog, error)) return false;
    if (!table_resolver_check_converters(resolver, connection, slot_name, catalog, error)) return false;
    if (can_extend_publication && should_extend_publication(resolver, catalog)) {
        add_unpublished_tables(connection, catalog);
        if (!table_resolver_load_catalog(resolver, connection, slot_name, catalog, error)) return false;
    }
    return table_resolver_check_columns(resolver->config, connection, catalog, error);
}
