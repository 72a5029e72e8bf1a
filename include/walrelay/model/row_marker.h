/* The interface through which the core writes each event's delivery status to its outbox row. Loop thread only. An
 * operation is polled with the same arguments until it is done or has failed (see base/poll_result.h). The marker
 * works only while the source holds leadership. */
#pragma once

#include "walrelay/base/poll_result.h"
#include "walrelay/model/event.h"

enum mark_kind {
    MARK_DELIVERED,
    MARK_REDELIVERED,       /* Delivered from the dead-letter store. */
    MARK_ALREADY_COMMITTED, /* Handled in an earlier term: delivered, unless the event has a dead letter. */
    MARK_FAILED,            /* Dead-lettered because of the event's error. */
};

struct mark {
    const struct event *event;
    enum mark_kind kind;
    /* The event came from the WAL, and the source has read its commit without finding a later event. */
    bool is_last_of_transaction;
};

struct row_marker_ops {
    /* Durably writes the first `*written_count` of `marks`, at least one. The rows of the others are not visible to
     * other sessions yet. */
    enum poll_result (*write_marks)(void *self, const struct mark *marks, size_t count, size_t *written_count,
                                    struct error *error);
    /* Discards the pending operation. Requires that the source has released leadership. */
    void (*reset_marker)(void *self);
};

/* A zeroed row marker means that rows are not marked. */
struct row_marker {
    void *self;
    const struct row_marker_ops *ops;
};
