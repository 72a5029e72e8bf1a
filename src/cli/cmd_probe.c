/* `walrelay probe`: requests /readyz from a running relay, for a container's health check. */
#include <stdio.h>

#include "walrelay/cli/commands.h"
#include "walrelay/net/http_client.h"
#include "walrelay/net/http_server.h"

/* Shorter than the timeout of the image's health check, so that the reason for a failure is printed. */
constexpr uint64_t PROBE_TIMEOUT_MS = 3000;

/* A relay that listens on a wildcard address is reached through the loopback address of the same family. */
static void append_readiness_url(struct buffer *url, const char *listen_address) {
    static const struct {
        const char *wildcard;
        const char *loopback;
    } hosts[] = {
        {.wildcard = "0.0.0.0:", .loopback = "127.0.0.1:"},
        {.wildcard = ":", .loopback = "127.0.0.1:"},
        {.wildcard = "[::]:", .loopback = "[::1]:"},
    };
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        if (!string_starts_with(listen_address, hosts[i].wildcard)) continue;
        buffer_printf(url, "http://%s%s/readyz", hosts[i].loopback, listen_address + strlen(hosts[i].wildcard));
        return;
    }
    buffer_printf(url, "http://%s/readyz", listen_address);
}

/* Prints the response's body, or why there is none. Returns true when the relay is ready. */
static bool query_readiness(const char *url) {
    struct http_request request = {.url = url, .should_bypass_proxy = true, .timeout_ms = PROBE_TIMEOUT_MS};
    struct http_response response;
    struct error error;
    if (!http_fetch(&request, &response, &error)) {
        printf("no response from %s: %s. Remedy: Start the relay, with the same --http.\n", url, error.message);
        return false;
    }
    struct buffer line = {};
    buffer_append_printable(&line, slice_trim(buffer_get_slice(&response.body)));
    puts(buffer_get_string(&line));
    buffer_free(&line);
    buffer_free(&response.body);
    return response.status == HTTP_OK;
}

enum exit_code cmd_probe(const struct program_config *config) {
    const char *listen_address = config->pipeline.metrics.http_address;
    struct slice host;
    const char *port;
    /* The address is validated here because libcurl would parse a bare port number as an IPv4 address. */
    if (!listen_address || !http_server_parse_address(listen_address, &host, &port)) {
        struct error error;
        error_set(&error, ERROR_USAGE, "probe needs the ADDRESS:PORT at which the relay listens");
        error_set_hint(&error, "Pass the relay's --http, or set WALRELAY_HTTP for both commands.");
        return exit_code_report_usage_error(&error);
    }
    struct buffer url = {};
    append_readiness_url(&url, listen_address);
    bool is_ready = query_readiness(buffer_get_string(&url));
    buffer_free(&url);
    return is_ready ? EXIT_CODE_SUCCESS : EXIT_CODE_PROBLEMS_FOUND;
}
