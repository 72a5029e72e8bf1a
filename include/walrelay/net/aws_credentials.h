/* AWS credentials from the first configured source: environment variables, web identity (STS), then the container
 * endpoint. Profiles and the EC2 instance metadata service are never tried. Any thread.
 *
 * Each `environment` has the layout of `environ`. Returned strings belong to `arena` or borrow from an argument. */
#pragma once

#include <time.h>

#include "walrelay/async/cancel_token.h"
#include "walrelay/base/arena.h"
#include "walrelay/base/error.h"

struct aws_credentials {
    char access_key_id[256];
    char secret_access_key[256];
    char session_token[8192]; /* may be empty */
    time_t expires_at;        /* 0 when no expiry is known */
};

/* Keeps fetched credentials for a minute, so that reconnecting during an outage does not flood STS. Thread-safe. All
 * clients that use one environment share one cache. */
struct aws_credentials_cache;

/* Returns an empty cache that belongs to `arena`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct aws_credentials_cache *aws_credentials_cache_create(struct arena *arena);

/* Fills `credentials` from `cache`, or else from their source, which may block on a file and on HTTP. `cache` and
 * `cancel_token` may be nullptr. */
[[nodiscard]] bool aws_credentials_get(struct aws_credentials_cache *cache, const char *region,
                                       char *const *environment, const struct cancel_token *cancel_token,
                                       struct aws_credentials *credentials, struct error *error);

/* Returns `explicit_region`, else the region in the AWS host name `host`, else AWS_REGION or AWS_DEFAULT_REGION. Both
 * arguments may be nullptr. Returns nullptr with ERROR_USAGE when there is no valid region. No I/O. */
[[nodiscard]] const char *aws_resolve_region(struct arena *arena, const char *explicit_region, const char *host,
                                             char *const *environment, struct error *error);
/* Returns the URL of STS in `region`, unless AWS_ENDPOINT_URL_STS or AWS_ENDPOINT_URL overrides it. No I/O. */
[[nodiscard]] const char *aws_get_sts_url(struct arena *arena, const char *region, char *const *environment);
/* Returns the URL of the container credentials endpoint. Returns nullptr with ERROR_ACTION_REQUIRED when the variables
 * name none, or name a remote host without TLS. No I/O. */
[[nodiscard]] const char *aws_get_container_url(struct arena *arena, char *const *environment, struct error *error);
