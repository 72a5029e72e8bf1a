/* The progress of a long operation, such as a snapshot. A plain value that any thread may copy. */
#pragma once

#include <stdint.h>

enum backlog_unit {
    BACKLOG_ROWS,
    BACKLOG_WAL_BYTES,
    BACKLOG_TRANSACTION_EVENTS, /* the events of one transaction, whose total is unknown */
};

struct backlog {
    const char *label; /* a string literal that names the operation; nullptr when there is no backlog */
    enum backlog_unit unit;
    uint64_t completed; /* in `unit` */
    uint64_t total;     /* in `unit`; 0 when unknown */
};
