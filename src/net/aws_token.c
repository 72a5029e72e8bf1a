#include "walrelay/net/aws_token.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "walrelay/base/encoding.h"
#include "walrelay/base/strings.h"
#include "walrelay/net/http_client.h"

#define SIGNING_ALGORITHM "AWS4-HMAC-SHA256"

static const char *format_digest(struct arena *arena, const unsigned char digest[SHA256_DIGEST_LENGTH]) {
    struct buffer text = {};
    buffer_append_hex(&text, (struct slice){.ptr = (const char *)digest, .len = SHA256_DIGEST_LENGTH});
    return arena_move_buffer(arena, &text);
}

static const char *compute_sha256_hex(struct arena *arena, const char *text) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    return format_digest(arena, SHA256((const unsigned char *)text, strlen(text), digest));
}

/* Computes the HMAC of each of the nullptr-terminated `messages`, using the previous result as the key. */
static const char *compute_chained_hmac_hex(struct arena *arena, const char *initial_key, const char *const *messages) {
    const unsigned char *key = (const unsigned char *)initial_key;
    size_t key_length = strlen(initial_key);
    for (; *messages; messages++) {
        key = HMAC(EVP_sha256(), key, (int)key_length, (const unsigned char *)*messages, strlen(*messages),
                   arena_allocate(arena, SHA256_DIGEST_LENGTH), nullptr);
        key_length = SHA256_DIGEST_LENGTH;
    }
    return format_digest(arena, key);
}

/* Returns `action_query` followed by the signature's parameters. `action_query` must be URL-encoded, and its parameter
 * names must be sorted and must sort before "X-Amz-". */
static const char *presign_query(struct arena *arena, struct aws_signer signer, const char *service, const char *host,
                                 const char *action_query) {
    char date[sizeof "20000101"];
    char timestamp[sizeof "20000101T000000Z"];
    struct tm utc;
    gmtime_r(&signer.now, &utc);
    strftime(date, sizeof date, "%Y%m%d", &utc);
    strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%SZ", &utc);
    const struct aws_credentials *credentials = signer.credentials;
    const char *credential_scope = arena_printf(arena, "%s/%s/%s/aws4_request", date, signer.region, service);

    struct buffer query = {};
    buffer_printf(&query, "%s&X-Amz-Algorithm=" SIGNING_ALGORITHM, action_query);
    http_append_parameter(&query, "X-Amz-Credential",
                          arena_printf(arena, "%s/%s", credentials->access_key_id, credential_scope));
    buffer_printf(&query, "&X-Amz-Date=%s&X-Amz-Expires=%d", timestamp, AWS_TOKEN_TTL_SECONDS);
    const char *leading_parameters = arena_move_buffer(arena, &query);

    if (*credentials->session_token) http_append_parameter(&query, "&X-Amz-Security-Token", credentials->session_token);
    const char *session_parameter = arena_move_buffer(arena, &query);

    const char *canonical_request =
        arena_printf(arena, "GET\n/\n%s%s&X-Amz-SignedHeaders=host\nhost:%s\n\nhost\n%s", leading_parameters,
                     session_parameter, host, compute_sha256_hex(arena, ""));
    const char *string_to_sign = arena_printf(arena, SIGNING_ALGORITHM "\n%s\n%s\n%s", timestamp, credential_scope,
                                              compute_sha256_hex(arena, canonical_request));
    const char *signature =
        compute_chained_hmac_hex(arena, arena_printf(arena, "AWS4%s", credentials->secret_access_key),
                                 STRING_ARRAY(date, signer.region, service, "aws4_request", string_to_sign));
    /* The canonical request has its parameters sorted, but the result has them in the order that AWS's SDKs use. */
    return arena_printf(arena, "%s&X-Amz-SignedHeaders=host%s&X-Amz-Signature=%s", leading_parameters,
                        session_parameter, signature);
}

const char *aws_create_rds_token(struct arena *arena, struct aws_signer signer, const char *host, const char *port,
                                 const char *user) {
    struct buffer action_query = {};
    http_append_parameter(&action_query, "Action", "connect");
    http_append_parameter(&action_query, "DBUser", user);
    /* The signature covers the Host header of an https:// URL, which omits the default port. */
    char *host_header =
        strcmp(port, "443") == 0 ? arena_copy_string(arena, host) : arena_printf(arena, "%s:%s", host, port);
    const char *query = presign_query(arena, signer, "rds-db", string_to_lowercase(host_header), action_query.data);
    buffer_free(&action_query);
    return arena_printf(arena, "%s:%s/?%s", host, port, query);
}

const char *aws_create_msk_token(struct arena *arena, struct aws_signer signer) {
    const char *host = arena_printf(arena, "kafka.%s.amazonaws.com", signer.region);
    const char *query = presign_query(arena, signer, "kafka-cluster", host, "Action=kafka-cluster%3AConnect");
    const char *url = arena_printf(arena, "https://%s/?%s&User-Agent=walrelay%%2F" WALRELAY_VERSION, host, query);
    struct buffer token = {};
    buffer_append_base64_url(&token, slice_from_string(url));
    buffer_truncate(&token, strcspn(token.data, "=")); /* MSK expects no padding */
    return arena_move_buffer(arena, &token);
}
