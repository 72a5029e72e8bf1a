/* The keys of the EventRouter in a connector file. Used while the configuration is loaded. */
#pragma once

#include "walrelay/record/transform/transform.h"

extern const struct property_definition event_router_properties[];

/* The create_transform operation of event_router_class. Returns a `struct event_router_options`, even on failure. */
[[nodiscard]] const void *event_router_parse_properties(struct property_scope scope,
                                                        const struct transform_load_context *context);
