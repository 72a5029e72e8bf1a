/* Lists the events that a relay has not delivered yet. There may be millions, so they are passed to a visitor one at a
 * time. Private to this directory. The functions block, and change nothing. */
#pragma once

#include "walrelay/source/database_client.h"

/* Borrowed for the duration of visit_event. */
struct undelivered_event {
    const char *schema;
    const char *table;
    struct slice id;
    /* The dead-letter reason of the event, or of the event `blocking_event_id` when that is set. May be nullptr. */
    const char *reason;
    const char *blocking_event_id; /* the id of the earlier dead letter with the same key, or nullptr */
};

struct undelivered_visitor {
    void *self;
    void (*visit_event)(void *self, const struct undelivered_event *event);
};

/* Visits the inserts before `end_lsn` that the slot has not confirmed. Decodes a temporary copy of the slot, with a
 * timeout, which requires the REPLICATION privilege and a free slot. */
[[nodiscard]] bool undelivered_events_visit_unconfirmed(const struct database_client *database, uint64_t end_lsn,
                                                        struct undelivered_visitor visitor, struct error *error);
/* Visits the rows that a polling relay has yet to send. */
[[nodiscard]] bool undelivered_events_visit_unmarked(const struct database_client *database,
                                                     struct undelivered_visitor visitor, struct error *error);
/* Visits the slot's dead letters: those of the event `event_id`, or with nullptr all of them. */
[[nodiscard]] bool undelivered_events_visit_dead_letters(const struct database_client *database, const char *event_id,
                                                         struct undelivered_visitor visitor, struct error *error);
