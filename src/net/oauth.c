#include "walrelay/net/oauth.h"

#include <jansson.h>

#include "token_endpoint.h"
#include "walrelay/base/strings.h"

constexpr time_t DEFAULT_TOKEN_TTL_SECONDS = 60;
constexpr uint64_t MAX_TOKEN_TTL_SECONDS = 86'400;

/* `expires_in` is optional, and some providers send the number as a string. */
static time_t parse_token_ttl(const json_t *expires_in) {
    uint64_t seconds = 0;
    if (json_is_string(expires_in)) {
        if (!slice_parse_u64(slice_from_string(json_string_value(expires_in)), &seconds)) seconds = 0;
    } else if (json_integer_value(expires_in) > 0) {
        seconds = (uint64_t)json_integer_value(expires_in);
    }
    return seconds ? (time_t)min_u64(seconds, MAX_TOKEN_TTL_SECONDS) : DEFAULT_TOKEN_TTL_SECONDS;
}

bool oauth_fetch_token(struct arena *arena, const struct oauth_client *client, const struct cancel_token *cancel_token,
                       struct bearer_token *token, struct error *error) {
    struct buffer form = {};
    http_append_parameter(&form, "grant_type", "client_credentials");
    if (client->scope) http_append_parameter(&form, "scope", client->scope);
    struct http_request request = {
        .url = client->token_url,
        .headers = STRING_ARRAY("Accept: application/json"),
        .body = buffer_get_slice(&form),
        .user = client->client_id,
        .password = client->client_secret,
        .ca_file = client->ca_file,
        .cancel_token = cancel_token,
    };
    const char *body;
    bool is_granted = token_endpoint_send_request(arena, "the OAuth token endpoint", request, &body, error);
    buffer_free(&form);

    json_t *response = json_loads(body, 0, nullptr);
    *token = (struct bearer_token){
        .value = arena_copy_string(arena, json_string_value(json_object_get(response, "access_token"))),
        .expires_at = time(nullptr) + parse_token_ttl(json_object_get(response, "expires_in")),
    };
    if (!is_granted) token_endpoint_append_error_code(json_string_value(json_object_get(response, "error")), error);
    json_decref(response);

    if (!is_granted) return false;
    if (!token->value || !*token->value)
        return error_set(error, ERROR_ACTION_REQUIRED, "the OAuth token endpoint returned no access_token");
    return true;
}
