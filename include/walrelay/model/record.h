/* Kafka records, and the interface of the processor that produces them from changes. Loop thread only. */
#pragma once

#include <assert.h>

#include "walrelay/base/error.h"
#include "walrelay/base/poll_result.h"
#include "walrelay/model/change.h"

#define REPLAY_HEADER "walrelay.replay"
#define CONTENT_TYPE_HEADER "content-type"
#define CLOUDEVENTS_PREFIX "ce_"
#define DEBEZIUM_SOURCE_SCHEMA "io.debezium.connector.postgresql.Source"

/* An update of the primary key yields the most records: a delete, a tombstone and a create. */
constexpr size_t MAX_RECORDS_PER_CHANGE = 3;

struct header {
    const char *name; /* Lives as long as the pipeline's configuration, unless the record `has_dynamic_header_names`. */
    struct slice value;
};

struct record {
    struct slice topic;
    struct slice key;   /* A null slice sends no key. */
    struct slice value; /* A null slice is a tombstone. */
    const struct header *headers;
    int64_t timestamp_ms; /* 0 means the time of sending. */
    int32_t partition;    /* Valid if `has_partition`; otherwise the sink chooses. */
    uint32_t header_count : 30;
    bool has_partition : 1;
    bool has_dynamic_header_names : 1; /* Some header names come from the row, and live no longer than its values. */
};

/* Says whether processing a change again can give a different result. */
enum retry_policy : uint8_t {
    RETRY_NEVER,
    RETRY_AFTER_OPERATOR_FIX, /* After an operator has fixed something outside the row, such as a registered schema. */
    RETRY_AFTER_SCHEMA_FETCH, /* Soon: a schema is being fetched, or the registry is unavailable. */
};

/* The result of processing one change. */
struct record_list {
    struct slice event_id; /* Identifies the event in messages and in the dead-letter table; may be null. */
    /* Events with the same order key wait behind a dead-lettered one. Null if the event has no order to keep. */
    struct slice order_key;
    enum retry_policy retry_policy; /* Read only after POLL_FAILED: RETRY_NEVER or RETRY_AFTER_OPERATOR_FIX. */
    uint8_t count;                  /* 0 if the change is filtered out. A CHANGE_READ yields at most 1. */
    struct record records[MAX_RECORDS_PER_CHANGE];
};

/* Empties `list` without touching the storage of its records. */
static inline void record_list_reset(struct record_list *list) {
    list->event_id = (struct slice){};
    list->order_key = (struct slice){};
    list->retry_policy = RETRY_NEVER;
    list->count = 0;
}

/* Appends a zeroed record to `list`, which must not be full, and returns the record. */
static inline struct record *record_list_append(struct record_list *list) {
    assert(list->count < MAX_RECORDS_PER_CHANGE);
    struct record *record = &list->records[list->count++];
    *record = (struct record){};
    return record;
}

struct processor_ops {
    /* Fills `records`, which the caller has reset, from `change`. The result borrows from `change` and from the
     * processor until the next call.
     *   POLL_DONE     `records` is complete.
     *   POLL_PENDING  A schema is being fetched. `error` is not set. Call again later.
     *   POLL_STALLED  Like POLL_PENDING, but `error` describes an outage that delays the fetch.
     *   POLL_FAILED   `error` says why `change` is undeliverable, and `records->retry_policy` whether to try again.
     * With any result, `event_id` and `order_key` are set if the row has them. The records count only after POLL_DONE.
     */
    enum poll_result (*process_change)(void *self, const struct change *change, struct record_list *records,
                                       struct error *error);
};

struct processor {
    void *self;
    const struct processor_ops *ops;
};

/* Resets `records` and calls the process_change operation of `processor`. */
[[nodiscard]] static inline enum poll_result processor_process_change(const struct processor *processor,
                                                                      const struct change *change,
                                                                      struct record_list *records,
                                                                      struct error *error) {
    record_list_reset(records);
    return processor->ops->process_change(processor->self, change, records, error);
}
