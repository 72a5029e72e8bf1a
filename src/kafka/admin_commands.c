#include "walrelay/kafka/admin_commands.h"

#include <strings.h>

#include "walrelay/kafka/user_properties.h"

#define SHELL_SAFE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,:/@=+-"

/* Appends a space, and `prefix` and `text` as one shell word. `prefix` must need no quoting. */
static void append_argument(struct buffer *command, const char *prefix, const char *text) {
    if (text[strspn(text, SHELL_SAFE_CHARACTERS)] == '\0') {
        buffer_printf(command, " %s%s", prefix, text);
        return;
    }
    buffer_printf(command, " '%s", prefix);
    for (const char *character = text; *character; character++) {
        if (*character == '\'')
            buffer_append_string(command, "'\\''");
        else
            buffer_append_char(command, *character);
    }
    buffer_append_char(command, '\'');
}

/* Returns the value of `name`, or nullptr when it is absent or is a secret. */
static const char *find_printable_value(const struct user_properties *properties, const char *name) {
    for (size_t i = 0; i < properties->count; i++)
        if (properties->items[i].is_from_file && strcmp(properties->items[i].name, name) == 0) return nullptr;
    return user_properties_find(properties, name);
}

static const char *get_principal_name(const struct kafka_config *config, const struct user_properties *properties) {
    if (user_properties_require_oauthbearer(properties, config)) return "NAME";
    const char *protocol = user_properties_find(properties, "security.protocol");
    if (!protocol || strcasecmp(protocol, "PLAINTEXT") == 0) return "ANONYMOUS";
    const char *user_name = strcasestr(protocol, "SASL") ? find_printable_value(properties, "sasl.username") : nullptr;
    return user_name ? user_name : "NAME";
}

/* Initialises `properties`, which are empty when a file cannot be read. */
static void read_properties(const struct kafka_config *config, struct user_properties *properties) {
    struct error ignored_error;
    if (!user_properties_read(config, properties, &ignored_error)) properties->count = 0;
}

static void append_tool(const char *tool, const struct kafka_config *config, const struct user_properties *properties,
                        struct buffer *command) {
    const char *brokers = config->brokers ? config->brokers : find_printable_value(properties, "bootstrap.servers");
    buffer_printf(command, "%s --bootstrap-server", tool);
    append_argument(command, "", brokers ? brokers : "HOST:PORT");
}

void admin_commands_append_grant(const struct kafka_config *config, const char *topic, struct buffer *command) {
    struct user_properties properties;
    read_properties(config, &properties);
    append_tool("kafka-acls.sh", config, &properties, command);
    buffer_append_string(command, " --add --allow-principal");
    append_argument(command, "User:", get_principal_name(config, &properties));
    buffer_append_string(command,
                         " --operation Read --operation Write --operation Create --operation DescribeConfigs --topic");
    append_argument(command, "", topic);
    user_properties_free(&properties);
}

void admin_commands_append_create(const struct kafka_config *config, const char *topic, struct buffer *command) {
    struct user_properties properties;
    read_properties(config, &properties);
    append_tool("kafka-topics.sh", config, &properties, command);
    buffer_append_string(command, " --create --partitions 1 --config cleanup.policy=compact --topic");
    append_argument(command, "", topic);
    user_properties_free(&properties);
}
