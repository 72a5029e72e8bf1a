#include "walrelay/command/check/runner.h"

#include <stdlib.h>

#include "checks.h"

struct check_definition {
    const char *id;
    check_function *run;
    unsigned required; /* enum prerequisite bits */
    unsigned provided; /* enum prerequisite bits, met once `run` has returned true */
};

/* Reports the effect of each key of the configuration files. */
static bool check_config_keys(struct check_context *context) {
    for (size_t i = 0; i < context->program->key_report_count; i++) {
        const struct key_report *report = &context->program->key_reports[i];
        if (report->is_warning)
            findings_add(context->findings, context->check_id, SEVERITY_WARNING, report->text,
                         "Correct the key, or remove it from the file.");
        else
            findings_add(context->findings, context->check_id, SEVERITY_OK, report->text, "");
    }
    return true;
}

/* In the order in which they run. docs/setup.md lists the ids in the same order. */
static const struct check_definition checks[] = {
    {.id = "config-key", .run = check_config_keys},
    {.id = "postgres-login", .run = check_postgres_connection, .provided = HAS_DATABASE},
    {.id = "wal-level", .run = check_wal_level, .required = HAS_DATABASE | IS_STREAMING},
    {.id = "wal-senders", .run = check_wal_senders, .required = HAS_DATABASE | IS_STREAMING},
    {.id = "replication",
     .run = check_replication_connection,
     .required = HAS_DATABASE | IS_STREAMING,
     .provided = HAS_IDENTITY},
    {.id = "synchronous-standbys", .run = check_synchronous_standbys, .required = HAS_DATABASE | IS_STREAMING},
    {.id = "slot", .run = check_slot_state, .required = HAS_DATABASE | IS_STREAMING, .provided = HAS_SLOT_STATE},
    {.id = "free-slots", .run = check_free_slots, .required = HAS_SLOT_STATE},
    {.id = "wal-retention", .run = check_wal_retention, .required = HAS_DATABASE | IS_STREAMING},
    {.id = "failover", .run = check_failover, .required = HAS_SLOT_STATE},
    {.id = "failover-gap", .run = check_failover_gap, .required = HAS_SLOT_STATE},
    {.id = "unused-slot", .run = check_unused_slot, .required = HAS_DATABASE | IS_POLLING},
    {.id = "table", .run = check_tables, .required = HAS_DATABASE, .provided = HAS_TABLES},
    {.id = "columns", .run = check_columns, .required = HAS_TABLES, .provided = HAS_ROUTABLE_TABLES},
    {.id = "converters", .run = check_converters, .required = HAS_TABLES | IS_STREAMING},
    {.id = "publication", .run = check_publication, .required = HAS_TABLES | HAS_SLOT_STATE},
    {.id = "replica-identity", .run = check_replica_identity, .required = HAS_TABLES},
    {.id = "backfill", .run = check_backfill, .required = HAS_ROUTABLE_TABLES, .provided = HAS_READABLE_TABLES},
    {.id = "marks", .run = check_marks, .required = HAS_ROUTABLE_TABLES, .provided = HAS_MARKS},
    {.id = "poll-index", .run = check_poll_index, .required = HAS_MARKS | HAS_READABLE_TABLES | IS_POLLING},
    {.id = "poll-order", .run = check_poll_order, .required = HAS_ROUTABLE_TABLES | IS_POLLING},
    {.id = "clean-up", .run = check_retention, .required = HAS_ROUTABLE_TABLES, .provided = HAS_RETENTION},
    {.id = "clean-up-index", .run = check_retention_index, .required = HAS_RETENTION},
    {.id = "dead-letters", .run = check_dead_letters, .required = HAS_DATABASE},
    /* Closes the database connection. */
    {.id = "rows", .run = check_sample_rows, .required = HAS_READABLE_TABLES},
    {.id = "kafka-login", .run = check_kafka_connection, .provided = HAS_KAFKA},
    {.id = "librdkafka", .run = check_librdkafka_version},
    {.id = "topics", .run = check_topics, .required = HAS_KAFKA, .provided = HAS_TOPIC_CONFIGS},
    {.id = "in-sync-replicas", .run = check_in_sync_replicas, .required = HAS_TOPIC_CONFIGS},
    {.id = "record-size", .run = check_record_size, .required = HAS_TOPIC_CONFIGS},
    {.id = "batch-size", .run = check_batch_size, .required = HAS_TOPIC_CONFIGS},
    {.id = "compaction", .run = check_compaction, .required = HAS_TOPIC_CONFIGS},
    {.id = "position-topic",
     .run = check_checkpoint_topic,
     .required = HAS_KAFKA | HAS_IDENTITY,
     .provided = HAS_CHECKPOINT_ACCESS},
    {.id = "gap", .run = check_gap, .required = HAS_CHECKPOINT_ACCESS | HAS_TABLES},
};

void check_run_all(const struct program_config *config, struct findings *findings) {
    struct check_context *context = memory_allocate(1, sizeof *context);
    context->program = config;
    context->config = &config->pipeline;
    context->findings = findings;
    context->prerequisites = config->pipeline.source.kind == SOURCE_POLL ? IS_POLLING : IS_STREAMING;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        const struct check_definition *check = &checks[i];
        if ((context->prerequisites & check->required) != check->required) continue;
        context->check_id = check->id;
        context->has_reported = false;
        if (check->run(context)) context->prerequisites |= check->provided;
    }
    kafka_consumer_destroy(context->consumer);
    database_client_close(&context->database);
    arena_free(&context->arena);
    free(context);
}
