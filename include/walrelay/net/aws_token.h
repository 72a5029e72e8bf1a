/* IAM authentication tokens for RDS and MSK: URLs presigned with Signature Version 4. Results belong to `arena`. No
 * I/O; any thread. */
#pragma once

#include "walrelay/net/aws_credentials.h"

constexpr int AWS_TOKEN_TTL_SECONDS = 900;

struct aws_signer {
    const struct aws_credentials *credentials;
    const char *region;
    time_t now; /* the start of the token's validity */
};

/* Returns the password with which `user` authenticates to the RDS instance at `host` and `port`. */
[[nodiscard]] const char *aws_create_rds_token(struct arena *arena, struct aws_signer signer, const char *host,
                                               const char *port, const char *user);
/* Returns the SASL/OAUTHBEARER token for the MSK clusters of the signer's region. */
[[nodiscard]] const char *aws_create_msk_token(struct arena *arena, struct aws_signer signer);
