/* Classifies a failed connection attempt and writes its error. No I/O; any thread.
 *
 * The server's messages depend on lc_messages, and libpq's can be translated too, so their text is not used.
 * libpq returns no result for a failed connection, but with PQERRORS_VERBOSE its message includes the SQLSTATE and the
 * name of the server function that raised each error. */
#pragma once

#include "walrelay/base/error.h"

/* What was observed during the attempt. */
struct connect_failure {
    const char *verbose_message; /* libpq's, with a part for each address that it tried */
    const char *user;
    bool is_replication;
    bool is_password_missing;   /* the server requested a password, and none was available */
    bool is_password_requested; /* the server requested a password */
    bool is_tls_setup_rejected; /* libpq abandoned the TLS negotiation while the server was still connected */
    bool is_hot_standby;        /* the last server that was tried is a hot standby */
};

/* In order of precedence, for an attempt in which several addresses failed for different reasons. */
enum connect_failure_reason {
    CONNECT_CLIENT_CERTIFICATE_REJECTED,
    CONNECT_PASSWORD_REJECTED,
    CONNECT_EXTERNAL_PASSWORD_REJECTED, /* by PAM, LDAP or RADIUS */
    CONNECT_IDENTITY_REJECTED,          /* by a method without a password: cert, peer, ident or GSSAPI */
    CONNECT_PASSWORD_MISSING,
    CONNECT_HBA_REJECTED,
    CONNECT_REPLICATION_DENIED,
    CONNECT_POOLER_REJECTED,
    CONNECT_TLS_SETUP_FAILED,
    CONNECT_ROLE_REJECTED,
    CONNECT_DATABASE_MISSING,
    CONNECT_DATABASE_DENIED,
    CONNECT_WAL_SENDERS_DISABLED, /* never classified from the failure alone: the caller must read max_wal_senders */
    CONNECT_WAL_SENDERS_EXHAUSTED,
    CONNECT_HOT_STANDBY,
    CONNECT_UNAVAILABLE,
};

/* Returns the reason with the highest precedence. */
[[nodiscard]] enum connect_failure_reason connect_failure_classify(const struct connect_failure *failure);
/* Sets the kind and hint for `reason`, and libpq's message on one line without its verbose parts. Returns false. */
bool connect_failure_set_error(const struct connect_failure *failure, enum connect_failure_reason reason,
                               struct error *error);
