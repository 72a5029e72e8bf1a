/* The delivery status of one event, as `find` and `verify` report it. */
#pragma once

#include "walrelay/command/verify/record_digest.h"

/* docs/diagnostics.md defines each status. */
enum event_status {
    EVENT_STATUS_DELIVERED,
    EVENT_STATUS_PENDING,
    EVENT_STATUS_DEAD_LETTERED,
    EVENT_STATUS_FILTERED,
    EVENT_STATUS_EXPIRED,
    EVENT_STATUS_COMPACTED,
    EVENT_STATUS_NOT_IN_TABLE,
    /* The remaining statuses are differences between the table and Kafka. */
    EVENT_STATUS_MISSING,
    EVENT_STATUS_DUPLICATED,
    EVENT_STATUS_CHANGED,
    EVENT_STATUS_MOVED,
    EVENT_STATUS_COUNT,
};

/* A pointer that does not apply is nullptr. The verifier that returned the report owns what it points to. */
struct event_report {
    enum event_status status;
    const char *event_id;
    const char *table_name;
    const char *topic_name;
    int32_t partition;                      /* the actual or else the expected partition; negative when unknown */
    const struct record_location *location; /* of the record that determined `status` */
    const char *blocking_event_id;          /* the earlier dead letter of the same key that this event waits for */
    const char *detail;                     /* an explanation of `status` */
};

/* True for the statuses that make `find` and `verify` exit with 1. */
static inline bool event_status_is_difference(enum event_status status) {
    return status >= EVENT_STATUS_MISSING;
}
