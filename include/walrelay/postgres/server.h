/* The identity, WAL position and sessions of the server at the other end of a connection. Blocks. */
#pragma once

#include "walrelay/model/checkpoint.h"
#include "walrelay/model/source.h"
#include "walrelay/postgres/connection.h"

/* Runs IDENTIFY_SYSTEM on a replication connection, and sets the system id, timeline and database of `identity`. */
[[nodiscard]] bool server_read_identity(struct connection *connection, struct source_identity *identity,
                                        struct error *error);
/* Fails unless wal_level is logical. */
[[nodiscard]] bool server_check_wal_level(struct connection *connection, struct error *error);
/* server_read_identity, then server_check_wal_level. */
[[nodiscard]] bool server_identify(struct connection *connection, struct source_identity *identity,
                                   struct error *error);

/* Stores the WAL flush position. */
[[nodiscard]] bool server_query_flush_lsn(struct connection *connection, uint64_t *lsn, struct error *error);
/* Stores an LSN that is past every commit so far, and that the stream will reach. */
[[nodiscard]] bool server_query_last_commit_lsn(struct connection *connection, uint64_t *lsn, struct error *error);
/* Stores where the timeline of `checkpoint` ends on this server: the flush position on the current timeline, the switch
 * point of an ancestor, or 0 if it belongs to another history. Needs a replication connection. */
[[nodiscard]] bool server_query_timeline_end(struct connection *connection, const struct source_identity *identity,
                                             const struct checkpoint *checkpoint, uint64_t *lsn, struct error *error);
/* Returns once every transaction that has written before the call has ended. */
[[nodiscard]] bool server_wait_for_writers(struct connection *connection, const struct cancel_token *cancel_token,
                                           struct error *error);

/* Replaces `description` with "process 12 (walrelay, user app, from 10.0.0.7)" for a session, other than this one, that
 * holds `slot` or its leader lock; a relay that polls, or reads a snapshot or peek batches, holds only the lock. If
 * none is found, the description is "another process" if `is_known_to_be_held`, and otherwise empty. */
[[nodiscard]] bool server_describe_slot_holder(struct connection *connection, const char *slot,
                                               bool is_known_to_be_held, struct buffer *description,
                                               struct error *error);
/* Stores whether another session holds `slot` or its leader lock. */
[[nodiscard]] bool server_query_slot_in_use(struct connection *connection, const char *slot, bool *is_in_use,
                                            struct error *error);
/* Describes, in the same form, the oldest transaction that has written. Creating a slot would wait for it. */
[[nodiscard]] bool server_describe_oldest_writer(struct connection *connection, struct buffer *description,
                                                 struct error *error);

/* Makes the server check during a long statement whether the client is still connected, so that the session's locks are
 * released early. Does nothing on a server that does not support it. */
void server_enable_connection_check(struct connection *connection);
