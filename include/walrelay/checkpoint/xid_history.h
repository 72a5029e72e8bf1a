/* The transaction ids below which every row was delivered, or deliberately skipped. A recovery sends the rows from the
 * newest of them. Older ones are kept, at exponentially growing intervals, because a failover can erase the newer ones.
 * A plain value; any thread. */
#pragma once

#include "walrelay/postgres/catalog.h"

constexpr size_t MAX_WATERMARKS = 12;

/* A zeroed history is empty. */
struct xid_history {
    struct xid_watermark watermarks[MAX_WATERMARKS]; /* oldest first, with increasing `xid` */
    size_t count;
};

/* Records that the rows of every transaction before `watermark.xid` are delivered. Ignores a zeroed `watermark`. */
void xid_history_add(struct xid_history *history, struct xid_watermark watermark);
/* Removes the watermarks that were taken after `lsn`. */
void xid_history_truncate(struct xid_history *history, uint64_t lsn);
/* Returns the newest watermark, or a zeroed one. */
[[nodiscard]] struct xid_watermark xid_history_get_newest(const struct xid_history *history);
