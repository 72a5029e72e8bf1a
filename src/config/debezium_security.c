/* Translates a Java Kafka client's SASL and TLS keys, including its JAAS configuration, to librdkafka properties. */
#include <ctype.h>
#include <strings.h>

#include "producer_properties.h"

constexpr char JAAS_KEY[] = "sasl.jaas.config";
constexpr char EXTENSION_PREFIX[] = "extension_";
constexpr char WHITESPACE[] = " \t\r\n";
constexpr size_t MAX_JAAS_OPTIONS = 32;

struct jaas_option {
    const char *name;
    const char *value;
};

/* "<login module> <control flag> name=value ...;" */
struct jaas_config {
    const char *login_module; /* the class name without its package */
    struct jaas_option options[MAX_JAAS_OPTIONS];
    size_t option_count;
};

/* Reads a word or a quoted string, and advances `*position` past it and the whitespace that follows. */
static const char *read_jaas_token(struct arena *arena, const char **position) {
    const char *next = *position;
    struct buffer token = {};
    if (*next == '"' || *next == '\'') {
        char quote = *next++;
        while (*next && *next != quote) {
            if (next[0] == '\\' && next[1]) next++;
            buffer_append_char(&token, *next++);
        }
        if (*next) next++;
    } else {
        while (*next && !isspace((unsigned char)*next) && *next != '=' && *next != ';')
            buffer_append_char(&token, *next++);
    }
    *position = next + strspn(next, WHITESPACE);
    return arena_move_buffer(arena, &token);
}

/* Returns false when `text` has more than MAX_JAAS_OPTIONS options. */
static bool parse_jaas_config(struct arena *arena, const char *text, struct jaas_config *jaas) {
    const char *position = text;
    *jaas = (struct jaas_config){.login_module = string_get_suffix_after(read_jaas_token(arena, &position), '.')};
    read_jaas_token(arena, &position); /* the control flag, such as "required" */
    while (*position && *position != ';') {
        const char *name = read_jaas_token(arena, &position);
        if (*position != '=') break;
        if (jaas->option_count == MAX_JAAS_OPTIONS) return false;
        position += 1 + strspn(position + 1, WHITESPACE);
        const char *value = read_jaas_token(arena, &position);
        jaas->options[jaas->option_count++] = (struct jaas_option){.name = name, .value = value};
    }
    return true;
}

/* Returns the last value of the option `name`, or nullptr. */
static const char *find_jaas_option(const struct jaas_config *jaas, const char *name) {
    for (size_t i = jaas->option_count; i > 0; i--)
        if (strcmp(jaas->options[i - 1].name, name) == 0) return jaas->options[i - 1].value;
    return nullptr;
}

static void read_password_module(struct producer_properties *producer, const struct jaas_config *jaas) {
    const char *username = find_jaas_option(jaas, "username");
    const char *password = find_jaas_option(jaas, "password");
    if (!username || (!password && !producer_is_overridden(producer, "sasl.password")))
        property_reject(producer_find_scope(producer, JAAS_KEY), JAAS_KEY,
                        "Add both options, or set sasl.username and sasl.password with -X.",
                        "has no username or no password");
    producer_add_property(producer, "sasl.username", username);
    producer_add_property(producer, "sasl.password", password);
}

static void read_iam_module(struct producer_properties *producer, const struct jaas_config *jaas) {
    /* Ignoring one of these options would authenticate as a different identity. */
    static const char *const identity_options[] = {"awsRoleArn", "awsProfileName"};
    struct property_scope scope = producer_find_scope(producer, JAAS_KEY);
    for (size_t i = 0; i < COUNT_OF(identity_options); i++)
        if (find_jaas_option(jaas, identity_options[i]))
            property_reject(scope, JAAS_KEY, "Run walrelay under that identity, and pass --kafka-auth msk-iam.",
                            "has %s, but walrelay reads AWS credentials only from its environment",
                            identity_options[i]);
    option_overrides_set_from_file(producer->reader->overrides, scope, "kafka-auth", "msk-iam");
}

static void read_oauth_module(struct producer_properties *producer, const struct jaas_config *jaas) {
    /* Apache Kafka's options, each followed by Strimzi's equivalent. */
    static const struct {
        const char *jaas_option;
        const char *property;
    } translations[] = {
        {.jaas_option = "clientId", .property = "sasl.oauthbearer.client.id"},
        {.jaas_option = "oauth.client.id", .property = "sasl.oauthbearer.client.id"},
        {.jaas_option = "clientSecret", .property = "sasl.oauthbearer.client.secret"},
        {.jaas_option = "oauth.client.secret", .property = "sasl.oauthbearer.client.secret"},
        {.jaas_option = "scope", .property = "sasl.oauthbearer.scope"},
        {.jaas_option = "oauth.scope", .property = "sasl.oauthbearer.scope"},
        {.jaas_option = "oauth.token.endpoint.uri", .property = "sasl.oauthbearer.token.endpoint.url"},
    };
    for (size_t i = 0; i < COUNT_OF(translations); i++)
        producer_add_property(producer, translations[i].property, find_jaas_option(jaas, translations[i].jaas_option));

    struct buffer extensions = {};
    for (size_t i = 0; i < jaas->option_count; i++) {
        const struct jaas_option *option = &jaas->options[i];
        if (!string_starts_with(option->name, EXTENSION_PREFIX)) continue;
        if (extensions.len > 0) buffer_append_char(&extensions, ',');
        buffer_printf(&extensions, "%s=%s", option->name + strlen(EXTENSION_PREFIX), option->value);
    }
    if (extensions.len > 0) producer_add_property(producer, "sasl.oauthbearer.extensions", extensions.data);
    buffer_free(&extensions);
}

static void read_jaas_config(struct producer_properties *producer, bool has_iam_callback_handler) {
    if (producer_is_overridden(producer, "sasl.username") ||
        producer_is_overridden(producer, "sasl.oauthbearer.client.id"))
        return;
    struct property_scope scope = producer_find_scope(producer, JAAS_KEY);
    const char *text = property_get_string(scope, JAAS_KEY);
    if (!text) return;

    struct jaas_config jaas;
    if (!parse_jaas_config(scope.reader->arena, text, &jaas))
        property_reject(scope, JAAS_KEY, "Use fewer options.", "has more than %zu options", MAX_JAAS_OPTIONS);
    else if (string_is_one_of(jaas.login_module, STRING_ARRAY("PlainLoginModule", "ScramLoginModule")))
        read_password_module(producer, &jaas);
    else if (strcmp(jaas.login_module, "IAMLoginModule") == 0 || has_iam_callback_handler)
        read_iam_module(producer, &jaas);
    else if (strcmp(jaas.login_module, "OAuthBearerLoginModule") == 0)
        read_oauth_module(producer, &jaas);
    else if (!producer_is_overridden(producer, "sasl.password"))
        property_reject(scope, JAAS_KEY, "Remove the key, and set librdkafka's sasl.* properties with -X.",
                        "is not a login module for PLAIN, SCRAM, OAUTHBEARER or MSK's IAM");
}

static void read_authentication(struct producer_properties *producer) {
    if (producer->reader->config->kafka.auth == KAFKA_AUTH_MSK_IAM) return;
    producer_translate_key(producer, "security.protocol", "security.protocol");

    const char *mechanism = nullptr;
    if (!producer_is_overridden(producer, "sasl.mechanism"))
        mechanism = producer_get_string(producer, "sasl.mechanism");
    /* librdkafka has no AWS_MSK_IAM mechanism, but MSK accepts the same identity through OAUTHBEARER. */
    bool is_msk_mechanism = mechanism && strcasecmp(mechanism, "AWS_MSK_IAM") == 0;
    producer_add_property(producer, "sasl.mechanism", is_msk_mechanism ? "OAUTHBEARER" : mechanism);

    const char *handler_class = producer_get_string(producer, "sasl.login.callback.handler.class");
    bool has_iam_callback_handler =
        handler_class && strcmp(string_get_suffix_after(handler_class, '.'), "IAMOAuthBearerLoginCallbackHandler") == 0;
    read_jaas_config(producer, has_iam_callback_handler);

    if (!mechanism || strcasecmp(mechanism, "OAUTHBEARER") != 0) return;
    producer_translate_key(producer, "sasl.oauthbearer.token.endpoint.url", "sasl.oauthbearer.token.endpoint.url");
    producer_translate_key(producer, "sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id");
    producer_translate_key(producer, "sasl.oauthbearer.client.credentials.client.secret",
                           "sasl.oauthbearer.client.secret");
    producer_translate_key(producer, "sasl.oauthbearer.scope", "sasl.oauthbearer.scope");
}

/* True when the file declares a PEM store in `type_key`, and no flag replaces the store's `location_key`. Java also
 * reads PKCS#12 under the type JKS, so JKS and PKCS#12 are distinguished later, when the store is opened. */
static bool is_pem_store(const struct producer_properties *producer, const char *type_key, const char *location_key) {
    const char *type = producer_get_string(producer, type_key);
    return type && strcasecmp(type, "PEM") == 0 && !producer_is_overridden(producer, location_key);
}

static void read_truststore(struct producer_properties *producer) {
    if (producer_is_overridden(producer, "ssl.ca.location") || producer_is_overridden(producer, "ssl.ca.pem")) return;
    producer_translate_key(producer, "ssl.truststore.certificates", "ssl.ca.pem");
    if (is_pem_store(producer, "ssl.truststore.type", "ssl.truststore.location")) {
        producer_translate_key(producer, "ssl.truststore.location", "ssl.ca.location");
    } else {
        producer_translate_key(producer, "ssl.truststore.location", "ssl.truststore.location");
        producer_translate_key(producer, "ssl.truststore.password", "ssl.truststore.password");
    }
}

static void read_keystore(struct producer_properties *producer) {
    producer_translate_key(producer, "ssl.key.password", "ssl.key.password");
    if (producer_is_overridden(producer, "ssl.key.location") || producer_is_overridden(producer, "ssl.key.pem")) return;
    producer_translate_key(producer, "ssl.keystore.certificate.chain", "ssl.certificate.pem");
    producer_translate_key(producer, "ssl.keystore.key", "ssl.key.pem");
    if (is_pem_store(producer, "ssl.keystore.type", "ssl.keystore.location")) {
        producer_translate_key(producer, "ssl.keystore.location", "ssl.certificate.location");
        producer_translate_key(producer, "ssl.keystore.location", "ssl.key.location");
    } else {
        producer_translate_key(producer, "ssl.keystore.location", "ssl.keystore.location");
        producer_translate_key(producer, "ssl.keystore.password", "ssl.keystore.password");
    }
}

/* Java disables host name verification with an empty value, and librdkafka with "none". */
static void read_host_verification(struct producer_properties *producer) {
    const char *key = "ssl.endpoint.identification.algorithm";
    const char *algorithm = property_get_string_or_empty(producer_find_scope(producer, key), key);
    producer_add_property(producer, key, algorithm && !*algorithm ? "none" : algorithm);
}

void debezium_read_security(struct producer_properties *producer) {
    read_authentication(producer);
    read_truststore(producer);
    read_keystore(producer);
    read_host_verification(producer);
}
