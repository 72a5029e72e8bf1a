#include "walrelay/api/api_server.h"

#include <stdlib.h>

#include "walrelay/async/clock.h"
#include "walrelay/base/log.h"
#include "walrelay/metrics/prometheus.h"
#include "walrelay/net/http_server.h"

#define JSON_CONTENT_TYPE "application/json"
/* The status page has its script and styles inline, and requests only this server's routes. */
#define CONTENT_SECURITY_POLICY                                                                                        \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"

static const unsigned char status_page_html[] = {
#embed "status_page.html"
};

struct api_server {
    struct http_server *http_server;
    struct collector *collector;
};

struct route {
    const char *path;
    void (*handle_request)(struct collector *collector, struct http_server_response *response);
};

static void serve_status_page([[maybe_unused]] struct collector *collector, struct http_server_response *response) {
    response->content_type = "text/html; charset=utf-8";
    buffer_append(&response->body,
                  (struct slice){.ptr = (const char *)status_page_html, .len = sizeof status_page_html});
}

static void serve_status(struct collector *collector, struct http_server_response *response) {
    struct health health = collector_get_health(collector);
    response->content_type = JSON_CONTENT_TYPE;
    health_append_json(&health, &response->body);
}

static void serve_history(struct collector *collector, struct http_server_response *response) {
    response->content_type = JSON_CONTENT_TYPE;
    history_append_json(collector_get_history(collector), clock_get_monotonic_us(), &response->body);
}

static void serve_metrics(struct collector *collector, struct http_server_response *response) {
    struct health health = collector_get_health(collector);
    response->content_type = PROMETHEUS_CONTENT_TYPE;
    prometheus_append_metrics(&health, &response->body);
}

static void serve_liveness([[maybe_unused]] struct collector *collector, struct http_server_response *response) {
    buffer_append_string(&response->body, "alive\n");
}

static void serve_readiness(struct collector *collector, struct http_server_response *response) {
    struct health health = collector_get_health(collector);
    response->status = health_is_ready(&health) ? HTTP_OK : HTTP_UNAVAILABLE;
    health_append_summary(&health, &response->body);
}

static const struct route routes[] = {
    {.path = "/", .handle_request = serve_status_page},    {.path = "/status", .handle_request = serve_status},
    {.path = "/history", .handle_request = serve_history}, {.path = "/metrics", .handle_request = serve_metrics},
    {.path = "/livez", .handle_request = serve_liveness},  {.path = "/readyz", .handle_request = serve_readiness},
};

static void route_request(void *context, const char *path, struct http_server_response *response) {
    const struct api_server *server = context;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (strcmp(path, routes[i].path) != 0) continue;
        routes[i].handle_request(server->collector, response);
        return;
    }
    response->status = HTTP_NOT_FOUND;
    buffer_append_string(&response->body, "Try /, /status, /metrics, /livez or /readyz.\n");
}

struct api_server *api_server_create(uv_loop_t *loop, const char *address, struct collector *collector,
                                     struct error *error) {
    struct api_server *server = memory_allocate(1, sizeof *server);
    struct http_server_config config = {
        .address = address,
        .address_flag = "--http",
        .content_security_policy = CONTENT_SECURITY_POLICY,
        .handle_request = route_request,
        .context = server,
    };
    server->collector = collector;
    server->http_server = http_server_create(loop, &config, error);
    if (!server->http_server) {
        free(server);
        return nullptr;
    }
    log_message(LOG_LEVEL_INFO, "serving HTTP on %s", address);
    return server;
}

void api_server_close(struct api_server *server) {
    if (!server) return;
    http_server_close(server->http_server);
    free(server);
}
