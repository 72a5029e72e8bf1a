#include "debezium_registry.h"

static void read_url(struct option_overrides *overrides, struct property_scope scope) {
    const char *url = option_overrides_is_set(overrides, "schema-registry")
                          ? property_get_string(scope, "schema.registry.url")
                          : property_get_required_string(scope, "schema.registry.url");
    option_overrides_set_from_file(overrides, scope, "schema-registry", url);
}

static void read_basic_auth(struct property_scope scope, struct registry_config *config) {
    enum { CREDENTIALS_FROM_URL, CREDENTIALS_FROM_USER_INFO };
    if (property_get_choice(scope, "basic.auth.credentials.source", STRING_ARRAY("URL", "USER_INFO")) ==
        CREDENTIALS_FROM_URL)
        return;
    const char *prefixed_key = "schema.registry.basic.auth.user.info";
    config->credentials = property_get_required_string(
        scope, property_has_value(scope, prefixed_key) ? prefixed_key : "basic.auth.user.info");
}

/* Rejects a `key` that has a value, unless `flag_value`, the value of the flag that replaces it, is set. */
static void require_flag_instead(struct property_scope scope, const char *key, const char *flag_value,
                                 const char *hint) {
    if (property_get_string(scope, key) && !flag_value) property_reject(scope, key, hint, "is not read from this file");
}

void debezium_read_registry(struct debezium_reader *reader, struct property_scope scope) {
    struct registry_config *config = &reader->config->registry;
    read_url(reader->overrides, scope);
    read_basic_auth(scope, config);
    property_get_choice(scope, "bearer.auth.credentials.source", STRING_ARRAY("STATIC_TOKEN"));
    require_flag_instead(scope, "bearer.auth.token", config->token_file,
                         "Put the token in a file, and pass --registry-token-file.");
    require_flag_instead(scope, "schema.registry.ssl.truststore.location", config->ca_file,
                         "Pass its certificates as PEM, with --registry-ca.");
    require_flag_instead(scope, "schema.registry.ssl.keystore.location", config->certificate_file,
                         "Pass --registry-certificate and --registry-key, as PEM.");
}
