/* An ordinary connection to the leader's server and the worker that uses it, for statements that run while the
 * replication connection streams. The connection is opened on demand and closed after a few seconds, so that it never
 * delays a smart shutdown. Loop thread only, unless a function says that it is for tasks. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/postgres/connect.h"

struct auxiliary_connection;

/* Borrows `config` and `address`, which is read at each connect: it may change between terms, while the worker is
 * idle. */
[[nodiscard]] [[gnu::returns_nonnull]] struct auxiliary_connection *
auxiliary_connection_create(struct worker_group *workers, const struct connection_config *config,
                            const struct server_address *address);
/* Closes the worker. Call after auxiliary_connection_reset has returned true. Accepts nullptr. */
void auxiliary_connection_destroy(struct auxiliary_connection *auxiliary);

/* The worker to which tasks that use the connection are submitted. */
[[nodiscard]] struct worker *auxiliary_connection_get_worker(const struct auxiliary_connection *auxiliary);

/* For tasks: returns a connection that is ready for a statement, or nullptr. It is valid until the task returns. Its
 * waits are ended by auxiliary_connection_reset, not by the task's own cancel token. */
[[nodiscard]] struct connection *auxiliary_connection_acquire(struct auxiliary_connection *auxiliary,
                                                              struct error *error);
/* For tasks: whether the last statement left the connection ready for another. */
[[nodiscard]] bool auxiliary_connection_is_usable(const struct auxiliary_connection *auxiliary);
/* For tasks: the token that auxiliary_connection_reset cancels. */
[[nodiscard]] const struct cancel_token *
auxiliary_connection_get_cancel_token(const struct auxiliary_connection *auxiliary);

/* Closes the connection if it has reached its maximum age and no task uses it. Call periodically. */
void auxiliary_connection_close_if_expired(struct auxiliary_connection *auxiliary);
/* Ends a term: makes the running and queued tasks fail, and closes the connection. Returns false while a task has not
 * returned yet, and must then be called again. After it returns true, nothing that tasks borrowed is in use, and new
 * tasks may be submitted. */
[[nodiscard]] bool auxiliary_connection_reset(struct auxiliary_connection *auxiliary);
