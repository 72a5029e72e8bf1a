/* Caches the parsed schemas of a registry, and implements schema_provider for the converters. One thread only. */
#pragma once

#include "walrelay/async/worker.h"
#include "walrelay/base/backoff.h"
#include "walrelay/record/converter/schema_provider.h"
#include "walrelay/registry/registry_config.h"

struct registry_cache;

/* Borrows all arguments. With `workers`, schemas are fetched on a worker and a lookup never blocks. When `workers` is
 * nullptr, a lookup blocks until its fetch has finished. */
[[nodiscard]] [[gnu::returns_nonnull]] struct registry_cache *
registry_cache_create(struct worker_group *workers, const struct registry_config *config,
                      const struct retry_config *retry);
/* Cancels a fetch in progress, and does not wait. Accepts nullptr. Call it before worker_group_destroy. */
void registry_cache_destroy(struct registry_cache *cache);

/* Returns the provider, which borrows `cache`. */
[[nodiscard]] struct schema_provider registry_cache_get_provider(struct registry_cache *cache);
