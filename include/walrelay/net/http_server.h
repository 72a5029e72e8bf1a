/* A read-only HTTP server on a libuv loop; the caller supplies the routes. Because it runs on the loop, a response
 * proves that the loop is alive. It never blocks on a client: a connection carries one request and is closed after a
 * few seconds, and when too many are open the oldest is closed. Loop thread only. */
#pragma once

#include <uv.h>

#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/net/http_status.h"

struct http_server;

/* The handler receives an empty text/plain response with status 200. The server frees `body`. */
struct http_server_response {
    unsigned status;
    const char *content_type;
    struct buffer body;
};

/* Copied by http_server_create; the strings must outlive the server. */
struct http_server_config {
    const char *address;                 /* in a form that http_server_parse_address accepts */
    const char *address_flag;            /* the flag that gave `address`, such as "--http", for error messages */
    const char *content_security_policy; /* sent with every response, unless it is nullptr */
    /* Called for each GET and HEAD request. Other methods get status 405. */
    void (*handle_request)(void *context, const char *path, struct http_server_response *response);
    void *context;
};

/* Splits "HOST:PORT", "[IPV6]:PORT" or ":PORT" (every IPv4 address; `host` is empty). The parts borrow `address`. */
[[nodiscard]] bool http_server_parse_address(const char *address, struct slice *host, const char **port);
/* Starts listening. Blocks while a host name is resolved. Returns nullptr with ERROR_USAGE on failure. */
[[nodiscard]] struct http_server *http_server_create(uv_loop_t *loop, const struct http_server_config *config,
                                                     struct error *error);
/* Closes every connection and the server's handles; accepts nullptr. The handler is not called again, and the memory is
 * freed in the loop's next iteration. Must not be called from the handler. */
void http_server_close(struct http_server *server);
