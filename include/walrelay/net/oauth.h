/* The client credentials grant of OAuth 2.0. Blocks; any thread but an event loop's. */
#pragma once

#include <time.h>

#include "walrelay/async/cancel_token.h"
#include "walrelay/base/arena.h"
#include "walrelay/base/error.h"

struct oauth_client {
    const char *token_url;
    const char *client_id;
    const char *client_secret;
    const char *scope;   /* may be nullptr */
    const char *ca_file; /* nullptr: the system's CA certificates */
};

struct bearer_token {
    const char *value;
    time_t expires_at;
};

/* Requests a token, whose value belongs to `arena`. `cancel_token` may be nullptr. A failure has no hint; it is
 * ERROR_ACTION_REQUIRED when the endpoint rejects the request, and ERROR_TRANSIENT when it is unavailable. */
[[nodiscard]] bool oauth_fetch_token(struct arena *arena, const struct oauth_client *client,
                                     const struct cancel_token *cancel_token, struct bearer_token *token,
                                     struct error *error);
