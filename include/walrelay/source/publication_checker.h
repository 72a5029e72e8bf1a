/* The interface through which a wal_reader consults the catalog. publication_monitor implements it.
 *
 * Loop thread only. Each operation is polled with the same arguments until its result is not POLL_PENDING. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/base/poll_result.h"
#include "walrelay/model/relation.h"

struct publication_report {
    uint64_t wal_end_lsn;
    uint64_t duration_ms; /* of the check's queries */
    bool is_disconnected; /* the check failed because it had no usable connection */
    /* Set when the publication has a table that is not configured. That must stop the stream, but it does not
     * invalidate what has been read. */
    struct error unconfigured_error;
};

struct publication_checker_ops {
    /* Fails unless every outbox table is still published and routable. Fills `report` also when it fails. */
    enum poll_result (*check_publication)(void *self, struct publication_report *report, struct error *error);
    /* Sets whether the rows that transaction `xid` wrote to `relation` are events, and if so adds the column metadata
     * that the record format requires. After POLL_STALLED, the caller should try again later. POLL_FAILED always
     * requires an operator's action. */
    enum poll_result (*classify_relation)(void *self, struct relation *relation, uint32_t xid, bool *is_outbox,
                                          struct error *error);
};

struct publication_checker {
    void *self;
    const struct publication_checker_ops *ops;
};
