/* The callbacks through which metrics and commands observe every event. Loop thread only. */
#pragma once

#include "walrelay/model/event.h"

struct completed_event {
    const struct event *event; /* Borrowed for the duration of the callback. */
    uint64_t commit_time_us;   /* What get_commit_time_us returned; 0 for a redelivered dead letter. */
    uint32_t partition_handle; /* The sink's id for the partition of the event's first record, if that was sent. */
    bool is_skipped;           /* Dead-lettered, filtered out or committed in an earlier term, instead of sent. */
};

/* A listener whose `self` is nullptr is not called. */
struct delivery_listener {
    void *self;
    /* Optional. Returns the commit time of the change that the source has just yielded, in microseconds since
     * PostgreSQL's epoch on the server's clock, or 0 if that is unknown. */
    uint64_t (*get_commit_time_us)(void *self);
    /* Called once for each event, when it has no pending action left. */
    void (*on_event_completed)(void *self, const struct completed_event *completed);
    bool is_ordered; /* Delays on_event_completed until all earlier events are complete too. */
};
