/* The checks of the topics that the sampled rows or the --topic template name. */
#include <fnmatch.h>
#include <inttypes.h>

#include "checks.h"
#include "walrelay/kafka/errors.h"

/* Examines one topic whose configuration is known. Sets `error` unless it returns SEVERITY_OK. */
typedef enum severity topic_validator(const struct check_context *context, const struct checked_topic *topic,
                                      struct error *error);

/* An outbox is often empty, so the existing topics that match the --topic template are checked too. */
static void add_template_topics(struct check_context *context) {
    const char *template = context->config->record.outbox.topic_template;
    if (!record_config_uses_only_topic_template(&context->config->record)) return;
    if (strcmp(template, ROUTE_PLACEHOLDER) == 0) return; /* The pattern would match every topic. */
    const char *placeholder = strstr(template, ROUTE_PLACEHOLDER);
    if (!placeholder) {
        struct checked_topic *topic = check_find_or_add_topic(context, slice_from_string(template));
        if (topic) topic->is_required = true;
        return;
    }
    const char *pattern = arena_printf(&context->arena, "%.*s*%s", (int)(placeholder - template), template,
                                       string_get_suffix_after(template, '}'));
    for (const char **name = context->cluster.topic_names; *name; name++)
        if (fnmatch(pattern, *name, 0) == 0) check_find_or_add_topic(context, slice_from_string(*name));
}

static void report_missing_topic(struct check_context *context, const char *name) {
    const struct kafka_config *kafka = &context->config->kafka;
    const struct cluster_description *cluster = &context->cluster;
    struct error error;
    /* The last rule is the group `default`, which matches every topic, so any missing topic has a rule. */
    if (kafka->topic_creation_rule_count > 0) {
        error_set(&error, ERROR_NONE, "the relay will create topic \"%s\", as configured in %s", name,
                  kafka->config_path);
        check_report_finding(context, SEVERITY_OK, &error);
        return;
    }
    bool is_auto_creation_disabled =
        !kafka_config_allows_auto_create_topics(kafka) || (cluster->has_configs && !cluster->auto_creates_topics);
    const char *consequence = "it is unknown whether the brokers will create it";
    if (is_auto_creation_disabled)
        consequence = "the brokers will not create it";
    else if (cluster->auto_creates_topics)
        consequence = "the brokers will create it with their defaults";
    error_set(&error, ERROR_ACTION_REQUIRED, "topic \"%s\" does not exist, and %s", name, consequence);
    error_set_hint(&error, KAFKA_HINT_MISSING_TOPIC);
    check_report_finding(context, is_auto_creation_disabled ? SEVERITY_PROBLEM : SEVERITY_WARNING, &error);
}

static void report_topic_state(struct check_context *context, const struct checked_topic *topic) {
    const struct topic_description *description = &topic->description;
    struct error error;
    if (description->state == TOPIC_STATE_MISSING) {
        if (topic->is_required) report_missing_topic(context, topic->name);
    } else if (description->state == TOPIC_STATE_ERROR) {
        kafka_admin_get_topic_error(description, &error);
        check_report_problem(context, &error);
    } else if (topic->max_partition >= description->partition_count) {
        error_set(&error, ERROR_UNDELIVERABLE,
                  "a row specifies partition %" PRId32 ", and the partition count of topic \"%s\" is %d",
                  topic->max_partition, topic->name, description->partition_count);
        error_set_hint(&error, KAFKA_HINT_MISSING_PARTITION);
        check_report_problem(context, &error);
    }
}

bool check_topics(struct check_context *context) {
    add_template_topics(context);
    size_t readable_config_count = 0;
    size_t unreadable_config_count = 0;
    struct error error;
    for (size_t i = 0; i < context->topic_count; i++) {
        struct checked_topic *topic = &context->topics[i];
        if (!kafka_admin_describe_topic(context->consumer, topic->name, &topic->description, &error))
            return check_report_problem(context, &error);
        report_topic_state(context, topic);
        if (topic->description.has_configs)
            readable_config_count++;
        else if (topic->description.state == TOPIC_STATE_EXISTS)
            unreadable_config_count++;
    }
    if (unreadable_config_count > 0) {
        error_set(&error, ERROR_ACTION_REQUIRED,
                  "the configuration of %zu of the topics cannot be read, so their limits are not checked",
                  unreadable_config_count);
        error_set_hint(&error, "To have them checked, grant walrelay's Kafka user DescribeConfigs on the topics.");
        check_report_warning(context, &error);
    }
    if (context->topic_count == 0)
        check_report_ok(context, "no row names a topic yet");
    else
        check_report_ok(context, "%zu topic%s found%s", readable_config_count, readable_config_count == 1 ? "" : "s",
                        context->topic_count == MAX_CHECKED_TOPICS ? "; any others are not checked" : "");
    return readable_config_count > 0;
}

/* Reports each topic that `validate` rejects, or `ok_message` if there is none. */
static bool validate_each_topic(struct check_context *context, topic_validator *validate, const char *ok_message) {
    for (size_t i = 0; i < context->topic_count; i++) {
        const struct checked_topic *topic = &context->topics[i];
        if (!topic->description.has_configs) continue;
        struct error error;
        enum severity severity = validate(context, topic, &error);
        if (severity != SEVERITY_OK) check_report_finding(context, severity, &error);
    }
    return check_report_ok(context, "%s", ok_message);
}

static enum severity validate_replicas(const struct check_context *context, const struct checked_topic *topic,
                                       struct error *error) {
    int replica_count = topic->description.replica_count;
    int in_sync_count = topic->description.in_sync_replica_count;
    int min_in_sync_count = topic->description.min_in_sync_replicas;
    if (in_sync_count < min_in_sync_count && in_sync_count < replica_count) {
        error_set(error, ERROR_TRANSIENT,
                  "a partition of topic \"%s\" has %d in-sync replica%s, and min.insync.replicas is %d", topic->name,
                  in_sync_count, in_sync_count == 1 ? "" : "s", min_in_sync_count);
        error_set_hint(error, "Restore the brokers that hold the partition's replicas.");
        return SEVERITY_PROBLEM;
    }
    if (min_in_sync_count > replica_count) {
        error_set(
            error, ERROR_ACTION_REQUIRED,
            "topic \"%s\" has min.insync.replicas=%d and a replication factor of %d, so the brokers either reject "
            "every record or keep fewer copies than that minimum",
            topic->name, min_in_sync_count, replica_count);
        error_set_hint(error, "Add replicas, or set min.insync.replicas=%d on the topic.", replica_count);
        return SEVERITY_WARNING;
    }
    if (min_in_sync_count > 1 || context->cluster.broker_count == 1) return SEVERITY_OK;
    error_set(error, ERROR_ACTION_REQUIRED,
              "topic \"%s\" has min.insync.replicas=1, so an event can be confirmed and then lost with one broker",
              topic->name);
    error_set_hint(error, "%s min.insync.replicas=2 on the topic.",
                   replica_count < 3 ? "Raise the replication factor to 3, and set" : "Set");
    return SEVERITY_WARNING;
}

bool check_in_sync_replicas(struct check_context *context) {
    return validate_each_topic(context, validate_replicas,
                               context->cluster.broker_count == 1
                                   ? "the cluster has one broker, so each event has one copy"
                                   : "every event is acknowledged by at least two brokers");
}

static enum severity validate_record_size(const struct check_context *context, const struct checked_topic *topic,
                                          struct error *error) {
    struct kafka_producer_limits limits = kafka_config_get_producer_limits(&context->config->kafka);
    if (topic->max_record_bytes > limits.max_record_bytes) {
        error_set(error, ERROR_UNDELIVERABLE,
                  "a record for topic \"%s\" has about %" PRIu64 " bytes, and message.max.bytes is %" PRIu64,
                  topic->name, topic->max_record_bytes, limits.max_record_bytes);
        error_set_hint(error, KAFKA_HINT_RECORD_EXCEEDS_CLIENT_LIMIT);
        return SEVERITY_PROBLEM;
    }
    if (topic->max_record_bytes <= topic->description.max_batch_bytes) return SEVERITY_OK;
    error_set(error, ERROR_UNDELIVERABLE,
              "a record for topic \"%s\" has about %" PRIu64 " bytes%s, and the topic's max.message.bytes is %" PRIu64,
              topic->name, topic->max_record_bytes, limits.is_compressed ? " before compression" : "",
              topic->description.max_batch_bytes);
    error_set_hint(error, KAFKA_HINT_RECORD_EXCEEDS_TOPIC_LIMIT);
    return limits.is_compressed ? SEVERITY_WARNING : SEVERITY_PROBLEM;
}

bool check_record_size(struct check_context *context) {
    return validate_each_topic(context, validate_record_size, "no sampled row is too large for its topic");
}

static enum severity validate_batch_size(const struct check_context *context, const struct checked_topic *topic,
                                         struct error *error) {
    uint64_t topic_limit_bytes = topic->description.max_batch_bytes;
    if (kafka_config_get_producer_limits(&context->config->kafka).max_batch_bytes <= topic_limit_bytes)
        return SEVERITY_OK;
    error_set(error, ERROR_TRANSIENT,
              "topic \"%s\" has max.message.bytes=%" PRIu64
              ", so it rejects full batches until the relay reduces its batch size",
              topic->name, topic_limit_bytes);
    error_set_hint(error, "Set -X batch.size=%" PRIu64 ".", topic_limit_bytes * 9 / 10);
    return SEVERITY_WARNING;
}

bool check_batch_size(struct check_context *context) {
    return validate_each_topic(context, validate_batch_size, "every topic accepts a full batch");
}

static enum severity validate_compaction(const struct check_context *, const struct checked_topic *topic,
                                         struct error *error) {
    if (!topic->has_null_key || !topic->description.is_compacted) return SEVERITY_OK;
    error_set(error, ERROR_UNDELIVERABLE, "topic \"%s\" is compacted, so it rejects the rows whose key is NULL",
              topic->name);
    error_set_hint(error, "Give every row a key, or set cleanup.policy=delete on the topic.");
    return SEVERITY_PROBLEM;
}

bool check_compaction(struct check_context *context) {
    return validate_each_topic(context, validate_compaction, "no sampled row without a key goes to a compacted topic");
}
