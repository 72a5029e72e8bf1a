/* Drops the expired partitions of an outbox that is range-partitioned by its time column. Blocks. */
#pragma once

#include "walrelay/postgres/connection.h"

struct partition_expiry {
    uint32_t table_oid;
    const char *time_column;
    const char *cutoff_time;         /* a partition that ends at or before this time has expired */
    const char *removable_condition; /* SQL that every row of a partition must meet for the partition to be dropped */
};

/* Drops each expired partition, and adds their number to `dropped_count`. Appends to `excluded_oids`, comma-separated,
 * the tables whose rows must not be deleted because they will be dropped with their partition later. The rows of any
 * other partition, such as one that the role does not own or that has a dead-lettered row, are left to be deleted. */
[[nodiscard]] bool retention_drop_expired_partitions(struct connection *connection,
                                                     const struct partition_expiry *expiry, uint64_t *dropped_count,
                                                     struct buffer *excluded_oids, struct error *error);
