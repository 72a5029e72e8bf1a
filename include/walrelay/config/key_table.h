/* The definitions of the connector and worker keys that do not belong to a transform, predicate or converter class.
 * Constant data, so any thread may read it. */
#pragma once

#include "walrelay/base/properties.h"

#define PRODUCER_OVERRIDE_PREFIX "producer.override."

struct key_group {
    const char *title;                             /* the group's heading in docs/debezium-keys.md */
    const char *prefix;                            /* what precedes each key in a connector file; may be empty */
    const struct property_definition *definitions; /* ends with an element whose `key` is nullptr */
};

extern const struct key_group key_groups[];
extern const size_t key_group_count;
