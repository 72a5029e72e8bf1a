/* The version of the outbox row from which an event came. A primary key alone can be reused. No I/O; any thread. */
#pragma once

#include "walrelay/model/row_marker.h"

/* A mark, and the version of the row that receives it. */
struct mark_target {
    const struct mark *mark;
    uint32_t xmin; /* 0 if unknown */
    /* A later, undelivered event of the same transaction may have reused the key, and its row has the same xmin. */
    bool is_xmin_ambiguous;
};

/* Fills a target for each of `marks`, which are in delivery order. */
void mark_targets_init(struct mark_target *targets, const struct mark *marks, size_t mark_count);
