/* A record processor together with the schema cache that its converters use.
 *
 * The caller owns the struct, and uses it from one thread. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/config/pipeline_config.h"
#include "walrelay/model/record.h"

struct processor_context {
    struct processor processor; /* the interface to `record_processor` */
    struct record_processor *record_processor;
    struct registry_cache *registry_cache;
};

/* Borrows `config` and `workers`. When `workers` is nullptr, processing a change blocks while its schema is fetched. */
void processor_context_init(struct processor_context *context, const struct pipeline_config *config,
                            struct worker_group *workers);
/* Cancels any schema fetch and frees the contents of `context`. */
void processor_context_free(struct processor_context *context);
