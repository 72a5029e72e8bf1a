#include "oauthbearer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "conf_property.h"
#include "walrelay/net/aws_token.h"
#include "walrelay/net/oauth.h"

#define PROPERTY_PREFIX "sasl.oauthbearer."
#define URL_PROPERTY PROPERTY_PREFIX "token.endpoint.url"
#define METHOD_PROPERTY PROPERTY_PREFIX "method"
#define CLIENT_ID_PROPERTY PROPERTY_PREFIX "client.id"
#define CLIENT_SECRET_PROPERTY PROPERTY_PREFIX "client.secret"
#define SCOPE_PROPERTY PROPERTY_PREFIX "scope"
#define EXTENSIONS_PROPERTY PROPERTY_PREFIX "extensions"
#define CA_FILE_PROPERTY "https.ca.location"

constexpr size_t MAX_EXTENSIONS = 16;
constexpr int64_t MILLISECONDS_PER_SECOND = 1'000;

struct token_refresher {
    const struct kafka_config *config;
    uint64_t failure_count; /* used only by the background thread */
    uv_mutex_t mutex;       /* guards `error` */
    struct error error;     /* of the last refresh; its kind is ERROR_NONE after a success */
};

/* SASL extensions (RFC 7628), in the layout that librdkafka takes. */
struct extensions {
    const char *strings[2 * MAX_EXTENSIONS]; /* name, value, name, value, ... */
    size_t string_count;
};

bool oauthbearer_handles_property(const char *name) {
    return string_is_one_of(name, STRING_ARRAY(URL_PROPERTY, CA_FILE_PROPERTY, METHOD_PROPERTY, CLIENT_ID_PROPERTY,
                                               CLIENT_SECRET_PROPERTY, SCOPE_PROPERTY, EXTENSIONS_PROPERTY));
}

static void add_trimmed_string(struct extensions *extensions, struct arena *arena, const char *text) {
    extensions->strings[extensions->string_count++] = arena_copy(arena, slice_trim(slice_from_string(text))).ptr;
}

static bool parse_extensions(struct user_properties *properties, struct extensions *extensions, struct error *error) {
    struct arena *arena = &properties->arena;
    char *remaining =
        (char *)arena_copy(arena, slice_from_string(user_properties_find(properties, EXTENSIONS_PROPERTY))).ptr;
    extensions->string_count = 0;
    while (remaining) {
        char *value = strsep(&remaining, ",");
        const char *name = strsep(&value, "=");
        if (!value || extensions->string_count == COUNT_OF(extensions->strings)) {
            error_set(error, ERROR_USAGE, EXTENSIONS_PROPERTY " is not a list of at most %zu pairs", MAX_EXTENSIONS);
            return error_set_hint(error, "Write name=value,name=value.");
        }
        add_trimmed_string(extensions, arena, name);
        add_trimmed_string(extensions, arena, value);
    }
    return true;
}

static const char *resolve_msk_region(const struct kafka_config *config, struct user_properties *properties,
                                      struct error *error) {
    return aws_resolve_region(&properties->arena, config->aws_region, user_properties_get_brokers(properties, config),
                              config->environment, error);
}

static bool create_msk_token(const struct kafka_config *config, struct user_properties *properties,
                             struct bearer_token *token, struct error *error) {
    const char *region = resolve_msk_region(config, properties, error);
    if (!region) return false;
    struct aws_credentials credentials;
    if (!aws_credentials_get(config->aws_credentials_cache, region, config->environment, nullptr, &credentials, error))
        return false;

    struct aws_signer signer = {.credentials = &credentials, .region = region, .now = time(nullptr)};
    *token = (struct bearer_token){
        .value = aws_create_msk_token(&properties->arena, signer),
        .expires_at = signer.now + AWS_TOKEN_TTL_SECONDS,
    };
    /* A token is invalid once the credentials that signed it have expired. */
    if (credentials.expires_at > signer.now && credentials.expires_at < token->expires_at)
        token->expires_at = credentials.expires_at;
    return true;
}

static bool fetch_oauth_token(struct user_properties *properties, struct bearer_token *token, struct error *error) {
    struct oauth_client client = {
        .token_url = user_properties_find(properties, URL_PROPERTY),
        .client_id = user_properties_find(properties, CLIENT_ID_PROPERTY),
        .client_secret = user_properties_find(properties, CLIENT_SECRET_PROPERTY),
        .scope = user_properties_find(properties, SCOPE_PROPERTY),
        .ca_file = user_properties_find(properties, CA_FILE_PROPERTY),
    };
    if (oauth_fetch_token(&properties->arena, &client, nullptr, token, error)) return true;
    if (error_requires_action(error))
        return error_set_hint(error, "Correct the -X " PROPERTY_PREFIX "* properties, or " CA_FILE_PROPERTY ".");
    return error_set_hint(error, "Check that the identity provider is running, and " URL_PROPERTY ".");
}

static bool refresh_token(rd_kafka_t *client, const struct kafka_config *config, struct user_properties *properties,
                          struct error *error) {
    struct extensions extensions;
    if (!parse_extensions(properties, &extensions, error)) return false;
    struct bearer_token token;
    bool has_token = config->auth == KAFKA_AUTH_MSK_IAM ? create_msk_token(config, properties, &token, error)
                                                        : fetch_oauth_token(properties, &token, error);
    if (!has_token) return false;

    /* librdkafka's reason is not reported, because it may quote the token. The principal name is a placeholder: the
     * brokers take the principal from the token. */
    char ignored_reason[ERROR_TEXT_SIZE];
    rd_kafka_resp_err_t code = rd_kafka_oauthbearer_set_token(
        client, token.value, (int64_t)token.expires_at * MILLISECONDS_PER_SECOND, "walrelay", extensions.strings,
        extensions.string_count, ignored_reason, sizeof ignored_reason);
    if (!code) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "the token or an extension has characters that SASL does not allow");
    return error_set_hint(error, "Use only letters in extension names, and check " URL_PROPERTY ".");
}

static void store_failure(struct token_refresher *refresher, const struct error *cause) {
    uv_mutex_lock(&refresher->mutex);
    /* An ERROR_USAGE would end the process, although an operator can fix the file or endpoint that caused it. */
    enum error_kind kind = error_requires_action(cause) ? ERROR_ACTION_REQUIRED : ERROR_TRANSIENT;
    error_set(&refresher->error, kind, "no token for Kafka: %s", cause->message);
    error_set_hint(&refresher->error, "%s", cause->hint);
    uv_mutex_unlock(&refresher->mutex);
}

/* Runs on librdkafka's background thread. */
static void on_token_refresh(rd_kafka_t *client, [[maybe_unused]] const char *oauthbearer_config, void *opaque) {
    struct token_refresher *refresher = opaque;
    struct user_properties properties;
    struct error error;
    bool is_refreshed = user_properties_read(refresher->config, &properties, &error) &&
                        refresh_token(client, refresher->config, &properties, &error);
    user_properties_free(&properties);
    if (is_refreshed) {
        uv_mutex_lock(&refresher->mutex);
        error_clear(&refresher->error);
        uv_mutex_unlock(&refresher->mutex);
        return;
    }

    /* The error is stored first, because the next call queues the event that makes the client's owner read it.
     * librdkafka queues that event only when the reason differs from the previous one, so the reason contains a
     * counter. */
    store_failure(refresher, &error);
    char reason[sizeof "token refresh failure 18446744073709551615"];
    snprintf(reason, sizeof reason, "token refresh failure %" PRIu64, ++refresher->failure_count);
    rd_kafka_oauthbearer_set_token_failure(client, reason);
}

static bool validate_endpoint_properties(const struct user_properties *properties, struct error *error) {
    static const char *const required_names[] = {URL_PROPERTY, CLIENT_ID_PROPERTY, CLIENT_SECRET_PROPERTY};
    for (size_t i = 0; i < COUNT_OF(required_names); i++) {
        if (user_properties_find(properties, required_names[i])) continue;
        error_set(error, ERROR_USAGE, "OAUTHBEARER needs %s", required_names[i]);
        return error_set_hint(
            error, "Set the property with -X or --kafka-property-file. For Amazon MSK, use --kafka-auth msk-iam.");
    }
    for (size_t i = 0; i < properties->count; i++) {
        const char *name = properties->items[i].name;
        if (!string_starts_with(name, PROPERTY_PREFIX) || oauthbearer_handles_property(name)) continue;
        error_set(error, ERROR_USAGE, "-X %s would have no effect: tokens are fetched with a client id and secret",
                  name);
        return error_set_hint(error, "Remove %s.", name);
    }
    return true;
}

static bool is_mechanism_selected(const rd_kafka_conf_t *conf) {
    bool uses_sasl = conf_has_value(conf, "security.protocol", "SASL_SSL") ||
                     conf_has_value(conf, "security.protocol", "SASL_PLAINTEXT");
    return uses_sasl && conf_has_value(conf, "sasl.mechanisms", "OAUTHBEARER");
}

/* librdkafka creates the unsecured tokens of a test set-up itself. */
static bool needs_token_refresher(const rd_kafka_conf_t *conf) {
    return is_mechanism_selected(conf) && !conf_has_value(conf, "enable.sasl.oauthbearer.unsecure.jwt", "true");
}

/* Fails when the user's own security.protocol or sasl.mechanism conflicts with OAUTHBEARER. */
static bool select_mechanism(rd_kafka_conf_t *conf, const struct kafka_config *config,
                             const struct user_properties *properties, struct error *error) {
    if (!user_properties_find(properties, "security.protocol"))
        conf_set_unchecked(conf, "security.protocol", "SASL_SSL");
    /* GSSAPI is librdkafka's default. */
    if (conf_has_value(conf, "sasl.mechanisms", "GSSAPI")) conf_set_unchecked(conf, "sasl.mechanisms", "OAUTHBEARER");
    if (is_mechanism_selected(conf)) return true;
    error_set(error, ERROR_USAGE, "%s needs SASL with the mechanism OAUTHBEARER",
              config->auth == KAFKA_AUTH_MSK_IAM ? "--kafka-auth msk-iam" : URL_PROPERTY);
    return error_set_hint(error, "Remove security.protocol and sasl.mechanism.");
}

bool oauthbearer_configure(rd_kafka_conf_t *conf, const struct kafka_config *config, struct user_properties *properties,
                           struct error *error) {
    if (user_properties_require_oauthbearer(properties, config) && !select_mechanism(conf, config, properties, error))
        return false;
    if (!needs_token_refresher(conf)) return true;

    bool is_valid = config->auth == KAFKA_AUTH_MSK_IAM ? resolve_msk_region(config, properties, error) != nullptr
                                                       : validate_endpoint_properties(properties, error);
    if (!is_valid) return false;
    struct extensions extensions;
    return parse_extensions(properties, &extensions, error);
}

struct token_refresher *token_refresher_create(rd_kafka_conf_t *conf, const struct kafka_config *config) {
    if (!needs_token_refresher(conf)) return nullptr;
    struct token_refresher *refresher = memory_allocate(1, sizeof *refresher);
    refresher->config = config;
    uv_mutex_init(&refresher->mutex);
    rd_kafka_conf_set_opaque(conf, refresher);
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, on_token_refresh);
    rd_kafka_conf_enable_sasl_queue(conf, true);
    return refresher;
}

void token_refresher_destroy(struct token_refresher *refresher) {
    if (!refresher) return;
    uv_mutex_destroy(&refresher->mutex);
    free(refresher);
}

bool token_refresher_get_error(struct token_refresher *refresher, struct error *error) {
    if (!refresher) return false;
    uv_mutex_lock(&refresher->mutex);
    bool has_failed = refresher->error.kind != ERROR_NONE;
    if (has_failed) *error = refresher->error;
    uv_mutex_unlock(&refresher->mutex);
    return has_failed;
}
