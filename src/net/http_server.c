#include "walrelay/net/http_server.h"

#include <assert.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "walrelay/base/strings.h"

#define ADDRESS_HINT "Write 127.0.0.1:8080 for this machine only, or 0.0.0.0:8080 or [::]:8080 for every address."

constexpr size_t MAX_OPEN_CONNECTIONS = 32;
/* libmicrohttpd's own limit also counts the connections that were shut down and that it has not closed yet. */
constexpr unsigned DAEMON_CONNECTION_LIMIT = 2 * MAX_OPEN_CONNECTIONS;
constexpr uint64_t CONNECTION_TTL_MS = 5'000;
constexpr size_t CONNECTION_MEMORY_BYTES = 32 << 10; /* also bounds the size of a request's headers */
constexpr uint64_t EXPIRY_CHECK_INTERVAL_MS = 250;

struct open_connection {
    int socket;
    uint64_t accepted_ms;
};

struct http_server {
    struct http_server_config config;
    struct MHD_Daemon *daemon;
    uv_poll_t daemon_poll; /* watches the daemon's epoll descriptor */
    uv_timer_t timer;
    int open_handle_count;
    struct open_connection connections[MAX_OPEN_CONNECTIONS]; /* oldest first */
    size_t connection_count;
};

bool http_server_parse_address(const char *address, struct slice *host, const char **port) {
    const char *colon = strrchr(address, ':');
    if (!colon) return false;
    *port = colon + 1;
    uint64_t port_number;
    if (!slice_parse_u64(slice_from_string(*port), &port_number)) return false;
    if (port_number == 0 || port_number > UINT16_MAX) return false;

    *host = slice_from_range(address, colon);
    if (host->len > 2 && *address == '[' && colon[-1] == ']') {
        *host = slice_from_range(address + 1, colon - 1);
        return true;
    }
    return !memchr(host->ptr, ':', host->len);
}

static struct addrinfo *resolve_address(const struct http_server_config *config, struct error *error) {
    struct slice host;
    const char *port;
    if (!http_server_parse_address(config->address, &host, &port)) {
        error_set(error, ERROR_USAGE, "%s \"%s\" is not ADDRESS:PORT, with a port from 1 to 65535",
                  config->address_flag, config->address);
        error_set_hint(error, ADDRESS_HINT);
        return nullptr;
    }
    char *host_name = host.len ? memory_copy_substring(host.ptr, host.len) : memory_copy_string("0.0.0.0");
    struct addrinfo *addresses = nullptr;
    int status = getaddrinfo(host_name, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    free(host_name);
    if (status != 0) {
        error_set(error, ERROR_USAGE, "%s \"%s\": %s", config->address_flag, config->address, gai_strerror(status));
        error_set_hint(error, ADDRESS_HINT);
        return nullptr;
    }
    return addresses;
}

static void set_listen_error(const struct http_server_config *config, int error_number, struct error *error) {
    error_set(error, ERROR_USAGE, "cannot listen on %s \"%s\": %s", config->address_flag, config->address,
              strerror(error_number));
    if (error_number == EADDRINUSE)
        error_set_hint(error, "Stop the process that listens on that port, or set %s to another port.",
                       config->address_flag);
    else if (error_number == EACCES)
        error_set_hint(error, "Set %s to a port above 1023.", config->address_flag);
    else
        error_set_hint(error, ADDRESS_HINT);
}

static bool bind_and_listen(int listener, const struct addrinfo *address) {
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0) return false;
    if (bind(listener, address->ai_addr, address->ai_addrlen) != 0) return false;
    return listen(listener, SOMAXCONN) == 0;
}

/* Returns a non-blocking listening socket, or -1. */
static int open_listener(const struct http_server_config *config, struct error *error) {
    struct addrinfo *addresses = resolve_address(config, error);
    if (!addresses) return -1;
    int listener = socket(addresses->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || !bind_and_listen(listener, addresses)) {
        set_listen_error(config, errno, error);
        if (listener >= 0) close(listener);
        listener = -1;
    }
    freeaddrinfo(addresses);
    return listener;
}

static void remove_connection(struct http_server *server, size_t index) {
    assert(index < server->connection_count);
    server->connection_count--;
    memmove(server->connections + index, server->connections + index + 1,
            (server->connection_count - index) * sizeof *server->connections);
}

/* libmicrohttpd has only an idle timeout, so a client that sends a byte periodically would never be disconnected. The
 * daemon closes the socket when it notices the shutdown. */
static void close_oldest_connection(struct http_server *server) {
    shutdown(server->connections[0].socket, SHUT_RDWR);
    remove_connection(server, 0);
}

static void on_connection_event(void *context, struct MHD_Connection *connection, void **,
                                enum MHD_ConnectionNotificationCode event) {
    struct http_server *server = context;
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (server->connection_count == MAX_OPEN_CONNECTIONS) close_oldest_connection(server);
        server->connections[server->connection_count++] =
            (struct open_connection){.socket = socket, .accepted_ms = uv_now(server->timer.loop)};
        return;
    }
    for (size_t i = 0; i < server->connection_count; i++)
        if (server->connections[i].socket == socket) remove_connection(server, i);
}

static enum MHD_Result send_response(const struct http_server *server, struct MHD_Connection *connection,
                                     const struct http_server_response *response) {
    struct MHD_Response *message =
        MHD_create_response_from_buffer(response->body.len, response->body.data, MHD_RESPMEM_MUST_COPY);
    if (!message) return MHD_NO;
    MHD_add_response_header(message, "Content-Type", response->content_type);
    MHD_add_response_header(message, "Allow", "GET, HEAD");
    MHD_add_response_header(message, "Cache-Control", "no-store");
    MHD_add_response_header(message, "Connection", "close");
    if (server->config.content_security_policy)
        MHD_add_response_header(message, "Content-Security-Policy", server->config.content_security_policy);
    MHD_add_response_header(message, "X-Content-Type-Options", "nosniff");
    enum MHD_Result result = MHD_queue_response(connection, response->status, message);
    MHD_destroy_response(message);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *, const char *, size_t *, void **) {
    const struct http_server *server = context;
    struct http_server_response response = {.status = HTTP_OK, .content_type = "text/plain; charset=utf-8"};
    if (string_is_one_of(method, STRING_ARRAY("GET", "HEAD"))) {
        server->config.handle_request(server->config.context, path, &response);
    } else {
        response.status = HTTP_METHOD_NOT_ALLOWED;
        buffer_append_string(&response.body, "This server is read-only: use GET or HEAD.\n");
    }
    enum MHD_Result result = send_response(server, connection, &response);
    buffer_free(&response.body);
    return result;
}

static void on_timer(uv_timer_t *timer);

static void run_daemon(struct http_server *server) {
    uint64_t now_ms = uv_now(server->timer.loop);
    while (server->connection_count && now_ms - server->connections[0].accepted_ms >= CONNECTION_TTL_MS)
        close_oldest_connection(server);
    MHD_run(server->daemon);

    MHD_UNSIGNED_LONG_LONG timeout_ms;
    if (MHD_get_timeout(server->daemon, &timeout_ms) != MHD_YES) timeout_ms = EXPIRY_CHECK_INTERVAL_MS;
    /* A timer that restarts itself with a timeout of 0 would starve the rest of the loop. */
    uv_timer_start(&server->timer, on_timer, max_u64(1, min_u64(timeout_ms, EXPIRY_CHECK_INTERVAL_MS)), 0);
}

static void on_timer(uv_timer_t *timer) {
    run_daemon(timer->data);
}

static void on_daemon_readable(uv_poll_t *poll, int, int) {
    run_daemon(poll->data);
}

struct http_server *http_server_create(uv_loop_t *loop, const struct http_server_config *config, struct error *error) {
    assert(config->address && config->address_flag && config->handle_request);
    int listener = open_listener(config, error);
    if (listener < 0) return nullptr;

    struct http_server *server = memory_allocate(1, sizeof *server);
    server->config = *config;
    server->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, on_request, server, MHD_OPTION_LISTEN_SOCKET,
                                      listener, MHD_OPTION_CONNECTION_LIMIT, DAEMON_CONNECTION_LIMIT,
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
                                      MHD_OPTION_NOTIFY_CONNECTION, on_connection_event, server, MHD_OPTION_END);
    if (!server->daemon) {
        free(server);
        error_set(error, ERROR_USAGE, "cannot start the HTTP server on \"%s\"", config->address);
        error_set_hint(error, "Check the limit on open files, or omit %s.", config->address_flag);
        return nullptr;
    }
    uv_timer_init(loop, &server->timer);
    uv_poll_init(loop, &server->daemon_poll, MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    server->timer.data = server;
    server->daemon_poll.data = server;
    server->open_handle_count = 2;
    uv_poll_start(&server->daemon_poll, UV_READABLE, on_daemon_readable);
    return server;
}

static void on_handle_closed(uv_handle_t *handle) {
    struct http_server *server = handle->data;
    server->open_handle_count--;
    if (server->open_handle_count == 0) free(server);
}

void http_server_close(struct http_server *server) {
    if (!server) return;
    /* libuv must stop polling the daemon's descriptor before the daemon closes it. */
    uv_close((uv_handle_t *)&server->daemon_poll, on_handle_closed);
    uv_close((uv_handle_t *)&server->timer, on_handle_closed);
    MHD_stop_daemon(server->daemon);
}
