/* The WAL that a slot retains and the size of its tables. Blocks. */
#pragma once

#include "walrelay/postgres/catalog.h"

constexpr size_t SLOT_HOLDER_SIZE = 256;

struct slot_stats {
    uint64_t wal_end_lsn;
    enum slot_state state;
    char holder[SLOT_HOLDER_SIZE]; /* the session that holds the slot or its lock; empty if there is none */
    uint64_t unconfirmed_bytes;    /* WAL past the slot's confirmed position */
    uint64_t retained_bytes;       /* WAL past the slot's restart position */
    bool has_retention_limit;      /* max_slot_wal_keep_size is set and the slot exists */
    uint64_t headroom_bytes;       /* WAL that can be written before that limit invalidates the slot */
    uint64_t outbox_bytes;         /* all tables, with their partitions, indexes and TOAST */
    uint64_t outbox_row_count;     /* the planner's estimate */
};

/* Counts the WAL of the staging slot too. `catalog` may be empty. */
[[nodiscard]] bool slot_stats_load(struct connection *connection, const char *slot, const struct catalog *catalog,
                                   struct slot_stats *stats, struct error *error);
