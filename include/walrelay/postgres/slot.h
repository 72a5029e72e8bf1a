/* Replication slots: their names, state, creation and removal. The functions that take a connection block. */
#pragma once

#include "walrelay/model/setup_state.h"
#include "walrelay/model/source.h"
#include "walrelay/postgres/connection.h"

/* The default name of slot_resolve_name, computed in SQL for the current database. Each non-ASCII byte is first encoded
 * as a backslash and 3 digits, so that it becomes one underscore. */
#define SLOT_DEFAULT_NAME_SQL                                                                                          \
    "'walrelay_' || left(regexp_replace(lower(encode(convert_to(current_database(), 'UTF8'), 'escape') COLLATE "       \
    "\"C\"),\n"                                                                                                        \
    "           E'\\\\\\\\(\\\\\\\\|[0-7]{3})|[^a-z0-9]', '_', 'g'), 54)"

struct slot_status {
    enum slot_state state;
    bool is_active;
    uint64_t confirmed_lsn;
};

/* Fails with ERROR_USAGE unless PostgreSQL allows `name` for a slot. */
[[nodiscard]] bool slot_validate_name(const char *name, struct error *error);
/* Stores `configured_name`, or if that is nullptr the default name for `database`. */
void slot_resolve_name(const char *configured_name, const char *database, char name[NAME_SIZE]);
/* Stores the name of the staging slot, which retains the WAL while the snapshot for a new `slot` is sent. */
void slot_get_staging_name(const char *slot, char name[NAME_SIZE]);

/* Fails when slot `name` is physical, or belongs to another database or plugin. */
[[nodiscard]] bool slot_query_status(struct connection *connection, const char *name, struct slot_status *status,
                                     struct error *error);
/* Fails with ERROR_ACTION_REQUIRED when max_replication_slots leaves fewer than `required_count` slots free. */
[[nodiscard]] bool slot_check_available(struct connection *connection, uint64_t required_count, struct error *error);

/* Needs a replication connection, and waits for open transactions. */
[[nodiscard]] bool slot_create(struct connection *connection, const char *name, struct error *error);
/* Creates a slot that is dropped when the replication connection closes. Waits for open transactions. */
[[nodiscard]] bool slot_create_temporary(struct connection *connection, const char *name, struct error *error);
/* Creates the persistent slot `target_name` at the position of `source_name`. */
[[nodiscard]] bool slot_copy(struct connection *connection, const char *source_name, const char *target_name,
                             struct error *error);
/* Lets standbys synchronise the slot. Needs a replication connection; does nothing before PostgreSQL 17. */
[[nodiscard]] bool slot_enable_failover(struct connection *connection, const char *name, struct error *error);
/* Advances the slot to `lsn`, unless it is past that, within `timeout_ms`. The position is written at the next
 * checkpoint, whereas one that the stream confirmed may stay in memory and be lost in a restart. */
[[nodiscard]] bool slot_advance(struct connection *connection, const char *name, uint64_t lsn, uint64_t timeout_ms,
                                struct error *error);
/* Fails when the slot is missing or active. */
[[nodiscard]] bool slot_drop(struct connection *connection, const char *name, struct error *error);
