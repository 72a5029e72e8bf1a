/* The server is a loopback socket that listens and never responds. */
#include "walrelay/net/http_client.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/suite.h"
#include "walrelay/async/clock.h"
#include "walrelay/base/arena.h"

/* Asserts that the request fails well before the default timeout. */
static void fetch_from_unresponsive_server(struct http_request request, struct error *error) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t address_length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0) abort();
    assert_int_equal(bind(listener, (struct sockaddr *)&address, address_length), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &address_length), 0);

    struct arena arena = {};
    request.url = arena_printf(&arena, "http://127.0.0.1:%d/", ntohs(address.sin_port));
    request.should_bypass_proxy = true;
    struct http_response response;
    uint64_t start_ms = clock_get_monotonic_ms();
    assert_false(http_fetch(&request, &response, error));
    assert_true(clock_get_monotonic_ms() - start_ms < 5'000);
    assert_int_equal(error->kind, ERROR_TRANSIENT);
    arena_free(&arena);
    close(listener);
}

static void test_request_timeout_ends_request(void **) {
    struct error error;
    fetch_from_unresponsive_server((struct http_request){.timeout_ms = 50}, &error);
    assert_string_equal(error.message, "Timeout was reached");
}

static void test_token_deadline_ends_request(void **) {
    struct cancel_token *token = cancel_token_create();
    cancel_token_reset(token, 50);
    struct error error;
    fetch_from_unresponsive_server((struct http_request){.cancel_token = token}, &error);
    assert_int_equal(error.code, ERROR_CODE_TIMEOUT);
    cancel_token_destroy(token);
}

static void test_cancelled_token_ends_request(void **) {
    struct cancel_token *token = cancel_token_create();
    cancel_token_cancel(token);
    struct error error;
    fetch_from_unresponsive_server((struct http_request){.cancel_token = token}, &error);
    assert_int_equal(error.code, ERROR_CODE_CANCELLED);
    cancel_token_destroy(token);
}

int main(void) {
    struct suite suite = {};
    SUITE_ADD(&suite, test_request_timeout_ends_request);
    SUITE_ADD(&suite, test_token_deadline_ends_request);
    SUITE_ADD(&suite, test_cancelled_token_ends_request);
    return suite_run(&suite, "http_client");
}
