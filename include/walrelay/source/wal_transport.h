/* The interface through which a wal_reader receives the frames of a slot and confirms positions. stream_transport
 * implements it with the replication protocol, and peek_transport with SQL.
 *
 * A transport is opened once, and is owned by its creator. Loop thread only; no operation blocks. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/base/poll_result.h"
#include "walrelay/base/slice.h"

/* The contents of a standby status update. */
struct wal_status {
    uint64_t received_lsn;
    uint64_t flushed_lsn; /* the position to confirm; 0 leaves the slot where it is */
    bool should_request_reply;
};

struct wal_transport_stats {
    uint64_t last_receive_ms; /* the loop time at which the server last sent anything; only for a replication stream */
    /* Why a finite transport has no further frame, once its last frame has been read; otherwise nullptr. Valid until
     * the transport is destroyed. */
    const char *end_reason;
};

struct wal_transport_ops {
    /* Starts to receive the frames after `start_lsn`. Polled with the same argument until it is done or has failed. */
    enum poll_result (*open_transport)(void *self, uint64_t start_lsn, struct error *error);
    /* Yields a frame, which is borrowed until the next read_frame or close_transport. After POLL_PENDING, the loop
     * wakes when there may be another. With `is_behind`, the transport may trade latency for throughput. */
    enum poll_result (*read_frame)(void *self, bool is_behind, struct slice *frame, struct error *error);
    /* Reports `status` to the server, immediately or with the transport's next periodic request. */
    bool (*send_status)(void *self, struct wal_status status, struct error *error);
    /* Does the transport's periodic work, and fails once it has lost its connection or its slot. Called at every step,
     * whether or not frames are read. */
    bool (*run_periodic_tasks)(void *self, struct error *error);
    struct wal_transport_stats (*get_stats)(const void *self);

    /* Only a finite transport, which the stream replaces when it ends, has the remaining operations. */

    /* Discards the unread frames and requests no more. The frame that was read last stays valid. `reason` becomes the
     * `end_reason`, unless the transport has already ended. */
    void (*stop_reading)(void *self, const char *reason);
    /* Releases the transport's resources. Once there is an `end_reason`, polled until it is done or has failed. */
    enum poll_result (*close_transport)(void *self, struct error *error);
};

/* A zeroed transport is absent. */
struct wal_transport {
    void *self;
    const struct wal_transport_ops *ops;
};
