/* A source that reads as the leader of a slot name, with the read-only view of it that metrics, progress reports and
 * retention require. slot_source and poll_source implement it.
 *
 * A plain value that is valid until `source` is destroyed. Loop thread only. */
#pragma once

#include "walrelay/model/backlog.h"
#include "walrelay/model/source.h"

struct source_stats {
    uint64_t idle_ms;       /* the time spent waiting for the server without any message; 0 unless streaming */
    uint64_t confirmed_lsn; /* 0 until the slot's WAL is read, and when polling */
    bool is_bootstrapped;   /* the current term has begun to read the WAL or to poll */
    /* These two count from the start of the process. A gap counts once, however many terms it blocks. */
    uint64_t gap_count;
    uint64_t recovery_count; /* recoveries that this process began */
    bool has_gap;            /* a gap was detected, and no recovery has begun since */
};

/* `self` is that of `source`. */
struct database_source_ops {
    /* The progress through the snapshot, whose unit is BACKLOG_ROWS, or through the WAL backlog, given that every event
     * up to `completed` is delivered. */
    struct backlog (*get_backlog)(void *self, struct position completed);
    /* When the change that was read last was committed, or found by a poll: microseconds since 2000 on the server's
     * clock. 0 for a snapshot row. It is cheap enough to call for each event. */
    uint64_t (*get_commit_time_us)(const void *self);
    struct source_stats (*get_stats)(const void *self);
};

struct database_source {
    struct source source;
    const struct database_source_ops *ops;
    struct leader_term *term; /* the same object in every term */
};
