#include "walrelay/config/placeholders.h"

#include <strings.h>

#include "walrelay/base/template.h"
#include "walrelay/config/file_parsers.h"

#define LOWERCASE_LETTERS "abcdefghijklmnopqrstuvwxyz"
constexpr char VARIABLE_CHARACTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWERCASE_LETTERS "0123456789_";
constexpr int MAX_PLACEHOLDERS = 32;

/* Kafka's config providers. */
enum provider {
    PROVIDER_NONE, /* the alias is not defined */
    PROVIDER_ENV,
    PROVIDER_FILE,
    PROVIDER_DIRECTORY,
    PROVIDER_UNSUPPORTED,
};

/* The value that is being expanded. */
struct expansion {
    const struct placeholder_context *context;
    const struct properties *properties;
    const struct property *property;
    struct error *error;
};

static enum provider find_provider(const struct placeholder_context *context, const char *alias) {
    static const struct {
        const char *name; /* a conventional alias, or a class name without its package */
        enum provider provider;
    } providers[] = {
        {.name = "env", .provider = PROVIDER_ENV},
        {.name = "strimzienv", .provider = PROVIDER_ENV},
        {.name = "EnvVarConfigProvider", .provider = PROVIDER_ENV},
        {.name = "file", .provider = PROVIDER_FILE},
        {.name = "strimzifile", .provider = PROVIDER_FILE},
        {.name = "FileConfigProvider", .provider = PROVIDER_FILE},
        {.name = "dir", .provider = PROVIDER_DIRECTORY},
        {.name = "directory", .provider = PROVIDER_DIRECTORY},
        {.name = "strimzidir", .provider = PROVIDER_DIRECTORY},
        {.name = "DirectoryConfigProvider", .provider = PROVIDER_DIRECTORY},
        {.name = "secrets", .provider = PROVIDER_UNSUPPORTED},
        {.name = "configmaps", .provider = PROVIDER_UNSUPPORTED},
        {.name = "vault", .provider = PROVIDER_UNSUPPORTED},
    };
    const char *class_key = arena_printf(context->arena, "config.providers.%s.class", alias);
    const struct property *class_property = properties_find(context->worker, class_key);
    const char *name = class_property ? string_get_suffix_after(class_property->value, '.') : alias;
    for (size_t i = 0; i < COUNT_OF(providers); i++)
        if (strcasecmp(name, providers[i].name) == 0) return providers[i].provider;
    return class_property ? PROVIDER_UNSUPPORTED : PROVIDER_NONE;
}

static bool is_variable_name(const char *name) {
    return *name && !name[strspn(name, VARIABLE_CHARACTERS)];
}

static const char *resolve_variable(const struct expansion *expansion, const char *name) {
    const char *value = environment_find_variable(expansion->context->environment, name);
    if (value) return value;
    error_set(expansion->error, ERROR_USAGE, "the variable %s is not set", name);
    error_set_hint(expansion->error, "Set %s, or replace the placeholder with the value.", name);
    return nullptr;
}

/* Resolves ${env:<argument>}. Kafka reads ${env:A:B} as the key B under the path A, and its provider rejects a path.
 * The message omits B, which may be a password that was intended as a default. */
static const char *resolve_env_provider(const struct expansion *expansion, const char *argument) {
    const char *name = *argument == ':' ? argument + 1 : argument;
    int length = (int)strcspn(name, ":");
    if (!name[length]) return resolve_variable(expansion, name);
    error_set(expansion->error, ERROR_USAGE,
              "the placeholder has text after the variable %.*s, but the env provider accepts no default", length,
              name);
    error_set_hint(expansion->error, "Write ${env:%.*s}, or ${%.*s:%sdefault}.", length, name, length, name,
                   expansion->properties->is_debezium_server ? "" : "-");
    return nullptr;
}

/* Resolves ${file:<path>:<key>} or ${directory:<path>:<key>}. `argument` is "<path>:<key>". */
static const char *resolve_file_provider(const struct expansion *expansion, enum provider provider,
                                         const char *argument) {
    const struct placeholder_context *context = expansion->context;
    struct error *error = expansion->error;
    const char *colon = strrchr(argument, ':');
    if (!colon) {
        error_set(error, ERROR_USAGE, "the placeholder has no key after the path \"%s\"", argument);
        error_set_hint(error, "Write ${file:path:key}.");
        return nullptr;
    }
    const char *path = arena_copy(context->arena, slice_from_range(argument, colon)).ptr;
    const char *key = colon + 1;
    if (provider == PROVIDER_DIRECTORY)
        return context->read_text(context->arena, arena_printf(context->arena, "%s/%s", path, key), error);

    struct properties *secrets = properties_create(context->arena, path);
    const char *text = context->read_text(context->arena, path, error);
    if (!text || !file_parse_properties(secrets, text, error)) return nullptr;
    const struct property *secret = properties_find(secrets, key);
    if (secret) return secret->value;
    properties_set_error(secrets, 0, error, "the file has no key \"%s\"", key);
    return nullptr;
}

/* In a *.replacement key, ${name} refers to a group of the *.regex key with the same prefix. A name that has a
 * lowercase letter and is not a variable is treated as a group too, so that a misspelled group is reported as one. */
static bool is_regex_group(const struct expansion *expansion, const char *name) {
    struct arena *arena = expansion->context->arena;
    const char *key = expansion->property->key;
    const char *suffix = string_get_suffix_after(key, '.');
    if (strcmp(suffix, "replacement") != 0) return false;

    const char *regex_key = arena_printf(arena, "%.*sregex", (int)(suffix - key), key);
    const struct property *regex = properties_find(expansion->properties, regex_key);
    if (regex && strstr(regex->value, arena_printf(arena, "(?<%s>", name))) return true;
    if (!regex && strcmp(name, "routedByValue") == 0) return true;
    return !environment_find_variable(expansion->context->environment, name) && strpbrk(name, LOWERCASE_LETTERS);
}

/* Returns the replacement of `placeholder`, its own text when it refers to nothing, or nullptr on failure. */
static const char *resolve_placeholder(const struct expansion *expansion,
                                       const struct template_placeholder *placeholder) {
    struct arena *arena = expansion->context->arena;
    const char *literal_text = arena_copy(arena, placeholder->text).ptr;
    const char *content = arena_copy(arena, placeholder->name).ptr;
    const char *colon = strchr(content, ':');
    if (!colon) {
        if (!is_variable_name(content) || is_regex_group(expansion, content)) return literal_text;
        return resolve_variable(expansion, content);
    }

    const char *name = arena_copy(arena, slice_from_range(content, colon)).ptr;
    const char *argument = colon + 1;
    enum provider provider = find_provider(expansion->context, name);
    switch (provider) {
    case PROVIDER_ENV:
        return resolve_env_provider(expansion, argument);
    case PROVIDER_FILE:
    case PROVIDER_DIRECTORY:
        return resolve_file_provider(expansion, provider, argument);
    case PROVIDER_UNSUPPORTED:
        error_set(expansion->error, ERROR_USAGE,
                  "the placeholder uses the config provider \"%s\", which walrelay does not support", name);
        error_set_hint(expansion->error, "Pass the value as ${env:VAR} or ${file:path:key}.");
        return nullptr;
    case PROVIDER_NONE:
        break;
    }

    /* Debezium Server's syntax for a default is ${VAR:default}. Other files use the shell's ${VAR:-default}. */
    bool is_debezium_server = expansion->properties->is_debezium_server;
    if (!is_variable_name(name) || (!is_debezium_server && *argument != '-')) return literal_text;
    const char *value = environment_find_variable(expansion->context->environment, name);
    if (value) return value;
    return is_debezium_server ? argument : argument + 1;
}

/* Docker Compose and Debezium Server write a literal ${name} as $${name}; Debezium Server also accepts \${name}. */
static bool is_escaped(const struct expansion *expansion, struct slice preceding_text) {
    if (preceding_text.len == 0) return false;
    char last_character = preceding_text.ptr[preceding_text.len - 1];
    return last_character == '$' || (last_character == '\\' && expansion->properties->is_debezium_server);
}

static bool append_expanded_value(const struct expansion *expansion, struct buffer *output) {
    const char *remaining = expansion->property->value;
    struct template_placeholder placeholder;
    for (int count = 1; template_find_placeholder(&remaining, &placeholder); count++) {
        if (count > MAX_PLACEHOLDERS) {
            error_set(expansion->error, ERROR_USAGE, "the value has more than %d placeholders", MAX_PLACEHOLDERS);
            return error_set_hint(expansion->error, "Use fewer placeholders.");
        }
        buffer_append(output, placeholder.preceding_text);
        if (is_escaped(expansion, placeholder.preceding_text)) {
            buffer_truncate(output, output->len - 1);
            buffer_append(output, placeholder.text);
            continue;
        }
        const char *replacement = resolve_placeholder(expansion, &placeholder);
        if (!replacement) return false;
        buffer_append_string(output, replacement);
    }
    buffer_append_string(output, remaining);
    return true;
}

const char *placeholders_expand(void *context, const struct properties *properties, const struct property *property,
                                struct error *error) {
    struct expansion expansion = {.context = context, .properties = properties, .property = property, .error = error};
    struct buffer output = {};
    const char *value = nullptr;
    if (append_expanded_value(&expansion, &output))
        value = arena_copy(expansion.context->arena, slice_trim(buffer_get_slice(&output))).ptr;
    buffer_free(&output);
    return value;
}
