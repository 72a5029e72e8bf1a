/* An event is a change and all of its records, copied into one allocation so that they can wait for Kafka and be sent
 * again. It is acknowledged, committed or dead-lettered as a whole. The loop thread owns it; a worker may read an
 * event that the core has lent to a pending operation. */
#pragma once

#include "walrelay/model/record.h"

struct event {
    struct change change; /* Holds a reference to its relation. */
    struct slice id;      /* See record_list. */
    struct slice order_key;
    /* Why the event is undeliverable or, with RETRY_AFTER_SCHEMA_FETCH, the outage that delays its processing; or
     * nullptr. */
    struct error *error;
    uint32_t size_bytes;            /* The memory that the event used at creation, capped at UINT32_MAX. */
    enum retry_policy retry_policy; /* RETRY_NEVER if processing succeeded. */
    uint8_t record_count;           /* 0 if the change is filtered out, or if processing has not succeeded. */
    struct record records[];
};

/* Processes `change`, and copies it with the resulting records. If processing fails, the event has an `error`. */
[[nodiscard]] [[gnu::returns_nonnull]] struct event *event_create(const struct change *change,
                                                                  const struct processor *processor);

/* Frees `event` and releases its relation. Accepts nullptr. */
void event_destroy(struct event *event);

/* Marks `event` as undeliverable: stores a copy of `cause`, completed by event_add_error_context. */
void event_set_error(struct event *event, const struct error *cause);

/* Removes the error of `event`, if it has one. */
void event_clear_error(struct event *event);

/* Returns whether the processor produced no record for `event` on purpose. */
static inline bool event_is_filtered(const struct event *event) {
    return event->record_count == 0 && !event->error && event->retry_policy != RETRY_AFTER_SCHEMA_FETCH;
}

/* Starts loading the first record of `event`, its headers and the first column values into the CPU cache. */
void event_prefetch(const struct event *event);

/* Prefixes the message of `error` with "event <event_id> of <table> cannot be delivered", and sets its cause. */
void event_add_error_context(struct error *error, struct slice event_id, const struct relation *relation);

/* Appends to the hint of `error` the `walrelay dead-letters park` command for `event_id`. */
void event_add_parking_hint(struct error *error, struct slice event_id);
