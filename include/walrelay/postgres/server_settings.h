/* The server's settings and standbys, as far as they affect a slot and are visible to any role. Blocks. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/postgres/connection.h"

/* A string is nullptr when the setting is unset or the list is empty. */
struct server_settings {
    uint64_t max_wal_senders;
    uint64_t free_wal_sender_count;
    const char *max_slot_wal_keep_size;
    const char *retained_wal_size; /* by the slot, formatted by pg_size_pretty */
    bool is_slot_past_wal_limit;   /* the next checkpoint invalidates the slot */
    bool is_slot_in_use;
    bool is_failover_slot;

    const char *synchronous_standby_names;
    /* That setting as an SQL literal, changed so that it no longer matches the relay. Set only if it matches now. */
    const char *corrected_standby_names;

    uint64_t standby_count;                 /* physical standbys that are connected now */
    bool has_slot_sync_worker;              /* some standby's slot synchronisation worker is connected */
    const char *active_physical_slots;      /* comma-separated */
    const char *synchronized_standby_slots; /* the setting */
    const char *inactive_standby_slots;     /* the slots of that setting that are missing or inactive */
};

/* Allocates the strings in `arena`. */
[[nodiscard]] bool server_settings_load(struct connection *connection, const char *slot, struct arena *arena,
                                        struct server_settings *settings, struct error *error);
