#include "walrelay/kafka/user_properties.h"

#include "walrelay/base/file.h"

constexpr uint64_t HASH_MULTIPLIER = 31;

/* `assignment` is name=value, or name=path when `is_from_file` is set. */
static bool add_property(struct user_properties *properties, const char *assignment, bool is_from_file,
                         struct error *error) {
    const char *equals_sign = strchr(assignment, '=');
    if (!equals_sign) {
        /* The message omits `assignment`, which may be the end of a password that the shell split. */
        error_set(error, ERROR_USAGE, "a %s has no \"=\"", is_from_file ? "--kafka-property-file" : "-X property");
        return error_set_hint(error, "Write %s.", is_from_file ? "--kafka-property-file key=path" : "-X key=value");
    }

    struct arena *arena = &properties->arena;
    const char *name = arena_copy(arena, assignment_get_name(assignment)).ptr;
    const char *value = equals_sign + 1;
    if (is_from_file) {
        const char *path = arena_copy(arena, slice_trim(slice_from_string(value))).ptr;
        value = file_read_secret(arena, path, error);
        if (!value) return error_add_context(error, "--kafka-property-file %s", name);
    }
    properties->items[properties->count++] =
        (struct user_property){.name = name, .value = value, .is_from_file = is_from_file};
    return true;
}

bool user_properties_read(const struct kafka_config *config, struct user_properties *properties, struct error *error) {
    *properties = (struct user_properties){};
    size_t capacity = config->properties.count + config->property_files.count + 1;
    properties->items = ARENA_NEW(&properties->arena, struct user_property, capacity);
    for (size_t i = 0; i < config->properties.count; i++)
        if (!add_property(properties, config->properties.items[i], false, error)) return false;
    for (size_t i = 0; i < config->property_files.count; i++)
        if (!add_property(properties, config->property_files.items[i], true, error)) return false;
    return true;
}

void user_properties_free(struct user_properties *properties) {
    arena_free(&properties->arena);
    *properties = (struct user_properties){};
}

const char *user_properties_find(const struct user_properties *properties, const char *name) {
    for (size_t i = properties->count; i > 0; i--) {
        const struct user_property *property = &properties->items[i - 1];
        if (strcmp(property->name, name) == 0) return property->value[0] ? property->value : nullptr;
    }
    return nullptr;
}

const char *user_properties_get_brokers(const struct user_properties *properties, const struct kafka_config *config) {
    if (config->brokers) return config->brokers;
    const char *brokers = user_properties_find(properties, "bootstrap.servers");
    return brokers ? brokers : user_properties_find(properties, "metadata.broker.list");
}

bool user_properties_require_oauthbearer(const struct user_properties *properties, const struct kafka_config *config) {
    return config->auth == KAFKA_AUTH_MSK_IAM ||
           user_properties_find(properties, "sasl.oauthbearer.token.endpoint.url");
}

uint64_t user_properties_hash_secrets(const struct kafka_config *config) {
    struct user_properties properties;
    struct error ignored_error;
    /* The hash also changes when a property file becomes readable or unreadable. */
    uint64_t hash = user_properties_read(config, &properties, &ignored_error) ? 1 : 0;
    for (size_t i = 0; i < properties.count; i++) {
        const struct user_property *property = &properties.items[i];
        bool is_path = strcmp(string_get_suffix_after(property->name, '.'), "location") == 0;
        struct slice contents = is_path ? file_read(&properties.arena, property->value, &ignored_error)
                                        : slice_from_string(property->value);
        hash = hash * HASH_MULTIPLIER + slice_hash(contents);
    }
    user_properties_free(&properties);
    return hash;
}
