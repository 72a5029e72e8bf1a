/* The interface through which converters look up registered schemas without doing I/O; registry/cache.h implements it.
 * It is called on the thread of the record processor. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/base/poll_result.h"
#include "walrelay/model/position.h"

constexpr uint32_t SCHEMA_VERSION_LATEST = 0;

enum schema_format { SCHEMA_FORMAT_NONE, SCHEMA_FORMAT_AVRO, SCHEMA_FORMAT_PROTOBUF };

struct schema_request {
    const char *subject;
    uint32_t version; /* Or SCHEMA_VERSION_LATEST. */
    /* Set after the cached latest schema has rejected the change at `position`. The result must then have been fetched
     * after that change was read, because a producer may register a schema and use it immediately. */
    bool requires_refresh;
    struct position position;
};

struct registered_schema {
    uint32_t id;
    uint32_t version;
    /* Exactly one of these is set, according to the configured schema_format. */
    const struct avro_schema *avro;
    const struct protobuf_schema *protobuf;
};

struct schema_provider {
    void *self;
    /* On POLL_DONE `*schema` is borrowed until the next call. POLL_PENDING means that a fetch is in progress.
     * POLL_STALLED sets a transient error, and POLL_FAILED an error that requires action. */
    enum poll_result (*find_schema)(void *self, const struct schema_request *request,
                                    const struct registered_schema **schema, struct error *error);
};
