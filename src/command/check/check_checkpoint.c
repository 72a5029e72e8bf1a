/* The checks of the checkpoint topic, and of the checkpoint in it. */
#include "checks.h"
#include "walrelay/checkpoint/kafka_store.h"
#include "walrelay/kafka/admin_commands.h"
#include "walrelay/source/gap_inspection.h"

/* Brokers authorize Read and Write only in requests that librdkafka does not send for a missing topic. */
static void report_untested_privileges(struct check_context *context, const char *topic, enum topic_access access) {
    struct error error;
    struct buffer hint = {};
    if (access == TOPIC_ACCESS_CREATE_ONLY) {
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "the relay may create topic \"%s\", but Read and Write cannot be tested until the topic exists",
                  topic);
        buffer_append_string(&hint, "To have them tested, run: ");
        admin_commands_append_create(&context->config->kafka, topic, &hint);
        buffer_append_string(&hint, " && ");
    } else {
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "topic \"%s\" can be read, but Write and compaction cannot be tested without DescribeConfigs", topic);
        buffer_append_string(&hint, "To have them tested, run: ");
    }
    admin_commands_append_grant(&context->config->kafka, topic, &hint);
    error_set_hint(&error, "%s", buffer_get_string(&hint));
    buffer_free(&hint);
    check_report_warning(context, &error);
}

bool check_checkpoint_topic(struct check_context *context) {
    if (!context->config->source.is_checkpoint_enabled) return false;
    struct checkpoint_names names = kafka_store_get_names(&context->identity);
    enum topic_access access;
    struct error error;
    if (!kafka_store_check_access(&context->config->kafka, &context->identity, &access, &error))
        return check_report_problem(context, &error);
    switch (access) {
    case TOPIC_ACCESS_VERIFIED:
        return check_report_ok(context, "topic \"%s\" can be read and written", names.topic);
    case TOPIC_ACCESS_CREATABLE:
        return check_report_ok(context, "the relay will create topic \"%s\"", names.topic);
    case TOPIC_ACCESS_CREATE_ONLY:
    case TOPIC_ACCESS_UNKNOWN_CONFIG:
        report_untested_privileges(context, names.topic, access);
        return true;
    case TOPIC_ACCESS_NOT_COMPACTED:
        compacted_topic_set_uncompacted_error(names.topic, &error);
        check_report_warning(context, &error);
        return true;
    }
    unreachable();
}

/* Connects again, because check_sample_rows has closed the connection. */
static bool inspect_gap(struct check_context *context, bool *has_checkpoint, struct error *error) {
    struct database_client *database = &context->database;
    database_client_close(database);
    if (!database_client_connect(database, &context->config->source, nullptr, 0, error)) return false;
    if (!database_client_load_catalog(database, error)) return false;
    return gap_inspection_run(database, &context->config->kafka, has_checkpoint, error);
}

bool check_gap(struct check_context *context) {
    bool has_checkpoint = false;
    struct error error;
    if (inspect_gap(context, &has_checkpoint, &error)) {
        if (!has_checkpoint) return check_report_ok(context, "no checkpoint is stored yet; the relay will store one");
        return check_report_ok(context, "the slot, the server's history and the tables match the checkpoint");
    }
    if (error.code == ERROR_CODE_GAP) return check_report_problem(context, &error);
    error_add_context(&error, "cannot compare the checkpoint with the database");
    return check_report_finding(context, error_requires_action(&error) ? SEVERITY_PROBLEM : SEVERITY_WARNING, &error);
}
