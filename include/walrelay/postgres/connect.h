/* Opens and closes connections to PostgreSQL. Opening blocks, so it belongs on a worker. */
#pragma once

#include "walrelay/postgres/connection.h"

struct aws_credentials_cache;

enum database_auth { DATABASE_AUTH_PASSWORD, DATABASE_AUTH_RDS_IAM };

struct connection_config {
    const char *database;      /* a URI, key=value pairs or a name; nullptr leaves all to libpq's variables */
    const char *password_file; /* read for each connection; may be nullptr */
    enum database_auth auth;
    const char *aws_region;                              /* nullptr: taken from the host name or the environment */
    char *const *environment;                            /* NAME=value strings, terminated by nullptr */
    struct aws_credentials_cache *aws_credentials_cache; /* shared with other clients; may be nullptr */
};

constexpr size_t ADDRESS_PART_SIZE = 256;

/* One of the configured hosts, and one of that host's IP addresses. A zeroed address means the primary. */
struct server_address {
    char host[ADDRESS_PART_SIZE];
    char ip[ADDRESS_PART_SIZE]; /* empty for a Unix-domain socket */
    char port[ADDRESS_PART_SIZE];
};

/* Fails with ERROR_USAGE unless `database` is nullptr, a name, or a valid URI or key=value string. No I/O. */
[[nodiscard]] bool connection_string_validate(const char *database, struct error *error);

/* Opens an ordinary connection to `address`, or with nullptr to the primary among the configured hosts, and sets the
 * session parameters that determine value formats and timeouts. The connection keeps `cancel_token` for its waits.
 * Returns nullptr on failure. */
[[nodiscard]] struct connection *connection_open(const struct connection_config *config,
                                                 const struct server_address *address,
                                                 const struct cancel_token *cancel_token, struct error *error);
/* Like connection_open, for a logical replication connection, which has no statement or lock timeout. */
[[nodiscard]] struct connection *connection_open_replication(const struct connection_config *config,
                                                             const struct server_address *address,
                                                             const struct cancel_token *cancel_token,
                                                             struct error *error);
/* Stores the address that `connection` reached, so that other connections can be opened to the same server. */
void connection_get_address(const struct connection *connection, struct server_address *address);
/* Does not block. Accepts nullptr. */
void connection_close(struct connection *connection);
