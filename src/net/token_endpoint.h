/* Requests to a service that issues credentials: AWS STS, a container's credentials endpoint or an OAuth token
 * endpoint. Blocks; any thread but an event loop's. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/net/http_client.h"

/* Sends `request` with a short timeout, and succeeds on status 200. Always sets `*body`, in `arena`, because an error
 * response may carry a code. A failure names `service_name` and has no hint: it is ERROR_ACTION_REQUIRED when the
 * request was rejected, and ERROR_TRANSIENT when the service is unreachable or overloaded. */
[[nodiscard]] bool token_endpoint_send_request(struct arena *arena, const char *service_name,
                                               struct http_request request, const char **body, struct error *error);
/* Appends the service's error `code`, which may be nullptr, to the message if it is a single short word. A service's
 * free text is never shown, because it may repeat a secret. */
void token_endpoint_append_error_code(const char *code, struct error *error);
