#include "walrelay/registry/client.h"

#include <assert.h>
#include <jansson.h>
#include <strings.h>

#include "walrelay/base/file.h"
#include "walrelay/net/http_client.h"

#define URL_HINT "Check --schema-registry. Apicurio's URL ends in /apis/ccompat/v7, or v6."
#define SECRET_FILE_HINT "The file must contain a token, or USER:PASSWORD, on one line."

constexpr uint64_t REQUEST_TIMEOUT_MS = 5'000;
constexpr size_t MAX_RESPONSE_BYTES = 8 << 20;
constexpr size_t MAX_REFERENCES = 200;

/* The state of one call of registry_fetch_schema, shared by the requests for the schema and for its references. */
struct fetch_context {
    const struct registry_config *config;
    struct http_request request; /* only its URL changes between requests */
    const char *headers[3];      /* Accept, optionally Authorization, and nullptr */
    struct arena arena;
    struct string_list requested_urls; /* detects shared and cyclic references */
    struct fetched_schema *schema;
};

static bool has_http_scheme(const char *url) {
    return strncasecmp(url, "http://", strlen("http://")) == 0 || strncasecmp(url, "https://", strlen("https://")) == 0;
}

bool registry_config_validate(const struct registry_config *config, struct error *error) {
    if (!config->url) return true;
    if (!has_http_scheme(config->url) || strpbrk(config->url, ", ?#")) {
        /* The message omits the URL, which may contain a password. */
        error_set(error, ERROR_USAGE, "--schema-registry is not one http:// or https:// URL");
        return error_set_hint(error,
                              "Write https://HOST:PORT, with any of , ? # and spaces in a password percent-encoded.");
    }
    if (config->login_file && config->token_file) {
        error_set(error, ERROR_USAGE, "--registry-login-file and --registry-token-file are mutually exclusive");
        return error_set_hint(error, "Set only one of the two options.");
    }
    return true;
}

/* Reads the bearer token or the basic credentials, if there are any, into the request. */
static bool set_authentication(struct fetch_context *context, struct error *error) {
    const struct registry_config *config = context->config;
    const char *path = config->token_file ? config->token_file : config->login_file;
    const char *secret = path ? file_read_secret(&context->arena, path, error) : config->credentials;
    if (path && !secret) {
        /* An operator can fix the file while the relay runs, so this is not an ERROR_USAGE. */
        error->kind = ERROR_ACTION_REQUIRED;
        return error_set_hint(error, SECRET_FILE_HINT);
    }
    if (!secret) return true;
    if (strpbrk(secret, "\r\n")) {
        error_set(error, ERROR_ACTION_REQUIRED, "%s has more than one line", path ? path : "the USER:PASSWORD value");
        return error_set_hint(error, SECRET_FILE_HINT);
    }

    if (config->token_file) {
        context->headers[1] = arena_printf(&context->arena, "Authorization: Bearer %s", secret);
        return true;
    }
    size_t user_length = strcspn(secret, ":");
    context->request.user = arena_copy(&context->arena, (struct slice){.ptr = secret, .len = user_length}).ptr;
    context->request.password = secret[user_length] == ':' ? secret + user_length + 1 : "";
    return true;
}

static const char *format_version_url(struct fetch_context *context, const char *subject, json_int_t version) {
    const char *base_url = context->config->url;
    size_t base_length = strlen(base_url);
    while (base_url[base_length - 1] == '/') base_length--;

    /* A parameter without a name is "=" followed by the percent-encoded value. */
    struct buffer parameter = {};
    http_append_parameter(&parameter, "", subject);
    const char *encoded_subject = parameter.data + strlen("=");
    const char *version_text =
        version == SCHEMA_VERSION_LATEST ? "latest" : arena_printf(&context->arena, "%lld", version);
    const char *url = arena_printf(&context->arena, "%.*s/subjects/%s/versions/%s", (int)base_length, base_url,
                                   encoded_subject, version_text);
    buffer_free(&parameter);
    return url;
}

static bool reject_response_body(struct error *error) {
    error_set(error, ERROR_ACTION_REQUIRED, "the response is not a schema");
    return error_set_hint(error, URL_HINT);
}

/* The message omits the response body, because that of a proxy may quote the request and its credentials. */
static bool set_status_error(long status, const json_t *body, json_int_t version, struct error *error) {
    /* A 404 without the registry's error_code comes from a wrong base URL. */
    if (status == HTTP_NOT_FOUND && json_object_get(body, "error_code")) {
        if (version == SCHEMA_VERSION_LATEST)
            error_set(error, ERROR_ACTION_REQUIRED, "the subject is not registered");
        else
            error_set(error, ERROR_ACTION_REQUIRED, "the subject has no version %lld", version);
        return error_set_hint(error, "Register the schema, or correct --subject.");
    }
    enum error_kind kind = http_status_is_transient(status) ? ERROR_TRANSIENT : ERROR_ACTION_REQUIRED;
    error_set(error, kind, "the response is HTTP %ld", status);
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        return error_set_hint(
            error,
            "Correct --registry-login-file or --registry-token-file, or grant that user read access to the subject.");
    return error_set_hint(error, URL_HINT);
}

static bool check_schema_type(const struct registry_config *config, const json_t *body, struct error *error) {
    const char *actual_type = json_string_value(json_object_get(body, "schemaType"));
    const char *expected_type = config->schema_format == SCHEMA_FORMAT_AVRO ? "AVRO" : "PROTOBUF";
    /* Some registries omit schemaType for every type. A wrong type then fails when the schema is parsed. */
    if (!actual_type || strcasecmp(actual_type, expected_type) == 0) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "the schema type is %.20s, not %s", actual_type, expected_type);
    return error_set_hint(error, "Correct --value-format or --subject.");
}

static bool fetch_version(struct fetch_context *context, const char *subject, json_int_t version, struct error *error);

static bool fetch_references(struct fetch_context *context, const json_t *references, struct error *error) {
    /* Protobuf needs only the index of a message, which does not depend on the imported files. */
    if (context->config->schema_format != SCHEMA_FORMAT_AVRO) return true;
    for (size_t i = 0; i < json_array_size(references); i++) {
        const json_t *reference = json_array_get(references, i);
        const char *subject = json_string_value(json_object_get(reference, "subject"));
        json_int_t version = json_integer_value(json_object_get(reference, "version"));
        if (!subject) return reject_response_body(error);
        if (!fetch_version(context, subject, version > 0 ? version : SCHEMA_VERSION_LATEST, error))
            return error_add_context(error, "referenced subject \"%s\"", subject);
    }
    return true;
}

/* Adds the schema in `body` after its references, so the id and version that remain are those of the requested schema.
 */
static bool add_schema(struct fetch_context *context, const json_t *body, struct error *error) {
    const char *definition = json_string_value(json_object_get(body, "schema"));
    const json_t *id = json_object_get(body, "id");
    bool has_valid_id = json_is_integer(id) && json_integer_value(id) >= 0 && json_integer_value(id) <= INT32_MAX;
    if (!definition || !has_valid_id) return reject_response_body(error);
    if (!check_schema_type(context->config, body, error)) return false;
    if (!fetch_references(context, json_object_get(body, "references"), error)) return false;

    string_list_add(&context->schema->definitions, slice_from_string(definition));
    context->schema->id = (uint32_t)json_integer_value(id);
    context->schema->version = (uint32_t)json_integer_value(json_object_get(body, "version"));
    return true;
}

static bool is_already_requested(const struct fetch_context *context, const char *url) {
    for (size_t i = 0; i < context->requested_urls.count; i++)
        if (strcmp(context->requested_urls.items[i], url) == 0) return true;
    return false;
}

static bool fetch_version(struct fetch_context *context, const char *subject, json_int_t version, struct error *error) {
    const char *url = format_version_url(context, subject, version);
    if (is_already_requested(context, url)) return true;
    if (context->requested_urls.count > MAX_REFERENCES)
        return error_set(error, ERROR_ACTION_REQUIRED, "there are more than %zu references", MAX_REFERENCES);
    string_list_add(&context->requested_urls, slice_from_string(url));

    context->request.url = url;
    struct http_response response;
    if (!http_fetch(&context->request, &response, error)) {
        if (error_requires_action(error))
            return error_set_hint(
                error, "Correct --schema-registry, --registry-ca, --registry-certificate or --registry-key.");
        return error_set_hint(error, "Check that the registry is running, and --schema-registry.");
    }

    json_t *body = json_loadb(buffer_get_string(&response.body), response.body.len, 0, nullptr);
    bool is_added = response.status == HTTP_OK ? add_schema(context, body, error)
                                               : set_status_error(response.status, body, version, error);
    json_decref(body);
    buffer_free(&response.body);
    return is_added;
}

bool registry_fetch_schema(const struct registry_config *config, const char *subject, uint32_t version,
                           const struct cancel_token *cancel_token, struct fetched_schema *schema,
                           struct error *error) {
    assert(config->url && config->schema_format != SCHEMA_FORMAT_NONE);
    struct fetch_context context = {
        .config = config,
        .headers = {"Accept: application/vnd.schemaregistry.v1+json, application/json"},
        .schema = schema,
    };
    context.request = (struct http_request){
        .headers = context.headers,
        .ca_file = config->ca_file,
        .certificate_file = config->certificate_file,
        .key_file = config->key_file,
        .timeout_ms = REQUEST_TIMEOUT_MS,
        .max_response_bytes = MAX_RESPONSE_BYTES,
        .cancel_token = cancel_token,
    };
    bool is_fetched = set_authentication(&context, error) && fetch_version(&context, subject, version, error);
    string_list_free(&context.requested_urls);
    arena_free(&context.arena);
    return is_fetched;
}
