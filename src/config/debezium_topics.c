/* Reads Kafka Connect's topic.creation.* groups into topic creation rules. */
#include "walrelay/config/debezium.h"

constexpr int BROKER_DEFAULT = -1;
constexpr size_t MAX_TOPIC_CONFIGS = 64;

/* Returns each key of `group` that has not been read yet as a topic configuration: name, value, ..., nullptr. */
static const char **read_topic_configs(struct property_scope group) {
    const char **topic_configs = ARENA_NEW(group.reader->arena, const char *, 2 * MAX_TOPIC_CONFIGS + 1);
    size_t count = 0;
    for (const struct property *property = group.properties->entries; property && !group.reader->has_failed;
         property = property->hh.next) {
        if (property->is_used || !string_starts_with(property->key, group.prefix)) continue;
        const char *name = property->key + strlen(group.prefix);
        const char *value = property_get_string_or_empty(group, name);
        if (count == MAX_TOPIC_CONFIGS) {
            property_reject(group, name, "Use fewer topic configurations.",
                            "exceeds the limit of %zu topic configurations in a group", MAX_TOPIC_CONFIGS);
            break;
        }
        topic_configs[2 * count] = name;
        topic_configs[2 * count + 1] = value;
        count++;
    }
    return topic_configs;
}

/* The partition count and replication factor default to those of `defaults`. */
static struct topic_creation_rule read_group(struct property_scope group, const struct topic_creation_rule *defaults) {
    struct topic_creation_rule rule = {};
    rule.topics.included = property_get_regex_list(group, "include", false);
    rule.topics.excluded = property_get_regex_list(group, "exclude", false);
    rule.partition_count = property_get_integer(group, "partitions", BROKER_DEFAULT, defaults->partition_count);
    rule.replication_factor =
        property_get_integer(group, "replication.factor", BROKER_DEFAULT, defaults->replication_factor);
    rule.topic_configs = read_topic_configs(group);
    return rule;
}

void debezium_read_topic_creation(struct debezium_reader *reader) {
    static const struct topic_creation_rule broker_defaults = {.partition_count = BROKER_DEFAULT,
                                                               .replication_factor = BROKER_DEFAULT};
    struct property_scope scope = property_scope_get_child(reader->connector, "topic.creation.");
    if (!property_get_boolean(reader->worker, "topic.creation.enable", true)) {
        property_scope_mark_used(scope, PROPERTY_NO_EFFECT ", because the worker sets topic.creation.enable=false");
        return;
    }
    struct property_scope default_group = property_scope_get_child(scope, "default.");
    if (!property_get_string(default_group, "partitions") && !property_get_string(default_group, "replication.factor"))
        return;
    struct topic_creation_rule default_rule = read_group(default_group, &broker_defaults);
    default_rule.topics = (struct name_filter){};

    struct topic_creation_rule *rules =
        ARENA_NEW(scope.reader->arena, struct topic_creation_rule, MAX_PROPERTY_ALIASES + 1);
    size_t rule_count = 0;
    for (const char **name = property_get_aliases(scope, "groups"); *name; name++) {
        struct topic_creation_rule rule = read_group(property_scope_get_child(scope, "%s.", *name), &default_rule);
        if (scope.reader->has_failed) break;
        if (rule.topics.included.count > 0) rules[rule_count++] = rule;
    }
    rules[rule_count++] = default_rule; /* The default rule matches every topic, so it must be last. */
    reader->config->kafka.topic_creation_rules = rules;
    reader->config->kafka.topic_creation_rule_count = rule_count;
}
