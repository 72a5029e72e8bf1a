/* A blocking HTTP and HTTPS client on libcurl: one connection for each request, and no redirects. Any thread but an
 * event loop's. */
#pragma once

#include "walrelay/async/cancel_token.h"
#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/net/http_status.h"

/* Only `url` is required. Everything is borrowed for the duration of the call. */
struct http_request {
    const char *url;
    const char *method;         /* nullptr: POST when there is a body, otherwise GET */
    const char *const *headers; /* "Name: value" strings, nullptr-terminated */
    struct slice body;          /* sent as a URL-encoded form, unless `headers` has a Content-Type */
    const char *user;           /* for basic authentication */
    const char *password;
    const char *ca_file;          /* nullptr: the system's CA certificates */
    const char *certificate_file; /* the client certificate */
    const char *key_file;
    bool should_bypass_proxy;                /* ignore http_proxy and the related variables */
    uint64_t timeout_ms;                     /* for the whole request; 0: 10 s */
    size_t max_response_bytes;               /* 0: 1 MB */
    const struct cancel_token *cancel_token; /* may be nullptr */
};

struct http_response {
    long status;
    struct buffer body;
};

/* Returns true when a response arrived, whatever its status; the caller then frees `response->body`. A failure has no
 * hint and does not quote the URL, which may contain a password. It is ERROR_ACTION_REQUIRED for an invalid URL or
 * certificate and for an oversized response, and otherwise ERROR_TRANSIENT. */
[[nodiscard]] bool http_fetch(const struct http_request *request, struct http_response *response, struct error *error);
/* Appends "name=value" to `query`, after "&" unless `query` is empty. Percent-encodes `value` except A-Za-z0-9-._~. */
void http_append_parameter(struct buffer *query, const char *name, const char *value);
