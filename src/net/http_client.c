#include "walrelay/net/http_client.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>

constexpr uint64_t DEFAULT_TIMEOUT_MS = 10'000;
constexpr size_t DEFAULT_MAX_RESPONSE_BYTES = 1 << 20;
/* A token's descriptor does not signal its deadline, so the deadline is checked at this interval. */
constexpr int DEADLINE_CHECK_INTERVAL_MS = 100;

struct response_writer {
    struct buffer *body;
    size_t max_bytes;
};

static void initialize_libcurl(void) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) abort();
}

static CURL *create_easy_handle(void) {
    static pthread_once_t initialization = PTHREAD_ONCE_INIT;
    pthread_once(&initialization, initialize_libcurl);
    CURL *curl = curl_easy_init();
    if (!curl) abort();
    return curl;
}

/* Returning less than `byte_count` makes libcurl fail with CURLE_WRITE_ERROR. */
static size_t on_response_bytes(char *bytes, size_t, size_t byte_count, void *context) {
    struct response_writer *writer = context;
    if (writer->body->len + byte_count > writer->max_bytes) return 0;
    buffer_append(writer->body, (struct slice){.ptr = bytes, .len = byte_count});
    return byte_count;
}

static void set_optional_string(CURL *curl, CURLoption option, const char *value) {
    if (value) curl_easy_setopt(curl, option, value);
}

static void set_request_options(CURL *curl, const struct http_request *request) {
    set_optional_string(curl, CURLOPT_URL, request->url);
    set_optional_string(curl, CURLOPT_CUSTOMREQUEST, request->method);
    set_optional_string(curl, CURLOPT_USERNAME, request->user);
    set_optional_string(curl, CURLOPT_PASSWORD, request->password);
    set_optional_string(curl, CURLOPT_SSLCERT, request->certificate_file);
    set_optional_string(curl, CURLOPT_SSLKEY, request->key_file);
    if (request->body.ptr) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.ptr);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
    }
    if (request->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
        /* Otherwise the system's CA directory would be trusted in addition to `ca_file`. */
        curl_easy_setopt(curl, CURLOPT_CAPATH, (const char *)nullptr);
    }
    if (request->should_bypass_proxy) curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "walrelay/" WALRELAY_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(request->timeout_ms ? request->timeout_ms : DEFAULT_TIMEOUT_MS));
}

static struct curl_slist *create_header_list(const char *const *headers) {
    struct curl_slist *list = nullptr;
    for (const char *const *header = headers; header && *header; header++) {
        list = curl_slist_append(list, *header);
        if (!list) abort();
    }
    return list;
}

/* Runs the one transfer of `multi` to its end. Returns CURLE_ABORTED_BY_CALLBACK when `cancel_token` ends it. */
static CURLcode wait_for_transfer(CURLM *multi, const struct cancel_token *cancel_token) {
    struct curl_waitfd cancellation = {.fd = cancel_token_get_fd(cancel_token), .events = CURL_WAIT_POLLIN};
    unsigned extra_fd_count = cancel_token ? 1 : 0;
    while (!cancel_token_is_cancelled(cancel_token)) {
        /* With valid handles, the multi functions fail only when a system resource is exhausted. */
        int running_count;
        if (curl_multi_perform(multi, &running_count) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
        int queued_count;
        const CURLMsg *message = curl_multi_info_read(multi, &queued_count);
        if (message) return message->data.result;
        if (curl_multi_poll(multi, &cancellation, extra_fd_count, DEADLINE_CHECK_INTERVAL_MS, nullptr) != CURLM_OK)
            return CURLE_UNRECOVERABLE_POLL;
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

/* Like curl_easy_perform, but also polls `cancel_token`. */
static CURLcode perform_transfer(CURL *curl, const struct cancel_token *cancel_token) {
    CURLM *multi = curl_multi_init();
    if (!multi) return CURLE_OUT_OF_MEMORY;
    CURLcode code = CURLE_FAILED_INIT;
    if (curl_multi_add_handle(multi, curl) == CURLM_OK) {
        code = wait_for_transfer(multi, cancel_token);
        curl_multi_remove_handle(multi, curl);
    }
    curl_multi_cleanup(multi);
    return code;
}

/* libcurl's `detail` contains timings, which would make each retry during one outage look like a new error. It is
 * therefore used only for certificate errors, which persist. */
static bool set_transfer_error(CURLcode code, const char *detail, size_t max_response_bytes, struct error *error) {
    switch (code) {
    case CURLE_WRITE_ERROR:
        return error_set(error, ERROR_ACTION_REQUIRED, "the response is longer than %zu bytes", max_response_bytes);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
        return error_set(error, ERROR_ACTION_REQUIRED, "the address is not a valid http:// or https:// URL");
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
        return error_set(error, ERROR_ACTION_REQUIRED, "%s", *detail ? detail : curl_easy_strerror(code));
    default:
        return error_set(error, ERROR_TRANSIENT, "%s", curl_easy_strerror(code));
    }
}

bool http_fetch(const struct http_request *request, struct http_response *response, struct error *error) {
    *response = (struct http_response){};
    struct response_writer writer = {
        .body = &response->body,
        .max_bytes = request->max_response_bytes ? request->max_response_bytes : DEFAULT_MAX_RESPONSE_BYTES,
    };
    char detail[CURL_ERROR_SIZE] = "";
    CURL *curl = create_easy_handle();
    struct curl_slist *headers = create_header_list(request->headers);
    set_request_options(curl, request);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_response_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &writer);

    CURLcode code = perform_transfer(curl, request->cancel_token);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    if (code == CURLE_OK) return true;

    buffer_free(&response->body);
    if (!cancel_token_check(request->cancel_token, "complete the HTTP request", error)) return false;
    return set_transfer_error(code, detail, writer.max_bytes, error);
}

void http_append_parameter(struct buffer *query, const char *name, const char *value) {
    char *encoded = curl_easy_escape(nullptr, value, 0);
    if (!encoded) abort();
    buffer_printf(query, "%s%s=%s", query->len ? "&" : "", name, encoded);
    curl_free(encoded);
}
