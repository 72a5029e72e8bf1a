/* Debezium's outbox EventRouter: the transform that turns a row of an outbox table, or a logical message, into a
 * record. It reads the change directly, so no change-event envelope is built. Its class is event_router_class, and its
 * instance is a `struct event_router_options`. */
#pragma once

#include "walrelay/record/transform/transform.h"

/* The mutable state that the EventRouters of one processor share. One thread at a time may use it. */
struct event_router_state;

/* The chain of a configuration that has no connector file: an EventRouter with zeroed options. */
extern const struct transform default_event_router;

/* Returns an empty state, for transform_context.router_state. */
[[nodiscard]] [[gnu::returns_nonnull]] struct event_router_state *event_router_state_create();

/* Accepts nullptr. */
void event_router_state_destroy(struct event_router_state *state);

/* Returns the options of `transform` if it is an EventRouter, and otherwise nullptr. */
[[nodiscard]] const struct event_router_options *event_router_get_options(const struct transform *transform);

/* Completes `error`, which states why the routed `record` has no valid topic, with the route column and a hint. */
void event_router_add_route_context(const struct typed_record *record, struct error *error);
