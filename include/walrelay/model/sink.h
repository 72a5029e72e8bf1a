/* The interface through which the core sends records. Loop thread only; every operation is polled as
 * base/poll_result.h describes. After any failure the core closes the sink and opens it again.
 *
 * A partition handle is a small integer that the sink assigns to one partition of one topic. Order is kept within a
 * partition handle, and the handles are valid until the sink closes. */
#pragma once

#include "walrelay/base/poll_result.h"
#include "walrelay/model/checkpoint.h"
#include "walrelay/model/record.h"
#include "walrelay/model/source.h"

/* The kinds of delivery report. */
enum report_kind {
    REPORT_NONE,       /* No report is waiting. */
    REPORT_STORED,     /* The record was acknowledged with an offset. */
    REPORT_UNVERIFIED, /* Success was reported without an offset, so the record may not have been written. */
    REPORT_FAILED,     /* The error requires action if the broker rejected the batch for its topic or content. */
    REPORT_FATAL,      /* The sink itself has failed. This report has no `opaque`. */
};

struct sink_ops {
    /* Connects. A transactional sink ends any transaction that an earlier producer left open. Unless `stored` is
     * nullptr, it is then filled with the newest stored checkpoint (see checkpoint_is_older), or with only the
     * generation of its removal, or stays zeroed. Its `source_state` is valid until the next call of the sink. `stored`
     * is nullptr if the pipeline stores no checkpoint, and when a sink that is not transactional is reopened within a
     * term. */
    enum poll_result (*open_sink)(void *self, const struct source_identity *identity, struct checkpoint *stored,
                                  struct error *error);
    /* Sets `partition_handle` for `record`. `position` is that of the record's change, and spreads records without a
     * key. POLL_FAILED means that `record` can never be sent. */
    enum poll_result (*select_partition)(void *self, const struct record *record, struct position position,
                                         uint32_t *partition_handle, struct error *error);
    /* Optional. Adds the topic of `record` to the next metadata request, while select_partition is pending for an
     * earlier record. Returns false if the sink cannot prefetch more topics for now. */
    bool (*prefetch_topic)(void *self, const struct record *record);
    /* Enqueues `record`, and borrows its value until its report is read or close_sink returns true. The report carries
     * `opaque`. POLL_PENDING means that the sink's queue is full. */
    enum poll_result (*send_record)(void *self, const struct record *record, uint32_t partition_handle, void *opaque,
                                    struct error *error);
    /* Returns the next delivery report and sets `opaque`. Reports are ordered within a partition handle only. */
    enum report_kind (*read_report)(void *self, void **opaque, struct error *error);
    /* Transactional sinks only, after every record has been reported. Commits the records, together with `checkpoint`
     * unless that is nullptr. The first call copies `checkpoint`. After POLL_FAILED the outcome is unknown. */
    enum poll_result (*commit_transaction)(void *self, const struct checkpoint *checkpoint, struct error *error);
    /* Sinks that are not transactional only. Stores `checkpoint` durably, while records continue to be sent. The first
     * call copies `checkpoint`. The sink retries by itself, so the result is never POLL_FAILED. close_sink abandons the
     * operation, whose write may still arrive later. */
    enum poll_result (*store_checkpoint)(void *self, const struct checkpoint *checkpoint, struct error *error);
    /* Sets `error` to the reason why the oldest record of `partition_handle` has no report yet. */
    void (*get_partition_error)(void *self, uint32_t partition_handle, struct error *error);
    /* Fails the records that have not been transmitted yet. Records in flight are still reported. */
    void (*purge_queue)(void *self);
    /* Abandons all records; no report follows. Returns true once the sink may be opened again. */
    bool (*close_sink)(void *self);
    /* Frees the sink. Requires that it is closed. */
    void (*destroy)(void *self);
};

struct sink {
    void *self;
    const struct sink_ops *ops;
};
