/* The password for a new connection, when it is not part of --database. Blocks; any thread. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/postgres/connect.h"

/* Stores the current contents of the password file, or a new RDS token, allocated in `arena`. If neither is configured
 * it stores nullptr, and libpq looks for a password itself. */
[[nodiscard]] bool password_load(struct arena *arena, const struct connection_config *config,
                                 const struct cancel_token *cancel_token, const char **password, struct error *error);
