/* Which changes a pipeline captures: its slot, publication and tables. Immutable once loaded; any thread. */
#pragma once

#include "walrelay/base/name_filter.h"
#include "walrelay/base/strings.h"

struct record_config;

/* What is done when the publication is missing, or lacks a table. */
enum publication_mode {
    PUBLICATION_MODE_CONFIGURED_TABLES, /* create it for the configured tables */
    PUBLICATION_MODE_ALL_TABLES,        /* create it FOR ALL TABLES, if the role is a superuser */
    PUBLICATION_MODE_FILTERED,          /* create it, and add the tables that match the filters later */
    PUBLICATION_MODE_DISABLED,          /* never create it */
};

struct capture_config {
    const char *slot; /* nullptr: named after the database */
    const char *publication;
    enum publication_mode publication_mode;
    bool should_publish_updates; /* a new publication includes updates, so that the relay can block on one */

    struct string_list tables; /* as the user typed them */
    /* `tables` is empty, and the outboxes are the tables that the filters below admit. */
    bool should_discover_tables;
    /* A Debezium file's filters decide which published tables count, so one that is not captured is no error. */
    bool has_table_filters;
    struct name_filter schema_filter;
    struct name_filter table_filter; /* matches SCHEMA.TABLE */
    const char *signal_table;        /* SCHEMA.TABLE that is never an outbox; may be nullptr */

    bool should_read_messages; /* logical messages are captured too */
    bool is_polling;           /* --source poll: rows are read from the tables, and no slot is used */

    struct string_list order_by; /* the columns that order the rows of a table */
    const char *time_column;     /* nullptr: the default, see capture_config_get_time_column */

    const char *config_path;            /* the Debezium file, for messages only; may be nullptr */
    const struct record_config *record; /* decides which columns an outbox must have */
};

/* The column that gives a row its age. It is matched ignoring case and underscores. */
static inline const char *capture_config_get_time_column(const struct capture_config *config) {
    return config->time_column ? config->time_column : "created_at";
}
