#include "walrelay/net/aws_credentials.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <jansson.h>
#include <pthread.h>

#include "token_endpoint.h"
#include "walrelay/base/file.h"
#include "walrelay/base/strings.h"

#define ECS_AGENT_HOST "169.254.170.2"
#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

constexpr time_t CACHE_TTL_SECONDS = 60;

struct aws_credentials_cache {
    pthread_mutex_t mutex;
    struct aws_credentials credentials;
    time_t valid_until;
};

/* The inputs of one attempt to obtain credentials. */
struct credentials_request {
    struct arena *arena;
    char *const *environment;
    const char *region;
    const struct cancel_token *cancel_token;
};

/* Credentials as received from a source, before validation. Any field may be nullptr. */
struct raw_credentials {
    const char *access_key_id;
    const char *secret_access_key;
    const char *session_token;
    const char *expiration;
};

/* Returns the trimmed value of the variable, or nullptr when it is unset or empty. */
static const char *get_variable(struct arena *arena, char *const *environment, const char *name) {
    struct slice value = slice_trim(slice_from_string(environment_find_variable(environment, name)));
    return value.len ? arena_copy(arena, value).ptr : nullptr;
}

static const char *get_request_variable(const struct credentials_request *request, const char *name) {
    return get_variable(request->arena, request->environment, name);
}

/* The region is the last label before ".amazonaws.com" for MSK (x.kafka.eu-west-1) and the second to last for RDS
 * (x.eu-west-1.rds). It contains a hyphen and ends with a digit. */
static const char *find_region_in_host(struct arena *arena, const char *host) {
    const char *label_end = host ? strstr(host, ".amazonaws.com") : nullptr;
    for (int i = 0; label_end && i < 2; i++) {
        const char *dot = memrchr(host, '.', (size_t)(label_end - host));
        if (dot && isdigit((unsigned char)label_end[-1]) && memchr(dot, '-', (size_t)(label_end - dot)))
            return arena_copy(arena, slice_from_range(dot + 1, label_end)).ptr;
        label_end = dot;
    }
    return nullptr;
}

const char *aws_resolve_region(struct arena *arena, const char *explicit_region, const char *host,
                               char *const *environment, struct error *error) {
    const char *region = explicit_region ? explicit_region : find_region_in_host(arena, host);
    if (!region) region = get_variable(arena, environment, "AWS_REGION");
    if (!region) region = get_variable(arena, environment, "AWS_DEFAULT_REGION");
    if (region && !region[strspn(region, REGION_CHARACTERS)]) return region;

    if (region)
        error_set(error, ERROR_USAGE, "\"%s\" is not the name of an AWS region", region);
    else
        error_set(error, ERROR_USAGE, "the AWS region is in neither the host name nor AWS_REGION");
    error_set_hint(error, "Pass --aws-region, such as eu-west-1.");
    return nullptr;
}

const char *aws_get_sts_url(struct arena *arena, const char *region, char *const *environment) {
    const char *url = get_variable(arena, environment, "AWS_ENDPOINT_URL_STS");
    if (!url) url = get_variable(arena, environment, "AWS_ENDPOINT_URL");
    if (url) return url;
    const char *domain_suffix = string_starts_with(region, "cn-") ? ".cn" : "";
    return arena_printf(arena, "https://sts.%s.amazonaws.com%s/", region, domain_suffix);
}

/* The hosts from which AWS's SDKs accept credentials without TLS: loopback, and the agents of ECS and EKS. */
static bool is_local_host(const char *host) {
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return true;
    return string_is_one_of(host,
                            STRING_ARRAY("localhost", "[::1]", ECS_AGENT_HOST, "169.254.170.23", "[fd00:ec2::23]"));
}

static bool is_local_url(const char *url) {
    CURLU *parsed_url = curl_url();
    char *host = nullptr;
    bool has_host = curl_url_set(parsed_url, CURLUPART_URL, url, 0) == CURLUE_OK &&
                    curl_url_get(parsed_url, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    bool is_local = has_host && is_local_host(host);
    curl_free(host);
    curl_url_cleanup(parsed_url);
    return is_local;
}

const char *aws_get_container_url(struct arena *arena, char *const *environment, struct error *error) {
    const char *path = get_variable(arena, environment, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    if (path) return arena_printf(arena, "http://" ECS_AGENT_HOST "/%s", *path == '/' ? path + 1 : path);

    const char *url = get_variable(arena, environment, "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!url) {
        error_set(error, ERROR_ACTION_REQUIRED, "there are no AWS credentials");
        error_set_hint(error, "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the pod or task an IAM role. "
                              "Profiles and EC2 instance roles are not read.");
        return nullptr;
    }
    if (!string_starts_with(url, "https://") && !is_local_url(url)) {
        error_set(error, ERROR_ACTION_REQUIRED,
                  "AWS_CONTAINER_CREDENTIALS_FULL_URI names a remote host without https://");
        error_set_hint(error, "Use https://, a loopback address, or the address that ECS or EKS sets.");
        return nullptr;
    }
    return url;
}

/* Returns false when `text` does not fit. nullptr is copied as an empty string. */
static bool copy_field(char *field, size_t field_size, const char *text) {
    return (size_t)snprintf(field, field_size, "%s", text ? text : "") < field_size;
}

static bool store_credentials(struct raw_credentials raw, const char *source_name, struct aws_credentials *credentials,
                              struct error *error) {
    struct tm utc = {};
    bool has_expiration = raw.expiration && strptime(raw.expiration, "%Y-%m-%dT%H:%M:%S", &utc);
    credentials->expires_at = has_expiration ? timegm(&utc) : 0;
    bool is_complete =
        copy_field(credentials->access_key_id, sizeof credentials->access_key_id, raw.access_key_id) &&
        copy_field(credentials->secret_access_key, sizeof credentials->secret_access_key, raw.secret_access_key) &&
        copy_field(credentials->session_token, sizeof credentials->session_token, raw.session_token);
    if (is_complete && *credentials->access_key_id && *credentials->secret_access_key) return true;
    error_set(error, ERROR_ACTION_REQUIRED, "%s has no usable pair of AWS access key and secret key", source_name);
    return error_set_hint(error, "Correct the AWS_* variables.");
}

/* Returns the text of the first element `name`, or nullptr. The values that STS returns are base64, dates and error
 * codes, so they contain no XML escapes. */
static const char *find_xml_element(struct arena *arena, const char *xml, const char *name) {
    const char *start_tag = arena_printf(arena, "<%s>", name);
    const char *element = strstr(xml, start_tag);
    if (!element) return nullptr;
    const char *text = element + strlen(start_tag);
    return arena_copy(arena, slice_trim((struct slice){.ptr = text, .len = strcspn(text, "<")})).ptr;
}

/* Adds the error code of the response `xml` and a hint to `error`. Returns false. */
static bool add_sts_error_details(struct arena *arena, const char *xml, struct error *error) {
    const char *code = find_xml_element(arena, xml, "Code");
    token_endpoint_append_error_code(code, error);
    /* STS sends these codes with a client error status, although they are transient. */
    if (code && string_is_one_of(code, STRING_ARRAY("Throttling", "IDPCommunicationError")))
        error->kind = ERROR_TRANSIENT;
    if (error_requires_action(error))
        return error_set_hint(error, "Check AWS_ROLE_ARN, and that the role's trust policy allows this identity.");
    return error_set_hint(error, "Check that this machine can reach STS in its region.");
}

static bool fetch_web_identity_credentials(const struct credentials_request *request, const char *token_path,
                                           struct aws_credentials *credentials, struct error *error) {
    struct arena *arena = request->arena;
    const char *role_arn = get_request_variable(request, "AWS_ROLE_ARN");
    if (!role_arn) {
        error_set(error, ERROR_ACTION_REQUIRED, "AWS_WEB_IDENTITY_TOKEN_FILE is set without AWS_ROLE_ARN");
        return error_set_hint(error, "Set AWS_ROLE_ARN to the role to assume.");
    }
    const char *token = file_read_secret(arena, token_path, error);
    if (!token) return error_add_context(error, "AWS_WEB_IDENTITY_TOKEN_FILE");

    const char *session_name = get_request_variable(request, "AWS_ROLE_SESSION_NAME");
    struct buffer form = {};
    buffer_append_string(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
    http_append_parameter(&form, "RoleArn", role_arn);
    http_append_parameter(&form, "RoleSessionName", session_name ? session_name : "walrelay");
    http_append_parameter(&form, "WebIdentityToken", token);
    struct http_request http_request = {
        .url = aws_get_sts_url(arena, request->region, request->environment),
        .body = slice_from_string(arena_move_buffer(arena, &form)),
        .ca_file = get_request_variable(request, "AWS_CA_BUNDLE"),
        .cancel_token = request->cancel_token,
    };
    const char *xml;
    if (!token_endpoint_send_request(arena, "AWS STS", http_request, &xml, error))
        return add_sts_error_details(arena, xml, error);

    struct raw_credentials raw = {
        .access_key_id = find_xml_element(arena, xml, "AccessKeyId"),
        .secret_access_key = find_xml_element(arena, xml, "SecretAccessKey"),
        .session_token = find_xml_element(arena, xml, "SessionToken"),
        .expiration = find_xml_element(arena, xml, "Expiration"),
    };
    return store_credentials(raw, "the response of AWS STS", credentials, error);
}

/* Sets `*header` to the Authorization header for the container endpoint, or to nullptr when no token is configured. */
static bool get_container_authorization(const struct credentials_request *request, const char **header,
                                        struct error *error) {
    *header = nullptr;
    const char *token = get_request_variable(request, "AWS_CONTAINER_AUTHORIZATION_TOKEN");
    const char *token_path = get_request_variable(request, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (token_path) {
        token = file_read_secret(request->arena, token_path, error);
        if (!token) return error_add_context(error, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    }
    if (!token) return true;
    if (strpbrk(token, "\r\n")) {
        error_set(error, ERROR_ACTION_REQUIRED, "the container's AWS authorization token contains a line break");
        return error_set_hint(error, "Correct AWS_CONTAINER_AUTHORIZATION_TOKEN or its file.");
    }
    *header = arena_printf(request->arena, "Authorization: %s", token);
    return true;
}

static const char *get_json_string(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static bool fetch_container_credentials(const struct credentials_request *request, struct aws_credentials *credentials,
                                        struct error *error) {
    const char *url = aws_get_container_url(request->arena, request->environment, error);
    if (!url) return false;
    const char *authorization;
    if (!get_container_authorization(request, &authorization, error)) return false;

    struct http_request http_request = {
        .url = url,
        .headers = STRING_ARRAY(authorization),
        .ca_file = get_request_variable(request, "AWS_CA_BUNDLE"),
        .should_bypass_proxy = true,
        .cancel_token = request->cancel_token,
    };
    const char *body;
    if (!token_endpoint_send_request(request->arena, "the container's AWS credential endpoint", http_request, &body,
                                     error))
        return error_set_hint(error, "Check the role of the pod or task, and the AWS_CONTAINER_* variables.");

    json_t *response = json_loads(body, 0, nullptr);
    struct raw_credentials raw = {
        .access_key_id = get_json_string(response, "AccessKeyId"),
        .secret_access_key = get_json_string(response, "SecretAccessKey"),
        .session_token = get_json_string(response, "Token"),
        .expiration = get_json_string(response, "Expiration"),
    };
    bool is_stored = store_credentials(raw, "the response of the container's credential endpoint", credentials, error);
    json_decref(response);
    return is_stored;
}

static bool fetch_credentials(const struct credentials_request *request, struct aws_credentials *credentials,
                              struct error *error) {
    struct raw_credentials from_environment = {
        .access_key_id = get_request_variable(request, "AWS_ACCESS_KEY_ID"),
        .secret_access_key = get_request_variable(request, "AWS_SECRET_ACCESS_KEY"),
        .session_token = get_request_variable(request, "AWS_SESSION_TOKEN"),
    };
    if (from_environment.access_key_id)
        return store_credentials(from_environment, "the environment", credentials, error);
    const char *token_path = get_request_variable(request, "AWS_WEB_IDENTITY_TOKEN_FILE");
    if (token_path) return fetch_web_identity_credentials(request, token_path, credentials, error);
    return fetch_container_credentials(request, credentials, error);
}

static void release_cache(void *resource) {
    struct aws_credentials_cache *cache = resource;
    pthread_mutex_destroy(&cache->mutex);
}

struct aws_credentials_cache *aws_credentials_cache_create(struct arena *arena) {
    struct aws_credentials_cache *cache = ARENA_NEW(arena, struct aws_credentials_cache, 1);
    pthread_mutex_init(&cache->mutex, nullptr);
    arena_defer(arena, release_cache, cache);
    return cache;
}

/* Returns false when the cached credentials are too old, or expire within the cache's TTL. */
static bool read_cache(struct aws_credentials_cache *cache, time_t now, struct aws_credentials *credentials) {
    pthread_mutex_lock(&cache->mutex);
    bool is_fresh = now < cache->valid_until && now + CACHE_TTL_SECONDS < cache->credentials.expires_at;
    if (is_fresh) *credentials = cache->credentials;
    pthread_mutex_unlock(&cache->mutex);
    return is_fresh;
}

static void write_cache(struct aws_credentials_cache *cache, time_t now, const struct aws_credentials *credentials) {
    pthread_mutex_lock(&cache->mutex);
    cache->credentials = *credentials;
    cache->valid_until = now + CACHE_TTL_SECONDS;
    pthread_mutex_unlock(&cache->mutex);
}

bool aws_credentials_get(struct aws_credentials_cache *cache, const char *region, char *const *environment,
                         const struct cancel_token *cancel_token, struct aws_credentials *credentials,
                         struct error *error) {
    time_t now = time(nullptr);
    if (cache && read_cache(cache, now, credentials)) return true;

    struct arena arena = {};
    struct credentials_request request = {
        .arena = &arena, .environment = environment, .region = region, .cancel_token = cancel_token};
    bool is_fetched = fetch_credentials(&request, credentials, error);
    arena_free(&arena);
    if (is_fetched && cache) write_cache(cache, now, credentials);
    return is_fetched;
}
