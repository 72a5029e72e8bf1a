#include "token_endpoint.h"

#define ERROR_CODE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

/* Destroying a Kafka client waits for its token request, so this timeout also bounds the time to shut down. */
constexpr uint64_t REQUEST_TIMEOUT_MS = 5'000;
constexpr size_t MAX_ERROR_CODE_LENGTH = 40;

bool token_endpoint_send_request(struct arena *arena, const char *service_name, struct http_request request,
                                 const char **body, struct error *error) {
    *body = "";
    request.timeout_ms = REQUEST_TIMEOUT_MS;
    struct http_response response;
    if (!http_fetch(&request, &response, error)) return error_add_context(error, "request to %s failed", service_name);
    *body = arena_copy(arena, buffer_get_slice(&response.body)).ptr;
    buffer_free(&response.body);
    if (response.status == HTTP_OK) return true;
    enum error_kind kind = http_status_is_transient(response.status) ? ERROR_TRANSIENT : ERROR_ACTION_REQUIRED;
    return error_set(error, kind, "%s responded with status %ld", service_name, response.status);
}

void token_endpoint_append_error_code(const char *code, struct error *error) {
    size_t length = code ? strlen(code) : 0;
    if (length == 0 || length > MAX_ERROR_CODE_LENGTH || strspn(code, ERROR_CODE_CHARACTERS) != length) return;
    error_set_message(error, "%s (%s)", error->message, code);
}
