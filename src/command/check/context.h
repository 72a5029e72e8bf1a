/* The state that the checks of one run share, and the functions with which they report. Private to this directory. One
 * thread. */
#pragma once

#include "walrelay/command/check/findings.h"
#include "walrelay/config/program_config.h"
#include "walrelay/kafka/admin.h"
#include "walrelay/postgres/server_settings.h"
#include "walrelay/postgres/slot.h"
#include "walrelay/source/database_client.h"

/* What earlier checks have established. A check is skipped unless all of its prerequisites are met. */
enum prerequisite {
    IS_STREAMING = 1 << 0, /* exactly one of IS_STREAMING and IS_POLLING is set initially */
    IS_POLLING = 1 << 1,
    HAS_DATABASE = 1 << 2,           /* `database` is connected, and `server` is loaded */
    HAS_IDENTITY = 1 << 3,           /* `identity` is loaded */
    HAS_SLOT_STATE = 1 << 4,         /* `slot`, `setup` and `bootstrap_step` are set */
    HAS_TABLES = 1 << 5,             /* the catalog of `database` is loaded */
    HAS_ROUTABLE_TABLES = 1 << 6,    /* the tables have every column that the records need */
    HAS_READABLE_TABLES = 1 << 7,    /* the role may read the tables */
    HAS_MARKS = 1 << 8,              /* --mark-published is set, and the role can write the marks */
    HAS_RETENTION = 1 << 9,          /* --retain is set, and the role can remove rows */
    HAS_KAFKA = 1 << 10,             /* `consumer` is connected, and `cluster` is loaded */
    HAS_TOPIC_CONFIGS = 1 << 11,     /* the configuration of at least one of `topics` is known */
    HAS_CHECKPOINT_ACCESS = 1 << 12, /* the pipeline stores a checkpoint, and its topic is readable or missing */
};

constexpr size_t MAX_CHECKED_TOPICS = 200;

/* A topic, and what the sampled rows require of it. */
struct checked_topic {
    const char *name;
    struct topic_description description;
    bool is_required; /* a row or --topic names it; otherwise it only matches the --topic template */
    bool has_null_key;
    uint64_t max_record_bytes;
    int32_t max_partition; /* the highest partition that a row specifies */
};

struct check_context {
    const struct program_config *program;
    const struct pipeline_config *config;
    struct findings *findings;
    struct arena arena;
    unsigned prerequisites; /* the enum prerequisite bits that are met */
    const char *check_id;   /* of the running check */
    bool has_reported;      /* the running check has added a finding */

    struct database_client database;
    struct server_settings server;
    struct source_identity identity;
    struct slot_status slot;
    struct setup_state setup;
    enum bootstrap_step bootstrap_step; /* the first step that a relay would run */

    struct kafka_consumer *consumer; /* nullptr until it is created */
    struct cluster_description cluster;
    struct checked_topic topics[MAX_CHECKED_TOPICS];
    size_t topic_count;
};

/* Each adds the message and hint of `error` as a finding of the running check, and returns false, which the check can
 * return as its own result. */
bool check_report_finding(struct check_context *context, enum severity severity, const struct error *error);
bool check_report_problem(struct check_context *context, const struct error *error);
bool check_report_warning(struct check_context *context, const struct error *error);
/* Adds an "ok" finding, unless the running check has already added a finding. Returns true. */
PRINTF_LIKE(2, 3) bool check_report_ok(struct check_context *context, const char *format, ...);
/* Returns the element of `topics` for `name`, which is added if it is new. Returns nullptr when `topics` is full. */
struct checked_topic *check_find_or_add_topic(struct check_context *context, struct slice name);
